"""How a text is cut into the words that selectors compare."""

import functools
import importlib
import re
import string
import unicodedata
from collections.abc import Callable
from typing import Any

from onmt_postens.errors import InputError
from onmt_postens.files.words import fold

#: Gives a text's tokens: folded, except for BLEU.
Tokenizer = Callable[[str], list[str]]

#: The default of selectors in format version 1, whose features must keep their meaning.
PUNCTUATED = "punctuated"

_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese, Khmer
    "\u2e80-\u2fdf\u3001-\u312f\u31a0-\u31ff"  # Radicals, CJK punctuation, kana, bopomofo
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"  # Han
    "\uff01-\uff0f\uff1a-\uff20\uff5b-\uff9f"  # Full-width punctuation, half-width kana
)
# The astral range apart: beside it, the search for a first hit is several times slower.
_MAYBE_UNSPACED = re.compile("[\u0e00-\u17ff\u2e80-\U000323af]")
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
_TOKEN = re.compile(f"[{_UNSPACED}]|[^\\s{_UNSPACED}]+")
_WORD_OR_SIGN = re.compile(f"[^\\W{_UNSPACED}]+|\\S")

# Signs that touch a word. {sign} is punctuation or a symbol, {letter} is any other character of a word, and
# # is a digit, as in Gigaword. Starting with a sign lets the search skip the rest.
_HIDING = r"""
    {sign} (?<!{sign}.)                         # A run of signs,
    (?! (?<=[\d#][.,:/]) [\d#] )                # not within 3.5, 1,5, 10:30 or 1/2,
    (?! (?<=-) (?<!{letter}.) \d )              # nor the minus of -7,
    (?: (?<={letter}.) (?:(?!-\d){sign})*       # after a word
      | (?:(?!-\d){sign})* (?={letter}|-\d) )   # or before one.
"""
_ASCII_SIGNS = re.escape(string.punctuation.replace("#", ""))
_ASCII_HIDING = re.compile(
    _HIDING.format(sign=f"[{_ASCII_SIGNS}]", letter=f"[^\\s{_ASCII_SIGNS}]"), re.VERBOSE
)
#: What 1,000 and 42.0 have that 1000 and 42 lack.
_THOUSANDS_COMMA = re.compile(r",(?<=\d,)(?=\d{3}(?!\d))")
_POINT_ZERO = re.compile(r"\.0(?<=\d\.0)0?(?!\.?\d)")

# sacrebleu's SentencePiece tokenizers are left out, because they download their models.
_SACREBLEU = {
    "13a": ("13a", "Tokenizer13a"),
    "intl": ("intl", "TokenizerV14International"),
    "zh": ("zh", "TokenizerZh"),
    "char": ("char", "TokenizerChar"),
    "ja-mecab": ("ja_mecab", "TokenizerJaMecab"),
    "ko-mecab": ("ko_mecab", "TokenizerKoMecab"),
}


def default_tokens(text: str) -> list[str]:
    """Words, without the signs that touch them. Signs that stand alone, as in "x < 5", are words."""
    return punctuated_tokens(without_hiding_signs(text))


def without_hiding_signs(text: str) -> str:
    """With a space for the punctuation and symbols that touch a word. Line breaks stay."""
    text = _POINT_ZERO.sub("", _THOUSANDS_COMMA.sub("", text))
    if text.isascii():
        return _ASCII_HIDING.sub(" ", text)
    return _unicode_hiding().sub(" ", unicodedata.normalize("NFC", text).replace("−", "-"))


@functools.cache
def _unicode_hiding() -> Any:
    import regex  # `re` knows no Unicode categories.

    signs = r"[\p{P}\p{S}\u200d\ufe0f--#]"  # The last two are parts of emoji.
    return regex.compile(_HIDING.format(sign=signs, letter=rf"[^\s{signs}]"), regex.VERBOSE | regex.V1)


def punctuated_tokens(text: str) -> list[str]:
    """Split at white space, and scripts that are written without it into characters."""
    text = fold(text)
    return _TOKEN.findall(text) if _MAYBE_UNSPACED.search(text) else text.split()


def words_and_signs(text: str) -> list[str]:
    """Each sign is a token of its own."""
    return _WORD_OR_SIGN.findall(fold(text))


def spaced_tokens(text: str) -> list[str]:
    """Split at white space alone."""
    return fold(text).split()


def build_tokenizer(name: str | None) -> Tokenizer:
    """The default tokenizer, or one of sacrebleu's by its name."""
    if name == PUNCTUATED:
        return punctuated_tokens
    key = _key(name)
    if key in ("default", "none"):
        return default_tokens if key == "default" else spaced_tokens
    cut = _sacrebleu_tokenizer(key)
    return lambda text: spaced_tokens(cut(" ".join(unicodedata.normalize("NFC", text).split())))


def bleu_tokenizer(name: str | None) -> Tokenizer:
    """As BLEU cuts a text, which keeps its case. By default `13a`, or `zh` where a script has no spaces."""
    key = _key(name)
    if key == "none":
        return str.split
    if key != "default":
        cut = _sacrebleu_tokenizer(key)
        return lambda text: cut(text.rstrip()).split()
    spaced, chinese = _sacrebleu_tokenizer("13a"), _sacrebleu_tokenizer("zh")

    def tokens(text: str) -> list[str]:
        if _MAYBE_UNSPACED.search(text) and _UNSPACED_CHARACTER.search(text):
            return chinese(" ".join(_TOKEN.findall(text))).split()  # `zh` alone leaves kana and Thai joined.
        return spaced(text.rstrip()).split()

    return tokens


def _key(name: str | None) -> str:
    key = "default" if name is None else str(name).lower()
    if key not in ("default", "none", *_SACREBLEU):
        raise InputError(f"--tokenizer: found {name!r}; expected default, none, {', '.join(_SACREBLEU)}")
    return key


def _sacrebleu_tokenizer(key: str) -> Callable[[str], str]:
    module, kind = _SACREBLEU[key]
    try:
        return getattr(importlib.import_module(f"sacrebleu.tokenizers.tokenizer_{module}"), kind)()
    except RuntimeError:
        raise InputError(f"--tokenizer {key} needs MeCab: pip install 'sacrebleu[{key[:2]}]'") from None

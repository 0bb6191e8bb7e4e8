"""How a text is cut into the words that selectors compare."""

import functools
import importlib
import re
import unicodedata
from collections.abc import Callable, Sequence

from onmt_postens.errors import InputError
from onmt_postens.files.words import fold
from onmt_postens.scorers.bleu import cut_by_13a
from onmt_postens.scorers.texts import Texts
from onmt_postens.selection.signs import without_hiding_signs
from onmt_postens.spelling import spelled

#: Gives a text's folded tokens.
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
    """Words, without the punctuation that touches them. Punctuation between spaces is a word."""
    return punctuated_tokens(without_hiding_signs(unicodedata.normalize("NFC", text)))


def spaced_lines(texts: Sequence[str], tokenizer: Tokenizer) -> str:
    """One text a line, such that small letters and a split at ASCII's white space give its tokens."""
    if tokenizer not in (default_tokens, punctuated_tokens, spaced_tokens):
        spaced = {text: " ".join(tokenizer(text)) for text in set(texts)}
        return "\n".join([spaced[text] for text in texts])
    joined = "\n".join(texts)
    if joined.count("\n") >= len(texts):
        joined = "\n".join([text.replace("\n", " ") for text in texts])
    if tokenizer is default_tokens:
        joined, tokenizer = without_hiding_signs(unicodedata.normalize("NFC", joined)), punctuated_tokens
    if joined.isascii():
        return joined
    return "\n".join([line if line.isascii() else " ".join(tokenizer(line)) for line in joined.split("\n")])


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


def bleu_tokenizer(name: str | None) -> Callable[[list[str]], Texts]:
    """As BLEU cuts texts, which keeps their case. By default `13a`, or `zh` where a script has no spaces."""
    key = _key(name)
    if key == "13a":
        return cut_by_13a
    if key != "default":
        cut = str if key == "none" else _sacrebleu_tokenizer(key)
        return lambda texts: Texts.numbered([cut(text.rstrip()).split() for text in texts])

    def tokens(text: str) -> list[str]:
        if _MAYBE_UNSPACED.search(text) and _UNSPACED_CHARACTER.search(text):
            # `zh` alone leaves kana and Thai joined.
            return _sacrebleu_tokenizer("zh")(" ".join(_TOKEN.findall(text))).split()
        return _sacrebleu_tokenizer("13a")(text.rstrip()).split()

    def by_script(texts: list[str]) -> Texts:
        is_spaced = not _UNSPACED_CHARACTER.search("".join(_MAYBE_UNSPACED.findall("".join(texts))))
        return cut_by_13a(texts) if is_spaced else Texts.numbered(list(map(tokens, texts)))

    return by_script


def _key(name: str | None) -> str:
    key = "default" if name is None else str(name).lower()
    if key not in ("default", "none", *_SACREBLEU):
        raise InputError(
            f"{spelled('tokenizer')}: found {name!r}; expected default, none, {', '.join(_SACREBLEU)}"
        )
    return key


@functools.cache
def _sacrebleu_tokenizer(key: str) -> Callable[[str], str]:
    module, kind = _SACREBLEU[key]
    try:
        return getattr(importlib.import_module(f"sacrebleu.tokenizers.tokenizer_{module}"), kind)()
    except RuntimeError:
        raise InputError(
            f"{spelled('tokenizer')} {key} needs MeCab: pip install 'sacrebleu[{key[:2]}]'"
        ) from None

"""From a line of text to the sentences and words that ROUGE counts."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from onmt_postens.scorers.porter import stem
from onmt_postens.scorers.settings import RougeSettings

#: Follows each text's words in `word_stream`. No word can equal it.
END = b"\0"

_ODD_SPACE = re.compile(r"[^\S ]|\0")
# For `bytes.translate`: capitals become small, and all but letters, digits and `END` become spaces.
_PERL_BYTES = END + re.sub(rb"[^a-z0-9]", b" ", bytes(range(1, 256)).lower())


def rouge_tokens(text: str, settings: RougeSettings | None = None) -> list[str]:
    """The stems that ROUGE counts in `text`, under the settings' `tokens` and `stemmer`."""
    settings = settings or RougeSettings()
    return [term(word, settings.stemmer) for word in word_stream([clean(text)], settings.tokens)[:-1]]


@functools.lru_cache(maxsize=1 << 16)
def word_terms(word: str) -> tuple[str, ...]:
    """What ROUGE counts in one word, in any script: no stem for punctuation, several for "u.s."."""
    # They agree on ASCII, where the first needs no regular expression.
    return tuple(rouge_tokens(word, RougeSettings(tokens="perl" if word.isascii() else "unicode")))


def terms(words: Iterable[str]) -> list[str]:
    """What ROUGE counts in a text that was split at white space."""
    return list(itertools.chain.from_iterable(map(word_terms, words)))


def clean(text: str) -> str:
    """Compose accents and make every kind of space a plain one, so that how a file was saved cannot count."""
    if not text.isprintable():
        text = _ODD_SPACE.sub(" ", text)
    return unicodedata.normalize("NFC", text)


def word_stream(texts: Sequence[str], tokens: str) -> list[bytes]:
    """The words of clean texts in UTF-8, with `END` after each text. One pass serves them all, for speed."""
    joined = " \0 ".join([*texts, ""])
    if tokens == "perl":
        return joined.encode("ascii", "replace").translate(_PERL_BYTES).split()
    folded = unicodedata.normalize("NFKC", joined).casefold()
    return " ".join(_unicode_word().findall(folded)).encode().split()


@functools.lru_cache(maxsize=1 << 17)
def term(word: bytes, stemmer: str) -> str:
    """What a word counts as."""
    return stem(word.decode()) if stemmer == "porter" and word.isascii() else word.decode()


def sentences(line: str, settings: RougeSettings) -> list[str]:
    """A line's clean, non-empty sentences under the protocol, before any byte limit."""
    if settings.protocol == "files2rouge":
        # pyrouge wraps each sentence in HTML without escaping it, and the script reads up to the next tag.
        parts = [part.partition("<")[0] for part in clean(line).replace(" . ", " .\n").split("\n")]
    elif settings.sentence_separator:
        parts = [clean(part).strip() for part in line.split(settings.sentence_separator)]
    else:
        parts = [clean(line)]
    return [part for part in parts if part]


def within_bytes(parts: Iterable[str], limit: int | None, *, shared: bool) -> list[str]:
    """The sentences up to the one that reaches the limit, which is cut there.

    The script shares the limit among the sentences for n-grams, but gives each the whole of it for ROUGE-L.
    """
    if limit is None:
        return list(parts)
    kept = []
    for part in parts:
        encoded = part.encode(errors="replace")
        kept.append(encoded[:limit].decode(errors="ignore"))
        if len(encoded) >= limit:
            break
        if shared:
            limit -= len(encoded)
    return kept


def sample(lines: Sequence[str]) -> Sequence[str]:
    """About a thousand lines from all over a file, which show what kind of text it is."""
    return lines[:: max(1, len(lines) // 1000)]


def invisible_share(lines: Iterable[str]) -> float:
    """The share of the letters that the script's tokens drop, from 0 to 1."""
    text = unicodedata.normalize("NFC", " ".join(lines))
    if text.isascii():
        return 0.0
    dropped = sum(map(str.isalpha, re.sub(r"[\0-\x7f]+", "", text)))
    folded = text.encode("ascii", "ignore").translate(_PERL_BYTES)
    seen = len(folded.translate(None, delete=b" 0123456789" + END))
    return dropped / (dropped + seen) if dropped else 0.0


@functools.cache
def _unicode_word() -> Any:
    import regex  # The standard library knows neither scripts nor combining marks.

    spaceless = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]"
    letter = r"[\p{L}\p{N}]"
    return regex.compile(
        rf"\x00|[{letter}&&{spaceless}]\p{{M}}*|(?:[{letter}--{spaceless}]\p{{M}}*)+", flags=regex.V1
    )

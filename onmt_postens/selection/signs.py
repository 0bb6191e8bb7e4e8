"""Takes away the punctuation that would hide a word, as the stop does in "Yes.". Operators stay."""

import functools
import re
import unicodedata

import numpy as np

_SPACE, _SIGN, _LETTER, _DIGIT = range(4)
#: Unicode calls these punctuation, but they tell 5% from 5, or a-b from a/b.
_MEANINGFUL = "-/\\%‰&@"
#: What 1,000 and 42.0 have that 1000 and 42 lack.
_THOUSANDS_COMMA = re.compile(r",(?<=\d,)(?=\d{3}(?!\d))")
_POINT_ZERO = re.compile(r"\.0(?<=\d\.0)0?(?!\.?\d)")
_WITHIN_NUMBERS, _WITHIN_WORDS = np.frombuffer(b".,:", np.uint8), np.frombuffer(b"*_", np.uint8)


def without_hiding_signs(text: str) -> str:
    """With spaces for each run of signs that touches a word, but for those of 3.5, 10:30 and a*b.

    A call has a fixed cost of some 40 µs, so join many texts with line breaks, which stay.
    """
    text = _POINT_ZERO.sub("", _THOUSANDS_COMMA.sub("", text.replace("−", "-")))
    encoding, width = ("ascii", np.uint8) if text.isascii() else ("utf-32-le", np.dtype("<u4"))
    codes = np.frombuffer(bytearray(f" {text} ", encoding, "surrogatepass"), width)
    kinds = _kinds(codes)
    signs = np.flatnonzero(kinds == _SIGN)
    # Each run's first and last sign.
    firsts, lasts = signs[kinds[signs - 1] != _SIGN], signs[kinds[signs + 1] != _SIGN]
    before, after, sign = kinds[firsts - 1], kinds[lasts + 1], codes[firsts]
    in_number = (before == _DIGIT) & (after == _DIGIT) & np.isin(sign, _WITHIN_NUMBERS)
    in_word = (before != _SPACE) & (after != _SPACE) & np.isin(sign, _WITHIN_WORDS)
    hides = ((before != _SPACE) | (after != _SPACE)) & ~((firsts == lasts) & (in_number | in_word))
    codes[signs[np.repeat(hides, lasts - firsts + 1)]] = ord(" ")
    return codes[1:-1].tobytes().decode(encoding, "surrogatepass")


def _kinds(codes: np.ndarray) -> np.ndarray:
    kinds = np.frombuffer(bytearray(codes.astype(np.uint8, copy=False)).translate(_FIRST_KINDS), np.uint8)
    if codes.itemsize > 1:
        others = np.flatnonzero(codes >= len(_FIRST_KINDS))
        distinct, places = np.unique(codes[others], return_inverse=True)
        kinds[others] = np.array(list(map(_kind, distinct.tolist())), np.uint8)[places]
    return kinds


@functools.lru_cache(maxsize=1 << 16)
def _kind(code: int) -> int:
    character = chr(code)
    if character.isspace():
        return _SPACE
    if character.isdecimal() or character == "#":  # Gigaword writes each digit as #.
        return _DIGIT
    # Also Markdown's backtick, and emoji with their parts.
    is_sign = unicodedata.category(character).startswith(("P", "So")) or character in "`\u200d\ufe0f"
    return _SIGN if is_sign and character not in _MEANINGFUL else _LETTER


_FIRST_KINDS = bytes(map(_kind, range(256)))

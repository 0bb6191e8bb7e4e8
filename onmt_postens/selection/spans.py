"""What a translation or a rewrite must copy from its source."""

import re
import unicodedata
from collections import Counter

_PLACEHOLDER = r"""
      \{\{[^{}\n]{1,80}\}\} | [$%]?\{[\w.:!,<>-]{0,80}\}                        # {{ name }}, {name}, ${name}
    | %(?:\d+\$|\(\w+\))?[-+0#]?\d*(?:\.\d+)?l{0,2}[sdifuxg@](?![A-Za-z])       # %s, %1$d, %(name).2f
    | (?!<unk>)</?[A-Za-z\d][\w:.-]{0,40}(?:\s+[\w:-]+=[^<>\n]{0,400})?\s?/?>   # <b>, </1>, <a href="/x">
    | (?:https?://|www\.)[!#-&*-;=?-Z^-~]*[A-Za-z\d/=]
"""
_SPAN = re.compile(_PLACEHOLDER, re.VERBOSE)
#: Languages differ in what parts the thousands, and in the decimal sign.
_NUMBER = r"(?P<whole>\d{1,3}(?:[.,'’\ \u00a0\u202f]\d{3})+(?!\d)|\d+)(?:[.,](?P<part>\d+))?"


def spans_in(text: str) -> Counter[str]:
    """Its placeholders, tags and URLs."""
    return Counter(_SPAN.findall(text))


def spans_and_numbers_in(text: str) -> Counter[str]:
    """A number is spelt as Python would, in whatever digits it was written."""
    found = re.finditer(f"{_PLACEHOLDER}|{_NUMBER}", text, re.VERBOSE)
    return Counter(_spelling(each) if each["whole"] else each[0] for each in found)


def may_hold_a_span(text: str) -> bool:
    return "{" in text or "%" in text or "<" in text or "://" in text or "www." in text


def _spelling(number: re.Match[str]) -> str:
    whole, part = (
        "".join(str(unicodedata.digit(sign, "")) for sign in each or "") for each in number.groups()
    )
    return f"{whole.lstrip('0')}.{part.rstrip('0')}"

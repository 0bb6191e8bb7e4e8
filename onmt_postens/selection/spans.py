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
_NUMBER = r"""
    (?P<whole> (?!0)\d{1,3}(?:,\d\d){0,4}(?:[.,'’٬\ \u00a0\u2009\u202f]\d{3})+(?!\d) | \d+ )
    (?: [.,٫](?P<part>\d+) | :00(?!\d) )?
"""
_SPAN_OR_NUMBER = re.compile(f"{_PLACEHOLDER}|{_NUMBER}", re.VERBOSE)
#: Times and dates have several groups of digits, and differ in the signs between them.
_SPAN_OR_GROUPS = re.compile(rf"{_PLACEHOLDER}|(?<!\d)(?P<groups>\d+(?:[.,:/]\d+)+)", re.VERBOSE)


def spans_in(text: str) -> Counter[str]:
    """Its placeholders, tags and URLs."""
    return Counter(_SPAN.findall(text))


def lost_spans_and_numbers(source: str, text: str) -> int:
    """A number is kept if the text has its groups of digits, or else its value."""
    shared = _digit_groups(source) & _digit_groups(text)
    return (_spans_and_values(source, +shared) - _spans_and_values(text, +shared)).total()


def may_hold_a_span(text: str) -> bool:
    return "{" in text or "%" in text or "<" in text or "://" in text or "www." in text


def _digit_groups(text: str) -> Counter[str]:
    return Counter(filter(None, map(_groups, _SPAN_OR_GROUPS.finditer(text))))


def _groups(found: re.Match[str]) -> str:
    return "".join(str(unicodedata.digit(sign, ".")) for sign in found["groups"] or "")


def _spans_and_values(text: str, left_out: Counter[str]) -> Counter[str]:
    """It uses up `left_out`."""

    def rest(found: re.Match[str]) -> str:
        left_out[groups := _groups(found)] -= 1
        return found[0] if left_out[groups] < 0 else ";"

    found = _SPAN_OR_NUMBER.finditer(_SPAN_OR_GROUPS.sub(rest, text))
    return Counter(_spelling(each) if each["whole"] else each[0] for each in found)


def _spelling(number: re.Match[str]) -> str:
    whole, part = (
        "".join(str(unicodedata.digit(sign, "")) for sign in each or "") for each in number.groups()
    )
    return f"{whole.lstrip('0')}.{part.rstrip('0')}"

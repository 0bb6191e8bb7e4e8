"""Finds the answer in a longer text, so that answers vote and not their wording (self-consistency)."""

import functools
import json
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterator
from decimal import Decimal
from typing import Any

from onmt_postens.errors import InputError
from onmt_postens.files.records.fields import field_value
from onmt_postens.files.words import fold
from onmt_postens.spelling import spelled

#: Gives a text's answer, or "" if it has none. It raises TimeoutError past `PATTERN_SECONDS`.
AnswerFinder = Callable[[str], str]

#: A pattern with a repeat inside a repeat may take years on one text.
PATTERN_SECONDS = 2

_OBJECT_START = re.compile(r'\{\s*"')
# Language models often leave line breaks raw in a string.
_DECODER = json.JSONDecoder(strict=False)
# A comma counts only between groups of three digits, since "1,5" may be a fraction or a list.
_NUMBER = re.compile(r"[+-]?(?:(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d+)?|\.\d+)(?:e[+-]?\d{1,3})?")
#: Markdown, quotes and dollars around an answer.
_WRAPPING = ' *`"“”«»$'


def answer_finder(pattern: object, field: object) -> AnswerFinder:
    """From the settings `answer_pattern` and `answer_field`, of which one is not None."""
    if pattern is not None and field is not None:
        raise InputError(
            f"{spelled('answer_pattern')} and {spelled('answer_field')} both say where the answer is; "
            "give only one"
        )
    if pattern is not None:
        return functools.partial(_last_match, _compiled(pattern))
    if not (isinstance(field, str) and field):
        raise InputError(
            f"{spelled('answer_field')}: found {field!r}; expected a name, such as answer or result.label"
        )
    return functools.partial(_last_field, field)


def text_key(text: str) -> Hashable:
    """Equal for equal texts, white space and Unicode normal form aside."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def answer_key(answer: str) -> Hashable:
    """Equal for two spellings of one answer, such as "Paris." and "paris", or "$1,000" and "1000.0"."""
    spelling = " ".join(fold(answer).replace("−", "-").split())
    bare = spelling.lstrip(_WRAPPING).rstrip(_WRAPPING + ".,。") or spelling
    if bare.endswith(("!", "！")) and not bare.rstrip("!！")[-1:].isdigit():  # 5! is no 5.
        bare = bare.rstrip("!！" + _WRAPPING) or bare
    return Decimal(bare.replace(",", "")) if _NUMBER.fullmatch(bare) else bare


def _compiled(pattern: object) -> Any:
    import regex  # Unlike `re`, it can be given a time limit.

    flags = regex.MULTILINE
    if isinstance(pattern, re.Pattern):
        names = ("ASCII", "DOTALL", "IGNORECASE", "MULTILINE", "VERBOSE")
        flags = sum(getattr(regex, name) for name in names if pattern.flags & getattr(re, name))
        pattern = pattern.pattern
    if not (isinstance(pattern, str) and pattern):
        raise InputError(f"{spelled('answer_pattern')}: found {pattern!r}; expected a regular expression")
    try:
        return regex.compile(pattern, flags)
    except (regex.error, OverflowError) as error:
        raise InputError(
            f"{spelled('answer_pattern')}: '{pattern}' is no regular expression ({error}); "
            "put a backslash before a sign that stands for itself"
        ) from None


def _last_match(pattern: Any, text: str) -> str:
    """Among alternatives with a group each, the first group is that of the one that matched."""
    answer = ""
    for match in pattern.finditer(text.replace("\r\n", "\n"), timeout=PATTERN_SECONDS):
        groups = [group for group in match.groups() or [match[0]] if group is not None]
        if groups and groups[0].strip():
            answer = groups[0].strip()
    return answer


def _last_field(name: str, text: str) -> str:
    answer = ""
    for record in _json_objects(text):
        if (value := field_value(record, name)) is not None:
            is_text = isinstance(value, str)
            answer = value.strip() if is_text else json.dumps(value, ensure_ascii=False, sort_keys=True)
    return answer


def _json_objects(text: str) -> Iterator[dict[str, Any]]:
    """The outermost ones, whatever stands around them."""
    position = 0
    while start := _OBJECT_START.search(text, position):
        try:
            record, position = _DECODER.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            # The parts of an object that was cut off must not pass for answers.
            position = max(error.pos, start.end())
        except (ValueError, RecursionError):  # A model that repeats a digit or a bracket without end.
            return
        else:
            yield record

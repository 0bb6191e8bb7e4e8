"""A field of the JSON in a reply, which language models seldom write quite right."""

import json
import re
from collections.abc import Iterator
from typing import Any

from onmt_postens.files.records.fields import field_value

_OBJECT_START = re.compile(r'\{\s*"')
_INNER_OBJECT = re.compile(r'"\s*:\s*(?:\[\s*)?\{\s*"')
# Language models often leave line breaks raw in a string.
_DECODER = json.JSONDecoder(strict=False)
_BACKSLASH = r"\u005c"
#: One that begins no escape of JSON's, or a LaTeX command that would pass for one, as `\frac` and `\times`.
_LATEX_BACKSLASH = re.compile(
    r'\\(?:(?!["/bfnrt]|u[0-9a-fA-F]{4})|(?=[bf][a-z]|text|t(?:frac|imes|heta|an|riangle|o)\b'
    r"|r(?:ight|ho|angle|floor|ceil)\b|neq?\b))"
)
#: Each costs a pass over the text.
_MOST_BROKEN_OBJECTS = 50


def last_field(name: str, text: str) -> str:
    """Of the outermost objects, whatever stands around them. It is "" if none has the field."""
    text = _with_latex_escaped(text)
    values = [field_value(record, name) for record in _objects(text)]
    value = next((each for each in reversed(values) if each is not None), None)
    if value is None:
        value = _in_a_broken_object(name, text)
    if value is None or isinstance(value, str):
        return (value or "").strip()
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def has_only_broken_objects(text: str) -> bool:
    return bool(_OBJECT_START.search(text)) and next(_objects(_with_latex_escaped(text)), None) is None


def _with_latex_escaped(text: str) -> str:
    return _LATEX_BACKSLASH.sub(lambda _: _BACKSLASH, text.replace("\\\\", _BACKSLASH))


def _objects(text: str) -> Iterator[dict[str, Any]]:
    position = broken = 0
    while broken < _MOST_BROKEN_OBJECTS and (start := _OBJECT_START.search(text, position)):
        try:
            record, position = _DECODER.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            # The parts of an object that was cut off must not pass for answers.
            position, broken = max(error.pos, start.end()), broken + 1
        except (ValueError, RecursionError):  # A model that repeats a digit or a bracket without end.
            return
        else:
            yield record


def _in_a_broken_object(name: str, text: str) -> str | None:
    """Where quotes or commas are amiss, the key is looked for. It could be an inner object's, if any."""
    field = rf"""(["']){re.escape(name)}\1\s*:\s*(?:(["'])(.{{0,300}}?)\2|(?!null)([^\s"'].{{0,300}}?))"""
    *_, last = None, *re.finditer(rf"{field}[ \t]*(?:,\s*[\"'}}]|}}(?![^\s`,\]])|\r?\n)", text)
    if last is None or _INNER_OBJECT.search(text):
        return None
    return (last[3] or last[4] or "").replace(_BACKSLASH, "\\")

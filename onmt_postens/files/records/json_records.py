"""Records from JSON Lines, a JSON array, or objects that follow one another as jq prints them."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from onmt_postens.errors import InputError
from onmt_postens.files.records.fields import RecordBlock

_WHITE_SPACE = re.compile(r"\s*")
_SHAPE = "expected an array of objects, or one object a line"


def starts_json(line: str) -> bool:
    return bool(re.match(r'\s*(\[\s*)?(\{\s*("|$)|$)', line))


def json_records(name: str, first_line: str, blocks: Iterator[list[str]]) -> Iterator[RecordBlock]:
    """`first_line` is the first of `blocks` that is not blank."""
    is_one_a_line = first_line.lstrip().startswith("{") and first_line.rstrip().endswith("}")
    count = 0
    for values in _line_values(name, blocks) if is_one_a_line else _whole_values(name, blocks):
        if not set(map(type, values)) <= {dict}:
            place = next(place for place, value in enumerate(values) if not isinstance(value, dict))
            found = json.dumps(values[place])[:40]
            raise InputError(f"{name}, record {count + place + 1}: found {found}; {_SHAPE}")
        count += len(values)
        if values:
            yield RecordBlock(values)


def _line_values(name: str, blocks: Iterator[list[str]]) -> Iterator[list[Any]]:
    before = 0
    for lines in blocks:
        filled = list(filter(str.strip, lines))
        try:
            values = json.loads(f"[{','.join(filled)}]")  # Thrice as fast as a call for each line.
        except (ValueError, RecursionError):
            values = []
        if len(values) != len(filled):
            values = [value for at, line in enumerate(lines) for value in _values(name, line, before + at)]
        before += len(lines)
        yield values


def _whole_values(name: str, blocks: Iterator[list[str]]) -> Iterator[list[Any]]:
    values = _values(name, "\n".join(itertools.chain.from_iterable(blocks)), 0)
    yield [item for value in values for item in (value if isinstance(value, list) else [value])]


def _values(name: str, text: str, lines_before: int) -> list[Any]:
    """All the JSON values in the text."""
    decoder, values, position = json.JSONDecoder(), [], 0
    try:
        while (position := _after_space(text, position)) < len(text):
            value, position = decoder.raw_decode(text, position)
            values.append(value)
    except json.JSONDecodeError as error:
        place = f"{name}, line {lines_before + error.lineno}"
        raise InputError(f"{place}: not valid JSON ({error.msg}, column {error.colno}); {_SHAPE}") from None
    except (ValueError, RecursionError):
        raise InputError(f"{name} is nested too deeply, or holds too long a number; {_SHAPE}") from None
    return values


def _after_space(text: str, position: int) -> int:
    space = _WHITE_SPACE.match(text, position)
    return space.end() if space else position

"""One table as aligned text, Markdown, TSV or JSON. Names in it stay text in every format."""

import json
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

FORMATS = ("text", "markdown", "tsv", "json")

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# An underscore inside a word marks nothing, and file names are full of them.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|@|(?<=www)\.")


@dataclass(frozen=True, slots=True)
class Column:
    #: The key in each row, and the column's name in TSV and JSON.
    key: str
    #: Its heading in text and Markdown. None keeps it out of those two.
    title: str | None = None
    #: The format of its numbers in text and Markdown; None for a column of words.
    number_format: str | None = None
    #: False for a column that only dresses up others for reading, which TSV and JSON leave out.
    is_data: bool = True


@dataclass(frozen=True, slots=True)
class Table:
    columns: Sequence[Column]
    #: A value that is absent, None or NaN is an empty cell.
    rows: Sequence[Mapping[str, Any]]
    #: Lines to read with the table. TSV has no place for them.
    notes: Sequence[str] = ()


def render(table: Table, style: str = "text") -> str:
    """The table in one of `FORMATS`, ending in a newline. TSV and JSON keep the numbers unrounded."""
    return {"text": _text, "markdown": _markdown, "tsv": _tsv, "json": _json}[style](table)


def records(table: Table) -> list[dict[str, Any]]:
    """The rows as plain data, with None in empty cells."""
    keys = [column.key for column in table.columns if column.is_data]
    return [{key: _value(row, key) for key in keys} for row in table.rows]


def tsv_cell(value: object) -> str:
    """A cell that no spreadsheet takes for a formula, or for the start of a quotation."""
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = _printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@", '"')) else text


def _text(table: Table) -> str:
    columns, cells = for_reading(table)
    lines = ["  ".join(row).rstrip() for row in _padded(columns, cells)]
    notes = ["", *map(_printable, table.notes)] if table.notes else []
    return "\n".join([*lines, *notes, ""])


def _markdown(table: Table) -> str:
    columns, cells = for_reading(table)
    head, *body = _padded(columns, [list(map(_escaped, row)) for row in cells])
    rule = [
        "-" * max(_width(title) - 1, 2) + (":" if column.number_format is not None else "-")
        for column, title in zip(columns, head, strict=True)
    ]
    lines = [f"| {' | '.join(row)} |" for row in (head, rule, *body)]
    notes = ["", *(f"- {_escaped(_printable(note))}" for note in table.notes)] if table.notes else []
    return "\n".join([*lines, *notes, ""])


def _tsv(table: Table) -> str:
    keys = [column.key for column in table.columns if column.is_data]
    rows = [keys, *(record.values() for record in records(table))]
    return "".join("\t".join(map(tsv_cell, row)) + "\n" for row in rows)


def _json(table: Table) -> str:
    return json.dumps({"version": 1, "rows": records(table), "notes": list(table.notes)}, indent=2) + "\n"


def _value(row: Mapping[str, Any], key: str) -> Any:
    value = row.get(key)
    return None if isinstance(value, float) and math.isnan(value) else value


def for_reading(table: Table) -> tuple[list[Column], list[list[str]]]:
    """The titled columns, and their cells as text with the headings first."""

    def cell(value: Any, column: Column) -> str:
        if value is None:
            return ""
        return _printable(value) if isinstance(value, str) else format(value, column.number_format or "")

    columns = [column for column in table.columns if column.title is not None]
    body = [[cell(_value(row, column.key), column) for column in columns] for row in table.rows]
    return columns, [[cell(column.title, column) for column in columns], *body]


def _padded(columns: Sequence[Column], cells: Sequence[Sequence[str]]) -> list[list[str]]:
    widths = [max(map(_width, texts)) for texts in zip(*cells, strict=True)]

    def pad(text: str, column: Column, width: int) -> str:
        room = " " * (width - _width(text))
        return text + room if column.number_format is None else room + text

    return [list(map(pad, row, columns, widths)) for row in cells]


def _width(text: str) -> int:
    """Columns taken in a terminal."""
    visible = (character for character in text if not unicodedata.combining(character))
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in visible)


def _printable(text: str) -> str:
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def _escaped(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", text)

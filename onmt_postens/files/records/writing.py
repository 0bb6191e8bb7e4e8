"""Writes the winners as records."""

import csv
import math
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from onmt_postens.candidates import Selection
from onmt_postens.errors import UsageError
from onmt_postens.files.details import one_json_line, written_agreement
from onmt_postens.files.records.fields import Record
from onmt_postens.files.records.table_records import guarded
from onmt_postens.files.streams import FilePath, suffix

#: Each is also the suffix that stands for it.
RECORD_FORMATS = ("jsonl", "json", "csv", "tsv")


def output_format(output: FilePath, record_inputs: Sequence[FilePath]) -> str:
    """The suffix decides. Without one, records in give records out."""
    if suffix(output) or not record_inputs:
        return _format_of(output) or "text"
    return next(filter(None, map(_format_of, record_inputs)), "jsonl")


def _format_of(path: FilePath) -> str | None:
    named = suffix(path)
    return named if named in RECORD_FORMATS else "jsonl" if named == "ndjson" else None


def winner_row(key: Any, selection: Selection, member: str, others: Record | None = None) -> tuple[Any, ...]:
    member_name = None if selection.fused else member or None
    answer = [selection.answer] if selection.answers else []
    return key, selection.text, member_name, written_agreement(selection), *answer, others or {}


class RecordWriter:
    """A row is as `winner_row` gives it. A table needs the names of all `others` before its first row."""

    def __init__(
        self,
        stream: TextIO,
        style: str,
        id_field: str,
        text_field: str,
        others: Sequence[str] = (),
        *,
        has_answers: bool = False,
    ) -> None:
        self._stream, self._style = stream, style
        self._names = [id_field, text_field, "member", "agreement"]
        if has_answers:  # The input's own is often the right answer, which must not give way to ours.
            self._names.append("voted_answer" if "answer" in (*self._names, *others) else "answer")
        self._others = [name for name in others if name not in self._names]
        if len(set(self._names)) < len(self._names):
            raise UsageError(f"the output's fields would be {', '.join(self._names)}; rename the input's")
        # With all text in quotes, no other separator that a spreadsheet splits at can begin a formula.
        self._table = csv.writer(
            stream, "excel-tab" if style == "tsv" else "excel", quoting=csv.QUOTE_NONNUMERIC
        )
        self._has_rows = False
        if style in ("csv", "tsv"):
            self._table.writerow(map(_cell, [*self._names, *self._others]))

    def write(self, rows: Iterable[Sequence[Any]]) -> None:
        if self._style in ("csv", "tsv"):
            self._table.writerows(map(_cell, [*row, *map(others.get, self._others)]) for *row, others in rows)
            return
        for *row, others in rows:
            fields = dict(zip(self._names, row, strict=True))
            fields |= {name: _strict(value) for name, value in others.items() if name not in fields}
            record = one_json_line(fields)
            if self._style == "jsonl":
                self._stream.write(f"{record}\n")
            else:
                self._stream.write(f"{',' if self._has_rows else '['}\n{record}")
            self._has_rows = True

    def finish(self) -> None:
        if self._style == "json":
            self._stream.write("\n]\n" if self._has_rows else "[]\n")


def _cell(value: Any) -> Any:
    if isinstance(value, dict | list):
        return one_json_line(_strict(value))
    # A field that is only passed on may hold half of a character, which UTF-8 cannot.
    return guarded(value.encode(errors="backslashreplace").decode()) if isinstance(value, str) else value


def _strict(value: Any) -> Any:
    """With null for NaN and infinity, which Python and pandas write but JSON lacks."""
    if isinstance(value, dict):
        return {name: _strict(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_strict, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value

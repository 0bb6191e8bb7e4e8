"""What `onmt_translate` reads and writes: lines, or records with ids."""

import argparse
import logging
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from onmt_postens.ensemble import Answer, Output
from onmt_postens.errors import UsageError
from onmt_postens.files.lines import aligned_lines, write_lines
from onmt_postens.files.records.fields import RecordFields
from onmt_postens.files.records.sources import read_source_records
from onmt_postens.files.records.writing import RecordWriter, output_format, winner_row
from onmt_postens.files.shapes import peek
from onmt_postens.files.texts import holds_source_records, read_sources

log = logging.getLogger(__name__)


def _has_records(flags: argparse.Namespace) -> bool:
    return bool(flags.id_field or flags.src_field or holds_source_records(peek(flags.src, flags.encoding)))


def output_style(flags: argparse.Namespace, n_best: int) -> str:
    """ "text", or a format of records."""
    has_records = _has_records(flags)
    style = output_format(flags.output, [flags.src] if has_records else [])
    if not (flags.tgt or flags.with_score or n_best > 1):
        return style
    # Lines, with their scores or without, are a TSV as they stand.
    if has_records or style not in ("text", "tsv"):
        raise UsageError(
            "-tgt, -with_score and -n_best go by lines, in and out; with records, --details has the rest."
        )
    return "text"


class TranslateFiles:
    """Is given each input's outputs in order, and then finished."""

    def __init__(self, flags: argparse.Namespace, n_best: int, output: TextIO) -> None:
        self._output, self._with_score = output, flags.with_score
        self._rejoined = 0
        self._ids: Sequence[Any] | None = None
        self._records: RecordWriter | None = None
        fields = RecordFields(id=flags.id_field, source=flags.src_field)
        if not _has_records(flags):
            paths = [flags.src, flags.tgt] if flags.tgt else [flags.src]
            self.rows: Iterable[tuple[str, ...]] = aligned_lines(paths, flags.encoding, read_sources)
        else:
            texts, self._ids = read_source_records(flags.src, fields, flags.encoding)
            self.rows = [(text,) for text in texts]
        self._style, self._id_field = output_style(flags, n_best), fields.id or "id"

    def start(self, *, has_answers: bool) -> None:
        if self._style != "text":
            self._records = RecordWriter(
                self._output, self._style, self._id_field, "text", has_answers=has_answers
            )

    def record_id(self, number: int) -> Any:
        """None where the inputs have no ids. `number` counts from 1."""
        return None if self._ids is None else self._ids[number - 1]

    def write(self, number: int, answer: Answer, outputs: Sequence[Output]) -> None:
        if self._records:
            key = number if self._ids is None else self.record_id(number)
            self._records.write([winner_row(key, answer.selection, outputs[0].candidate.member)])
        else:
            texts = [_with_score(each) if self._with_score else each.text for each in outputs]
            self._rejoined += write_lines(self._output, texts)

    def finish(self) -> None:
        if self._records:
            self._records.finish()
        if self._rejoined:
            log.warning(
                "line breaks inside %d of the outputs became spaces; an -output named .jsonl keeps them",
                self._rejoined,
            )


def _with_score(line: Output) -> str:
    """Two columns, even if a tab was copied from the source."""
    text = line.text.replace("\t", " ")
    return f"{text}\t{line.score}"

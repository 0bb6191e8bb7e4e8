"""What `select` writes: the winners as lines or as records, and their details."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple, TextIO, cast

from onmt_postens.candidates import Candidate, Selection
from onmt_postens.files.details import details_line
from onmt_postens.files.lines import write_lines
from onmt_postens.files.pool import Pool
from onmt_postens.files.records.writing import RecordWriter, winner_row
from onmt_postens.selection.batch import Line, Sources
from onmt_postens.selection.selector import Selector

log = logging.getLogger(__name__)


class Outputs(NamedTuple):
    winners: TextIO
    #: "text", or one of `RECORD_FORMATS`.
    format: str = "text"
    details: TextIO | None = None


class WinnerWriter:
    """Is given a pool's lines in order, and then finished."""

    def __init__(self, pool: Pool, selector: Selector, outputs: Outputs) -> None:
        self._selector, self._outputs = selector, outputs
        self._pool, self._ids = pool, pool.ids
        self._done = self._rejoined = 0
        is_text = outputs.format == "text"
        self._records = (
            None
            if is_text
            else RecordWriter(
                outputs.winners,
                outputs.format,
                pool.id_field,
                pool.text_field,
                pool.other_fields,
                has_answers=selector.votes_on_answers,
            )
        )
        #: Bare texts are much faster.
        self.needs_names = (
            bool(outputs.details) or selector.votes_on_answers or not (is_text or pool.names_every_text)
        )

    def select(self, lines: Sequence[Line], sources: Sources) -> None:
        if self._outputs.details or self._records:
            self._write_selections(lines, self._selector.select_many(lines, sources))
        else:
            self._rejoined += write_lines(self._outputs.winners, self._selector.best_texts(lines, sources))
        self._outputs.winners.flush()
        self._done += len(lines)

    def finish(self) -> None:
        if self._records:
            self._records.finish()
        if self._rejoined:
            log.warning(
                "line breaks inside %d of the winners became spaces; "
                "--output_format jsonl and --details keep them",
                self._rejoined,
            )

    def _write_selections(self, lines: Sequence[Line], selections: Sequence[Selection]) -> None:
        numbers = range(self._done + 1, self._done + len(lines) + 1)
        ids = numbers if self._ids is None else self._ids[self._done : self._done + len(lines)]
        if details := self._outputs.details:
            for number, key, line, selection in zip(numbers, ids, lines, selections, strict=True):
                named, own_id = cast(Sequence[Candidate], line), None if self._ids is None else key
                details.write(details_line(number, self._selector.name, named, selection, own_id) + "\n")
            details.flush()
        if self._records:
            self._records.write(map(self._row, numbers, ids, lines, selections))
        else:
            self._rejoined += write_lines(self._outputs.winners, [selection.text for selection in selections])

    def _row(self, number: int, key: Any, line: Line, selection: Selection) -> tuple[Any, ...]:
        winner = line[selection.index]
        member = self._pool.system_names[selection.index] if isinstance(winner, str) else winner.member
        others = self._pool.others(number - 1, selection.index) if self._pool.other_fields else {}
        # A record's own id must not give way to its line's number.
        return winner_row(others.get("id", key) if self._ids is None else key, selection, member, others)

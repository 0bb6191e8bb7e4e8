"""Members, selectors and the paper's measurements on the same lines, with significance.

A `Scoreboard` makes `Row`s, which keep every line's scores in one metric. `average_rows` joins the rows of
several draws of members, and `summarise` turns rows into a table:

    board = Scoreboard(RougeMetric(Rouge([references])))
    rows = [board.row("EnsSum", texts), board.method_row("PostCosB", selector, pool)]
    table = board.summarise([*rows, *board.measurement_rows(pool)], baseline="EnsSum")
"""

import itertools
import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from onmt_postens.candidates import Candidate
from onmt_postens.errors import InputError, first_few
from onmt_postens.evaluation.rows import Kind, Row, average_rows
from onmt_postens.evaluation.table_metrics.base import TESTED, Figures, Resampling, TableMetric
from onmt_postens.files.tables import Column, Table
from onmt_postens.scorers.markup import running_text
from onmt_postens.scorers.tokens import rouge_tokens
from onmt_postens.selection.batch import Sources
from onmt_postens.selection.selector import Selector

#: The candidates of each line.
Pool = Sequence[Sequence[Candidate]]


def keep_members(pool: Pool, members: Iterable[str]) -> list[list[Candidate]]:
    """The pool of one draw: only these members' candidates, in the pool's own order."""
    kept = set(members)
    return [[candidate for candidate in line if candidate.member in kept] for line in pool]


class Scoreboard:
    """Makes rows in one metric, scoring each of a line's distinct answers only once.

    With `lines`, only the metric's lines of those numbers are judged, and pools and rows hold no others.
    """

    def __init__(self, metric: TableMetric, lines: Sequence[int] | None = None) -> None:
        self.metric = metric
        self.lines = range(metric.line_count) if lines is None else lines
        self._places: dict[tuple[int, Hashable], int] = {}
        self._scores = self._lengths = np.empty(0)

    def row(self, name: str, texts: Sequence[str], kind: Kind = "method") -> Row:
        """The row of ready-made outputs, one a line."""
        return self.row_of(name, list(map(Candidate, texts)), kind)

    def row_of(
        self,
        name: str,
        answers: Sequence[Candidate],
        kind: Kind = "method",
        lines: Sequence[int] | None = None,
    ) -> Row:
        """With `lines`, they answer only the lines at those places in a pool."""
        if lines is None:
            self._check_length(name, len(answers))
        places = self._look_up(answers, range(len(answers)) if lines is None else lines)
        return Row(name, kind, self._scores[places], self._lengths[places], answers)

    def method_row(self, name: str, selector: Selector, pool: Pool, sources: Sources = None) -> Row:
        return self.row_of(name, selector.best_candidates(pool, sources))

    def member_rows(self, pool: Pool) -> list[Row]:
        """A row for each named member that answers every line, from the top of its n-best list."""
        self._check_length("the pool", len(pool))
        return [self.row_of(name, own, "system") for name, own in members_answers(pool).items()]

    def measurement_rows(self, pool: Pool) -> list[Row]:
        """MaxRef, each line's best candidate; the members' Mean; Max and Min, the best and worst member."""
        self._check_length("the pool", len(pool))
        options = [line or [Candidate("")] for line in pool]
        merits = iter(self.metric.merits(self.of_all(options)).tolist())
        best = [max(line, key=lambda _: next(merits)) for line in options]
        rows = {"MaxRef": self.row_of("MaxRef", best)}
        if members := self.member_rows(pool):
            rows["Mean"] = average_rows(members)
            rows["Max"], rows["Min"] = max(members, key=self.merit), min(members, key=self.merit)
        return [replace(row, name=name, kind="measurement") for name, row in rows.items()]

    def of_all(self, pool: Pool) -> np.ndarray:
        """Every candidate's statistics. Asking for them first lets a line's references be counted once."""
        lines = np.repeat(range(len(pool)), list(map(len, pool))).tolist()
        places = self._look_up(list(itertools.chain(*pool)), lines)
        return self._scores[places]

    def rescored(self, row: Row) -> Row:
        """Another board's row in this one's metric."""
        if row.answers is None:
            return replace(average_rows(list(map(self.rescored, row.parts))), name=row.name, kind=row.kind)
        return self.row_of(row.name, row.answers, row.kind)

    def total(self, row: Row) -> float:
        """The row's corpus score."""
        return float(self._totals(row)[0])

    def merit(self, row: Row) -> float:
        """Higher for a better row."""
        return self.metric.sign * self.total(row)

    def summarise(
        self, rows: Sequence[Row], baseline: Row | str | None = None, resampling: Resampling | None = None
    ) -> Table:
        """The table of scores with 95% bootstrap intervals, and each row's test against `baseline`.

        The baseline is a row, or the name of one of `rows`. For each of the metric's columns M a row has the
        keys M, M_low and M_high; and, where it is tested, M_gain, M_gain_low, M_gain_high and M_p.
        """
        metric, resampling = self.metric, resampling or Resampling()
        base = named_row(rows, baseline) if isinstance(baseline, str) else baseline
        figures = metric.figures(rows, base or rows[0], resampling)
        lines, base_name = len(rows[0].lengths), base.name if base else None
        signatures = self._signatures(resampling)
        shared = {"lines": lines, "baseline": base_name, **signatures}
        records = []
        for index, row in enumerate(rows):
            metric.warn_if_misread(row)
            is_tested = base and row is not base and row.kind != "measurement"
            own = {
                suffix: each[index] for suffix, each in figures.items() if is_tested or suffix not in TESTED
            }
            records.append(self._record(row, own, is_baseline=row is base) | shared)

        notes = metric.notes(lines, base_name, resampling)
        if base and (few := [row.name for row in rows if self.differs_too_little(row, base)]):
            notes.append(
                f"p means little for {first_few(few)}: under {metric.fewest_differing_lines} lines "
                f"differ from those of {base.name} in {metric.name}."
            )
        if any(row.kind == "measurement" for row in rows):
            notes.append(f"Rows marked * use {metric.truth}: they are measurements, not methods.")
        notes += metric.direction_notes()
        columns = [Column("label", "Name", is_data=False), Column("name"), Column("kind"), *metric.columns()]
        columns += [Column("length", "Words", ".2f"), *map(Column, shared)]
        return Table(columns, records, [*notes, *signatures.values()])

    def untested(self, rows: Sequence[Row]) -> Table:
        """The scores alone, to stand beside those of the metric that leads."""
        titles, signatures = self.metric.titles, self._signatures(None)
        for row in rows:
            self.metric.warn_if_misread(row)
        records = [dict(zip(titles, self._totals(row).tolist(), strict=True)) | signatures for row in rows]
        columns = [Column(key, title, ".2f", sign=self.metric.sign) for key, title in titles.items()]
        notes = [*self.metric.direction_notes(), *signatures.values()]
        return Table([*columns, *map(Column, signatures)], records, notes)

    def differs_too_little(self, row: Row, baseline: Row) -> bool:
        """Whether the row has a p that the metric's test cannot vouch for."""
        differing = (row.scores != baseline.scores).reshape(len(row.scores), -1).any(axis=1).sum()
        return row.kind != "measurement" and bool(0 < differing < self.metric.fewest_differing_lines)

    def _totals(self, row: Row) -> np.ndarray:
        return np.mean([self.metric.totals(part.scores) for part in row.parts or [row]], axis=0)

    def _signatures(self, resampling: Resampling | None) -> dict[str, str]:
        signature = self.metric.signature(resampling)
        return {self.metric.signature_key: signature} if signature else {}

    def _record(self, row: Row, figures: Figures, *, is_baseline: bool) -> dict[str, Any]:
        record: dict[str, Any] = {"name": row.name, "kind": row.kind, "length": float(row.lengths.mean())}
        record["label"] = f"{row.name}*" if row.kind == "measurement" else row.name
        for column, key in enumerate(self.metric.titles):
            cell = {suffix: float(values[column]) for suffix, values in figures.items()}
            record.update((key + suffix, value) for suffix, value in cell.items())
            record[f"{key}_interval"] = self.metric.interval_label(cell)
            p = cell.get("_p", math.nan)
            record[f"{key}_p_label"] = "base" if is_baseline else "<0.001" if p < 0.001 else p
        return record

    def _look_up(self, answers: Sequence[Candidate], lines: Sequence[int]) -> np.ndarray:
        """Where the scores of these answers to these lines are kept, after scoring the new ones."""
        keys = list(zip(lines, map(self.metric.identity, answers), strict=True))
        if not all(map(self._places.__contains__, keys)):
            new = {key: answer for key, answer in zip(keys, answers, strict=True) if key not in self._places}
            scores = self.metric.statistics(list(new.values()), [self.lines[line] for line, _ in new])
            self._scores = np.concatenate([self._scores, scores]) if self._places else scores
            texts = running_text([each.text for each in new.values()], self.metric.markup)
            self._lengths = np.concatenate([self._lengths, list(map(self._word_count, texts))])
            self._places.update(zip(new, itertools.count(len(self._places))))
        return np.fromiter(map(self._places.__getitem__, keys), np.int64, len(keys))

    def _word_count(self, text: str) -> int:
        settings = self.metric.markup
        return len(rouge_tokens(text, settings) if settings.tokens == "unicode" else text.split())

    def _check_length(self, name: str, count: int) -> None:
        if count != len(self.lines):
            raise InputError(f"{name} has {count} lines, but {self.metric.truth} have {len(self.lines)}")


def members_answers(pool: Pool) -> dict[str, list[Candidate]]:
    """The top of each line's n-best list, for each named member that answers every line."""
    answers: dict[str, list[Candidate]] = {}
    for line in pool:
        best: dict[str, Candidate] = {}
        for candidate in line:
            if candidate.rank < best.setdefault(candidate.member, candidate).rank:
                best[candidate.member] = candidate
        for member, candidate in best.items():
            answers.setdefault(member, []).append(candidate)
    return {name: own for name, own in answers.items() if name and len(own) == len(pool)}


def named_row(rows: Sequence[Row], name: str) -> Row:
    """The first row of that name, in another letter case if need be."""
    for fold in (str, str.casefold):
        for row in rows:
            if fold(row.name) == fold(name):
                return row
    raise InputError(f"the baseline {name!r} is none of the rows: {', '.join(row.name for row in rows)}")

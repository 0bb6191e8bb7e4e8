"""The figures behind the report, as plain data."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onmt_postens.evaluation.draws import curve_sizes, draw_members
from onmt_postens.evaluation.member_traits import likeness, win_shares
from onmt_postens.evaluation.report.lines import browsed_lines
from onmt_postens.evaluation.report.subsets import Run, Subsets
from onmt_postens.evaluation.rows import Row
from onmt_postens.evaluation.scoreboard import Scoreboard
from onmt_postens.evaluation.table_metrics.base import Resampling
from onmt_postens.selection.fusion.fuser import Fuser

_DRAWS = 10
#: So many members are dropped in turn and compared in pairs; both grow with the square of their number.
STUDIED_MEMBERS = 40
#: The curve needs fewer lines than "Without it", whose changes are small.
_CURVE_SHARE = 1 / 3


class Analysis:
    """What a run does, in the board's metric. Members are those that answer every line."""

    def __init__(
        self, board: Scoreboard, run: Run, row: Row, methods: Mapping[str, Row], resampling: Resampling
    ) -> None:
        self._board, self._resampling, self.metric = board, resampling, board.metric
        self._run, self._row, self._methods = run, row, methods
        selector, pool = run.selector, run.pool
        self._selections = selector.select_many(pool, run.sources)
        self._members = board.member_rows(pool)
        self._names = [row.name for row in self._members]
        self._subsets = Subsets(board, run, row, self._names)
        self._wins, self._sole_wins = win_shares(pool, self._selections)
        self._by_wins = sorted(self._names, key=lambda name: -self._wins[name])
        self.votes_on_answers = any(each.answers for each in self._selections)
        self.fuses = isinstance(selector, Fuser)
        #: Whether some candidates are from none of the members.
        self.has_others = not {each.member for line in pool for each in line}.issubset(self._names)

    def against_best(self, method: str) -> dict[str, Any] | None:
        """A method's gain over the best member, with its interval; None without members."""
        if not self._members:
            return None
        best, row = max(self._members, key=self._board.merit), self._methods[method]
        record = self._board.summarise([row], best, self._resampling).rows[0]
        pairs = zip(row.texts or (), best.texts or (), strict=True)
        return {
            "member": self._members.index(best),
            "same_output": all(ours.split() == theirs.split() for ours, theirs in pairs),
            "differing": np.count_nonzero(
                np.nan_to_num(self.metric.line_scores(row.scores) - self.metric.line_scores(best.scores))
            ),
            **{key: record[f"{self.metric.key}_{key}"] for key in ("gain", "gain_low", "gain_high")},
        }

    def members(self) -> list[dict[str, Any]]:
        """Each member's own score, and the share of lines whose winner it wrote."""
        return [
            {
                "name": row.name,
                "score": self._board.total(row),
                "wins": self._wins[row.name],
                "sole_wins": self._sole_wins[row.name],
            }
            for row in self._members
        ]

    def without(self) -> dict[str, Any]:
        """The change in score without each member, and its 95% interval; of many, those that win most."""
        if len(self._names) < 2:
            return {"lines": 0, "changes": []}
        names = self._by_wins[: min(STUDIED_MEMBERS, self._subsets.most_runs())]
        lines = self._subsets.sample(len(names))
        runs = self._subsets.statistics([set(self._names) - {name} for name in names], lines)
        intervals = self.metric.change_intervals(runs, self._row.scores[lines]).tolist()
        figures = zip(names, self._changes(runs, lines), intervals, strict=True)
        changes = [
            {"name": name, "mean": mean, "low": low, "high": high} for name, mean, (low, high) in figures
        ]
        return {"lines": len(lines), "changes": changes}

    def likeness(self) -> dict[str, Any]:
        """The mean bag-of-words cosine between each two members' outputs; of many, those that win most."""
        rows = [row for row in self._members if row.name in self._by_wins[:STUDIED_MEMBERS]]
        cosines = likeness([row.texts or () for row in rows]).round(3).tolist()
        return {"names": [row.name for row in rows], "cosines": cosines}

    def curve(self) -> dict[str, Any]:
        """The score by the number of members: the ensemble's, plus the change with each seeded draw."""
        count = len(self._names)
        if count < 2:
            return {"lines": 0, "points": []}
        sizes = sorted({min(3, count), *curve_sizes(count)})
        draws = {size: draw_members(count, size, _DRAWS) for size in sizes}
        runs = sum(size * len(own) for size, own in draws.items()) / count
        lines = self._subsets.sample(runs / _CURVE_SHARE)
        whole = self._board.total(self._row)
        scores = {1: [self._board.total(row) for row in self._members]}
        subsets = [{self._names[each] for each in draw} for own in draws.values() for draw in own]
        changes = iter(self._changes(self._subsets.statistics(subsets, lines), lines))
        scores |= {size: [whole + next(changes) for _ in own] for size, own in draws.items()}
        points = [
            {"size": size, "mean": np.mean(own), "low": min(own), "high": max(own)}
            for size, own in scores.items()
        ]
        return {"lines": len(lines), "points": points}

    def lines(self) -> list[dict[str, Any]]:
        """The first lines, each with its best-ranked candidates."""
        return browsed_lines((self._board, self._row), self._run, self._selections)

    def _changes(self, runs: Sequence[np.ndarray], lines: list[int]) -> list[float]:
        """From the whole ensemble's score on these lines to that of each run's statistics."""
        whole = self.metric.total(self._row.scores[lines])
        return [self.metric.total(run) - whole for run in runs]

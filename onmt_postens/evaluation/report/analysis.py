"""The figures behind the report, as plain data."""

import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

from onmt_postens.candidates import Candidate, Selection
from onmt_postens.evaluation.draws import curve_sizes, draw_members
from onmt_postens.evaluation.layout import plane_layout
from onmt_postens.evaluation.scoreboard import Pool, Scoreboard, keep_members
from onmt_postens.metrics.rouge import F
from onmt_postens.selection.batch import Sources, batches
from onmt_postens.selection.features import BagOfWords
from onmt_postens.selection.fusion.fuser import Fuser
from onmt_postens.selection.selector import Selector
from onmt_postens.selection.tokens import default_tokens

_DRAWS = 10
#: These two keep the page small enough to open at once.
_BROWSED_CANDIDATES, _CANDIDATES_A_LINE = 30_000, 64


class Analysis:
    """What `selector` does on `pool`. Members are those that answer every line."""

    def __init__(self, board: Scoreboard, pool: Pool, selector: Selector, sources: Sources) -> None:
        self._board = board
        self._pool = pool
        self._sources = sources
        # Fusing every subset of the members would take minutes, and say nothing more about them.
        self._selector = selector.inner if isinstance(selector, Fuser) else selector
        self._selections = selector.select_many(pool, sources)
        self._members = board.member_rows(pool)
        self._names = [row.name for row in self._members]
        self._winners = self._selector.best_texts(pool, sources)

    def members(self) -> list[dict[str, Any]]:
        """Each member's own score, the share of lines whose winner it wrote, and the change without it."""
        winners = self._winners
        wrote, only = dict.fromkeys(self._names, 0), dict.fromkeys(self._names, 0)
        for line, winner in zip(self._pool, winners, strict=True):
            authors = {each.member for each in line if each.text.split() == winner.split()}
            for name in authors & wrote.keys():
                wrote[name] += 1
                if len(authors) == 1:
                    only[name] += 1
        rows = []
        for row in self._members:
            others = [name for name in self._names if name != row.name]
            rows.append(
                {
                    "name": row.name,
                    "rouge1": 100 * self._board.rouge1(row),
                    "wins": 100 * wrote[row.name] / len(winners),
                    "sole_wins": 100 * only[row.name] / len(winners),
                    "without": self._with_only(others) - self._with_only(self._names) if others else None,
                }
            )
        return rows

    def likeness(self) -> list[list[float]]:
        """The mean bag-of-words cosine between each two members' outputs."""
        if not self._members:
            return []
        lines = list(zip(*(row.texts or () for row in self._members), strict=True))
        return (sum(_cosines(lines), np.zeros(1)) / len(lines)).round(3).tolist()

    def curve(self) -> list[dict[str, float]]:
        """ROUGE-1 by the number of members, over seeded draws of them."""
        count, points = len(self._names), []
        for size in sorted({1, min(3, count), *curve_sizes(count)}) if count else ():
            draws = draw_members(count, size, count if size == 1 else _DRAWS)
            scores = [self._with_only([self._names[number] for number in draw]) for draw in draws]
            points.append(
                {"size": size, "mean": statistics.fmean(scores), "low": min(scores), "high": max(scores)}
            )
        return points

    def lines(self) -> list[dict[str, Any]]:
        """The first lines, each with its best-ranked candidates."""
        shown, room = [], _BROWSED_CANDIDATES
        for number, (line, selection) in enumerate(zip(self._pool, self._selections, strict=True)):
            if (room := room - min(len(line), _CANDIDATES_A_LINE)) < 0:
                break
            shown.append(
                self._line(number, line, selection) | {"source": self._sources and self._sources[number]}
            )
        return shown

    def _line(self, number: int, line: Sequence[Candidate], selection: Selection) -> dict[str, Any]:
        order = self._selector.ranking(line, selection)[:_CANDIDATES_A_LINE]
        texts = [line[index].text for index in order]
        *scores, chosen = self._board.line_scores(number, [*texts, selection.text])[:, 0, F].tolist()
        points = plane_layout(next(_cosines([texts]))).round(3).tolist()
        candidates = [
            [line[index].member, text, _rounded(selection.scores[index]), round(100 * score, 1), *point]
            for index, text, score, point in zip(order, texts, scores, points, strict=True)
        ]
        return {
            "references": [lines[number] for lines in self._board.rouge.references],
            "text": selection.text,
            "fused": selection.fused,
            "rouge1": round(100 * chosen, 1),
            "agreement": _rounded(selection.agreement),
            "candidates": candidates,
        }

    def _with_only(self, names: Sequence[str]) -> float:
        pool = keep_members(self._pool, names)
        if sum(map(len, pool)) == sum(map(len, self._pool)):
            return self._rouge1_of(self._winners)
        return self._rouge1_of(self._selector.best_texts(pool, self._sources))

    def _rouge1_of(self, texts: Sequence[str]) -> float:
        return 100 * self._board.rouge1(self._board.row("", texts))


def _cosines(lines: Sequence[Sequence[str]]) -> Any:
    words = BagOfWords(default_tokens)
    return (cosines for batch in batches(lines) for cosines, _ in words.cosines(batch))


def _rounded(value: float | None) -> float | None:
    return round(value, 3) if value is not None and np.isfinite(value) else None

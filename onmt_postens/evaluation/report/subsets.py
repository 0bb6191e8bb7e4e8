"""The ensemble run again on subsets of its members, within a bound on the work.

The bound goes by an estimate and not by the clock, so that the same input always gives the same page.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from onmt_postens.candidates import Candidate
from onmt_postens.evaluation.rows import Row
from onmt_postens.evaluation.scoreboard import Pool, Scoreboard
from onmt_postens.scorers.scorer import Cost
from onmt_postens.selection.batch import Batch, Sources
from onmt_postens.selection.fusion.fuser import Fuser
from onmt_postens.selection.learned.selector import LEARNED
from onmt_postens.selection.methods import METHODS
from onmt_postens.selection.selector import Selector

#: In characters read by PostCosB, as are the costs below.
_BUDGET = 300_000_000
_FUSION_COST = 60
_MODEL_COST = 1000
#: It grows with the candidates as PostCosB does, but does more with each.
_LEARNED_COST = 30
#: Fewer lines give no interval worth reading.
_FEWEST_LINES = 20


@dataclass(frozen=True)
class Run:
    """A selector on a pool."""

    selector: Selector
    pool: Pool
    sources: Sources
    #: One list of lines for each reference file.
    references: Sequence[Sequence[str]]


class Subsets:
    """Candidates of others than `names`, such as a member that misses some lines, stay in every subset."""

    def __init__(self, board: Scoreboard, run: Run, row: Row, names: Collection[str]) -> None:
        """`row` is what the run scores."""
        self._board, self._run, self._row, self._names = board, run, row, set(names)
        count = len(run.pool)
        #: How many whole lines may be selected again. However costly, five runs on up to 100 lines are.
        self._allowance = max(_BUDGET / _line_cost(run.selector, run.pool), 5 * min(count, 100))

    def most_runs(self) -> int:
        """How many runs of the whole ensemble the bound allows, on as few lines as will do."""
        return int(self._allowance / min(_FEWEST_LINES, len(self._run.pool)))

    def sample(self, runs: float) -> list[int]:
        """All the lines if the bound allows this many runs on them, or else a seeded sample."""
        count = max(_FEWEST_LINES, int(self._allowance / runs))
        return sorted(np.random.RandomState(0).permutation(len(self._run.pool))[:count].tolist())

    def statistics(self, subsets: Sequence[Collection[str]], lines: Sequence[int]) -> list[np.ndarray]:
        """For each subset of the members and each of `lines`, the metric's statistics."""
        run, found = self._run, []
        sources = None if run.sources is None else [run.sources[line] for line in lines]
        pool = run.pool if len(lines) == len(run.pool) else [run.pool[line] for line in lines]
        for batch in run.selector.batches(pool, sources):
            numbers = lines[batch.first : batch.first + len(batch.sizes)]
            candidates = cast(list[Candidate], batch.candidates)
            own = self._board.row_of("", candidates, lines=np.repeat(numbers, batch.sizes).tolist()).scores
            members, owners = np.unique(batch.values("member"), return_inverse=True)
            stays = ([name in kept or name not in self._names for name in members] for kept in subsets)
            found.append([self._of_winners(batch, np.array(each)[owners], own, numbers) for each in stays])
        return list(map(np.concatenate, zip(*found, strict=True)))

    def _of_winners(
        self, batch: Batch, kept: np.ndarray, own: np.ndarray, lines: Sequence[int]
    ) -> np.ndarray:
        """`own` are the statistics of all the batch's candidates."""
        if kept.all():
            return self._row.scores[list(lines)]
        selector, part = self._run.selector, batch.only(kept)
        if isinstance(selector, Fuser):
            texts = [Candidate(each.text) for each in selector.selections(part)]
            return self._board.row_of("", texts, lines=lines).scores
        return own[np.flatnonzero(kept)[selector.winners(part, selector.score(part))]]


def _line_cost(selector: Selector, pool: Pool) -> float:
    characters = sum(len(each.text) + 1 for line in pool for each in line) / len(pool)
    kind = METHODS[selector.name].cost
    cost = 1 if kind is Cost.TEXTS else max(map(len, pool))
    if selector.name == LEARNED:
        cost = _LEARNED_COST
    if kind is Cost.MODEL:
        cost += _MODEL_COST
    if isinstance(selector, Fuser):
        cost += _FUSION_COST
    return characters * cost

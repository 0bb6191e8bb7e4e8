"""The ensemble run again on subsets of its members, within a bound on the work.

The bound goes by an estimate and not by the clock, so that the same input always gives the same page.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from onmt_postens.evaluation.rows import Row
from onmt_postens.evaluation.scoreboard import Pool, Scoreboard
from onmt_postens.scorers.scorer import Cost
from onmt_postens.selection.batch import Sources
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

    def statistics(self, kept: Collection[str], lines: Sequence[int]) -> np.ndarray:
        """For each of `lines`, the metric's statistics when only these members are kept."""
        whole, dropped = self._run, self._names.difference(kept)
        if not dropped:
            return self._row.scores[list(lines)]
        pool = [[each for each in whole.pool[line] if each.member not in dropped] for line in lines]
        sources = None if whole.sources is None else [whole.sources[line] for line in lines]
        winners = self._board.metric.winners(whole.selector, pool, sources)
        return self._board.row_of("", winners, lines=lines).scores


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

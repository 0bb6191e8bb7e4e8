"""Refuses to choose between two members where only their order could decide."""

from collections.abc import Sequence

import numpy as np

from onmt_postens.errors import InputError
from onmt_postens.selection.batch import Line, Sources
from onmt_postens.selection.eligibility import eligible
from onmt_postens.selection.selector import Selector

_NO_MAJORITY = (
    "two candidates a line make no majority, so {} cannot choose between them.\n"
    "Add a third, or give --log_probs, --weights from `tune`, a --selector from `learn`, or a --utility."
)


def has_only_pairs(selector: Selector, lines: Sequence[Line]) -> bool:
    """Whether no line has more than two candidates, nor anything but its texts to choose by."""
    if selector.tells_two_apart or any(len(line) > 2 for line in lines):
        return False
    candidates = [each for line in lines for each in line]
    if any(getattr(each, "weight", None) or getattr(each, "rank", 0) for each in candidates):
        return False
    return not (selector.breaks_ties and any(map(_has_log_probs, lines)))


def refuse_pairs(selector: Selector, lines: Sequence[Line], sources: Sources) -> None:
    """Pairs of equal texts, or with a flaw in one, need no choice."""
    if not has_only_pairs(selector, lines):
        return
    for batch in selector.batches(lines, sources):
        may_win = np.add.reduceat(eligible(batch).astype(int), batch.bounds[:-1])
        if any(batch.texts[first] != batch.texts[first + 1] for first in batch.bounds[:-1][may_win == 2]):
            raise InputError(_NO_MAJORITY.format(selector.name))


def _has_log_probs(line: Line) -> bool:
    return len(line) == 2 and all(getattr(each, "log_prob", None) is not None for each in line)

"""Refuses to choose between two members where only their order could decide."""

from collections.abc import Sequence

import numpy as np

from onmt_postens.errors import InputError
from onmt_postens.selection.batch import Line, Sources
from onmt_postens.selection.eligibility import eligible
from onmt_postens.selection.selector import Selector

NO_MAJORITY = (
    "two candidates a line make no majority, so {} cannot choose between them.\n"
    "Add a third, or give --log_probs, --weights from `tune`, a --selector from `learn`, or a --utility."
)


def has_only_pairs(selector: Selector, lines: Sequence[Line]) -> bool:
    """Whether no line has more than two candidates, nor anything but its texts to choose by."""
    if selector.tells_two_apart or any(len(line) > 2 for line in lines):
        return False
    fields = ("weight", "rank", "log_prob") if selector.breaks_ties else ("weight", "rank")
    return not any(getattr(each, field, None) for line in lines for each in line for field in fields)


def refuse_pairs(selector: Selector, lines: Sequence[Line], sources: Sources) -> None:
    """Pairs of equal texts, or with a flaw in one, need no choice."""
    if not has_only_pairs(selector, lines):
        return
    for batch in selector.batches(lines, sources):
        may_win = np.add.reduceat(eligible(batch).astype(int), batch.bounds[:-1])
        if any(batch.texts[first] != batch.texts[first + 1] for first in batch.bounds[:-1][may_win == 2]):
            raise InputError(NO_MAJORITY.format(selector.name))

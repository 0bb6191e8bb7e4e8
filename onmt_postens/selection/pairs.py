"""Refuses to choose between two members where only their order could decide."""

import itertools
from collections.abc import Sequence

import numpy as np

from onmt_postens.errors import InputError
from onmt_postens.selection.batch import Line, Sources
from onmt_postens.selection.eligibility import eligible
from onmt_postens.selection.selector import Selector
from onmt_postens.spelling import spelled


def no_majority(selector: Selector, remedy: str | None = None) -> InputError:
    remedy = remedy or (
        f"Add a third, or give {spelled('log_probs')}, {spelled('weights')} from `tune`, "
        f"a {spelled('selector')} from `learn`, or a {spelled('utility')}."
    )
    return InputError(
        f"two candidates a line make no majority, so {selector.name} cannot choose between them.\n{remedy}"
    )


def has_only_pairs(selector: Selector, lines: Sequence[Line]) -> bool:
    """Whether there are at most two candidates a line, and nothing but their texts to choose by."""
    if selector.tells_two_apart:
        return False
    # A member that is blank on every line is none.
    places: set[int] = set()
    for line in lines:
        places.update(place for place, each in enumerate(line) if len(lines) == 1 or _is_filled(each))
        if len(places) > 2:
            return False
    candidates = [each for line in lines for each in line if _is_filled(each)]
    if len({getattr(each, "weight", None) for each in candidates}) > 1:
        return False
    if any(getattr(each, "rank", 0) for each in candidates):
        return False
    return not (selector.breaks_ties and any(map(_has_log_probs, lines)))


def refuse_pairs(selector: Selector, lines: Sequence[Line], sources: Sources) -> None:
    """Pairs of equal texts, or with a flaw in one, need no choice."""
    if not has_only_pairs(selector, lines):
        return
    for batch in selector.batches(lines, sources):
        for first, second in itertools.pairwise(np.flatnonzero(eligible(batch)).tolist()):
            are_rivals = batch.line_of[first] == batch.line_of[second]
            if are_rivals and batch.texts[first].split() != batch.texts[second].split():
                raise no_majority(selector)


def _is_filled(candidate: object) -> bool:
    return bool(str(getattr(candidate, "text", candidate)).strip())


def _has_log_probs(line: Line) -> bool:
    return sum(getattr(each, "log_prob", None) is not None for each in line) > 1

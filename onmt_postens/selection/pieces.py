"""Finds a member that writes subword pieces among members that write words."""

import logging
from collections.abc import Sequence

from onmt_postens.candidates import Candidate
from onmt_postens.metrics.markup import find_subword_mark
from onmt_postens.selection.batch import Line

_SAMPLED_LINES = 40

log = logging.getLogger(__name__)


def warn_of_mixed_pieces(lines: Sequence[Line]) -> None:
    """Members that all use one kind of pieces vote fairly, so that draws no warning."""
    columns = zip(*lines[:_SAMPLED_LINES], strict=False)
    marks = [
        find_subword_mark([each.text if isinstance(each, Candidate) else each for each in column])
        for column in columns
    ]
    if len(set(marks)) > 1:
        place, mark = next((place, mark) for place, mark in enumerate(marks, 1) if mark)
        log.warning(
            "candidate %d of each line is cut into subword pieces (%s), unlike some others, and they vote "
            "as words; join them in its file first",
            *(place, mark),
        )

"""The families of models that `learn` tries, fitted on one set of lines."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from onmt_postens.selection.learned.examples import Examples, tilt
from onmt_postens.selection.learned.forecast import Forecast
from onmt_postens.selection.learned.model import Model
from onmt_postens.selection.learned.ranker import fit_ranker
from onmt_postens.selection.learned.rivals import Consensus, fit_best_member, fit_consensus, ordered_vote
from onmt_postens.selection.learned.word_chances import WordChances, fit_word_chances

BEST_MEMBER, POST_COS_B, MAJ_VOTE, RANKER = "Best member", "PostCosB", "MajVote", "Ranker"


class TrainingSet:
    """Holds what several families share."""

    def __init__(self, parts: Sequence[Examples]) -> None:
        self.parts = parts
        self.members = parts[0].seen.member_count
        self.tilt = tilt(parts, self.members)

    @cached_property
    def words(self) -> tuple[WordChances, list[Forecast]]:
        return fit_word_chances(self.parts, self.tilt)

    def final_model(self, family: str) -> Model:
        """A ranker gets word chances for fusion's sake, where there are references."""
        if family == RANKER and self.parts[0].references:
            return fit_ranker(self.parts, self.tilt, self.words[0])
        return FAMILIES[family](self)


#: From the simplest on.
FAMILIES: dict[str, Callable[[TrainingSet], Model]] = {
    BEST_MEMBER: lambda lines: fit_best_member(lines.parts, lines.members),
    POST_COS_B: lambda lines: Consensus((1.0,) * lines.members),
    MAJ_VOTE: lambda lines: ordered_vote(lines.parts, np.ones(lines.members)),
    "MajVote with weights": lambda lines: ordered_vote(lines.parts, fit_consensus(lines.parts).weights()),
    "PostCosB with weights": lambda lines: fit_consensus(lines.parts),
    RANKER: lambda lines: fit_ranker(lines.parts, lines.tilt),
    "Word chances": lambda lines: lines.words[0],
    "Ranker with word chances": lambda lines: fit_ranker(lines.parts, lines.tilt, *lines.words),
}
_VOTES = (MAJ_VOTE, "MajVote with weights")
_WORD_FAMILIES = ("Word chances", "Ranker with word chances")


def families_for(*, has_answers: bool, has_references: bool) -> list[str]:
    """The first is the best member, and the second the plain majority."""
    if has_answers:
        return [BEST_MEMBER, *_VOTES]
    return [
        name for name in FAMILIES if name not in _VOTES and (has_references or name not in _WORD_FAMILIES)
    ]

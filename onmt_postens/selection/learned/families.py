"""The families of models that `learn` tries, fitted on one set of lines."""

from collections.abc import Callable, Sequence
from functools import cached_property

from onmt_postens.selection.learned.examples import Example, tilt
from onmt_postens.selection.learned.forecast import Forecast
from onmt_postens.selection.learned.model import Model
from onmt_postens.selection.learned.ranker import fit_ranker
from onmt_postens.selection.learned.rivals import Consensus, fit_best_member, fit_consensus
from onmt_postens.selection.learned.word_chances import WordChances, fit_word_chances

BEST_MEMBER, POST_COS_B, RANKER = "Best member", "PostCosB", "Ranker"


class TrainingSet:
    """Holds what several families share."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self.examples = examples
        self.members = examples[0].line.member_count
        self.tilt = tilt(examples, self.members)

    @cached_property
    def words(self) -> tuple[WordChances, list[Forecast]]:
        return fit_word_chances(self.examples, self.tilt)

    def final_model(self, family: str) -> Model:
        """A ranker gets word chances for fusion's sake, where there are references."""
        if family == RANKER and self.examples[0].references:
            return fit_ranker(self.examples, self.tilt, self.words[0])
        return FAMILIES[family](self)


#: From the simplest on.
FAMILIES: dict[str, Callable[[TrainingSet], Model]] = {
    BEST_MEMBER: lambda lines: fit_best_member(lines.examples, lines.members),
    POST_COS_B: lambda lines: Consensus((1.0,) * lines.members),
    "PostCosB with weights": lambda lines: fit_consensus(lines.examples),
    RANKER: lambda lines: fit_ranker(lines.examples, lines.tilt),
    "Word chances": lambda lines: lines.words[0],
    "Ranker with word chances": lambda lines: fit_ranker(lines.examples, lines.tilt, *lines.words),
}
#: These need references.
WORD_FAMILIES = ("Word chances", "Ranker with word chances")

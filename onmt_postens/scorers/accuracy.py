"""The share of texts whose final answer is the reference's."""

import functools
from collections.abc import Hashable, Sequence

import numpy as np

from onmt_postens.errors import InputError
from onmt_postens.scorers.answers.equality import answer_key
from onmt_postens.scorers.answers.finders import ANSWER_OPTIONS, answer_finder
from onmt_postens.scorers.patterns import SlowPattern
from onmt_postens.scorers.reasoning import without_reasoning
from onmt_postens.scorers.scorer import Cost, Line, Scorer


class Accuracy(Scorer):
    """A reference is a bare answer, or a solution that marks one, as with `####` or a box."""

    name, title = "accuracy", "Accuracy"
    cost = Cost.PAIRS
    options = ANSWER_OPTIONS
    reads_markup = True
    stands_alone = True

    def statistics(self, texts: Sequence[str], lines: Sequence[Line]) -> np.ndarray:
        from onmt_postens.scorers.answers.bare import bare_answer
        from onmt_postens.scorers.answers.final import marked_answer

        def keys(text: str, answer: str) -> set[Hashable]:
            # The whole text counts too, since a name may pass for something else, as "E. coli" for E.
            return {answer_key(each) for each in (text.strip(), bare_answer(answer)) if each}

        find = answer_finder(self.given)
        right = functools.cache(lambda reference: keys(reference, marked_answer(reference) or reference))
        try:
            given = [keys(text, find(text)) for text in map(without_reasoning, texts)]
        except SlowPattern as error:
            raise InputError(f"a text {error}") from None
        pairs = zip(given, lines, strict=True)
        return np.array([(any(own & right(each) for each in line.references), 1) for own, line in pairs], int)

    @classmethod
    def line_title(cls) -> str:
        return cls.name

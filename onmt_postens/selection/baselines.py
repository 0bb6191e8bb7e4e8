"""The paper's selectors that compare no texts: MaxLik and LMRank."""

import numpy as np

from onmt_postens.selection.batch import Batch, LineError
from onmt_postens.selection.selector import Selector


class MissingField(LineError):
    """A candidate lacks the number that the method ranks by."""


class HighestField(Selector):
    """The score is a number that comes with each candidate. Only an empty candidate may lack it."""

    tells_two_apart = True
    breaks_ties = False

    def __init__(self, name: str, field: str) -> None:
        super().__init__(name)
        self._field = field

    def score(self, batch: Batch) -> np.ndarray:
        values = batch.values(self._field)
        for position, value in enumerate(values):
            if value is None and batch.filled[position]:
                problem = f'has no "{self._field}", which {self.name} ranks by'
                raise batch.error(position, problem, MissingField)
        return np.array(values, dtype=float)

"""What fusion asks of the selector that it starts from."""

import abc
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from onmt_postens.selection.batch import Batch
from onmt_postens.selection.selector import Selector


class LikelyReference(NamedTuple):
    #: By a stem or two with a space between, and by how often that came before in the text.
    chances: Mapping[tuple[str, int], float]
    #: In words.
    length: float


class FusibleSelector(Selector):
    @abc.abstractmethod
    def shares(self, batch: Batch) -> np.ndarray | None:
        """Each candidate's share of its line's vote. None stands for equal shares."""

    def likely_references(self, batch: Batch) -> list[LikelyReference | None]:
        """For each line, what to aim at. With None, the candidates stand in for the reference."""
        return [None] * len(batch.sizes)

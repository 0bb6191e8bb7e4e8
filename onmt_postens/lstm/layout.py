"""Where each word and each hypothesis lies in a batch's tensors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch


class PackedSources:
    """Sources, longest first, stored step by step without padding: all first words, all second words..."""

    def __init__(self, sources: Sequence[Sequence[int]]) -> None:
        lengths = np.array([len(source) for source in sources])
        #: [lines, longest]
        self.present = np.arange(lengths[0]) < lengths[:, None]
        steps, lines = np.nonzero(self.present.T)
        sizes = self.present.sum(0)
        starts = np.cumsum(sizes) - sizes
        #: How many lines reach each step.
        self.sizes: list[int] = sizes.tolist()
        #: For each packed place: its word, and the place of the word as far from the line's other end.
        self.words = np.concatenate(sources)[(np.cumsum(lengths) - lengths)[lines] + steps]
        self.mirror = starts[lengths[lines] - 1 - steps] + lines
        #: The packed place of each cell of [lines * longest]; padding gets any valid place.
        self.padded = np.where(self.present, starts + np.arange(len(lengths))[:, None], 0).ravel()


class Rows(NamedTuple):
    """The live hypotheses of one step, line after line."""

    lines: np.ndarray
    #: The row of the step before that each extends; at the first step, its line.
    parents: np.ndarray
    words: np.ndarray


class Grid:
    """Moves between the live rows and [lines, most rows of a line], the shape of a line's own products."""

    def __init__(self, places: np.ndarray, lines: int, device: torch.device) -> None:
        """`places` gives each row's line, counted among the `lines` that the tensors still hold."""
        slots = np.arange(len(places)) - np.searchsorted(places, places)
        self._shape = lines, int(slots.max()) + 1
        self._cells = self._rows = None
        if len(places) < lines * self._shape[1]:
            cells = places * self._shape[1] + slots
            rows = np.zeros(lines * self._shape[1], np.int64)  # an idle cell repeats row 0
            rows[cells] = np.arange(len(places))
            self._cells, self._rows = (torch.from_numpy(each).to(device) for each in (cells, rows))

    def spread(self, rows: torch.Tensor) -> torch.Tensor:
        return (rows if self._rows is None else rows.index_select(0, self._rows)).view(*self._shape, -1)

    def gather(self, cells: torch.Tensor) -> torch.Tensor:
        rows = cells.flatten(0, 1)
        return rows if self._cells is None else rows.index_select(0, self._cells)

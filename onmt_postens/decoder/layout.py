"""Where each word and each hypothesis lies in a batch's tensors.

A tensor's first dimension is the members of a stack, which on a CPU is one.
An index that all members share has 1 there.
"""

from collections.abc import Sequence

import numpy as np
import torch

from onmt_postens.decoder.search import Beams


def take(rows: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    """From [members, rows, width], the rows at [members or 1, n]."""
    if rows.size(0) == 1:
        return rows[0].index_select(0, positions[0])[None]
    return rows.take_along_dim(positions[..., None], 1)


class PackedSources:
    """Sources, longest first, stored step by step without padding: all first words, all second words..."""

    def __init__(self, sources: Sequence[Sequence[int]], device: torch.device) -> None:
        lengths = np.array([len(source) for source in sources])
        #: [lines, longest]
        self.present = np.arange(lengths[0]) < lengths[:, None]
        steps, lines = np.nonzero(self.present.T)
        sizes = self.present.sum(0)
        starts = np.cumsum(sizes) - sizes
        #: How many lines reach each step.
        self.sizes: list[int] = sizes.tolist()
        words = np.concatenate(sources)[(np.cumsum(lengths) - lengths)[lines] + steps]
        mirror = starts[lengths[lines] - 1 - steps] + lines
        padded = np.where(self.present, starts + np.arange(len(lengths))[:, None], 0).ravel()
        uploaded = torch.from_numpy(np.concatenate([words, mirror, padded])).to(device)[None]
        #: For each packed place: its word, and the place of the word as far from the line's other end.
        #: Then the packed place of each of [lines * longest]; padding gets any valid place.
        self.words, self.mirror, self.padded = uploaded.split([len(words), len(words), len(padded)], 1)


class Rows:
    """The cells that a step computes, line after line. These are all the cells of the lines that are held.

    That suits a GPU: no shape depends on a value, so nothing is waited for, and all searches share them.
    """

    def __init__(self, beams: Beams, held: torch.Tensor, before: "Rows | None") -> None:
        """`held` are the lines that the tensors still hold."""
        self._shape = _, lines, beam = beams.words.shape
        self._held, self.beam = len(held), beam
        cells = self._cells(beams, held, beam if before else 1)
        #: [rows]
        self.lines = cells // beam
        #: [searches, rows]
        self.words = beams.words.flatten(1).index_select(1, cells)
        #: The row of the step before that each extends; at the first step, its line.
        self.parents = self.lines[None]
        if before:
            parent_cells = beams.parents.flatten(1).index_select(1, cells) + self.lines * beam
            self.parents = before._row_of_cell.take(parent_cells)
        numbers = torch.arange(len(cells), device=cells.device)
        self._row_of_cell: torch.Tensor = cells.new_zeros(lines * beam).index_copy_(0, cells, numbers)
        #: The parents' states that are multiplied, and where each row finds its own product, if not in order.
        self.distinct_parents, self.parent_places = self._distinct(self.parents)

    def by_line(self, rows: torch.Tensor) -> torch.Tensor:
        """[members, rows, width] as [members, held lines, most rows of a line, width]."""
        return rows.unflatten(1, (self._held, -1))

    def by_row(self, lines: torch.Tensor) -> torch.Tensor:
        return lines.flatten(1, 2)

    def by_cell(self, rows: torch.Tensor) -> torch.Tensor:
        """[searches, rows, ...] as [searches, lines, beam, ...]."""
        return rows.index_select(1, self._row_of_cell).unflatten(1, self._shape[1:])

    def _cells(self, beams: Beams, held: torch.Tensor, used: int) -> torch.Tensor:
        return (held[:, None] * self._shape[2] + torch.arange(used, device=held.device)).ravel()

    def _distinct(self, parents: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        return parents, None


class LiveRows(Rows):
    """Only the live cells of one search. On a CPU, arithmetic is dear and a look at a value is free."""

    def by_line(self, rows: torch.Tensor) -> torch.Tensor:
        return super().by_line(rows if self._row_of_slot is None else take(rows, self._row_of_slot))

    def by_row(self, lines: torch.Tensor) -> torch.Tensor:
        rows = super().by_row(lines)
        return rows if self._row_of_slot is None else take(rows, self._slot_of_row)

    def _cells(self, beams: Beams, held: torch.Tensor, used: int) -> torch.Tensor:
        cells = np.flatnonzero(beams.alive.numpy())
        places = np.searchsorted(held.numpy(), cells // self._shape[2])
        ranks = np.arange(len(places)) - np.searchsorted(places, places)
        most = ranks.max() + 1
        self._row_of_slot = None
        if len(places) < len(held) * most:
            slots = places * most + ranks
            rows = np.zeros(len(held) * most, np.int64)  # an idle slot repeats row 0
            rows[slots] = np.arange(len(places))
            self._slot_of_row, self._row_of_slot = torch.from_numpy(slots[None]), torch.from_numpy(rows[None])
        return torch.from_numpy(cells)

    def _distinct(self, parents: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Siblings differ only in their last word, so they share the products of their state."""
        distinct, places = parents.unique(return_inverse=True)
        return distinct[None], places

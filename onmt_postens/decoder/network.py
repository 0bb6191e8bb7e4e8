"""What the search needs of an architecture. A network runs a stack of checkpoints that have one shape."""

from collections.abc import Mapping
from typing import Protocol

import torch

from onmt_postens.decoder.layout import PackedSources, Rows

#: By the host's names, each with the members first.
Weights = Mapping[str, torch.Tensor]


class State(Protocol):
    """A batch under search. `padding` is [lines, 1, source]: 0 at a word, -inf past the end."""

    def step(self, rows: Rows, padding: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """What the output layer reads, [members, rows, width], and the attention, by line."""

    def keep_lines(self, places: torch.Tensor) -> None: ...


class Network(Protocol):
    def encode(self, sources: PackedSources, padding: torch.Tensor) -> State: ...

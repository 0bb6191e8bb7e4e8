"""One checkpoint's encoder, and its decoder up to the output layer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from onmt_postens.checkpoints.checkpoint import SOURCE_EMBEDDINGS, TARGET_EMBEDDINGS
from onmt_postens.lstm.layout import Grid, PackedSources
from onmt_postens.lstm.products import ProductMaker, WordProducts, take
from onmt_postens.lstm.structure import Structure

Weights = Mapping[str, torch.Tensor]


@dataclass
class State:
    """A batch in the middle of its search."""

    memory: torch.Tensor  # [lines, source, width]
    #: For each layer, [rows, width].
    hidden: list[torch.Tensor]
    cells: list[torch.Tensor]
    output: torch.Tensor  # [rows, width]; what the output layer reads, and input feeding hands on


class Lineage(NamedTuple):
    """Sibling hypotheses differ only in their last word, so they share the products of their state."""

    parents: np.ndarray  # [rows]
    distinct: np.ndarray  # [distinct parents]
    places: np.ndarray  # [rows], into `distinct`


class Network:
    def __init__(self, structure: Structure, weights: Weights, product: ProductMaker) -> None:
        self._encoder = [
            [
                _Cell(weights, pattern, product, None if layer else weights[SOURCE_EMBEDDINGS])
                for pattern in structure.encoder_cells(layer)
            ]
            for layer in range(structure.layers)
        ]
        self._decoder = [
            _Cell(
                weights, structure.decoder_cell(layer), product, None if layer else weights[TARGET_EMBEDDINGS]
            )
            for layer in range(structure.layers)
        ]
        self._feeds = structure.input_feed
        general = structure.general_attention
        self._query = product(weights["decoder.attn.linear_in.weight"], None) if general else None
        self._blend = product(weights["decoder.attn.linear_out.weight"], None)

    def forget_words(self) -> None:
        for cell in (*self._encoder[0], self._decoder[0]):
            if isinstance(cell.from_input, WordProducts):
                cell.from_input.forget()

    def encode(self, sources: PackedSources) -> State:
        inputs: np.ndarray | torch.Tensor = sources.words
        hidden, cells = [], []
        for forwards, *backwards in self._encoder:
            results = [forwards.run(inputs, sources.sizes)]
            for cell in backwards:
                mirror = sources.mirror
                mirrored = inputs[mirror] if isinstance(inputs, np.ndarray) else take(inputs, mirror)
                outputs, last_hidden, last_cell = cell.run(mirrored, sources.sizes)
                results.append((take(outputs, mirror), last_hidden, last_cell))
            inputs, last_hidden, last_cell = (torch.cat(ways, 1) for ways in zip(*results, strict=True))
            hidden.append(last_hidden)
            cells.append(last_cell)
        memory = take(inputs, sources.padded).view(*sources.present.shape, -1)
        return State(memory, hidden, cells, torch.zeros_like(hidden[0]))

    def step(
        self, state: State, words: np.ndarray, lineage: Lineage, grid: Grid, padding: torch.Tensor
    ) -> torch.Tensor:
        """Moves `state` on to the new rows, and returns their attention, [lines, rows of a line, source].

        `padding` is [lines, 1, source]: 0 at a word and -inf past the line's end.
        """
        below = words
        for layer, cell in enumerate(self._decoder):
            past = take(state.hidden[layer], lineage.distinct)
            if self._feeds and not layer:
                past = torch.cat([take(state.output, lineage.distinct), past], 1)
            gates = cell.from_input(below).add_(take(cell.from_past(past), lineage.places))
            state.cells[layer] = take(state.cells[layer], lineage.parents)
            below = state.hidden[layer] = _advance(gates, state.cells[layer])
        top = state.hidden[-1]
        query = grid.spread(self._query(top) if self._query else top)
        attention = torch.bmm(query, state.memory.transpose(1, 2)).add_(padding).softmax(2)
        context = grid.gather(torch.bmm(attention, state.memory))
        state.output = self._blend(torch.cat([context, top], 1)).tanh_()
        return attention


class _Cell:
    """One layer in one direction. Given `embeddings`, its input is word ids."""

    def __init__(
        self, weights: Weights, pattern: str, product: ProductMaker, embeddings: torch.Tensor | None
    ) -> None:
        inputs, past, input_bias, past_bias = (
            _sigmoids_first(weights[pattern.format(name)])
            for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        self._size = past.size(1)
        if embeddings is None:
            self.from_input = product(inputs, input_bias + past_bias)
        else:
            width = embeddings.size(1)
            self.from_input = WordProducts(embeddings, inputs[:, :width], input_bias + past_bias)
            past = torch.cat([inputs[:, width:], past], 1)  # input feeding's columns, if there are any
        self.from_past = product(past, None)

    def run(
        self, inputs: np.ndarray | torch.Tensor, sizes: list[int]
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The packed outputs, and each line's last hidden state and cell."""
        packed = self.from_input(inputs)
        hidden, cell = packed.new_zeros(2, sizes[0], self._size)
        outputs = []
        for gates in packed.split(sizes):
            lines = len(gates)
            hidden[:lines] = output = _advance(gates.add_(self.from_past(hidden[:lines])), cell[:lines])
            outputs.append(output)
        return torch.cat(outputs), hidden, cell


def _sigmoids_first(weight: torch.Tensor) -> torch.Tensor:
    """From torch's order of gates to (input, forget, output, candidate), so that one sigmoid does three."""
    input_gate, forget_gate, candidate, output_gate = weight.chunk(4)
    return torch.cat([input_gate, forget_gate, output_gate, candidate])


def _advance(gates: torch.Tensor, cell: torch.Tensor) -> torch.Tensor:
    """Updates `cell` in place and returns the hidden state."""
    size = cell.size(1)
    input_gate, forget_gate, output_gate = gates[:, : 3 * size].sigmoid_().chunk(3, 1)
    cell.mul_(forget_gate).addcmul_(input_gate, gates[:, 3 * size :].tanh_())
    return cell.tanh().mul_(output_gate)

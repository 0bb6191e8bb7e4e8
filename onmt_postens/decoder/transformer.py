"""The Transformer, up to the output layer. A part whose weights are absent is left out."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import torch

from onmt_postens.checkpoints.checkpoint import SOURCE_EMBEDDINGS, TARGET_EMBEDDINGS
from onmt_postens.decoder.layout import PackedSources, Rows, take
from onmt_postens.decoder.network import Weights
from onmt_postens.decoder.products import Product, ProductMaker
from onmt_postens.decoder.transformer_past import LinePast, RowPast
from onmt_postens.decoder.transformer_structure import (
    DISTANCE_BIASES,
    EMBEDDING_NORM,
    POSITIONS,
    RELATIVE_POSITIONS,
    TransformerStructure,
)

_ACTIVATIONS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "relu": torch.relu_,
    "gelu": torch.nn.functional.gelu,
    "gelu_new": functools.partial(torch.nn.functional.gelu, approximate="tanh"),
    "silu": torch.nn.functional.silu,
    "swish": torch.nn.functional.silu,
}
#: From so many hypotheses a line, each has its own past.
_WIDE_BEAM = 12


class Transformer:
    def __init__(self, structure: TransformerStructure, weights: Weights, product: ProductMaker) -> None:
        parts = _Parts(structure, weights, product)
        self._source_words = parts.embedding(SOURCE_EMBEDDINGS, "encoder")
        self._encoder = [
            (_SelfAttention(parts, name, "layer_norm"), _FeedForward(parts, name))
            for name in structure.encoder_layer_names()
        ]
        self._encoder_norm = parts.norm("encoder.layer_norm")
        self._source_biases, self.target_biases = (
            weights.get(DISTANCE_BIASES.format(side)) for side in ("encoder", "decoder")
        )
        self.target_words = parts.embedding(TARGET_EMBEDDINGS, "decoder")
        self.decoder = [
            (
                _SelfAttention(parts, name, "layer_norm_1"),
                _SourceAttention(parts, name),
                _FeedForward(parts, name),
            )
            for name in structure.decoder_layer_names()
        ]
        self.decoder_norm = parts.norm("decoder.layer_norm")

    def encode(self, sources: PackedSources, padding: torch.Tensor) -> "TransformerState":
        lines, length = shape = sources.present.shape
        positions = torch.arange(length, device=padding.device)
        states = self._source_words(sources.words.take(sources.padded), positions.repeat(lines))
        distances = (positions - positions[:, None])[None, None]
        mask = _biased(padding[:, None], self._source_biases, distances)
        for attention, feed_forward in self._encoder:
            queries, memory = attention.project(attention.inputs(states).unflatten(1, shape))
            context = attention.attend(queries, memory, mask, distances)
            states = feed_forward(attention.add(states, context.flatten(1, 2)))
        states = self._encoder_norm(states)
        return TransformerState(self, [layer.memory(states, shape) for _, layer, _ in self.decoder])


class TransformerState:
    def __init__(self, network: Transformer, source_memories: list[torch.Tensor]) -> None:
        self._network = network
        #: For each layer, [members, lines, heads, source, width of a head]; the keys transposed, for speed.
        self._source_keys = [keys.mT.contiguous() for keys, _ in source_memories]
        self._source_values = [values.contiguous() for _, values in source_memories]
        self._step = 0

    def step(self, rows: Rows, padding: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        network = self._network
        if not self._step:
            kind = RowPast if rows.beam >= _WIDE_BEAM else LinePast
            self._past = kind(self._source_values[0], len(self._source_values))
        mask, distances = self._past.start_step(rows, self._step)
        mask = _biased(mask, network.target_biases, distances)
        states = network.target_words(rows.words, rows.words.new_full([1], self._step))
        for number, (own, source, feed_forward) in enumerate(network.decoder):
            queries, new = own.project(self._past.grouped(own.inputs(states)))
            context = own.attend(queries, self._past.extended(number, new), mask, distances)
            states = own.add(states, self._past.ungrouped(context))
            queries = source.by_head(rows.by_line(source.queries(states)))
            attention = (queries @ self._source_keys[number]).add_(padding[:, None]).softmax(4)
            states = source.add(states, rows.by_row(_joined_heads(attention @ self._source_values[number])))
            states = feed_forward(states)
        self._step += 1
        # The host reports the last layer's first head.
        return network.decoder_norm(states), attention[:, :, 0]

    def keep_lines(self, places: torch.Tensor) -> None:
        self._source_keys = [each.index_select(1, places) for each in self._source_keys]
        self._source_values = [each.index_select(1, places) for each in self._source_values]
        self._past.keep_lines(places)


class _Parts(NamedTuple):
    """Makes the small functions that layers consist of. Each takes [members, rows, width]."""

    structure: TransformerStructure
    weights: Weights
    product: ProductMaker

    def embedding(self, name: str, side: str) -> Callable[[torch.Tensor, torch.Tensor], torch.Tensor]:
        words, table = self.weights[name], self.weights.get(POSITIONS.format(side))
        if table is None:
            return lambda ids, _: take(words, ids)
        scale = math.sqrt(words.size(2)) if self.structure.scales_words else 1
        normed = self.norm(EMBEDDING_NORM.format(side))
        return lambda ids, positions: normed(
            take(words, ids).mul_(scale).add_(table[:, :, 0].index_select(1, positions))
        )

    def norm(self, name: str) -> Product:
        gain, shift = self.weights.get(f"{name}.weight"), self.weights.get(f"{name}.bias")
        if gain is None:
            return lambda rows: rows
        shape, epsilon = gain.shape[1:], self.structure.norm_epsilon
        if shift is None:  # By the root mean square.
            return lambda rows: (
                rows
                * torch.linalg.vector_norm(rows, dim=2, keepdim=True)
                .square_()
                .div_(shape[0])
                .add_(epsilon)
                .rsqrt_()
            ).mul_(gain[:, None])
        if len(gain) == 1:
            return lambda rows: torch.layer_norm(rows, shape, gain[0], shift[0], epsilon)
        return lambda rows: torch.addcmul(
            shift[:, None], torch.layer_norm(rows, shape, eps=epsilon), gain[:, None]
        )

    def linear(self, *names: str, norm: str | None = None) -> Product:
        """The named layers side by side, after that norm."""
        weights, biases = (
            [self.weights.get(f"{name}.{kind}") for name in names] for kind in ("weight", "bias")
        )
        product = self.product(_side_by_side(weights), None if biases[0] is None else _side_by_side(biases))
        if not norm or self.structure.norms_after:
            return product
        normed = self.norm(norm)
        return lambda rows: product(normed(rows))

    def residual(self, name: str, norm: str) -> Callable[[torch.Tensor, torch.Tensor], torch.Tensor]:
        """Ends a sublayer: adds this layer's product with the second tensor to the first."""
        product = self.linear(name)
        if not self.structure.norms_after:
            return lambda states, inner: states.add_(product(inner))
        normed = self.norm(norm)
        return lambda states, inner: normed(states.add_(product(inner)))


class _Attention:
    def __init__(self, parts: _Parts, name: str, norm: str) -> None:
        self.add = parts.residual(f"{name}.final_linear", norm)
        self._heads = parts.structure.heads

    def by_head(self, queries: torch.Tensor) -> torch.Tensor:
        """[members, lines, n, width] as [members, lines, heads, n, width of a head], and scaled."""
        heads = queries.unflatten(3, (self._heads, -1)).transpose(2, 3)
        return torch.mul(heads, heads.size(4) ** -0.5, out=heads.new_empty(heads.shape))

    def _as_memory(self, keys_and_values: torch.Tensor) -> torch.Tensor:
        return keys_and_values.unflatten(3, (2, self._heads, -1)).permute(3, 0, 1, 4, 2, 5)


class _SelfAttention(_Attention):
    def __init__(self, parts: _Parts, layer: str, norm: str) -> None:
        name = f"{layer}.self_attn"
        super().__init__(parts, name, f"{layer}.{norm}")
        projections = (f"{name}.linear_{kind}" for kind in ("query", "keys", "values"))
        self.inputs = parts.linear(*projections, norm=f"{layer}.{norm}")
        self._relative = parts.weights.get(f"{name}.{RELATIVE_POSITIONS}")

    def project(self, inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The queries, and the keys and values."""
        queries, others = inputs.tensor_split([inputs.size(3) // 3], 3)
        return self.by_head(queries), self._as_memory(others)

    def attend(
        self,
        queries: torch.Tensor,
        memory: torch.Tensor | list[torch.Tensor],
        mask: torch.Tensor,
        distances: torch.Tensor,
    ) -> torch.Tensor:
        """`distances` are those of each entry from each query."""
        scores = (queries @ memory[0].mT).add_(mask)
        if self._relative is None:
            return _joined_heads(scores.softmax(4) @ memory[1])
        table, farthest = self._relative[:, None, None], self._relative.size(1) // 2
        places = (distances.clamp(-farthest, farthest) + farthest).expand_as(scores)
        by_distance = queries @ table.mT
        attention = scores.add_(by_distance.gather(4, places)).softmax(4)
        return _joined_heads(
            attention @ memory[1] + by_distance.zero_().scatter_add_(4, places, attention) @ table
        )


class _SourceAttention(_Attention):
    def __init__(self, parts: _Parts, layer: str) -> None:
        name = f"{layer}.context_attn"
        super().__init__(parts, name, f"{layer}.layer_norm_2")
        self.queries = parts.linear(f"{name}.linear_query", norm=f"{layer}.layer_norm_2")
        self._keys_and_values = parts.linear(f"{name}.linear_keys", f"{name}.linear_values")

    def memory(self, encoded: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
        return self._as_memory(self._keys_and_values(encoded).unflatten(1, shape))


class _FeedForward:
    def __init__(self, parts: _Parts, layer: str) -> None:
        name = f"{layer}.feed_forward"
        self._halves = 2 if f"{name}.w_3.weight" in parts.weights else 1
        self._widen = parts.linear(*[f"{name}.w_1", f"{name}.w_3"][: self._halves], norm=f"{name}.layer_norm")
        self._activation = _ACTIVATIONS[parts.structure.activation]
        self._add = parts.residual(f"{name}.w_2", f"{name}.layer_norm")

    def __call__(self, states: torch.Tensor) -> torch.Tensor:
        inner, *gate = self._widen(states).chunk(self._halves, 2)
        inner = self._activation(inner)
        return self._add(states, inner.mul_(*gate) if gate else inner)


def _biased(mask: torch.Tensor, biases: torch.Tensor | None, distances: torch.Tensor) -> torch.Tensor:
    """`distances` are [lines, 1, queries, entries], or shared by the lines or by the queries."""
    if biases is None:
        return mask
    farthest = biases.size(2) // 2
    return mask + biases[:, :, distances[:, 0].clamp(-farthest, farthest) + farthest].transpose(1, 2)


def _joined_heads(context: torch.Tensor) -> torch.Tensor:
    return context.transpose(2, 3).flatten(3)


def _side_by_side(tensors: list) -> torch.Tensor:
    return tensors[0] if len(tensors) == 1 else torch.cat(tensors, 1)

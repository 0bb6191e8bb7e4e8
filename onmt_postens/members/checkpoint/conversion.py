"""Fills CTranslate2's model from our safe reader. Its own converter would unpickle the checkpoint."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from onmt_postens.checkpoints.checkpoint import SOURCE_EMBEDDINGS, TARGET_EMBEDDINGS, Checkpoint
from onmt_postens.decoder.source_reader import MAX_TRANSFORMER_TOKENS
from onmt_postens.decoder.structure import LARGEST_INT8_WEIGHT, start_word
from onmt_postens.decoder.transformer_structure import POSITIONS, RELATIVE_POSITIONS, TransformerStructure

#: CTranslate2 does not decode a source of these alone, and the host does. So ours get other spellings, and
#: its own get embeddings that are never used.
_MARKS = {"<s>": "<s> in a source", "</s>": "</s> in a source"}


def as_converted(source: Iterable[str]) -> list[str]:
    return [_MARKS.get(word, word) for word in source]


def write_folder(checkpoint: Checkpoint, weight_type: str, folder: Path) -> None:
    """For a Transformer that `choose_engine` gives to CTranslate2."""
    from ctranslate2 import specs

    structure = TransformerStructure.of(checkpoint)
    model = specs.TransformerSpec.from_config(
        (structure.encoder_layers, structure.decoder_layers),
        structure.heads,
        with_relative_position=bool(structure.relative_positions),
        activation=getattr(specs.Activation, structure.activation.upper()),
    )
    _Filler(checkpoint, weight_type).fill(model, structure)
    target_words = checkpoint.words("tgt")
    model.register_source_vocabulary([*as_converted(checkpoint.words("src")), *_MARKS])
    model.register_target_vocabulary(target_words)
    model.config.decoder_start_token = target_words[start_word(checkpoint, target_words)]
    model.config.layer_norm_epsilon = structure.norm_epsilon
    model.validate()
    model.optimize()
    model.save(str(folder))


class _Filler:
    def __init__(self, checkpoint: Checkpoint, weight_type: str) -> None:
        self._is_int8 = weight_type == "int8"
        self._weights = {
            name: each.astype(np.float32, copy=False) for name, each in checkpoint.weights().items()
        }

    def fill(self, model: Any, structure: TransformerStructure) -> None:
        encoder, decoder = model.encoder, model.decoder
        self._matrix(
            encoder.embeddings[0], np.pad(self._weights[SOURCE_EMBEDDINGS], ((0, len(_MARKS)), (0, 0)))
        )
        self._matrix(decoder.embeddings, self._weights[TARGET_EMBEDDINGS])
        self._linear(decoder.projection, "generator")
        for side, name in ((encoder, "encoder"), (decoder, "decoder")):
            self._norm(side.layer_norm, f"{name}.layer_norm")
            side.scale_embeddings = structure.adds_positions
            if structure.adds_positions:
                side.position_encodings.encodings = self._weights[POSITIONS.format(name)][:, 0]
            elif not structure.relative_positions:  # Without a table, it would add sinusoids of its own.
                width = decoder.embeddings.weight.shape[1]
                side.position_encodings.encodings = np.zeros((MAX_TRANSFORMER_TOKENS, width), np.float32)
        for layer, name in zip(encoder.layer, structure.encoder_layer_names(), strict=True):
            self._self_attention(layer.self_attention, name, "layer_norm")
            self._feed_forward(layer.ffn, name)
        for layer, name in zip(decoder.layer, structure.decoder_layer_names(), strict=True):
            self._self_attention(layer.self_attention, name, "layer_norm_1")
            self._norm(layer.attention.layer_norm, f"{name}.layer_norm_2")
            groups = ["linear_query"], ["linear_keys", "linear_values"], ["final_linear"]
            self._projections(layer.attention, f"{name}.context_attn", groups)
            self._feed_forward(layer.ffn, name)

    def _self_attention(self, attention: Any, layer: str, norm: str) -> None:
        self._norm(attention.layer_norm, f"{layer}.{norm}")
        groups = ["linear_query", "linear_keys", "linear_values"], ["final_linear"]
        self._projections(attention, f"{layer}.self_attn", groups)
        if (table := self._weights.get(f"{layer}.self_attn.{RELATIVE_POSITIONS}")) is not None:
            attention.relative_position_keys = attention.relative_position_values = table

    def _projections(self, attention: Any, name: str, groups: tuple[list[str], ...]) -> None:
        for linear, parts in zip(attention.linear, groups, strict=True):
            self._linear(linear, *(f"{name}.{part}" for part in parts))

    def _feed_forward(self, block: Any, layer: str) -> None:
        self._norm(block.layer_norm, f"{layer}.feed_forward.layer_norm")
        self._linear(block.linear_0, f"{layer}.feed_forward.w_1")
        self._linear(block.linear_1, f"{layer}.feed_forward.w_2")

    def _norm(self, norm: Any, name: str) -> None:
        norm.gamma, norm.beta = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _linear(self, linear: Any, *names: str) -> None:
        """The named layers side by side."""
        self._matrix(linear, np.concatenate([self._weights[f"{name}.weight"] for name in names]))
        if f"{names[0]}.bias" in self._weights:
            linear.bias = np.concatenate([self._weights[f"{name}.bias"] for name in names])

    def _matrix(self, layer: Any, weight: np.ndarray) -> None:
        if self._is_int8:
            # CTranslate2's own quantiser would use all eight bits.
            layer.weight_scale = LARGEST_INT8_WEIGHT / np.abs(weight).max(axis=1).clip(min=1e-12)
            weight = np.rint(weight * layer.weight_scale[:, None]).astype(np.int8)
        layer.weight = weight

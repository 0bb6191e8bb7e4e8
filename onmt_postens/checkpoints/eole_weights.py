"""Eole's weights under OpenNMT-py 3.5.1's names. Each one must be there, fit, and be accounted for."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from onmt_postens.checkpoints.eole_config import SINUSOIDS, ModelConfig
from onmt_postens.checkpoints.tensors import DerivedTensor, StoredTensor, Tensor
from onmt_postens.errors import first_few

#: The length of the host's table of positions.
_POSITIONS = 5000


class Mismatch(Exception):
    """The weights are not those of the model that the config describes."""


class _Weights:
    """Those that are still under Eole's names, and those that have been moved to the host's."""

    def __init__(self, stored: Mapping[str, StoredTensor]) -> None:
        self.left = dict(stored)
        self.host: dict[str, Tensor] = {}

    def take(self, name: str, *shape: int) -> Tensor:
        if name not in self.left:
            raise Mismatch(f"{name} is missing")
        tensor = self.left.pop(name)
        if tensor.shape != shape:
            raise Mismatch(f"{name} has the shape {list(tensor.shape)}, not {list(shape)}")
        return tensor

    def keep(self, name: str, *shape: int) -> None:
        """For a weight that has the same name in both."""
        self.host[name] = self.take(name, *shape)

    def keep_linear(self, name: str, outputs: int, inputs: int, bias: bool = True) -> None:
        self.keep(f"{name}.weight", outputs, inputs)
        if bias:
            self.keep(f"{name}.bias", outputs)

    def move_linear(self, name: str, host_name: str, outputs: int, inputs: int, scale: float = 1) -> None:
        self.host[f"{host_name}.weight"] = _scaled(self.take(f"{name}.weight", outputs, inputs), scale)
        self.host[f"{host_name}.bias"] = _scaled(self.bias(name, outputs), scale)

    def bias(self, layer: str, size: int) -> Tensor:
        return self.take(f"{layer}.bias", size) if f"{layer}.bias" in self.left else _filled(0, size)

    def drop(self, layer: str) -> None:
        """For what Eole saves, but does not use in such a model."""
        for name in (layer, f"{layer}.weight", f"{layer}.bias"):
            self.left.pop(name, None)


def host_tensors(
    stored: Mapping[str, StoredTensor],
    model: ModelConfig,
    options: Mapping[str, Any],
    vocab: Mapping[str, Any],
) -> dict[str, Tensor]:
    """`options` and `vocab` are in the host's form. Raises Mismatch."""
    weights = _Weights(stored)
    _move_words(weights, model, options, vocab)
    if options["encoder_type"] == "transformer":
        _move_transformer(weights, "encoder", model, options)
    elif options["encoder_type"] != "mean":
        _keep_rnn_encoder(weights, options)
    if options["decoder_type"] == "transformer":
        _move_transformer(weights, "decoder", model, options)
    else:
        _keep_rnn_decoder(weights, options)
    if weights.left:
        raise Mismatch(f"there is no place for {first_few(sorted(weights.left), 2)}")
    return weights.host


def _move_words(
    weights: _Weights, model: ModelConfig, options: Mapping[str, Any], vocab: Mapping[str, Any]
) -> None:
    """The embeddings and the output layer. Eole saves tied weights once."""
    source_words, target_words = (len(set(vocab[side])) for side in ("src", "tgt"))

    def own_or_tied(name: str, tying_option: str, tied: Tensor, width: int) -> Tensor:
        if name not in weights.left and model.whole[tying_option] and tied.shape == (target_words, width):
            return tied
        return weights.take(name, target_words, width)

    source = weights.take("src_emb.embeddings.weight", source_words, options["src_word_vec_size"])
    target = own_or_tied(
        "tgt_emb.embeddings.weight", "share_embeddings", source, options["tgt_word_vec_size"]
    )
    output = own_or_tied("generator.weight", "share_decoder_embeddings", target, options["dec_hid_size"])
    weights.host |= {"generator.weight": output, "generator.bias": weights.bias("generator", target_words)}
    _move_embeddings(weights, model, source, "src_emb", "encoder.embeddings.make_embedding")
    _move_embeddings(weights, model, target, "tgt_emb", "decoder.embeddings.make_embedding")


def _move_embeddings(weights: _Weights, model: ModelConfig, words: Tensor, name: str, host_name: str) -> None:
    width = words.shape[1]
    scale = math.sqrt(width) if model.embeddings["normalize"] else 1
    table = f"{host_name}.pe.pe"
    if model.positions == "Learned":
        learned = weights.take(f"{name}.pe.weight", model.embeddings["n_positions"], width)
        padded = functools.partial(_learned_table, shift=model.embeddings["position_shift"] or 0)
        weights.host[table] = _scaled(DerivedTensor((_POSITIONS, 1, width), padded, (learned,)), scale)
        scale /= math.sqrt(width)  # The host multiplies the words by this before it adds a table.
    elif model.positions in SINUSOIDS and f"{name}.pe.pe" in weights.left:
        weights.host[table] = weights.take(f"{name}.pe.pe", _POSITIONS, 1, width)
    elif model.positions in SINUSOIDS:  # Eole's converters save no table.
        sinusoids = functools.partial(_sinusoids, model.positions, width)
        weights.host[table] = DerivedTensor((_POSITIONS, 1, width), sinusoids)
    weights.host[f"{host_name}.emb_luts.0.weight"] = _scaled(words, scale)


def _keep_rnn_encoder(weights: _Weights, options: Mapping[str, Any]) -> None:
    directions = ("", "_reverse") if options["encoder_type"] == "brnn" else ("",)
    width, layers = options["enc_hid_size"], options["enc_layers"]
    size = width // len(directions)
    for layer in range(layers):
        inputs = width if layer else options["src_word_vec_size"]
        for direction in directions:
            _keep_cell(weights, f"encoder.rnn.{{}}_l{layer}{direction}", options["rnn_type"], inputs, size)
    if options["bridge"]:
        for state in range(2 if options["rnn_type"] == "LSTM" else 1):
            weights.keep_linear(f"encoder.bridge.{state}", size * layers, size * layers)


def _keep_rnn_decoder(weights: _Weights, options: Mapping[str, Any]) -> None:
    width, attention = options["dec_hid_size"], options["global_attention"]
    inputs = options["tgt_word_vec_size"] + (width if options["input_feed"] else 0)
    for layer in range(options["dec_layers"]):
        pattern = (
            f"decoder.rnn.layers.{layer}.{{}}" if options["input_feed"] else f"decoder.rnn.{{}}_l{layer}"
        )
        _keep_cell(weights, pattern, options["rnn_type"], width if layer else inputs, width)
    if attention != "none":
        weights.keep_linear("decoder.attn.linear_out", width, 2 * width, bias=attention == "mlp")
    if attention == "general":
        weights.keep_linear("decoder.attn.linear_in", width, width, bias=False)
    if attention == "mlp":
        weights.keep_linear("decoder.attn.linear_context", width, width, bias=False)
        weights.keep_linear("decoder.attn.linear_query", width, width)
        weights.keep_linear("decoder.attn.v", 1, width, bias=False)
    if options["coverage_attn"]:
        weights.keep_linear("decoder.attn.linear_cover", width, 1, bias=False)
    if options["context_gate"]:
        gate = "decoder.context_gate.context_gate"
        weights.keep_linear(f"{gate}.gate", width, inputs + 2 * width)
        weights.keep_linear(f"{gate}.source_proj", width, width)
        weights.keep_linear(f"{gate}.target_proj", width, inputs + width)


def _keep_cell(weights: _Weights, pattern: str, rnn_type: str, inputs: int, size: int) -> None:
    gates = size * (4 if rnn_type == "LSTM" else 3)
    weights.keep(pattern.format("weight_ih"), gates, inputs)
    weights.keep(pattern.format("weight_hh"), gates, size)
    weights.keep(pattern.format("bias_ih"), gates)
    weights.keep(pattern.format("bias_hh"), gates)


def _move_transformer(weights: _Weights, side: str, model: ModelConfig, options: Mapping[str, Any]) -> None:
    part = model.encoder if side == "encoder" else model.decoder
    _move_norm(weights, f"{side}.layer_norm", f"{side}.layer_norm", part)
    for number in range(part["layers"]):
        layer = f"{side}.transformer_layers.{number}"
        if side == "encoder":
            host_layer = f"encoder.transformer.{number}"
            _move_norm(weights, f"{layer}.input_layernorm", f"{host_layer}.layer_norm", part)
        else:
            host_layer = layer
            _move_norm(weights, f"{layer}.input_layernorm", f"{layer}.layer_norm_1", part)
            _move_norm(weights, f"{layer}.precontext_layernorm", f"{layer}.layer_norm_2", part)
            _move_attention(weights, f"{layer}.context_attn", f"{layer}.context_attn", part)
            weights.drop(f"{layer}.layer_scalar")
        _move_attention(
            weights, f"{layer}.self_attn", f"{host_layer}.self_attn", part, model.adds_unscaled_positions
        )
        if (distance := options["max_relative_positions"]) > 0:
            name = "self_attn.relative_positions_embeddings.weight"
            shape = (2 * distance + 1, part["hidden_size"] // part["heads"])
            weights.host[f"{host_layer}.{name}"] = weights.take(f"{layer}.{name}", *shape)
        _move_feed_forward(weights, layer, f"{host_layer}.feed_forward", part)


def _move_attention(
    weights: _Weights, name: str, host_name: str, part: Mapping[str, Any], unscaled_positions: bool = False
) -> None:
    width = part["hidden_size"]
    head_size = width // part["heads"]
    key_width = head_size * (part["heads_kv"] or part["heads"])
    # The host divides a query by the root of a head's size, before it meets keys and relative positions.
    wanted_scale = (part["attn_scaling"] or head_size) ** -0.5
    key_scale = wanted_scale if unscaled_positions else 1
    query_scale = wanted_scale / key_scale / head_size**-0.5  # Exactly 1 in most models.
    for linear, outputs, scale in (
        ("linear_query", width, query_scale),
        ("linear_keys", key_width, key_scale),
        ("linear_values", key_width, 1),
        ("final_linear", width, 1),
    ):
        weights.move_linear(f"{name}.{linear}", f"{host_name}.{linear}", outputs, width, scale)


def _move_feed_forward(weights: _Weights, layer: str, host_name: str, part: Mapping[str, Any]) -> None:
    width, inner, activation = part["hidden_size"], part["transformer_ff"], part["mlp_activation_fn"]
    if part["parallel_residual"]:
        weights.drop(f"{layer}.post_attention_layernorm")
    else:
        _move_norm(weights, f"{layer}.post_attention_layernorm", f"{host_name}.layer_norm", part)
    weights.move_linear(f"{layer}.mlp.gate_up_proj", f"{host_name}.w_1", inner, width)
    weights.move_linear(f"{layer}.mlp.down_proj", f"{host_name}.w_2", width, inner)
    if activation.startswith("gated-"):
        weights.move_linear(f"{layer}.mlp.up_proj", f"{host_name}.w_3", inner, width)
    elif activation == "silu":
        weights.host[f"{host_name}.w_3.weight"] = _filled(0, inner, width)
        weights.host[f"{host_name}.w_3.bias"] = _filled(1, inner)


def _move_norm(weights: _Weights, name: str, host_name: str, part: Mapping[str, Any]) -> None:
    width, kind = part["hidden_size"], part["layer_norm"]
    gain = weights.take(f"{name}.weight", width)
    weights.host[f"{host_name}.weight"] = (
        DerivedTensor((width,), _plus_one, (gain,)) if kind == "gemma-rms" else gain
    )
    if kind.startswith("standard"):
        weights.host[f"{host_name}.bias"] = weights.take(f"{name}.bias", width)


def _filled(value: float, *shape: int) -> Tensor:
    return DerivedTensor(shape, functools.partial(np.full, shape, value, np.float32))


def _scaled(tensor: Tensor, scale: float) -> Tensor:
    if scale == 1:
        return tensor
    return DerivedTensor(tensor.shape, functools.partial(np.multiply, scale, dtype=np.float32), (tensor,))


def _plus_one(gain: np.ndarray) -> np.ndarray:
    return gain.astype(np.float32) + 1


def _learned_table(learned: np.ndarray, shift: int) -> np.ndarray:
    """Eole stops at a position that it has not learned. Here each of those is the last learned one."""
    return learned[np.minimum(np.arange(_POSITIONS) + shift, len(learned) - 1), None]


def _sinusoids(kind: str, width: int) -> np.ndarray:
    pairs = width // 2
    is_interleaved = kind == "SinusoidalInterleaved"
    rates = 10000 ** (-np.arange(pairs) / (pairs if is_interleaved else pairs - 1))
    angles = np.outer(np.arange(_POSITIONS), rates)
    table = np.stack([np.sin(angles), np.cos(angles)], axis=2 if is_interleaved else 1)
    return table.reshape(_POSITIONS, 1, width).astype(np.float32)

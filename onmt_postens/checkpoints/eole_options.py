"""Eole's model options under OpenNMT-py 3.5.1's names."""

from typing import Any

from onmt_postens.checkpoints.eole_config import SINUSOIDS, ModelConfig, Unsupported

#: An option of ours, for an RNN decoder with position encodings. The host's own search gets these wrong.
RNN_POSITIONS = "rnn_decoder_positions"

#: The host's silu is always gated: an ungated one gets a gate of ones.
_ACTIVATIONS = {
    "relu": "relu",
    "gelu": "gelu",
    "gated-gelu": "gated-gelu",
    "gated-silu": "silu",
    "silu": "silu",
}
_NORMS = {"standard": "standard", "standardFP32": "standard", "rms": "rms", "gemma-rms": "rms"}
#: Those that are added to the embeddings. Learned ones take the place of the host's table of sinusoids.
_ADDED_POSITIONS = (*SINUSOIDS, "Learned")
_POSITIONS = (None, *_ADDED_POSITIONS, "Relative", "Rotary", "Alibi")
_ROTARY = ("rotary_interleave", "rotary_theta", "rotary_dim")
_RNN_DECODER = ("global_attention_function", "coverage_attn", "context_gate")
_ALIGNMENT = ("alignment_layer", "alignment_heads", "full_context_alignment")

#: The host reads these training options when it builds a model, and has no defaults for them there.
_TRAINING = {
    "optim": "adam",
    "dropout": [0.0],
    "attention_dropout": [0.0],
    "freeze_word_vecs_enc": False,
    "freeze_word_vecs_dec": False,
    "world_size": 1,
    "gpu_ranks": [],
    "n_src_feats": 0,
}


def host_options(model: ModelConfig) -> dict[str, Any]:
    """Raises Unsupported for what the host cannot compute."""
    encoder, decoder = model.encoder, model.decoder
    width = _common("hidden_size", [encoder, decoder])
    options = {
        **_TRAINING,
        "model_task": "seq2seq",
        "encoder_type": encoder["encoder_type"],
        "decoder_type": decoder["decoder_type"],
        "enc_layers": encoder["layers"],
        "dec_layers": decoder["layers"],
        "enc_hid_size": width,
        "dec_hid_size": width,
    }
    return options | _embedding_options(model) | _rnn_options(model) | _transformer_options(model)


def _embedding_options(model: ModelConfig) -> dict[str, Any]:
    if model.positions not in _POSITIONS:
        raise Unsupported("position_encoding_type", model.positions)
    both = model.embeddings["word_vec_size"]
    sizes = ("src_word_vec_size", "tgt_word_vec_size")
    return {
        **{name: both if both > 0 else model.embeddings[name] for name in sizes},
        "position_encoding": model.positions in _ADDED_POSITIONS,
        "position_encoding_type": model.positions if model.positions in SINUSOIDS else SINUSOIDS[0],
    }


def _rnn_options(model: ModelConfig) -> dict[str, Any]:
    options: dict[str, Any] = {}
    parts = []
    if model.encoder["encoder_type"] in ("rnn", "brnn"):
        parts.append(model.encoder)
        options["bridge"] = model.encoder["bridge"]
    if model.decoder["decoder_type"] == "rnn":
        parts.append(model.decoder)
        options |= {name: model.decoder[name] for name in _RNN_DECODER}
        options["global_attention"] = model.decoder["global_attention"] or "none"
        options[RNN_POSITIONS] = model.positions in _ADDED_POSITIONS
        options["input_feed"] = model.whole["input_feed"]
    if parts:
        options["rnn_type"] = _common("rnn_type", parts)
        if options["rnn_type"] not in ("LSTM", "GRU"):
            raise Unsupported("rnn_type", options["rnn_type"])
    return options


def _transformer_options(model: ModelConfig) -> dict[str, Any]:
    if not (parts := model.transformers):
        return {}
    heads, width = _common("heads", parts), model.decoder["hidden_size"]
    for part in parts:
        if (part["head_dim"] or width // heads) * heads != width:
            raise Unsupported("head_dim", part["head_dim"], "(other than hidden_size / heads)")
    is_parallel = _common("parallel_residual", parts)
    if is_parallel and model.decoder in parts and not model.decoder["shared_layer_norm"]:
        raise Unsupported("parallel_residual", True, "without shared_layer_norm")
    return {
        "heads": heads,
        "num_kv": _common("heads_kv", parts) or 0,
        "transformer_ff": _common("transformer_ff", parts),
        "pos_ffn_activation_fn": _renamed("mlp_activation_fn", parts, _ACTIVATIONS),
        "layer_norm": _renamed("layer_norm", parts, _NORMS),
        "norm_eps": _common("norm_eps", parts),
        "parallel_residual": is_parallel,
        "shared_layer_norm": is_parallel,
        # The host has a layer's biases all or none, so those that Eole left out become zeros.
        "add_qkvbias": True,
        "add_ffnbias": True,
        "self_attn_type": "scaled-dot",
        **{name: model.decoder[name] for name in _ALIGNMENT},
        **_attention_position_options(model, width // heads),
    }


def _attention_position_options(model: ModelConfig, head_size: int) -> dict[str, Any]:
    if model.positions != "Rotary":
        distances = {"Relative": model.embeddings["n_positions"], "Alibi": -2}
        return {"max_relative_positions": distances.get(model.positions or "", 0)}
    options = {name: _common(name, model.transformers) for name in _ROTARY}
    if options["rotary_interleave"] and options["rotary_dim"] not in (0, head_size):
        raise Unsupported("rotary_dim", options["rotary_dim"], "with rotary_interleave")
    return options | {"max_relative_positions": -1}


def _common(name: str, parts: list[dict[str, Any]]) -> Any:
    """The host has one such option for both the encoder and the decoder."""
    first, last = parts[0][name], parts[-1][name]
    if first != last:
        raise Unsupported(name, first, f"in the encoder and {last} in the decoder")
    return first


def _renamed(name: str, parts: list[dict[str, Any]], host_values: dict[str, str]) -> str:
    value = _common(name, parts)
    if value not in host_values:
        raise Unsupported(name, value)
    return host_values[value]

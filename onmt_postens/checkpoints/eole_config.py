"""The model that Eole's config.json describes. The file leaves out each option that nobody set."""

import json
from collections.abc import Collection, Mapping
from typing import Any

SINUSOIDS = ("SinusoidalInterleaved", "SinusoidalConcat")

#: The options that we follow, with Eole's defaults.
_DEFAULTS: dict[str, Any] = {
    "architecture": "custom",
    "encoder_type": None,
    "decoder_type": None,
    "layers": 2,
    "hidden_size": 512,
    "word_vec_size": -1,
    "src_word_vec_size": 512,
    "tgt_word_vec_size": 512,
    "share_embeddings": False,
    "share_decoder_embeddings": False,
    "normalize": False,
    "position_encoding": False,
    "position_encoding_type": "SinusoidalInterleaved",
    "n_positions": None,
    "position_shift": 0,
    "max_relative_positions": 0,
    "rotary_interleave": True,
    "rotary_theta": 10000,
    "rotary_dim": 0,
    "rnn_type": "LSTM",
    "bridge": False,
    "input_feed": 1,
    "global_attention": "general",
    "global_attention_function": "softmax",
    "coverage_attn": False,
    "context_gate": None,
    "heads": 8,
    "heads_kv": None,
    "head_dim": None,
    "attn_scaling": None,
    "transformer_ff": 2048,
    "mlp_activation_fn": "relu",
    "layer_norm": "standard",
    "norm_eps": 1e-5,
    "parallel_residual": False,
    "shared_layer_norm": False,
    "alignment_layer": -2,
    "alignment_heads": 0,
    "full_context_alignment": False,
}

#: The options that OpenNMT-py has no counterpart of, with the value at which each does nothing.
_MUST_BE: dict[str, Any] = {
    "embedding_type": "standard",
    "encoder_layer_style": "standard",
    "final_encoder_layer_norm": True,
    "LM_type": "causal",
    **dict.fromkeys(
        """add_estimator ffn_layernorm query_norm key_norm value_norm q_gating sliding_window num_experts
        num_mtp_heads relative_positions_buckets interleave_local rotary_dim_global partial_rotary_factor
        multidimensional_rope""".split(),
        False,
    ),
    **dict.fromkeys(["scaling_type", "xdrope_section", "layer_types", "global_head_dim"]),
}

_HARMLESS = frozenset(
    # The weights, or other options, show these.
    """add_qkvbias add_key_bias add_final_linear_bias add_ffnbias generator_bias bidirectional_encoder
    with_cross_attn dim_per_head""".split()
    # For training or bookkeeping alone. Eole decodes with a softmax, whatever `generator_function` is.
    + """freeze_word_vecs_enc freeze_word_vecs_dec lambda_coverage lambda_align generator_function left_pad
    huggingface_model eole_version max_position_embeddings aan_useffn""".split()
    # These only tune something that is refused.
    + """embedding_layer_norm token_type_vocab_size estimator_type qk_norm_post_rope moe_transformer_ff
    num_shared_experts shared_expert_gate first_k_dense_replace num_experts_per_tok moe_softmax_after
    moe_renormalize mtp_lambda mtp_emb_norm global_heads_kv linear_conv_kernel_dim linear_key_head_dim
    linear_value_head_dim linear_num_key_heads linear_num_value_heads alpha scaling_factor low_freq_factor
    high_freq_factor original_max_position_embeddings rotary_theta_local tmax_index interpolate_mode
    adapter_bias multimodal_projector_bias projector_activation_fn spatial_merge_size""".split()
)
_SECTIONS = ("embeddings", "encoder", "decoder")


class Unsupported(Exception):
    """An option of Eole's that OpenNMT-py 3.5.1 cannot follow, in the words of config.json."""

    def __init__(self, name: str, value: Any, detail: str = "") -> None:
        shown = value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)
        super().__init__(f"{name}: {shown[:80]} {detail}".strip())


class ModelConfig:
    """Each part's options in full: its own, or else the whole model's, or else Eole's defaults."""

    def __init__(self, config: Mapping[str, Any], weight_names: Collection[str]) -> None:
        model = config["model"]
        self.whole = _DEFAULTS | _flat(model)
        if self.whole["architecture"] not in ("rnn", "transformer", "custom"):
            raise Unsupported("architecture", self.whole["architecture"])
        self.embeddings, self.encoder, self.decoder = (
            _DEFAULTS | _flat(model | (model.get(section) or {})) for section in _SECTIONS
        )
        for side, part, kinds in (
            ("encoder", self.encoder, ("rnn", "brnn", "mean", "transformer")),
            ("decoder", self.decoder, ("rnn", "transformer")),
        ):
            if self.whole["architecture"] != "custom":
                part[f"{side}_type"] = self.whole["architecture"]
            if part[f"{side}_type"] not in kinds:
                raise Unsupported(f"{side}_type", part[f"{side}_type"])
        for part in (self.embeddings, self.encoder, self.decoder):
            _refuse_foreign_options(part)
        _refuse_altered_weights(config.get("training") or {}, weight_names)
        # No folder names its release, but this option has been saved since 0.4.4.
        is_recent = "with_cross_attn" in self.decoder
        if not is_recent:
            self._refuse_changed_meanings()
        if not any(name.endswith(".layer_scalar") for name in weight_names):
            self.encoder["attn_scaling"] = None  # Before 0.5.3 only the decoder followed it.
        #: Whether a relative position's score is added after the others have been scaled.
        self.adds_unscaled_positions = is_recent and self.positions == "Relative"
        if not is_recent and _is_first_release(model, weight_names):
            self._upgrade_first_release(model)

    @property
    def transformers(self) -> list[dict[str, Any]]:
        """The options of those of the encoder and the decoder that are Transformers."""
        parts = {"encoder_type": self.encoder, "decoder_type": self.decoder}
        return [part for kind, part in parts.items() if part[kind] == "transformer"]

    @property
    def positions(self) -> str | None:
        return self.embeddings["position_encoding_type"]

    def _refuse_changed_meanings(self) -> None:
        """Earlier releases summed for `mean`, and scaled attention in more ways than one."""
        why = "from before Eole 0.4.4, when it had other meanings"
        if self.encoder["encoder_type"] == "mean":
            raise Unsupported("encoder_type", "mean", why)
        for part in self.transformers:
            if self.positions == "Relative":
                raise Unsupported("position_encoding_type", "Relative", why)
            if part["attn_scaling"]:
                raise Unsupported("attn_scaling", part["attn_scaling"], why)

    def _upgrade_first_release(self, model: Mapping[str, Any]) -> None:
        """Eole 0.0.1 named its position encodings as OpenNMT-py does."""
        distance = max((part["max_relative_positions"] for part in self.transformers), key=abs, default=0)
        if distance:
            kind = {-1: "Rotary", -2: "Alibi"}.get(distance, "Relative")
            self.embeddings |= {"position_encoding_type": kind, "n_positions": distance}
        elif not self.embeddings["position_encoding"]:
            self.embeddings["position_encoding_type"] = None
        for section, part in (("encoder", self.encoder), ("decoder", self.decoder)):
            part["norm_eps"] = (model | model.get(section, {})).get("norm_eps", 1e-6)


def _flat(section: Mapping[str, Any]) -> dict[str, Any]:
    """A section's own options, with those of its `rope_config` among them."""
    own = {name: value for name, value in section.items() if name not in (*_SECTIONS, "rope_config")}
    return own | (section.get("rope_config") or {})


def _refuse_foreign_options(options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        if name in _DEFAULTS or name in _HARMLESS or value is None:
            continue
        if name not in _MUST_BE:
            raise Unsupported(name, value, "(an option that we do not know)")
        if value != _MUST_BE[name]:
            raise Unsupported(name, value)


def _refuse_altered_weights(training: Mapping[str, Any], weight_names: Collection[str]) -> None:
    if any(".lora_" in name for name in weight_names):
        raise Unsupported("lora_layers", training.get("lora_layers"), "(`eole model lora` merges them)")
    if any(name.endswith((".qweight", ".gguf_qtype")) for name in weight_names):
        raise Unsupported("quant_type", training.get("quant_type"))


def _is_first_release(model: Mapping[str, Any], weight_names: Collection[str]) -> bool:
    """Every later release names the position encoding, or else saves the table of its default one."""
    sections = [model, *(model.get(section) or {} for section in _SECTIONS)]
    if any("max_relative_positions" in section for section in sections):
        return True
    is_named = any("position_encoding_type" in section for section in sections)
    return not is_named and "src_emb.pe.pe" not in weight_names

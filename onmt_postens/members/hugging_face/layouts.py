"""The families of Hugging Face models that our Transformer can run, and their weights under its names."""

import re
from typing import Any

import torch

from onmt_postens.checkpoints.checkpoint import SOURCE_EMBEDDINGS, TARGET_EMBEDDINGS
from onmt_postens.decoder.transformer_structure import (
    DISTANCE_BIASES,
    EMBEDDING_NORM,
    POSITIONS,
    TransformerStructure,
)

#: Each part of the library's names in turn, and what it becomes.
_RENAMINGS = {
    r"^model\.": "",
    r"^encoder\.(layers|block)\.": "encoder.transformer.",
    r"^decoder\.(layers|block)\.": "decoder.transformer_layers.",
    r"^encoder\.embed_tokens\.weight": SOURCE_EMBEDDINGS,
    r"^decoder\.embed_tokens\.weight": TARGET_EMBEDDINGS,
    r"^(\w+)\.layernorm_embedding": EMBEDDING_NORM.format(r"\1"),
    r"^(\w+)\.final_layer_norm": r"\1.layer_norm",
    r"^lm_head": "generator",
    r"^(encoder.*)(self_attn_|layer\.0\.)layer_norm": r"\1layer_norm",
    r"(self_attn_|layer\.0\.)layer_norm": "layer_norm_1",
    r"^(decoder.*)(encoder_attn_|layer\.1\.)layer_norm": r"\1layer_norm_2",
    r"(final_|layer\.\d\.)layer_norm": "feed_forward.layer_norm",
    r"layer\.0\.SelfAttention": "self_attn",
    r"encoder_attn|layer\.1\.EncDecAttention": "context_attn",
    r"\.q(_proj)?\.": ".linear_query.",
    r"\.k(_proj)?\.": ".linear_keys.",
    r"\.v(_proj)?\.": ".linear_values.",
    r"\.(o|out_proj)\.": ".final_linear.",
    r"(fc1|layer\.\d\.DenseReluDense\.wi(_0)?)\.": "feed_forward.w_1.",
    r"(fc2|layer\.\d\.DenseReluDense\.wo)\.": "feed_forward.w_2.",
    r"layer\.\d\.DenseReluDense\.wi_1\.": "feed_forward.w_3.",
}


def laid_out(model: Any) -> tuple[TransformerStructure, dict[str, torch.Tensor]]:
    """For a model in which `rules.obstacle` finds nothing. The weights include the output layer's."""
    config, is_t5 = model.config, model.config.model_type == "t5"
    weights = {_renamed(name): tensor for name, tensor in model.state_dict().items()}
    weights["generator.bias"] = weights.get(
        "final_logits_bias", torch.zeros(len(weights["generator.weight"]))
    ).ravel()
    for side, stack in {"encoder": model.get_encoder(), "decoder": model.get_decoder()}.items():
        if is_t5:
            weights[DISTANCE_BIASES.format(side)] = _distance_biases(stack.block[0].layer[0].SelfAttention)
        else:
            table = stack.embed_positions
            rows = (
                table.weights[table.padding_idx + 1 :]
                if config.model_type == "m2m_100"
                else table.weight[getattr(table, "offset", 0) :]
            )
            weights[POSITIONS.format(side)] = rows[:, None]
    if is_t5:
        # It does not scale its attention, and may scale what a tied output layer reads.
        weights |= {name: each * config.d_kv**0.5 for name, each in weights.items() if "linear_query" in name}
        if getattr(config, "scale_decoder_outputs", config.tie_word_embeddings):
            weights["decoder.layer_norm.weight"] = weights["decoder.layer_norm.weight"] * config.d_model**-0.5
    structure = TransformerStructure(
        encoder_layers=config.num_layers if is_t5 else config.encoder_layers,
        decoder_layers=config.num_decoder_layers if is_t5 else config.decoder_layers,
        heads=config.num_attention_heads,
        activation=config.dense_act_fn if is_t5 else config.activation_function,
        norm_epsilon=config.layer_norm_epsilon if is_t5 else 1e-5,
        adds_positions=not is_t5,
        relative_positions=0,
        attention_biases=not is_t5,
        norms_after=config.model_type in ("bart", "marian"),
        scales_words=not is_t5 and config.scale_embedding,
    )
    return structure, weights


def _renamed(name: str) -> str:
    for pattern, ours in _RENAMINGS.items():
        name = re.sub(pattern, ours, name)
    return name


def _distance_biases(attention: Any) -> torch.Tensor:
    """Beyond the farthest distance, all share a bucket."""
    farthest = attention.relative_attention_max_distance
    biases = attention.compute_bias(farthest + 1, 2 * farthest + 1)  # [1, heads, queries, keys]
    return biases[0, :, farthest].clone()

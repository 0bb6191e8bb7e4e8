"""Which Transformers our decoder can run, and where their weights are. Imports no torch."""

from dataclasses import dataclass
from typing import ClassVar

from onmt_postens.checkpoints.checkpoint import SOURCE_EMBEDDINGS, TARGET_EMBEDDINGS, Checkpoint
from onmt_postens.decoder.source_reader import MAX_TRANSFORMER_TOKENS

#: A side's table of position encodings, and a self-attention's of distances.
POSITIONS = "{}.embeddings.make_embedding.pe.pe"
RELATIVE_POSITIONS = "relative_positions_embeddings.weight"
#: What no checkpoint has: a side's norm of its embeddings, and its [heads, distances] added to attention.
EMBEDDING_NORM, DISTANCE_BIASES = "{}.embeddings.layer_norm", "{}.distance_biases"


@dataclass(frozen=True)
class TransformerStructure:
    NAME: ClassVar[str] = "Transformer"
    #: The values that are followed. The first is the host's default.
    SUPPORTED: ClassVar[dict[str, tuple]] = {
        "encoder_type": ("transformer",),
        "self_attn_type": ("scaled-dot-flash", "scaled-dot"),
        "pos_ffn_activation_fn": ("relu", "gelu"),
        "layer_norm": ("standard",),
        "parallel_residual": (False,),
        "relative_positions_buckets": (0,),
        "num_kv": (0,),
        "num_experts": (0,),
        "sliding_window": (0,),
    }

    encoder_layers: int
    decoder_layers: int
    heads: int
    activation: str
    norm_epsilon: float
    adds_positions: bool
    #: The farthest relative position; 0 for none, and below that for other kinds.
    relative_positions: int
    attention_biases: bool
    #: Whether a norm follows each sum of a sublayer and its input, instead of coming before the sublayer.
    norms_after: bool = False
    #: Whether embeddings are multiplied by the root of their width, before positions are added.
    scales_words: bool = True

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "TransformerStructure":
        options = checkpoint.options
        return cls(
            encoder_layers=checkpoint.encoder_layers,
            decoder_layers=checkpoint.decoder_layers,
            heads=options.get("heads", 8),
            activation=options.get("pos_ffn_activation_fn", "relu"),
            norm_epsilon=options.get("norm_eps", 1e-6),
            adds_positions=bool(options.get("position_encoding")),
            relative_positions=options.get("max_relative_positions", 0),
            attention_biases=bool(options.get("add_qkvbias")),
        )

    def encoder_layer_names(self) -> list[str]:
        return [f"encoder.transformer.{number}" for number in range(self.encoder_layers)]

    def decoder_layer_names(self) -> list[str]:
        return [f"decoder.transformer_layers.{number}" for number in range(self.decoder_layers)]

    def shapes(self, found: dict[str, tuple[int, ...]]) -> dict[str, tuple[int, ...]]:
        """Every weight below the output layer that such a model has, given its sizes."""
        width = found["generator.weight"][1]
        shapes: dict[str, tuple[int, ...]] = {
            name: (found[name][0], width) for name in (SOURCE_EMBEDDINGS, TARGET_EMBEDDINGS)
        }

        def add(name: str, shape: tuple[int, ...], has_bias: bool = True) -> None:
            shapes[f"{name}.weight"] = shape
            if has_bias:
                shapes[f"{name}.bias"] = shape[:1]

        def add_layer(layer: str, norms: list[str], attentions: list[str]) -> None:
            for norm in [*norms, "feed_forward.layer_norm"]:
                add(f"{layer}.{norm}", (width,))
            for attention in attentions:
                for part in ("linear_query", "linear_keys", "linear_values", "final_linear"):
                    add(f"{layer}.{attention}.{part}", (width, width), self.attention_biases)
            if self.relative_positions:
                distances = 2 * self.relative_positions + 1
                shapes[f"{layer}.self_attn.{RELATIVE_POSITIONS}"] = (distances, width // self.heads)
            widen = f"{layer}.feed_forward.w_1"
            inner, has_bias = found[f"{widen}.weight"][0], f"{widen}.bias" in found
            add(widen, (inner, width), has_bias)
            add(f"{layer}.feed_forward.w_2", (width, inner), has_bias)

        for layer in self.encoder_layer_names():
            add_layer(layer, ["layer_norm"], ["self_attn"])
        for layer in self.decoder_layer_names():
            add_layer(layer, ["layer_norm_1", "layer_norm_2"], ["self_attn", "context_attn"])
        for side in ("encoder", "decoder"):
            add(f"{side}.layer_norm", (width,))
            if self.adds_positions:
                shapes[POSITIONS.format(side)] = (MAX_TRANSFORMER_TOKENS, 1, width)
        return shapes

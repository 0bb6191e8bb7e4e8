"""Which LSTMs our decoder can run, and where their weights are. Imports no torch."""

from dataclasses import dataclass
from typing import ClassVar

from onmt_postens.checkpoints.checkpoint import SOURCE_EMBEDDINGS, TARGET_EMBEDDINGS, Checkpoint


@dataclass(frozen=True)
class LstmStructure:
    NAME: ClassVar[str] = "LSTM"
    #: The values that are followed. The first is the host's default.
    SUPPORTED: ClassVar[dict[str, tuple]] = {
        "encoder_type": ("rnn", "brnn"),
        "rnn_type": ("LSTM",),
        "global_attention": ("general", "dot"),
        "global_attention_function": ("softmax",),
        "coverage_attn": (False,),
        "context_gate": (None,),
        "bridge": (False,),
        "position_encoding": (False,),
    }

    layers: int
    bidirectional: bool
    input_feed: bool
    general_attention: bool

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "LstmStructure":
        options = checkpoint.options
        return cls(
            layers=checkpoint.decoder_layers,
            bidirectional=options.get("encoder_type") == "brnn",
            input_feed=bool(options.get("input_feed", 1)),
            general_attention=options.get("global_attention", "general") == "general",
        )

    def encoder_cells(self, layer: int) -> list[str]:
        """For each direction, the pattern of its weights' names."""
        directions = ("", "_reverse") if self.bidirectional else ("",)
        return [f"encoder.rnn.{{}}_l{layer}{direction}" for direction in directions]

    def decoder_cell(self, layer: int) -> str:
        return f"decoder.rnn.layers.{layer}.{{}}" if self.input_feed else f"decoder.rnn.{{}}_l{layer}"

    def shapes(self, found: dict[str, tuple[int, ...]]) -> dict[str, tuple[int, ...]]:
        """Every weight below the output layer that such a model has, given its sizes."""
        source, target, width = (
            found[name][1] for name in (SOURCE_EMBEDDINGS, TARGET_EMBEDDINGS, "generator.weight")
        )
        shapes: dict[str, tuple[int, ...]] = {
            SOURCE_EMBEDDINGS: found[SOURCE_EMBEDDINGS],
            TARGET_EMBEDDINGS: found[TARGET_EMBEDDINGS],
            "decoder.attn.linear_out.weight": (width, 2 * width),
        }
        if self.general_attention:
            shapes["decoder.attn.linear_in.weight"] = (width, width)

        def add_cell(pattern: str, inputs: int, size: int) -> None:
            shapes[pattern.format("weight_ih")] = (4 * size, inputs)
            shapes[pattern.format("weight_hh")] = (4 * size, size)
            shapes[pattern.format("bias_ih")] = shapes[pattern.format("bias_hh")] = (4 * size,)

        encoder_size = width // 2 if self.bidirectional else width
        decoder_inputs = target + width if self.input_feed else target
        for layer in range(self.layers):
            for pattern in self.encoder_cells(layer):
                add_cell(pattern, width if layer else source, encoder_size)
            add_cell(self.decoder_cell(layer), width if layer else decoder_inputs, width)
        return shapes

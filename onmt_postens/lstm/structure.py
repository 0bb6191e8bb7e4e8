"""Which checkpoints the LSTM decoder can run, and where their weights are. Imports no torch."""

from dataclasses import dataclass

from onmt_postens.checkpoints.reader import TARGET_EMBEDDINGS, Checkpoint

SOURCE_EMBEDDINGS = "encoder.embeddings.make_embedding.emb_luts.0.weight"
UNKNOWN, END = "<unk>", "</s>"

#: The values that the decoder follows. The first is the host's default.
_SUPPORTED = {
    "model_task": ("seq2seq",),
    "encoder_type": ("rnn", "brnn"),
    "decoder_type": ("rnn",),
    "rnn_type": ("LSTM",),
    "global_attention": ("general", "dot"),
    "global_attention_function": ("softmax",),
    "generator_function": ("softmax",),
    "copy_attn": (False,),
    "coverage_attn": (False,),
    "context_gate": (None,),
    "bridge": (False,),
    "position_encoding": (False,),
}


@dataclass(frozen=True)
class Structure:
    layers: int
    bidirectional: bool
    input_feed: bool
    general_attention: bool

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Structure":
        options = checkpoint.options
        return cls(
            layers=options["layers"] if options.get("layers", -1) > 0 else options.get("dec_layers", 2),
            bidirectional=options.get("encoder_type") == "brnn",
            input_feed=bool(options.get("input_feed", 1)),
            general_attention=options.get("global_attention", "general") == "general",
        )

    def encoder_cells(self, layer: int) -> list[str]:
        """For each direction, the pattern of its weights' names."""
        return [f"encoder.rnn.{{}}_l{layer}{way}" for way in ("", "_reverse")[: 1 + self.bidirectional]]

    def decoder_cell(self, layer: int) -> str:
        return f"decoder.rnn.layers.{layer}.{{}}" if self.input_feed else f"decoder.rnn.{{}}_l{layer}"


def obstacle(checkpoint: Checkpoint) -> str | None:
    """What keeps the LSTM decoder from running this checkpoint, if anything does."""
    for name, values in _SUPPORTED.items():
        if (value := checkpoint.options.get(name, values[0])) not in values:
            return f"{name}: {value}"
    if checkpoint.vocab.get("src_feats"):
        return "source features"
    if checkpoint.shards:
        return "safetensors weights"
    source, target = checkpoint.vocab["src"], checkpoint.vocab["tgt"]
    if UNKNOWN not in source or not {UNKNOWN, END} <= set(target):
        return "a vocabulary without the special words"
    shapes = {name: tuple(tensor.shape) for name, tensor in checkpoint.tensors.items()}
    try:
        # The host drops a word that is listed twice.
        fits = shapes == _shapes(Structure.of(checkpoint), shapes, len(set(source)), len(set(target)))
    except LookupError:
        fits = False
    return None if fits else "weights that a plain LSTM does not have"


def _shapes(
    structure: Structure, found: dict[str, tuple[int, ...]], source_words: int, target_words: int
) -> dict[str, tuple[int, ...]]:
    """Every weight that such a model has, given its three widths."""
    source, target, width = (
        found[name][1] for name in (SOURCE_EMBEDDINGS, TARGET_EMBEDDINGS, "generator.weight")
    )
    shapes: dict[str, tuple[int, ...]] = {
        SOURCE_EMBEDDINGS: (source_words, source),
        TARGET_EMBEDDINGS: (target_words, target),
        "decoder.attn.linear_out.weight": (width, 2 * width),
        "generator.weight": (target_words, width),
        "generator.bias": (target_words,),
    }
    if structure.general_attention:
        shapes["decoder.attn.linear_in.weight"] = (width, width)

    def add_cell(pattern: str, inputs: int, size: int) -> None:
        shapes[pattern.format("weight_ih")] = (4 * size, inputs)
        shapes[pattern.format("weight_hh")] = (4 * size, size)
        shapes[pattern.format("bias_ih")] = shapes[pattern.format("bias_hh")] = (4 * size,)

    for layer in range(structure.layers):
        for pattern in structure.encoder_cells(layer):
            add_cell(pattern, width if layer else source, width // (1 + structure.bidirectional))
        add_cell(
            structure.decoder_cell(layer), width if layer else target + width * structure.input_feed, width
        )
    return shapes

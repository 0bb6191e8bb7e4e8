"""Which checkpoints the LSTM decoder can run, and where their weights are. Imports no torch."""

from collections.abc import Sequence
from dataclasses import dataclass

from onmt_postens.checkpoints.checkpoint import SOURCE_EMBEDDINGS, TARGET_EMBEDDINGS, Checkpoint
from onmt_postens.checkpoints.reader import open_checkpoint
from onmt_postens.lstm.shortlist import COMMON_WORDS
from onmt_postens.search.settings import DecodeSettings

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


def start_word(checkpoint: Checkpoint, target_words: list[str]) -> int:
    start = checkpoint.vocab.get("decoder_start_token", "<s>")
    return target_words.index(start if start in target_words else UNKNOWN)


def search_obstacle(paths: Sequence[str], settings: DecodeSettings) -> str | None:
    """What keeps the LSTM decoder from searching with these checkpoints, if anything does."""
    if settings.n_best > settings.beam_size:
        return "-n_best above -beam_size"
    for checkpoint in map(open_checkpoint, paths):
        if found := _obstacle(checkpoint):
            return found
        # The first step must fill the beam without the end mark and the unknown word.
        if settings.beam_size + 2 > min(len(set(checkpoint.vocab["tgt"])), COMMON_WORDS):
            return f"-beam_size {settings.beam_size}"
    return None


def _obstacle(checkpoint: Checkpoint) -> str | None:
    for name, values in _SUPPORTED.items():
        if (value := checkpoint.options.get(name, values[0])) not in values:
            return f"{name}: {value}"
    if checkpoint.vocab.get("src_feats"):
        return "source features"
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

    encoder_size = width // 2 if structure.bidirectional else width
    decoder_inputs = target + width if structure.input_feed else target
    for layer in range(structure.layers):
        for pattern in structure.encoder_cells(layer):
            add_cell(pattern, width if layer else source, encoder_size)
        add_cell(structure.decoder_cell(layer), width if layer else decoder_inputs, width)
    return shapes

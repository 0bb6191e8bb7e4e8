"""Which checkpoints our decoder can run. Imports no torch."""

from collections.abc import Hashable, Sequence

from onmt_postens.checkpoints.checkpoint import SOURCE_EMBEDDINGS, TARGET_EMBEDDINGS, Checkpoint
from onmt_postens.decoder.lstm_structure import LstmStructure
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.decoder.shortlist import COMMON_WORDS
from onmt_postens.decoder.transformer_structure import TransformerStructure

UNKNOWN, END = "<unk>", "</s>"
#: Seven bits: processors without VNNI add pairs of int8 products in 16 bits, which eight would overflow.
LARGEST_INT8_WEIGHT = 63
#: In a narrower model, converting the inputs costs what int8 saves.
INT8_FROM_WIDTH = 256
#: With fewer words, a screen saves too little.
SCREEN_FROM_WORDS = 8192

#: The values that are followed in any architecture. The first is the host's default.
_SUPPORTED: dict[str, tuple] = {
    "model_task": ("seq2seq",),
    "decoder_type": ("rnn", "transformer"),
    "generator_function": ("softmax",),
    "copy_attn": (False,),
}


def is_transformer(checkpoint: Checkpoint) -> bool:
    return checkpoint.options.get("decoder_type") == "transformer"


def structure_of(checkpoint: Checkpoint) -> LstmStructure | TransformerStructure:
    return (TransformerStructure if is_transformer(checkpoint) else LstmStructure).of(checkpoint)


def suits_int8(checkpoint: Checkpoint) -> bool:
    return checkpoint.tensors["generator.weight"].shape[1] >= INT8_FROM_WIDTH


def suits_screen(checkpoint: Checkpoint, rule: str | None) -> bool:
    """An ensemble's screens choose by their sum, but under EnsSum one model alone can carry a word."""
    return len(checkpoint.words("tgt")) >= SCREEN_FROM_WORDS and rule != "EnsSum"


def shape_of(checkpoint: Checkpoint) -> Hashable:
    """Equal for checkpoints whose weights can be stacked."""
    return structure_of(checkpoint), frozenset(_shapes(checkpoint).items())


def start_word(checkpoint: Checkpoint, target_words: list[str]) -> int:
    start = checkpoint.vocab.get("decoder_start_token", "<s>")
    return target_words.index(start if start in target_words else UNKNOWN)


def search_obstacle(checkpoints: Sequence[Checkpoint], settings: DecodeSettings) -> str | None:
    """What keeps our decoder from searching with these checkpoints, if anything does."""
    if settings.n_best > settings.beam_size:
        return "-n_best above -beam_size"
    for checkpoint in checkpoints:
        if found := _obstacle(checkpoint):
            return found
        # The first step must fill the beam without the end mark and the unknown word.
        if not settings.samples and settings.beam_size + 2 > min(
            len(set(checkpoint.vocab["tgt"])), COMMON_WORDS
        ):
            return f"-beam_size {settings.beam_size}"
    return None


def _obstacle(checkpoint: Checkpoint) -> str | None:
    structure = structure_of(checkpoint)
    for name, values in (_SUPPORTED | structure.SUPPORTED).items():
        if (value := checkpoint.options.get(name, values[0])) not in values:
            return f"{name}: {value}"
    if isinstance(structure, TransformerStructure) and structure.relative_positions < 0:
        return f"max_relative_positions: {structure.relative_positions}"
    if checkpoint.vocab.get("src_feats"):
        return "source features"
    source, target = checkpoint.vocab["src"], checkpoint.vocab["tgt"]
    if UNKNOWN not in source or not {UNKNOWN, END} <= set(target):
        return "a vocabulary without the special words"
    shapes = _shapes(checkpoint)
    # The host drops a word that is listed twice.
    words = {SOURCE_EMBEDDINGS: len(set(source)), TARGET_EMBEDDINGS: len(set(target))}
    try:
        expected = structure.shapes(shapes) | {"generator.bias": (words[TARGET_EMBEDDINGS],)}
        expected["generator.weight"] = (words[TARGET_EMBEDDINGS], shapes["generator.weight"][1])
        fits = shapes == expected and all(shapes[name][0] == count for name, count in words.items())
    except LookupError:
        fits = False
    return None if fits else f"weights that a plain {structure.NAME} does not have"


def _shapes(checkpoint: Checkpoint) -> dict[str, tuple[int, ...]]:
    return {name: tuple(tensor.shape) for name, tensor in checkpoint.tensors.items()}

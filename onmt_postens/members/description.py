"""What `onmt_postens inspect` says of models. No weights are loaded."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from onmt_postens.checkpoints.checkpoint import Checkpoint
from onmt_postens.checkpoints.compatibility import deciding_difference, require_joinable
from onmt_postens.checkpoints.eole import step_in_use
from onmt_postens.checkpoints.reader import open_checkpoint
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.files.pretrained import Pretrained
from onmt_postens.members.checkpoint.spec import CheckpointSpec
from onmt_postens.members.ctranslate2.description import describe_folder
from onmt_postens.members.ctranslate2.folder import is_ctranslate2
from onmt_postens.members.hugging_face.loading import config_of, parameter_count, target_words
from onmt_postens.members.hugging_face.spec import HuggingFaceSpec, is_hugging_face
from onmt_postens.members.subwords.transforms import describe_transforms

#: Options that are worth a mention when they are set.
_EXTRAS = {
    "copy_attn": "copy attention",
    "coverage_attn": "coverage",
    "context_gate": "a context gate",
    "bridge": "a bridge",
    "max_relative_positions": "relative positions",
}


class Description(NamedTuple):
    model: str
    release: str
    architecture: str
    parameters: int
    file_bytes: int
    source_words: int
    target_words: int
    shares_vocabulary: bool
    source_features: int
    transforms: str
    #: Under the default flags.
    engine: str


def describe(path: str) -> Description:
    """Raises InputError for a model that could not decode."""
    if is_hugging_face(path):
        return _of_hugging_face(path)
    return _of_ctranslate2(path) if is_ctranslate2(path) else _of_checkpoint(open_checkpoint(path))


def runtime_ensembles(paths: Sequence[str]) -> list[list[str]]:
    """The sets of two or more that can search together."""
    groups: list[list[Checkpoint]] = []
    for checkpoint in (
        open_checkpoint(path) for path in paths if not (is_ctranslate2(path) or is_hugging_face(path))
    ):
        if checkpoint.options.get("model_task") == "lm":
            continue
        if group := next((each for each in groups if not deciding_difference(checkpoint, each[0])), None):
            group.append(checkpoint)
        else:
            groups.append([checkpoint])
    by_vocabulary = defaultdict(list)
    for path in filter(is_hugging_face, paths):
        by_vocabulary[_hugging_face(path).vocabulary() or path].append(path)
    sets = [*([checkpoint.path for checkpoint in group] for group in groups), *by_vocabulary.values()]
    return [each for each in sets if len(each) > 1]


def _of_checkpoint(checkpoint: Checkpoint) -> Description:
    require_joinable([checkpoint.path], None)
    vocab = checkpoint.vocab
    return Description(
        model=checkpoint.path,
        release=", ".join(filter(None, [checkpoint.release, step_in_use(checkpoint)])),
        architecture=_architecture(checkpoint),
        parameters=_parameters(checkpoint),
        file_bytes=sum(map(os.path.getsize, checkpoint.files)),
        source_words=len(vocab["src"]),
        target_words=len(vocab["tgt"]),
        shares_vocabulary=vocab["src"] == vocab["tgt"],
        source_features=len(vocab.get("src_feats", ())),
        transforms=describe_transforms(checkpoint),
        engine=CheckpointSpec(checkpoints=(checkpoint.path,), settings=DecodeSettings())
        .engine_note("cpu")
        .text,
    )


def _architecture(checkpoint: Checkpoint) -> str:
    options = checkpoint.options
    cell = options.get("rnn_type", "LSTM")
    names = {"rnn": cell, "brnn": f"bi-{cell}", "brnn_sum": f"summed bi-{cell}", "transformer": "Transformer"}
    encoder, decoder = (options.get(f"{side}_type", "rnn") for side in ("encoder", "decoder"))
    if options.get("model_task") == "lm":
        parts = [f"Transformer language model of {_layers(checkpoint.decoder_layers)}"]
    else:
        parts = [
            f"{names.get(encoder, encoder)} encoder of {_layers(checkpoint.encoder_layers)}",
            f"{names.get(decoder, decoder)} decoder of {_layers(checkpoint.decoder_layers)}",
        ]
    width = options.get("hidden_size", -1)
    parts.append(f"width {width if width > 0 else options.get('dec_hid_size', 500)}")
    if decoder == "rnn":
        attention = options.get("global_attention", "general")
        parts.append(f"{'no' if attention == 'none' else attention} attention")
    return ", ".join(parts + [extra for name, extra in _EXTRAS.items() if options.get(name)])


def _parameters(checkpoint: Checkpoint) -> int:
    """Tied weights count once, and the table of position encodings is not learnt."""
    learnt = {tensor for name, tensor in checkpoint.tensors.items() if not name.endswith(".pe")}
    return sum(math.prod(tensor.shape) for tensor in learnt)


def _of_ctranslate2(path: str) -> Description:
    folder = describe_folder(path)
    subwords = folder.subword_kind and f"{folder.subword_kind}: {'; '.join(folder.subword_files)}"
    return Description(
        model=path,
        release=f"CTranslate2 {folder.release or f'(format {folder.binary_version})'}",
        architecture=(
            f"Transformer encoder of {_layers(folder.encoder_layers)}, Transformer decoder of "
            f"{_layers(folder.decoder_layers)}, width {folder.width}, stored in {folder.weight_type}"
        ),
        parameters=folder.parameters,
        file_bytes=folder.file_bytes,
        source_words=folder.source_words,
        target_words=folder.target_words,
        shares_vocabulary=folder.shares_vocabulary,
        source_features=folder.source_features,
        transforms="; ".join(filter(None, [subwords, folder.subword_fault])) or "none",
        engine="CTranslate2",
    )


def _hugging_face(path: str) -> HuggingFaceSpec:
    return HuggingFaceSpec.named([path], DecodeSettings(), None).pinned()


def _of_hugging_face(path: str) -> Description:
    spec = _hugging_face(path)
    model = Pretrained(spec.model, spec.revision)
    config = config_of(model).get_text_config()
    stacks = f"causal decoder of {_layers(config.num_hidden_layers)}"
    if config.is_encoder_decoder:
        decoder = getattr(config, "num_decoder_layers", None) or getattr(config, "decoder_layers", 0)
        stacks = f"encoder of {_layers(config.num_hidden_layers)}, decoder of {_layers(decoder)}"
    return Description(
        model=path,
        release=f"Hugging Face, {f'commit {spec.revision[:7]}' if spec.revision else 'a folder'}",
        architecture=f"{config.model_type}: {stacks}, width {config.hidden_size}",
        parameters=parameter_count(model),
        file_bytes=sum(map(os.path.getsize, spec.files())),
        source_words=config.vocab_size,
        target_words=target_words(config),
        shares_vocabulary=target_words(config) == config.vocab_size,
        source_features=0,
        transforms="its own tokenizer",
        engine=spec.engine_note("cpu").text,
    )


def _layers(count: int) -> str:
    return "1 layer" if count == 1 else f"{count} layers"

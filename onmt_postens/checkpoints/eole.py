"""Opens a folder that Eole saved, as the OpenNMT-py 3.5.1 checkpoint that computes the same."""

import json
import re
from pathlib import Path
from typing import Any

from onmt_postens.checkpoints.checkpoint import SOURCE_EMBEDDINGS, TARGET_EMBEDDINGS, Checkpoint
from onmt_postens.checkpoints.eole_config import ModelConfig, Unsupported
from onmt_postens.checkpoints.eole_options import host_options
from onmt_postens.checkpoints.eole_text import host_transforms, host_vocab
from onmt_postens.checkpoints.eole_weights import Mismatch, host_tensors
from onmt_postens.checkpoints.refusals import reporting_damage
from onmt_postens.checkpoints.tensors import StoredTensor, safetensors_index
from onmt_postens.errors import InputError

RELEASE = "Eole"

_CONFIG, _VOCAB, _SHARDS = "config.json", "vocab.json", "model.*.safetensors"
_OTHER_ROUTES = (
    "Run it with `eole serve` and name that under `eole_server:` in a --members file, "
    "or give the output of `eole predict` to `onmt_postens select` (docs/models.md)."
)


def is_eole_path(path: str) -> bool:
    """Whether it is a folder, or one of the files of a model's folder."""
    file = Path(path)
    is_part = file.name in (_CONFIG, _VOCAB) or file.suffix == ".safetensors"
    return file.is_dir() or (is_part and file.is_file() and file.with_name(_CONFIG).is_file())


def open_eole(path: str) -> Checkpoint:
    """Raises InputError unless it is a whole Eole model that OpenNMT-py 3.5.1 can compute."""
    folder = _model_folder(Path(path))
    config = _read_config(folder)
    shards = sorted(map(str, folder.glob(_SHARDS)))
    if not shards or not (folder / _VOCAB).exists():
        missing = _VOCAB if shards else "model.00.safetensors"
        raise InputError(f"{folder}: this Eole model lacks its {missing}. Copy the whole folder again.")
    stored: dict[str, StoredTensor] = {}
    for shard in shards:
        stored |= safetensors_index(shard)
    words = _read_object(folder / _VOCAB)
    try:
        with reporting_damage(str(folder / _CONFIG)):
            model = ModelConfig(config, stored.keys())
            options = host_options(model) | host_transforms(config, folder)
        with reporting_damage(str(folder / _VOCAB)):
            vocab = host_vocab(words)
        with reporting_damage(str(folder / _CONFIG)):
            tensors = host_tensors(stored, model, options, vocab)
    except Unsupported as option:
        raise InputError(
            f"{path}: only Eole can run this model, because of {option}.\n{_OTHER_ROUTES}"
        ) from None
    except Mismatch as found:
        raise InputError(
            f"{path}: the weights do not fit {_CONFIG} and {_VOCAB}: {found}.\n"
            "Check that all come from one saved step, and that `eole predict` runs it without missing keys."
        ) from None
    # Embeddings that had to be rescaled are no longer tied.
    source, target, output = (
        tensors[name] for name in (SOURCE_EMBEDDINGS, TARGET_EMBEDDINGS, "generator.weight")
    )
    options["share_embeddings"] = source is target and vocab["src"] == vocab["tgt"]
    options["share_decoder_embeddings"] = target is output
    files = (str(folder / _CONFIG), str(folder / _VOCAB), *shards)
    return Checkpoint(path, options, vocab, tensors, RELEASE, files)


def step_in_use(checkpoint: Checkpoint) -> str | None:
    """For a training run's folder: which of its steps was opened, and why, if its links are broken."""
    if checkpoint.release != RELEASE:
        return None
    step = Path(checkpoint.files[0]).resolve().parent
    if lost := lost_step(checkpoint):
        return f"{step.name}, since its last step ({lost}) is gone"
    return step.name if step.parent == Path(checkpoint.path).resolve() else None


def lost_step(checkpoint: Checkpoint) -> str | None:
    """The step that a training run's links lead to, if it is not there."""
    link = Path(checkpoint.path) / _CONFIG
    return link.readlink().parent.name if link.is_symlink() and not link.exists() else None


def _model_folder(path: Path) -> Path:
    """A training run links to its last step. If a copy has lost the links, that step is looked for."""
    folder = path if path.is_dir() else path.parent
    steps = [step for step in folder.glob("step_*") if re.fullmatch(r"step_[0-9]+", step.name)]
    if steps and not (folder / _CONFIG).exists():
        return max(steps, key=lambda step: int(step.name.removeprefix("step_")))
    return folder


def _read_config(folder: Path) -> dict[str, Any]:
    if not (folder / _CONFIG).exists():
        inside = sorted([*folder.glob("*.pt"), *(file.parent for file in folder.glob(f"*/{_CONFIG}"))])
        models = [model for model in inside if model.name != "optimizer.pt"]
        cure = (
            f"Name a model in it, such as {models[0]}" if models else "Give a checkpoint or a model's folder"
        )
        raise InputError(
            f"{folder}: is a folder with no {_CONFIG} (Eole) and no model.bin (CTranslate2). {cure}."
        )
    config = _read_object(folder / _CONFIG)
    if isinstance(config.get("model"), dict):
        return config
    if "model_type" in config or "architectures" in config:
        raise InputError(f"{folder}: is a Hugging Face model, but a checkpoint is needed here.")
    raise InputError(
        f"{folder}: is no Eole model, since its {_CONFIG} has no `model` section, "
        "and no CTranslate2 model, since it has no model.bin. Give a checkpoint or a model's whole folder."
    )


def _read_object(file: Path) -> dict[str, Any]:
    with reporting_damage(str(file)):
        content = json.loads(file.read_bytes())
        if not isinstance(content, dict):
            raise ValueError("it holds no JSON object")
    return content

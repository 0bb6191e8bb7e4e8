"""Opens a checkpoint of any layout. That reads no weights, imports no torch, and runs nothing in the file."""

import argparse
import glob
import os
from typing import Any

from onmt_postens.checkpoints.checkpoint import CURRENT_RELEASE, Checkpoint
from onmt_postens.checkpoints.eole import is_eole_path, open_eole
from onmt_postens.checkpoints.older.upgrade import upgraded
from onmt_postens.checkpoints.refusals import not_a_checkpoint, reporting_damage, would_call
from onmt_postens.checkpoints.tensors import Tensor, safetensors_index
from onmt_postens.checkpoints.torch_file import TorchFile, read_torch_file
from onmt_postens.errors import InputError


def open_checkpoint(path: str | os.PathLike[str]) -> Checkpoint:
    """Raises InputError, naming the file, unless it is a whole checkpoint whose model we can run."""
    path = os.fspath(path)
    if is_eole_path(path):
        return open_eole(path)
    saved = read_torch_file(path)
    content = saved.content
    if not isinstance(content, dict) or not isinstance(content.get("opt"), argparse.Namespace):
        raise not_a_checkpoint(path, "a torch file without OpenNMT-py's options")
    vocab = content.get("vocab") or content.get("dicts")
    if vocab is None:
        raise not_a_checkpoint(path, "a torch file without vocabularies")
    with reporting_damage(path):
        tensors = _tensors(saved)
    if not _is_current(vocab):
        return upgraded(path, content, tensors)
    if saved.stand_ins:  # With -world_size, the host's own loader reads the file and would build them.
        raise would_call(path, saved.stand_ins[0])
    beside = [] if tensors else _safetensors_beside(path)
    for file in beside:
        tensors |= safetensors_index(file)
    # In the older container the host's loader finds pickles that we pass over, so it must not get one.
    release = CURRENT_RELEASE if saved.is_zip else f"{CURRENT_RELEASE}, in torch's format from before 1.6"
    return Checkpoint(path, dict(vars(content["opt"])), vocab, tensors, release, (path, *beside))


def _tensors(saved: TorchFile) -> dict[str, Tensor]:
    values = dict(saved.content.get("model") or {})
    for name, value in (saved.content.get("generator") or {}).items():
        values[name if name.startswith("generator.") else f"generator.{name}"] = value
    return {name: saved.tensor(value) for name, value in values.items()}


def _is_current(vocab: Any) -> bool:
    """Since 3.0 the vocabularies are plain lists of words."""
    has_task = isinstance(vocab, dict) and "data_task" in vocab
    return has_task and all(isinstance(vocab.get(side), list) for side in ("src", "tgt"))


def _safetensors_beside(path: str) -> list[str]:
    """The host's converters write numbered shards, and its trainer writes one file."""
    stem = glob.escape(path.removesuffix(".pt"))
    files = sorted(glob.glob(f"{stem}.*.safetensors") or glob.glob(f"{stem}.safetensors"))
    if not files:
        raise InputError(
            f"{path}: holds no weights, and no .safetensors file of the same name lies beside it."
        )
    return files

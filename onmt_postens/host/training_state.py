"""A checkpoint with its optimiser's state, for resuming, read without running anything that it holds."""

import dataclasses
import io
from pathlib import Path
from typing import Any

import torch

from onmt_postens.checkpoints.reader import StoredTensor, _archive, _Unpickler, open_checkpoint
from onmt_postens.host.loading import _host_form


def read_training_state(path: Path) -> dict[str, Any]:
    """What the host's `load_checkpoint` would return."""
    checkpoint = open_checkpoint(path)
    with _archive(checkpoint.path) as (archive, folder):
        content = _Unpickler(io.BytesIO(archive.read(f"{folder}/data.pkl")), checkpoint.path).load()

    def with_tensors(value: Any) -> Any:
        if isinstance(value, StoredTensor):
            return torch.from_numpy(dataclasses.replace(checkpoint, tensors={"": value}).weights()[""])
        if isinstance(value, dict):
            return {key: with_tensors(item) for key, item in value.items()}
        return [with_tensors(item) for item in value] if isinstance(value, list) else value

    return _host_form(checkpoint) | {"optim": with_tensors(content["optim"])}

"""A checkpoint with its optimiser's state, for resuming, read without running anything that it holds."""

from pathlib import Path
from typing import Any

import torch

from onmt_postens.checkpoints.reader import open_checkpoint
from onmt_postens.checkpoints.tensors import StoredTensor, read_tensors
from onmt_postens.checkpoints.torch_file import read_torch_file
from onmt_postens.host.loading import host_form


def read_training_state(path: Path) -> dict[str, Any]:
    """What the host's `load_checkpoint` would return."""
    checkpoint = open_checkpoint(path)
    saved = read_torch_file(checkpoint.path)

    def with_tensors(value: Any) -> Any:
        if isinstance(value, StoredTensor):
            return torch.from_numpy(read_tensors({"": saved.tensor(value)})[""])
        if isinstance(value, dict):
            return {key: with_tensors(item) for key, item in value.items()}
        return [with_tensors(item) for item in value] if isinstance(value, list) else value

    return host_form(checkpoint) | {"optim": with_tensors(saved.content["optim"])}

"""Keeps the host from running what an option holds or names. Options may come from anyone's file."""

import argparse
import re
from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch

from onmt_postens.checkpoints.tensors import StoredTensor, read_tensors
from onmt_postens.checkpoints.torch_file import read_torch_file
from onmt_postens.decoder.tokenizer_arguments import require_plain_arguments
from onmt_postens.errors import InputError


def require_plain_values(options: argparse.Namespace) -> None:
    """For decoding's options or training's. Call it before the host's own checks, which run them."""
    for side in ("src", "tgt"):
        name = f"{side}_onmttok_kwargs"
        require_plain_arguments(name, getattr(options, name))  # The host calls `eval` on it.
        name = f"{side}_spacy_language_model"
        if (pipeline := getattr(options, name)) and not _is_spacy_pipeline(pipeline):
            raise InputError(
                f"-{name}: {pipeline} is no installed spaCy pipeline. Any other package or folder could "
                "run code, so install it first (see `spacy package`)."
            )


def vectors_read_safely() -> AbstractContextManager[Any]:
    """While it lasts, our reader opens `pre_word_vecs_enc` and `_dec`, which the host would unpickle."""

    class SafeTorch(SimpleNamespace):
        def __getattr__(self, name: str) -> Any:
            return getattr(torch, name)

    return mock.patch("onmt.modules.embeddings.torch", SafeTorch(load=_read_vectors))


def _read_vectors(path: str) -> torch.Tensor:
    saved = read_torch_file(path)
    if not isinstance(saved.content, StoredTensor):
        raise InputError(f"{path}: expected one tensor of word vectors, as `torch.save` writes it.")
    return torch.from_numpy(read_tensors({"": saved.tensor(saved.content)})[""])


def _is_spacy_pipeline(name: str) -> bool:
    """`spacy.load` imports any package of that name, and builds whatever a folder's config names."""
    from spacy.util import get_installed_models

    return name in get_installed_models() or bool(re.fullmatch("blank:[a-z]{2,3}", name))

"""Builds the host's model from a checkpoint, through our reader in place of its unrestricted pickle."""

import argparse
import copy
import os
import threading
import warnings
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from onmt.model_builder import load_test_model

from onmt_postens.checkpoints.reader import Checkpoint, open_checkpoint
from onmt_postens.errors import InputError
from onmt_postens.host.options import host_namespace
from onmt_postens.host.summed_encoder import summed_encoder_support
from onmt_postens.search.settings import DecodeSettings

# The host is patched while a model loads, and a patch is seen by every thread.
_LOADING = threading.Lock()


class LoadedModel(NamedTuple):
    model: Any
    vocabs: dict[str, Any]
    model_options: argparse.Namespace


def load_model(path: str | os.PathLike[str], options: argparse.Namespace | None = None) -> LoadedModel:
    """The model in evaluation mode. `options` comes from `host_namespace`; by default, the CPU."""
    checkpoint = open_checkpoint(path)
    options = copy.copy(options or host_namespace(DecodeSettings()))
    if checkpoint.options.get("self_attn_type") == "average":
        options.self_attn_type = "average"  # the host would put its default in place of the model's
    # Only the read is replaced: the host still applies its own upgrades for earlier 3.x checkpoints.
    safe_torch = SimpleNamespace(load=lambda *_, **__: _host_form(checkpoint), device=torch.device)
    patched = patch("onmt.models.model_saver.torch", safe_torch)
    with _LOADING, patched, summed_encoder_support(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "dropout option adds dropout")  # of no effect in decoding
        try:
            vocabs, model, model_options = load_test_model(options, model_path=checkpoint.path)
        except (AssertionError, AttributeError, KeyError, ValueError) as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"{path}: OpenNMT-py 3.5.1 cannot build this model ({cause}).") from error
    return LoadedModel(model, vocabs, model_options)


def _host_form(checkpoint: Checkpoint) -> dict[str, Any]:
    content = {"opt": argparse.Namespace(**checkpoint.options), "vocab": checkpoint.vocab}
    if checkpoint.shards:
        return content
    model, generator = {}, {}
    for name, array in checkpoint.weights().items():
        if name.startswith(("generator.0.", "generator.weight", "generator.bias")):
            generator[name.removeprefix("generator.")] = torch.from_numpy(array)
        else:
            model[name] = torch.from_numpy(array)
    return {**content, "model": model, "generator": generator}

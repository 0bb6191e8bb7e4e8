"""Builds the host's model from a checkpoint, through our reader in place of its unrestricted pickle."""

import argparse
import copy
import functools
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from onmt.model_builder import load_test_model
from onmt.models.model import BaseModel
from onmt.utils.parse import ArgumentParser

from onmt_postens.checkpoints.checkpoint import Checkpoint
from onmt_postens.checkpoints.eole_options import RNN_POSITIONS
from onmt_postens.checkpoints.reader import open_checkpoint
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.errors import InputError
from onmt_postens.host.gpu_mends import mend_attention, mend_rnns
from onmt_postens.host.options import host_namespace
from onmt_postens.host.summed_encoder import summed_encoder_support

# The host is patched while a model loads, and a patch is seen by every thread.
_LOADING = threading.Lock()
_HOST_LOAD_WEIGHTS = BaseModel.load_state_dict
#: The host would call anything in `torch.nn` that a checkpoint names.
_RNN_CELLS = ("LSTM", "GRU", "SRU")


class LoadedModel(NamedTuple):
    model: Any
    vocabs: dict[str, Any]
    model_options: argparse.Namespace


def load_model(path: str | os.PathLike[str], options: argparse.Namespace | None = None) -> LoadedModel:
    """The model in evaluation mode. `options` comes from `host_namespace`; by default, the CPU."""
    checkpoint = open_checkpoint(path)
    if (cell := checkpoint.options.get("rnn_type", "LSTM")) not in _RNN_CELLS:
        raise InputError(f"{path}: its rnn_type is {cell!r}, and not one of {', '.join(_RNN_CELLS)}.")
    options = copy.copy(options or host_namespace(DecodeSettings()))
    if checkpoint.options.get("self_attn_type") == "average":
        options.self_attn_type = "average"  # the host would put its default in place of the model's
    with _LOADING, _host_reading(checkpoint), summed_encoder_support(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "dropout option adds dropout")  # of no effect in decoding
        try:
            vocabs, model, model_options = load_test_model(options, model_path=checkpoint.path)
        except InputError:
            raise
        except (AssertionError, AttributeError, KeyError, ValueError) as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"{path}: OpenNMT-py 3.5.1 cannot build this model ({cause}).") from error
    if checkpoint.options.get(RNN_POSITIONS):
        _follow_positions(model.decoder)
    if options.gpu >= 0:
        mend_rnns(model)
        mend_attention(model)
    return LoadedModel(model, vocabs, model_options)


def host_form(checkpoint: Checkpoint) -> dict[str, Any]:
    """What `torch.load` gives for a checkpoint of the host's."""
    model, generator = {}, {}
    for name, array in checkpoint.weights().items():
        if name.startswith(("generator.0.", "generator.weight", "generator.bias")):
            generator[name.removeprefix("generator.")] = torch.from_numpy(array)
        else:
            model[name] = torch.from_numpy(array)
    options = argparse.Namespace(**checkpoint.options)
    return {"opt": options, "vocab": dict(checkpoint.vocab), "model": model, "generator": generator}


@contextmanager
def _host_reading(checkpoint: Checkpoint) -> Iterator[None]:
    # Only the read is replaced: the host still applies its own upgrades for earlier 3.x checkpoints.
    safe_torch = SimpleNamespace(load=lambda *_, **__: host_form(checkpoint), device=torch.device)
    with ExitStack() as patches:
        patches.enter_context(patch("onmt.models.model_saver.torch", safe_torch))
        if checkpoint.is_converted:
            # Its own release passed the options, some of which 3.5.1 computes but no longer trains.
            patches.enter_context(patch.object(ArgumentParser, "validate_model_opts"))
            load_weights = functools.partialmethod(_load_converted, checkpoint=checkpoint)
            patches.enter_context(patch.object(BaseModel, "load_state_dict", load_weights))
        elif len(checkpoint.files) > 1:
            patches.enter_context(patch.object(BaseModel, "load_state_dict", _load_safetensors))
        yield


def _load_converted(model: Any, content: dict[str, Any], checkpoint: Checkpoint, **options: Any) -> None:
    """Every weight must fit: the host would cut one that is too large, without a word."""
    built = model.state_dict()
    for name, tensor in checkpoint.tensors.items():
        if name not in built or tuple(built[name].shape) != tensor.shape:
            raise InputError(
                f"{checkpoint.path}: its weight {name} does not fit the model that its options describe, so "
                "it may come from a changed OpenNMT-py. Decode with that, and use `onmt_postens select`."
            )
    # Tables that the options decide, such as position encodings, were not always stored.
    content["model"] = dict(model.named_buffers()) | content["model"]
    _HOST_LOAD_WEIGHTS(model, content, **options)


def _load_safetensors(model: Any, content: dict[str, Any], **options: Any) -> None:
    """As the host does for these files, this passes over weights that the model has no place for."""
    built = model.state_dict().keys()
    content["model"] = {name: weight for name, weight in content["model"].items() if name in built}
    content["generator"] = {
        name: weight for name, weight in content["generator"].items() if f"generator.{name}" in built
    }
    _HOST_LOAD_WEIGHTS(model, content, **options)


def _follow_positions(decoder: Any) -> None:
    """Gives each word of an RNN decoder its own position, as Eole does.

    The host's decoder is told the search's step, but does not hand it on to its embeddings.
    """
    decoder.register_forward_pre_hook(_note_step, with_kwargs=True)
    decoder.embeddings.register_forward_pre_hook(_add_step, with_kwargs=True)


def _note_step(decoder: Any, _: Any, keywords: dict[str, Any]) -> None:
    decoder.embeddings.search_step = keywords.get("step")


def _add_step(embeddings: Any, arguments: Any, keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    return arguments, keywords | {"step": embeddings.search_step}

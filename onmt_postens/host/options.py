"""The host's translation options: its parser, and our settings as its namespace."""

import argparse
import difflib
import functools
import math
import os
from collections.abc import Mapping
from typing import Any

from onmt.opts import translate_opts
from onmt.transforms import AVAILABLE_TRANSFORMS
from onmt.utils.parse import ArgumentParser

from onmt_postens.decoder.settings import COMMON_OPTIONS, NO_TRANSFORMS, DecodeSettings
from onmt_postens.errors import InputError
from onmt_postens.host.plain_values import require_plain_values

HOST_BATCH_SIZE = 30
_TOKENIZERS = ("sentencepiece", "bpe", "onmt_tokenize")
_TRANSFORM_FILES = {
    "fuzzymatch": "tm_path",
    "inlinetags": "tags_dictionary_path",
    "terminology": "termbase_path",
}
#: These describe the whole run, so a member cannot have its own.
RUN_OPTIONS = frozenset(
    """config save_config models src tgt output with_score report_time profile log_file log_file_level gpu
    gpu_ranks world_size parallel_mode gpu_backend gpu_verbose_level master_ip master_port timeout fp32 int8
    help""".split()
)


def add_host_flags(parser: argparse.ArgumentParser) -> None:
    """Adds every flag of the host's `onmt_translate`, with none of them required."""
    translate_opts(parser)
    for action in parser._actions:
        action.required = False
        if action.dest == "transforms":  # A config's `transforms: []` arrives as the bare flag.
            action.nargs, action.choices = "*", [*AVAILABLE_TRANSFORMS, NO_TRANSFORMS]
            action.help = f"{action.help} `{NO_TRANSFORMS}` turns off those that a checkpoint stores."


@functools.cache
def _actions() -> dict[str, argparse.Action]:
    parser = ArgumentParser()
    add_host_flags(parser)
    return {action.dest: action for action in parser._actions if action.default != argparse.SUPPRESS}


@functools.cache
def _transforms_by_option() -> dict[str, list[str]]:
    owners: dict[str, list[str]] = {}
    for name, transform in AVAILABLE_TRANSFORMS.items():
        parser = ArgumentParser(add_help=False)
        transform.add_options(parser)
        for action in parser._actions:
            owners.setdefault(action.dest, []).append(name)
    # The host declares these with one of its tokenizers, and all three read them.
    for option, names in owners.items():
        if set(names) & set(_TOKENIZERS) and "onmttok" not in option and "subword_type" not in option:
            owners[option] = list(_TOKENIZERS)
    return owners


def option_names() -> list[str]:
    return list(_actions())


def text_options() -> frozenset[str]:
    """The options that act only on the text before and after the search."""
    return frozenset({"transforms", "phrase_table", *_transforms_by_option()})


def idle_transform_options(options: Mapping[str, Any]) -> dict[str, list[str]]:
    """Those whose transform is not among -transforms, each with the transforms that would read it."""
    used = set(options.get("transforms", ()))
    # A config that training shares has these, and decoding never filters.
    owners = {name: _transforms_by_option().get(name) for name in options if not name.endswith("_seq_length")}
    return {name: names for name, names in owners.items() if names and used.isdisjoint(names)}


def changed_options(parsed: argparse.Namespace) -> dict[str, Any]:
    """The host's options for a member, beyond the common ones, that differ from their defaults."""
    return {
        name: getattr(parsed, name)
        for name, action in _actions().items()
        if name not in RUN_OPTIONS and name not in COMMON_OPTIONS and getattr(parsed, name) != action.default
    }


def checked_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options from YAML or Python as the host's parser would give them, less those at their defaults."""
    checked = {name: _checked_value(name, value) for name, value in options.items()}
    return {name: value for name, value in checked.items() if value != _actions()[name].default}


def _checked_value(name: str, value: Any) -> Any:
    if name in RUN_OPTIONS:
        raise InputError(f"{name} belongs to the whole run, not to a member's decoding.")
    action = _actions().get(name)
    if action is None:
        close = difflib.get_close_matches(str(name), [*_actions(), *COMMON_OPTIONS], n=1)
        raise InputError(f"unknown option {name!r}" + (f"; did you mean {close[0]}?" if close else "."))
    if value is None:
        return action.default
    if action.nargs == 0 or (action.type is bool and isinstance(value, bool)):
        if not isinstance(value, bool):
            raise InputError(f"-{name}: expected true or false, found {value!r}.")
        return value
    many = action.nargs in ("+", "*")
    items = value if many and isinstance(value, list | tuple) else [value]
    try:
        converted = [action.type(str(item)) if callable(action.type) else str(item) for item in items]
    except ValueError as error:
        raise InputError(f"-{name}: cannot use {value!r} ({error}).") from error
    if any(isinstance(item, float) and not math.isfinite(item) for item in converted):
        raise InputError(f"-{name}: expected a finite number, found {value!r}.")
    if action.choices is not None and not all(item in action.choices for item in converted):
        raise InputError(f"-{name}: expected one of {', '.join(map(str, action.choices))}, found {value!r}.")
    return converted if many else converted[0]


def host_namespace(settings: DecodeSettings, device: str = "cpu") -> argparse.Namespace:
    """The namespace that the host's classes expect, after the host's own checks."""
    values = {name: action.default for name, action in _actions().items()}
    values |= {name: getattr(settings, name) for name in COMMON_OPTIONS if name in values}
    values |= settings.host_options
    values["batch_size"] = settings.batch_size or HOST_BATCH_SIZE
    values["gpu"] = -1 if device == "cpu" else int(device.removeprefix("cuda:"))
    options = argparse.Namespace(**values)
    require_plain_values(options)
    _refuse_unusable(options, settings)
    try:
        ArgumentParser._get_all_transform_translate(options)
        ArgumentParser._validate_transforms_opts(options)
    except (AssertionError, ValueError) as error:
        raise InputError(f"-transforms: {error}") from error
    ArgumentParser.validate_translate_opts_dynamic(options)
    return options


def _refuse_unusable(options: argparse.Namespace, settings: DecodeSettings) -> None:
    """What the host would crash on, or pass over without a word."""
    if options.dump_beam:
        raise InputError("-dump_beam does not work in OpenNMT-py 3.5.1; use -n_best with -with_score.")
    if options.data_type != "text":
        raise InputError(f"-data_type: OpenNMT-py 3.5.1 reads only text, not {options.data_type!r}.")
    if NO_TRANSFORMS in options.transforms:
        raise InputError(f"-transforms {NO_TRANSFORMS} cannot stand beside other transforms.")
    if "docify" in options.transforms:
        raise InputError("-transforms docify joins lines, so line N could not answer line N; leave it out.")
    if (options.gold_align or options.align_debug) and not options.report_align:
        raise InputError("-gold_align and -align_debug need -report_align.")
    if options.gold_align and options.replace_unk:
        raise InputError("-gold_align cannot be used with -replace_unk.")
    if settings.samples and options.n_best > options.beam_size:
        raise InputError(f"-n_best {options.n_best} needs a -beam_size at least as large when sampling.")
    if settings.samples and options.random_sampling_temp < 0:
        raise InputError(f"-random_sampling_temp: expected 0 or more, found {options.random_sampling_temp}.")
    for transform, name in _TRANSFORM_FILES.items():
        if transform in options.transforms and not os.path.isfile(getattr(options, name) or ""):
            raise InputError(f"-transforms {transform} needs -{name}, a file that exists.")
    for name in ("phrase_table", "src_subword_model", "tgt_subword_model"):
        path = getattr(options, name)
        if path and not os.path.isfile(path):
            raise InputError(f"-{name}: there is no file {path}.")
    if {"sentencepiece", "bpe"} & set(options.transforms) and not (
        options.src_subword_model and options.tgt_subword_model
    ):
        raise InputError("-transforms sentencepiece and bpe need -src_subword_model and -tgt_subword_model.")

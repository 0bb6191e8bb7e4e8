"""The host's translation options: its parser, and our settings as its namespace."""

import argparse
import difflib
import functools
import os
from collections.abc import Mapping
from typing import Any

from onmt.opts import translate_opts
from onmt.transforms import AVAILABLE_TRANSFORMS
from onmt.utils.parse import ArgumentParser

from onmt_postens.errors import InputError
from onmt_postens.search.settings import COMMON_OPTIONS, DecodeSettings

HOST_BATCH_SIZE = 30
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


@functools.cache
def _actions() -> dict[str, argparse.Action]:
    parser = ArgumentParser()
    add_host_flags(parser)
    return {action.dest: action for action in parser._actions if action.default != argparse.SUPPRESS}


@functools.cache
def text_options() -> frozenset[str]:
    """The options that act only on the text before and after the search."""
    parser = ArgumentParser(add_help=False)
    for transform in AVAILABLE_TRANSFORMS.values():
        transform.add_options(parser)
    return frozenset({"transforms", "phrase_table", *(action.dest for action in parser._actions)})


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
    if "docify" in options.transforms:
        raise InputError("-transforms docify joins lines, so line N could not answer line N; leave it out.")
    if (options.gold_align or options.align_debug) and not options.report_align:
        raise InputError("-gold_align and -align_debug need -report_align.")
    if options.gold_align and options.replace_unk:
        raise InputError("-gold_align cannot be used with -replace_unk.")
    if settings.samples and options.n_best > options.beam_size:
        raise InputError(f"-n_best {options.n_best} needs a -beam_size at least as large when sampling.")
    for name in ("phrase_table", "src_subword_model", "tgt_subword_model"):
        path = getattr(options, name)
        if path and not os.path.isfile(path):
            raise InputError(f"-{name}: there is no file {path}.")
    if {"sentencepiece", "bpe"} & set(options.transforms) and not (
        options.src_subword_model and options.tgt_subword_model
    ):
        raise InputError("-transforms sentencepiece and bpe need -src_subword_model and -tgt_subword_model.")

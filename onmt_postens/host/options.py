"""The host's translation options: its parser, and our settings as its namespace."""

import argparse
import functools
import os
from collections.abc import Collection
from typing import Any

from onmt.opts import translate_opts
from onmt.transforms import AVAILABLE_TRANSFORMS
from onmt.utils.parse import ArgumentParser

from onmt_postens.decoder.settings import COMMON_OPTIONS, NO_TRANSFORMS, DecodeSettings
from onmt_postens.errors import InputError
from onmt_postens.host.plain_values import require_plain_values

HOST_BATCH_SIZE = 30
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
def transforms_by_option() -> dict[str, list[str]]:
    owners: dict[str, list[str]] = {}
    for name, transform in AVAILABLE_TRANSFORMS.items():
        parser = ArgumentParser(add_help=False)
        transform.add_options(parser)
        for action in parser._actions:
            owners.setdefault(action.dest, []).append(name)
    return owners


def option_names() -> list[str]:
    return list(_actions())


def member_actions(given: Collection[str]) -> dict[str, argparse.Action]:
    """Every option's declaration, if all those that were given may be a member's."""
    if of_the_run := [name for name in given if name in RUN_OPTIONS]:
        raise InputError(f"{of_the_run[0]} belongs to the whole run, not to a member's decoding.")
    return _actions()


def changed_options(parsed: argparse.Namespace) -> dict[str, Any]:
    """The host's options for a member, beyond the common ones, that differ from their defaults."""
    return {
        name: getattr(parsed, name)
        for name, action in _actions().items()
        if name not in RUN_OPTIONS and name not in COMMON_OPTIONS and getattr(parsed, name) != action.default
    }


def host_namespace(settings: DecodeSettings, device: str = "cpu") -> argparse.Namespace:
    """The namespace that the host's classes expect, after the host's own checks."""
    values = {name: action.default for name, action in _actions().items()}
    values |= {name: getattr(settings, name) for name in COMMON_OPTIONS if name in values}
    values |= settings.host_options
    values["batch_size"] = settings.batch_size or HOST_BATCH_SIZE
    values["gpu"] = -1 if device == "cpu" else int(device.removeprefix("cuda:"))
    options = argparse.Namespace(**values)
    require_plain_values(options)
    _refuse_unusable(options)
    try:
        ArgumentParser._get_all_transform_translate(options)
        ArgumentParser._validate_transforms_opts(options)
    except (AssertionError, ValueError) as error:
        raise InputError(f"-transforms: {error}") from error
    ArgumentParser.validate_translate_opts_dynamic(options)
    return options


def _refuse_unusable(options: argparse.Namespace) -> None:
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
    for transform, name in _TRANSFORM_FILES.items():
        if transform in options.transforms and not os.path.isfile(getattr(options, name) or ""):
            raise InputError(f"-transforms {transform} needs -{name}, a file that exists.")

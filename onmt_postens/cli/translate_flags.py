"""The command line of `onmt_translate`, which `serve` shares.

Importing the host takes seconds, so the common flags have a parser of our own. The host's parser takes
over as soon as any other flag, abbreviation or config key appears.
"""

import argparse
import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, get_args, get_origin

from onmt_postens.cli.flags import Parser, add_flag, add_options, positive_int
from onmt_postens.decoder.settings import (
    COMMON_OPTIONS,
    NO_TRANSFORMS,
    REPLACEABLE_DEFAULTS,
    DecodeSettings,
    defaults_among,
)
from onmt_postens.errors import UsageError
from onmt_postens.installation import has_host, how_to_get_host
from onmt_postens.members.options import OWN_OPTIONS, changed_own_options, first_of_the_hosts
from onmt_postens.selection.methods import DEFAULT_METHOD, METHODS
from onmt_postens.selection.settings import OPTIONS as SELECTION_OPTIONS

_OWN_SETTINGS = ("speed", "engine", "epsilon_cutoff")
#: The host's flags for the whole run that our own parser leaves to the host's, with their defaults.
_RARE_RUN_FLAGS: dict[str, Any] = {
    "profile": False,
    "gpu_ranks": [],
    "world_size": 1,
    "log_file_level": 0,
}


class Command(NamedTuple):
    name: str
    description: str
    add_own_flags: Callable[[Parser], None] = lambda parser: None


def _add_record_flags(parser: Parser) -> None:
    group = parser.add_argument_group("-src as records: CSV, TSV, JSON or JSON Lines (onmt_postens)")
    add_flag(group, "src_field", metavar="NAME", help="the inputs' field; -output then follows its suffix")
    add_flag(group, "id_field", metavar="NAME", help="the field of the ids, which the output keeps")


TRANSLATE = Command(
    "onmt_translate",
    "OpenNMT-py's translate command, with post-ensembles and the paper's runtime ensembles.",
    _add_record_flags,
)


def parse(argv: Sequence[str], command: Command = TRANSLATE) -> tuple[argparse.Namespace, DecodeSettings]:
    """The flags of the run, and the decoding settings that members start from."""
    flags = parse_common(argv, command) if has_host() else _parse_without_host(argv, command)
    flags, others = (flags, changed_own_options(flags)) if flags else parse_with_host(argv, command)
    settings = DecodeSettings().updated({name: getattr(flags, name) for name in COMMON_OPTIONS} | others)
    return flags, dataclasses.replace(settings, stated_defaults=flags.stated_defaults)


def parse_common(argv: Sequence[str], command: Command = TRANSLATE) -> argparse.Namespace | None:
    """None if the host's parser is needed."""
    flags, others = _parse_known(argv, command, add_help=False)
    return None if others else flags


def _parse_without_host(argv: Sequence[str], command: Command) -> argparse.Namespace:
    if command is TRANSLATE:
        command = command._replace(name="onmt_postens translate")
    flags, others = _parse_known(argv, command, add_help=True)
    if flags is None or others:
        raise UsageError(
            f"{others[0]} is unknown without OpenNMT-py (see {command.name} --help). {how_to_get_host()}"
        )
    return flags


def _parse_known(
    argv: Sequence[str], command: Command, *, add_help: bool
) -> tuple[argparse.Namespace | None, list[str]]:
    """By our own parser: the flags, and the arguments that it leaves to the host's."""
    parser = Parser(command.name, command.description, add_help=add_help)
    command.add_own_flags(parser)
    _add_common_host_flags(parser)
    _add_our_flags(parser)
    parser.set_defaults(**_RARE_RUN_FLAGS, transforms=None, **dict.fromkeys(REPLACEABLE_DEFAULTS))
    named = [argument.partition("=")[0] for argument in argv if re.match(r"--?[^\W\d]", argument)]
    if unknown := [name for name in named if name not in parser._option_string_actions]:
        return None, unknown
    flags, unknown = parser.parse_known_args(list(argv))
    flags = _with_stated_defaults(flags)
    transform = first_of_the_hosts({"transforms": flags.transforms})
    return flags, [transform] if transform else unknown


def parse_with_host(
    argv: Sequence[str], command: Command = TRANSLATE
) -> tuple[argparse.Namespace, dict[str, Any]]:
    """The flags, and the members' options that are not common ones."""
    from onmt_postens.host.options import add_host_flags, changed_options

    parser = Parser(command.name, command.description, allow_abbrev=True, conflict_handler="resolve")
    command.add_own_flags(parser)
    _add_our_flags(parser)
    add_host_flags(parser)
    _add_replace_unk(parser)
    parser.set_defaults(max_length_ratio=DecodeSettings.max_length_ratio)
    parser.set_defaults(batch_size=None, transforms=None, **dict.fromkeys(REPLACEABLE_DEFAULTS))
    try:
        flags = _with_stated_defaults(parser.parse_args(list(argv)))
    except argparse.ArgumentTypeError as error:  # how the host reports a deprecated flag
        raise UsageError(str(error)) from error
    return flags, changed_options(flags)


def _with_stated_defaults(flags: argparse.Namespace) -> argparse.Namespace:
    """The parsers leave these None, so that a default or an empty list that was given shows."""
    flags.stated_defaults = defaults_among(vars(flags))
    for name, default in REPLACEABLE_DEFAULTS.items():
        if getattr(flags, name) is None:
            setattr(flags, name, default)
    if flags.transforms in ([], [NO_TRANSFORMS]):
        flags.stated_defaults |= {"transforms"}
    if flags.transforms in (None, [NO_TRANSFORMS]):
        flags.transforms = []
    return flags


def _add_common_host_flags(parser: Parser) -> None:
    add_flag(parser, "model", dest="models", nargs="+", default=[])
    add_flag(parser, "src", help="the file to translate, one input a line")
    add_flag(parser, "output", default="pred.txt", help="default: %(default)s")
    add_flag(parser, "log_file", default="")
    add_flag(parser, "gpu", type=int, default=-1)
    add_flag(parser, "tgt")
    add_flag(parser, "with_score", action="store_true")
    add_flag(parser, "report_time", action="store_true")
    for name, declared in OWN_OPTIONS.items():
        add_flag(parser, name, **declared)
    for name, annotation in COMMON_OPTIONS.items():
        default = getattr(DecodeSettings, name)
        if name == "replace_unk":
            _add_replace_unk(parser)
        elif annotation is bool:
            add_flag(parser, name, action="store_true")
        elif name not in _OWN_SETTINGS:
            kind = int if default is None else type(default)
            add_flag(parser, name, type=kind, choices=_choices(name), default=default)


def _add_replace_unk(parser: Parser) -> None:
    """It takes a value, since a config's `replace_unk: false` would otherwise be dropped."""
    copies = "write the most attended source word for <unk> (default: on, if the model has attention)"
    add_flag(parser, "replace_unk", nargs="?", const=True, type=_truth, metavar="true|false", help=copies)
    add_flag(parser, "no_replace_unk", dest="replace_unk", action="store_false", help="leave <unk> as it is")


def _truth(text: str) -> bool:
    """In the spellings that a config may use for any other switch."""
    if text.lower() not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise argparse.ArgumentTypeError(f"expected true or false, found {text!r}")
    return text.lower() in ("true", "yes", "on", "1")


def _choices(setting: str) -> tuple[str, ...] | None:
    annotation = COMMON_OPTIONS[setting]
    return get_args(annotation) if get_origin(annotation) is Literal else None


def _method(text: str) -> str | bool | None:
    """A config file's `post_ensemble: true` arrives as text."""
    return {"true": True, "false": None}.get(text.lower(), text)


def _add_our_flags(parser: Parser) -> None:
    group = parser.add_argument_group("Ensembles (onmt_postens)")
    add_flag(
        group,
        "post_ensemble",
        nargs="?",
        const=True,
        type=_method,
        metavar="METHOD",
        help=f"let each model decode alone, and select by {', '.join(METHODS)} (default: {DEFAULT_METHOD})",
    )
    add_flag(
        group, "runtime_ensemble", metavar="EnsSum|EnsMul", help="join the models' predictions at each step"
    )
    add_flag(group, "members", metavar="FILE.yaml", help="members with their own names and settings")
    add_flag(group, "details", metavar="FILE.jsonl", help="write each line's candidates, scores and winner")
    add_flag(group, "lm", metavar="LM.pt", help="the language model for LMRank")
    add_flag(group, "pool_size", type=positive_int, metavar="N", help="select among each member's N best")
    add_flag(
        group,
        "stop_at_lead",
        type=positive_int,
        metavar="N",
        help="ask for no more candidates once one answer is N votes ahead",
    )
    add_flag(
        group,
        "epsilon_cutoff",
        type=float,
        default=0.0,
        metavar="E",
        help="sample among the words that are at least so likely",
    )
    add_flag(group, "prompt", metavar="TEXT", help="for the Hugging Face models of -model; {src} is the line")
    add_options(group, SELECTION_OPTIONS)

    group = parser.add_argument_group("Running (onmt_postens)")
    add_flag(group, "workers", type=positive_int, metavar="N", help="default: what cores and memory allow")
    add_flag(group, "devices", nargs="+", metavar="DEVICE", help="GPUs to spread members over, such as 0 1")
    add_flag(group, "ray", metavar="ADDRESS", help="decode on this Ray cluster")
    add_flag(group, "candidates_dir", metavar="DIR", help="save members' outputs here, and reuse them")
    add_flag(group, "min_members", type=positive_int, metavar="K", help="carry on while K members work")
    add_flag(group, "encoding", help="the encoding of -src and -tgt, if it is neither UTF-8 nor UTF-16")
    add_flag(
        group,
        "speed",
        choices=_choices("speed"),
        default=DecodeSettings.speed,
        help="fast approximates, with int8 or half precision and fewer words (default: exact)",
    )
    add_flag(
        group,
        "engine",
        choices=_choices("engine"),
        default=DecodeSettings.engine,
        help="host always uses the patched translator, or transformers' generate (default: auto)",
    )

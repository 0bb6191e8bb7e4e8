"""Flags in the host's habit: `--snake_case`, `-snake_case`, or a key of a `-config` YAML file."""

import argparse
import contextlib
import functools
import io
import logging
import os
import sys
from collections.abc import Iterator, Mapping
from typing import IO, Any, NoReturn

import configargparse

from onmt_postens.errors import InputError, UsageError
from onmt_postens.files.redirect import redirected
from onmt_postens.files.replacing import Kind, refuse_replacing
from onmt_postens.files.streams import is_regular
from onmt_postens.options import Option, OptionGroups

_ONE_FOR_EACH_MEMBER = ("models", "log_probs", "lm_scores")

log = logging.getLogger(__name__)


class _ConfigFileParser(configargparse.YAMLConfigFileParser):
    """Reads a -config as other YAML files are read: saved in any way, and with no key twice."""

    def parse(self, stream: IO[str]) -> Any:
        from onmt_postens.files.yaml_files import parse_yaml, read_yaml_text  # PyYAML is slow to import.

        path = stream.name
        try:
            text = read_yaml_text(path) if is_regular(path) else _piped_config(path, os.stat(path).st_ino)
            content = parse_yaml(text, path)
        except InputError as error:
            raise UsageError(str(error)) from None
        if not isinstance(content, dict | None):
            raise UsageError(
                f"{path}: expected a flag and its value on each line, such as `output: best.txt`"
            )
        return super().parse(io.StringIO(text))


@functools.cache
def _piped_config(path: str, _inode: int) -> str:
    """A pipe can be read only once, and `translate` may parse its flags twice."""
    from onmt_postens.files.yaml_files import read_yaml_text

    return read_yaml_text(path)


def _open_config(path: str, mode: str = "r") -> IO[str]:
    """For reading, only the name is passed on, to `_ConfigFileParser`."""
    if mode != "r":
        refuse_replacing({"-save_config": (path, Kind.CONFIG)})
        return open(path, mode, encoding="utf-8")
    stream = io.StringIO()
    stream.name = path
    return stream


class _Store(argparse._StoreAction):
    """argparse would keep only the last of a flag that is given twice, and lose members in silence."""

    def __call__(
        self, parser: Any, flags: argparse.Namespace, value: Any, spelling: str | None = None
    ) -> None:
        earlier: Any = getattr(flags, self.dest, None)
        if spelling and earlier is not self.default:
            if self.dest in _ONE_FOR_EACH_MEMBER:
                value = [*earlier, *value]
            elif (isinstance(value, list) or self.dest == "members") and value != earlier:
                log.warning("%s is given twice, and only the last counts.", spelling)
        setattr(flags, self.dest, value)


_SWITCHED = {"true": True, "false": False}
_REPEATS: dict[str | None, dict[str, Any]] = {
    None: {},
    "one": {"action": "append"},
    "many": {"action": "extend", "nargs": "+"},
}


class Parser(configargparse.ArgumentParser):
    """A parser with `-config`, whose complaints are one line and not a page of usage."""

    def __init__(self, prog: str, description: str, **settings: Any) -> None:
        settings.setdefault("allow_abbrev", False)
        super().__init__(
            prog=prog,
            description=description,
            config_file_parser_class=_ConfigFileParser,
            config_file_open_func=_open_config,
            add_config_file_help=False,
            **settings,
        )
        self.register("action", None, _Store)
        add_flag(self, "config", is_config_file_arg=True, help="a YAML file whose keys are these flags")

    def group(self, heading: str) -> "argparse._ActionsContainer":
        """The part of the help under this heading, which is added if it is new."""
        if not heading:
            return self
        found = (group for group in self._action_groups if group.title == heading)
        return next(found, None) or self.add_argument_group(heading)

    def add_groups(self, groups: OptionGroups) -> None:
        for heading, options in groups.items():
            add_options(self.group(heading), options)

    def parse_known_args(self, *arguments: Any, **settings: Any) -> Any:
        """`from_config` names the flags that only the -config gave."""
        flags, rest = super().parse_known_args(*arguments, **settings)
        sources = self.get_source_to_settings_dict()
        keys = (found for source, found in sources.items() if source.startswith("config_file"))
        flags.from_config = frozenset(action.dest for found in keys for action, _ in found.values() if action)
        return flags, rest

    def error(self, message: str) -> NoReturn:
        if message.endswith("required: FILE"):
            message += "; --ref takes all the files after it, so put the systems' files first"
        raise UsageError(f"{' '.join(message.split())} (see {self.prog} --help)")


def add_flag(parser: "argparse._ActionsContainer", name: str, **settings: Any) -> None:
    """Add `--name` and `-name`."""
    parser.add_argument(f"--{name}", f"-{name}", **settings)


def add_options(parser: "argparse._ActionsContainer", options: Mapping[str, Option]) -> None:
    """Add a flag for each. It defaults to None, which shows that it was not given."""
    for name, option in options.items():
        settings: dict[str, Any] = {"metavar": option.metavar, **_REPEATS[option.repeats]}
        if option.kind is bool and option.metavar:
            # A -config gives a switch's value as text.
            settings |= {"nargs": "?", "const": True, "type": lambda text: _SWITCHED.get(text.lower(), text)}
        elif option.kind is bool:
            settings = {"action": "store_true", "default": None}
        elif option.kind is int:
            settings["type"] = functools.partial(_count, least=option.least, most=option.most)
        elif option.choices:
            settings |= {"type": str.lower, "choices": option.choices}
        add_flag(parser, name, help=option.help, **settings)


@contextlib.contextmanager
def prints_to_stderr() -> Iterator[None]:
    """While a user's code runs: what it prints must not land among the results. Open those first."""
    with redirected(1, 2), contextlib.redirect_stdout(sys.stderr):
        yield


def positive_int(text: str) -> int:
    """An argparse type for counts."""
    return _count(text, 1, None)


def _count(text: str, least: int, most: int | None) -> int:
    if not text.isdecimal() or (most is None and int(text) < least):
        raise argparse.ArgumentTypeError(f"expected a whole number of {least} or more, found {text!r}")
    if most is not None and not least <= int(text) <= most:
        raise argparse.ArgumentTypeError(f"expected from {least} to {most:,}, found {text}")
    return int(text)

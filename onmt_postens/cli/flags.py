"""Flags in the host's habit: `--snake_case`, `-snake_case`, or a key of a `-config` YAML file."""

import argparse
import contextlib
import sys
from collections.abc import Iterator
from typing import Any, NoReturn

import configargparse

from onmt_postens.errors import UsageError
from onmt_postens.files.redirect import redirected


class Parser(configargparse.ArgumentParser):
    """A parser with `-config`, whose complaints are one line and not a page of usage."""

    def __init__(self, prog: str, description: str, **settings: Any) -> None:
        settings.setdefault("allow_abbrev", False)
        super().__init__(
            prog=prog,
            description=description,
            config_file_parser_class=configargparse.YAMLConfigFileParser,
            config_file_open_func=lambda path, mode="r": open(  # noqa: SIM115
                path, mode, encoding="utf-8-sig" if mode == "r" else "utf-8"
            ),
            add_config_file_help=False,
            **settings,
        )
        add_flag(self, "config", is_config_file_arg=True, help="a YAML file whose keys are these flags")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{' '.join(message.split())} (see {self.prog} --help)")


def add_flag(parser: "argparse._ActionsContainer", name: str, **settings: Any) -> None:
    """Add `--name` and `-name`."""
    parser.add_argument(f"--{name}", f"-{name}", **settings)


@contextlib.contextmanager
def prints_to_stderr() -> Iterator[None]:
    """While a user's code runs: what it prints must not land among the results. Open those first."""
    with redirected(1, 2), contextlib.redirect_stdout(sys.stderr):
        yield


def positive_int(text: str) -> int:
    """An argparse type for counts."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of 1 or more, found {text!r}")
    return int(text)

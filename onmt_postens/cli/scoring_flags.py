"""The flags about files that `score`, `compare`, `tune` and `learn` share."""

import argparse

from onmt_postens.cli.flags import Parser, add_flag
from onmt_postens.cli.record_flags import record_settings
from onmt_postens.errors import UsageError
from onmt_postens.evaluation.own_references import system_files
from onmt_postens.files.tables import FORMATS


def add_reference_flags(parser: "argparse._ActionsContainer", required: bool = True) -> None:
    add_flag(
        parser, "ref", nargs="+", action="extend", required=required, metavar="REF", help="reference files"
    )


def add_table_flags(parser: Parser) -> None:
    add_flag(parser, "output", default="-", metavar="FILE", help="where to write (default: standard output)")
    add_flag(parser, "format", type=str.lower, choices=FORMATS, help="default: by --output's suffix, or text")
    add_flag(parser, "json", action="store_true", help="the same as --format json")


def parse_judging(parser: Parser, argv: list[str]) -> argparse.Namespace:
    """The flags of a command that has `files` and --ref, with no reference left among the files."""
    options = parser.parse_args(argv)
    options.files = system_files(options.files, options.ref or (), record_settings(options))
    return options


def table_format(options: argparse.Namespace) -> str:
    if options.json and options.format not in (None, "json"):
        raise UsageError(f"--json and --format {options.format} disagree; give one of them")
    by_suffix = {"md": "markdown", "tsv": "tsv", "json": "json", "tex": "latex"}.get(
        options.output.lower().rpartition(".")[2]
    )
    return "json" if options.json else options.format or by_suffix or "text"

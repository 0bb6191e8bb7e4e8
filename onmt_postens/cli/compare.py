"""`onmt_postens compare`: every system and every method on the same outputs."""

import logging
from contextlib import ExitStack

from onmt_postens.cli.flags import Parser, add_flag, prints_to_stderr
from onmt_postens.cli.pool_flags import add_pool_flags, check_outside_scores, input_files, read_pool
from onmt_postens.cli.scoring_flags import (
    add_reference_flags,
    add_table_flags,
    parse_judging,
    table_format,
)
from onmt_postens.cli.selection_flags import (
    given_options,
    selector_files,
)
from onmt_postens.evaluation.commands.compare import Compare
from onmt_postens.files.atomic import atomic_text, refuse_overwrite
from onmt_postens.files.replacing import Kind, refuse_replacing
from onmt_postens.files.tables import render

log = logging.getLogger(__name__)


def run(argv: list[str]) -> None:
    options = parse_judging(_parser(), argv)
    style = table_format(options)
    files = input_files(options, selector_files(options))
    command = Compare(
        given_options(options), has_references=bool(options.ref), has_scores=bool(options.scores)
    )
    check_outside_scores(files, command.selection)
    refuse_overwrite(
        [options.output, options.report], [*files.all(), *selector_files(options), options.config]
    )
    refuse_replacing({"--output": (options.output, Kind.TABLE), "--report": (options.report, Kind.REPORT)})
    with ExitStack() as stack:
        output = stack.enter_context(atomic_text(options.output))
        report = None if options.report is None else stack.enter_context(atomic_text(options.report))
        stack.enter_context(prints_to_stderr())
        comparison = command.run(lambda: read_pool(files))
        if report:
            report.write(comparison.report())
            report.flush()
        output.write(render(comparison.table(), style))
    if style == "tsv":  # It has no place for notes.
        for note in comparison.remarks():
            log.info("%s", note)


def _parser() -> Parser:
    parser = Parser(
        "onmt_postens compare", "Score every system and method. Without references, check the members."
    )
    add_pool_flags(parser)
    add_reference_flags(parser, required=False)
    add_table_flags(parser)
    add_flag(parser, "report", metavar="OUT.html", help="also write a page that explains the ensemble")
    parser.add_groups(Compare.options())
    purpose = "in place of a metric: a file of numbers for each member"
    add_flag(parser.group("your own scores"), "scores", metavar="FOLDER", help=purpose)
    add_flag(
        parser.group("rows and tests"),
        "extra",
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="outputs to score but not select from",
    )
    return parser

"""`onmt_postens compare`: every system and every method on the same outputs."""

import logging
from contextlib import ExitStack
from typing import Any

from onmt_postens.cli.flags import Parser, add_flag, prints_to_stderr
from onmt_postens.cli.pool_flags import add_pool_flags, check_outside_scores, input_files, read_pool
from onmt_postens.cli.scoring_flags import (
    add_scoring_flags,
    add_test_flags,
    metric_settings,
    parse_judging,
    table_format,
)
from onmt_postens.cli.selection_flags import add_selection_flags, selection_settings, selector_files
from onmt_postens.evaluation.comparison import Comparison, ComparisonSettings
from onmt_postens.files.atomic import atomic_text, refuse_overwrite
from onmt_postens.files.replacing import Kind, refuse_replacing
from onmt_postens.files.tables import render
from onmt_postens.selection.building import canonical_method
from onmt_postens.selection.methods import METHODS

log = logging.getLogger(__name__)


def run(argv: list[str]) -> None:
    options = parse_judging(_parser(), argv)
    style = table_format(options)
    files = input_files(options, selector_files(options))
    settings = ComparisonSettings(
        metric_settings(options),
        selection_settings(options).with_files_read(),
        methods=list(dict.fromkeys(map(canonical_method, options.method or ()))),
        baseline=options.baseline,
        resamples=options.resamples,
        seed=options.seed,
        paired_test=options.paired_test,
        scores=bool(options.scores),
        lower_is_better=options.lower_is_better,
    )
    check_outside_scores(files, settings.selection)
    refuse_overwrite(
        [options.output, options.report], [*files.all(), *selector_files(options), options.config]
    )
    refuse_replacing({"--output": (options.output, Kind.TABLE), "--report": (options.report, Kind.REPORT)})
    with ExitStack() as stack:
        output = stack.enter_context(atomic_text(options.output))
        report = None if options.report is None else stack.enter_context(atomic_text(options.report))
        stack.enter_context(prints_to_stderr())
        comparison = Comparison(lambda: read_pool(files), settings)
        if report:
            report.write(comparison.report())
            report.flush()
        output.write(render(comparison.table, style))
    if style == "tsv":  # It has no place for notes.
        for note in comparison.remarks:
            log.info("%s", note)


def _parser() -> Parser:
    parser = Parser("onmt_postens compare", "Score every system and every method on the same outputs.")
    add_pool_flags(parser)
    add_scoring_flags(
        parser, "the first ranks and tests the rows (default: rouge); may be repeated", needs_references=False
    )
    add_flag(parser, "report", metavar="OUT.html", help="also write a page that explains the ensemble")
    group = parser.add_argument_group("your own scores")
    add_flag(
        group, "scores", metavar="FOLDER", help="in place of a metric: a file of numbers for each member"
    )
    add_flag(group, "lower_is_better", action="store_true", help="the scores count errors, as MQM does")
    group = parser.add_argument_group("rows and tests")
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    add_flag(group, "method", **several, help=f"default: all that can run, of {', '.join(METHODS)}")
    add_flag(
        group, "extra", **several, default=[], metavar="FILE", help="outputs to score but not select from"
    )
    add_flag(group, "baseline", metavar="NAME", help="the row to test against (default: the best system)")
    add_test_flags(group)
    add_selection_flags(parser.add_argument_group("selection"))
    return parser

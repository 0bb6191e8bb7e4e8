"""`onmt_postens compare`: every system and every method on the same outputs."""

import argparse
import logging
from contextlib import ExitStack
from typing import Any

from onmt_postens.cli.flags import Parser, add_flag, positive_int, prints_to_stderr
from onmt_postens.cli.pool_flags import add_pool_flags, check_outside_scores, open_pool
from onmt_postens.cli.scoring_flags import add_scoring_flags, metric_settings, table_format
from onmt_postens.cli.selection_flags import add_selection_flags, selection_settings, selector_files
from onmt_postens.evaluation.comparison import Comparison, ComparisonSettings
from onmt_postens.evaluation.references import LabelledFiles
from onmt_postens.files.atomic import atomic_text, refuse_overwrite
from onmt_postens.files.tables import render
from onmt_postens.selection.building import canonical_method
from onmt_postens.selection.methods import METHODS

_MOST_RESAMPLES = 100_000

log = logging.getLogger(__name__)


def run(argv: list[str]) -> None:
    options = _parser().parse_args(argv)
    style = table_format(options)
    settings = ComparisonSettings(
        metric_settings(options),
        selection_settings(options).with_files_read(),
        methods=list(dict.fromkeys(map(canonical_method, options.method or ()))),
        baseline=options.baseline,
        resamples=options.resamples,
        seed=options.seed,
    )
    others = [*options.extra, *options.ref, *selector_files(options)]
    pool = open_pool(options, others)
    check_outside_scores(pool, settings.selection)
    refuse_overwrite([options.output, options.report], [*pool.files, *others, options.src])
    with ExitStack() as stack:
        output = stack.enter_context(atomic_text(options.output))
        report = None if options.report is None else stack.enter_context(atomic_text(options.report))
        stack.enter_context(prints_to_stderr())
        comparison = Comparison(LabelledFiles(pool, options.ref, options.src, options.extra), settings)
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
    add_scoring_flags(parser)
    add_flag(parser, "report", metavar="OUT.html", help="also write a page that explains the ensemble")
    group = parser.add_argument_group("rows and tests")
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    add_flag(group, "method", **several, help=f"default: all that can run, of {', '.join(METHODS)}")
    add_flag(
        group, "extra", **several, default=[], metavar="FILE", help="outputs to score but not select from"
    )
    add_flag(group, "baseline", metavar="NAME", help="the row to test against (default: the best system)")
    add_flag(group, "resamples", type=_resamples, default=1000, metavar="N", help="default: 1000")
    add_flag(group, "seed", type=_seed, default=0, metavar="N", help="of the bootstrap (default: 0)")
    add_selection_flags(parser.add_argument_group("selection"))
    return parser


def _resamples(text: str) -> int:
    if not 100 <= positive_int(text) <= _MOST_RESAMPLES:
        raise argparse.ArgumentTypeError(f"expected from 100 to {_MOST_RESAMPLES:,}, found {text}")
    return int(text)


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number of 0 or more, found {text!r}")
    return int(text)

"""`onmt_postens compare`: every system and every method on the same outputs."""

import argparse
import logging
import statistics
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from onmt_postens.cli.compare_methods import compared_selectors
from onmt_postens.cli.flags import Parser, UsageError, add_flag, positive_int
from onmt_postens.cli.pool_flags import add_pool_flags, open_pool, read_beside
from onmt_postens.cli.scoring_flags import (
    add_scoring_flags,
    build_rouge,
    rouge_settings,
    table_format,
    translation_metrics,
    warn_if_invisible,
)
from onmt_postens.cli.selection_flags import add_selection_flags, selector_files
from onmt_postens.evaluation.scoreboard import Pool, Row, Scoreboard
from onmt_postens.files.atomic import atomic_text, refuse_overwrite
from onmt_postens.files.names import member_names
from onmt_postens.files.streams import display_name
from onmt_postens.files.tables import Column, Table, render
from onmt_postens.metrics.translation import TRANSLATION_METRICS, TranslationMetric
from onmt_postens.selection.methods import (
    METHODS,
    canonical_method,
)

_MOST_RESAMPLES = 100_000
_MEASUREMENTS = ("MaxRef", "Mean", "Max", "Min")

log = logging.getLogger(__name__)


def run(argv: list[str]) -> None:
    options = _parser().parse_args(argv)
    settings, style = rouge_settings(options), table_format(options)
    asked = list(dict.fromkeys(map(canonical_method, options.method or ())))
    beside = [*options.extra, *options.ref, *filter(None, [options.src])]
    files = open_pool(options, [*beside, *selector_files(options)])
    if options.src and not options.report:
        raise UsageError("--src is only shown in the report; add --report OUT.html, or leave it out")
    refuse_overwrite([options.output, options.report], [*files.files, *beside, *selector_files(options)])
    with ExitStack() as stack:
        output = stack.enter_context(atomic_text(options.output))
        report = None if options.report is None else stack.enter_context(atomic_text(options.report))
        pool, columns = read_beside(files, beside, options.encoding)
        sources = columns.pop() if options.src else None
        extras, references = columns[: len(options.extra)], columns[len(options.extra) :]
        board = Scoreboard(build_rouge(options.ref, references, settings))
        outputs = ("the outputs", (candidate.text for line in pool for candidate in line))
        warn_if_invisible([outputs, *zip(map(display_name, options.ref), references, strict=True)], settings)
        others = translation_metrics(options, references)
        selectors, explained, notes = compared_selectors(asked, pool, options)

        measurements = board.measurement_rows(pool)
        members = board.member_rows(pool)
        names = member_names([*options.files, *options.extra])[len(options.files) :]
        given = [board.row(name, texts, "system") for name, texts in zip(names, extras, strict=True)]
        systems = [_told_apart(row, [*selectors, *_MEASUREMENTS]) for row in (*members, *given)]
        methods = [board.selector_row(name, selector, pool) for name, selector in selectors.items()]
        rows = [*systems, *methods, *measurements]
        baseline = options.baseline or (max(systems, key=board.rouge1) if systems else methods[0])
        table = board.summarise(rows, baseline, resamples=options.resamples, seed=options.seed)
        notes += _members_left_out(pool, members)
        table = replace(table, notes=[*notes, *table.notes])
        for name, metric in others.items():
            table = _with_metric(table, name, metric, rows, len(members))
        if report:
            from onmt_postens.evaluation.report.analysis import Analysis
            from onmt_postens.evaluation.report.page import report_page

            report.write(report_page(table, explained, Analysis(board, pool, selectors[explained]), sources))
            report.flush()
        output.write(render(table, style))
    if style == "tsv":
        for note in notes:
            log.info("%s", note)


def _parser() -> Parser:
    parser = Parser("onmt_postens compare", "Score every system and every method on the same outputs.")
    add_pool_flags(parser)
    add_scoring_flags(parser)
    add_flag(parser, "report", metavar="OUT.html", help="also write a page that explains the ensemble")
    add_flag(parser, "src", metavar="FILE", help="the source lines, to show in that page")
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


def _told_apart(row: Row, taken: Sequence[str]) -> Row:
    """A file may be named after the method that wrote it."""
    return replace(row, name=f"{row.name} (file)") if row.name in taken else row


def _members_left_out(pool: Pool, members: Sequence[Row]) -> list[str]:
    named = dict.fromkeys(candidate.member for line in pool for candidate in line if candidate.member)
    if not named:
        return ['Left out the systems, Mean, Max and Min: give each candidate a "member" name.']
    partial = sorted(set(named) - {row.name for row in members})
    shown = ", ".join(partial[:5]) + (f" and {len(partial) - 5:,} more" if len(partial) > 5 else "")
    return [f"Left out the rows of members that miss some lines: {shown}."] if partial else []


def _with_metric(
    table: Table, name: str, metric: TranslationMetric, rows: Sequence[Row], members: int
) -> Table:
    """Add a corpus metric's column. The first rows are the members; the row without texts is their Mean."""
    scores = [None if row.texts is None else metric.score(row.texts) for row in rows]
    mean = statistics.mean(score for score in scores[:members] if score is not None) if members else None
    records = [
        {**record, name: mean if score is None else score, f"{name}_signature": metric.signature}
        for record, score in zip(table.rows, scores, strict=True)
    ]
    columns = [*table.columns, Column(name, TRANSLATION_METRICS[name], ".2f"), Column(f"{name}_signature")]
    return Table(columns, records, [*table.notes, metric.signature])

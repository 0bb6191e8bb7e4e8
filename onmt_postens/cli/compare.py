"""`onmt_postens compare`: every system and every method on the same outputs."""

import argparse
import logging
import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from onmt_postens.candidates import Candidate
from onmt_postens.cli.flags import Parser, add_flag, positive_int
from onmt_postens.cli.scoring_flags import (
    add_scoring_flags,
    build_rouge,
    rouge_settings,
    table_format,
    translation_metrics,
    warn_if_invisible,
)
from onmt_postens.cli.selection_flags import add_selection_flags, selector_files, selector_options
from onmt_postens.errors import InputError
from onmt_postens.experiments.comparison import Pool, Row, Scoreboard
from onmt_postens.experiments.tables import Column, Table, render
from onmt_postens.files.atomic import atomic_text, refuse_overwrite
from onmt_postens.files.lines import aligned_lines
from onmt_postens.files.names import member_names
from onmt_postens.files.streams import display_name
from onmt_postens.metrics.translation import TRANSLATION_METRICS, TranslationMetric
from onmt_postens.selection.base import Selector
from onmt_postens.selection.methods import (
    DEFAULT_METHOD,
    METHODS,
    build_selector,
    canonical_method,
    refuse_unused,
    warn_if_too_few,
)

_MOST_RESAMPLES = 100_000
_MEASUREMENTS = ("MaxRef", "Mean", "Max", "Min")
_REMEDIES = {
    "embeddings": "add --embeddings with a file of word vectors",
    "log_prob": 'give JSON Lines with a "log_prob" for each candidate, as onmt_translate --details writes',
    "lm_score": 'give JSON Lines with an "lm_score" for each candidate',
}

log = logging.getLogger(__name__)


def run(argv: list[str]) -> None:
    options = _parser().parse_args(argv)
    settings, style = rouge_settings(options), table_format(options)
    asked = list(dict.fromkeys(map(canonical_method, options.method or ())))
    refuse_overwrite(
        [options.output], [*options.files, *options.extra, *options.ref, *selector_files(options)]
    )
    with atomic_text(options.output) as output:
        pool, extras, references = _read(options)
        board = Scoreboard(build_rouge(options.ref, references, settings))
        outputs = ("the outputs", (candidate.text for line in pool for candidate in line))
        warn_if_invisible([outputs, *zip(map(display_name, options.ref), references, strict=True)], settings)
        others = translation_metrics(options, references)
        selectors, notes = _selectors(asked, pool, options)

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
        output.write(render(table, style))
    if style == "tsv":
        for note in notes:
            log.info("%s", note)


def _parser() -> Parser:
    parser = Parser("onmt_postens compare", "Score every system and every method on the same outputs.")
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="one file a system, or JSON Lines of candidates"
    )
    add_scoring_flags(parser)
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


def _read(options: argparse.Namespace) -> tuple[Pool, Sequence[Sequence[str]], Sequence[Sequence[str]]]:
    """The pool, the lines of each --extra file and the lines of each reference."""
    lines = list(aligned_lines([*options.files, *options.extra, *options.ref], options.encoding))
    names = member_names(options.files)
    pool = [list(map(Candidate, texts, names)) for texts in lines]
    columns = list(zip(*lines, strict=True))[len(names) :]
    return pool, columns[: len(options.extra)], columns[len(options.extra) :]


def _selectors(
    asked: Sequence[str], pool: Pool, options: argparse.Namespace
) -> tuple[dict[str, Selector], list[str]]:
    """The methods that can run here, and a note on those that cannot. One that was asked for must run."""
    given = selector_options(options)
    usable: list[str] = []
    lacking: dict[str, list[str]] = {}
    for name in asked or METHODS:
        remedy = _remedy(METHODS[name].needs, pool, given)
        if remedy and asked:
            raise InputError(f"{name} cannot run on this input: {remedy}")
        (lacking.setdefault(remedy, []) if remedy else usable).append(name)
    for option, value in given.items():
        if not any(option in METHODS[name].options for name in usable):
            refuse_unused(usable[0], {option: value})
    warn_if_too_few(DEFAULT_METHOD if DEFAULT_METHOD in usable else usable[0], max(map(len, pool)))
    if "embeddings" in given:
        from onmt_postens.files.vectors import VectorFile

        given["embeddings"] = VectorFile(given["embeddings"], options.encoding)  # Once for all methods.
    selectors = {}
    for name in usable:
        own = {option: value for option, value in given.items() if option in METHODS[name].options}
        selectors[name] = build_selector(name, **own, encoding=options.encoding)
    return selectors, [f"Left out {' and '.join(names)}: {remedy}." for remedy, names in lacking.items()]


def _remedy(need: str | None, pool: Pool, given: dict[str, Any]) -> str | None:
    """What would meet a method's need; None if it is met."""
    if need is None or need in given:
        return None
    if need == "embeddings":
        return _REMEDIES[need]
    for number, line in enumerate(pool, 1):
        if any(candidate.text.strip() and getattr(candidate, need) is None for candidate in line):
            return _REMEDIES[need] + (f" (line {number} lacks one)" if number > 1 else "")
    return None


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

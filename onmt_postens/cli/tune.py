"""`onmt_postens tune`: member weights from a small labelled set."""

import argparse
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from onmt_postens.candidates import Candidate, member_order
from onmt_postens.cli.flags import Parser, UsageError, add_flag, positive_int
from onmt_postens.cli.pool_flags import add_pool_flags, open_pool, read_beside
from onmt_postens.cli.scoring_flags import (
    add_reference_flags,
    add_rouge_flags,
    build_rouge,
    rouge_settings,
    warn_if_invisible,
)
from onmt_postens.cli.selection_flags import add_selection_flags, selector_files, selector_options
from onmt_postens.errors import InputError
from onmt_postens.files.atomic import atomic_text, refuse_overwrite
from onmt_postens.files.streams import display_name
from onmt_postens.files.tables import Column, Table, render
from onmt_postens.files.weights import WeightsFile
from onmt_postens.metrics.rouge import F
from onmt_postens.selection.kernels.overlap import ChrfKernel
from onmt_postens.selection.learned.weights import FOLDS, Fit, LabelledLine, fit_weights, label_lines
from onmt_postens.selection.methods import (
    DEFAULT_METHOD,
    METHODS,
    RECORDED_OPTIONS,
    build_selector,
    canonical_method,
)
from onmt_postens.selection.post_ensemble import PostEnsemble

LEAST_LINES, MOST_MEMBERS = 2 * FOLDS, 256
_METRICS = {"rouge": "the mean of ROUGE-1 and ROUGE-2 F", "chrf": "sentence chrF"}
_TUNABLE = [name for name, method in METHODS.items() if "weights" in method.options]


def run(argv: list[str]) -> None:
    options = _parser().parse_args(argv)
    method, given = canonical_method(options.method), selector_options(options)
    if method not in _TUNABLE:
        raise UsageError(f"{method} takes no weights; tune one of {', '.join(_TUNABLE)}")
    if options.output == "-":
        raise UsageError("--output needs a file, because the report goes to standard output")
    others = [*options.ref, *selector_files(options)]
    pool = open_pool(options, others)
    refuse_overwrite([options.output], [*pool.files, *others, options.config])
    with atomic_text(options.output) as output:
        lines, references = read_beside(pool, options.ref, options.encoding, options.lines)
        members = member_order(lines)
        if not 2 <= len(members) <= MOST_MEMBERS:
            raise InputError(f"tune needs from 2 to {MOST_MEMBERS} members, and found {len(members):,}")
        equal = dict.fromkeys(members, 1.0)
        selector = cast(
            PostEnsemble, build_selector(method, weights=equal, encoding=options.encoding, **given)
        )
        labelled = label_lines(selector, members, lines, _scores(options, lines, references))
        if len(labelled) < LEAST_LINES:
            raise InputError(f"tune needs {LEAST_LINES} lines or more, and found {len(labelled)}; try 200")
        fit = fit_weights(labelled)
        weights = dict(zip(members, fit.weights.tolist(), strict=True))
        report = _report(options.metric, weights, labelled, fit)
        recorded = {name: given[name] for name in RECORDED_OPTIONS if name in given}
        output.write(WeightsFile(weights, method, recorded).to_json(report))
    print(render(_table(method, weights, report)), end="")


def _parser() -> Parser:
    parser = Parser("onmt_postens tune", "Fit member weights on outputs whose references you have.")
    add_pool_flags(parser)
    add_reference_flags(parser)
    add_flag(parser, "output", required=True, metavar="FILE.json", help="the weights, for --weights")
    add_flag(parser, "method", default=DEFAULT_METHOD, help=f"{', '.join(_TUNABLE)} (default: %(default)s)")
    add_flag(parser, "metric", type=str.lower, choices=_METRICS, default="rouge", help="default: rouge")
    add_flag(parser, "lines", type=positive_int, metavar="N", help="use only the first N lines")
    add_selection_flags(parser.add_argument_group("selection"), without=("weights", "fuse"))
    add_rouge_flags(parser)
    return parser


def _scores(
    options: argparse.Namespace, lines: Sequence[Sequence[Candidate]], references: Sequence[Sequence[str]]
) -> list[np.ndarray]:
    """Each line's candidates against its references, in percent."""
    settings = rouge_settings(options)
    rouge = build_rouge(options.ref, references, settings)  # It also finds blank references.
    if options.metric == "chrf":
        chrf, count = ChrfKernel(beta=2.0), len(references)
        return [
            100 * chrf.between([*own, *(each.text for each in line)], 0)[count:, :count].max(axis=1)
            for line, own in zip(lines, zip(*references, strict=True), strict=True)
        ]
    warn_if_invisible(zip(map(display_name, options.ref), references, strict=True), settings)
    sizes = [len(line) for line in lines]
    texts, numbers = [each.text for line in lines for each in line], np.repeat(range(len(lines)), sizes)
    return np.split(100 * rouge.score(texts, numbers.tolist())[:, :2, F].mean(axis=1), np.cumsum(sizes)[:-1])


def _report(
    metric: str, weights: dict[str, float], lines: Sequence[LabelledLine], fit: Fit
) -> dict[str, Any]:
    alone: dict[int, list[float]] = {}
    for line in lines:
        for member, first in zip(*np.unique(line.owners, return_index=True), strict=True):
            alone.setdefault(int(member), []).append(line.scores[first])
    gains = fit.held_out_scores - fit.equal_scores
    return {
        "metric": metric,
        "lines": len(lines),
        "alone": {name: float(np.mean(alone.get(number, [0]))) for number, name in enumerate(weights)},
        "equal_weights": float(fit.equal_scores.mean()),
        "expected_gain": float(gains.mean()),
        "standard_error": float(gains.std(ddof=1) / np.sqrt(len(gains))),
        "drop": [name for name, weight in weights.items() if not weight],
    }


def _table(method: str, weights: dict[str, float], report: dict[str, Any]) -> Table:
    rows = [{"name": name, "alone": report["alone"][name], "weight": weights[name]} for name in weights]
    notes = [
        f"Scores are {_METRICS[report['metric']]} in percent, on {report['lines']:,} lines.",
        f"{method} with equal weights: {report['equal_weights']:.2f}. Expected gain on new lines: "
        f"{report['expected_gain']:+.2f} (standard error {report['standard_error']:.2f}, on held-out lines).",
        f"Members to drop: {', '.join(report['drop']) or 'none'}.",
    ]
    columns = [Column("name", "Member"), Column("alone", "Alone", ".2f"), Column("weight", "Weight", ".2f")]
    return Table(columns, rows, notes)

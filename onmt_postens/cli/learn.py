"""`onmt_postens learn`: a selector from outputs that have references or scores."""

import argparse

from onmt_postens.cli.flags import Parser, add_flag, positive_int, prints_to_stderr
from onmt_postens.cli.pool_flags import add_pool_flags, input_files, read_pool
from onmt_postens.cli.scoring_flags import (
    add_keep_flag,
    add_metric_flags,
    add_reference_flags,
    add_rouge_flags,
    metric_settings,
    parse_judging,
)
from onmt_postens.cli.selection_flags import add_selection_flags, selection_settings, selector_files
from onmt_postens.errors import UsageError
from onmt_postens.evaluation.labels import given_labels, reference_labels, refuse_idle_lower_is_better
from onmt_postens.evaluation.learning import learn
from onmt_postens.evaluation.learning_lines import SizeLimit
from onmt_postens.evaluation.learning_report import learning_report, learning_table
from onmt_postens.evaluation.references import read_labelled
from onmt_postens.files.atomic import atomic_text, refuse_overwrite
from onmt_postens.files.replacing import Kind, refuse_replacing
from onmt_postens.files.tables import render
from onmt_postens.scorers.settings import RougeSettings
from onmt_postens.selection.learned_method import LEARNING_OPTIONS
from onmt_postens.selection.settings import OPTIONS


def run(argv: list[str]) -> None:
    options = parse_judging(_parser(), argv)
    metrics = metric_settings(options)
    _refuse_unusable(options, metrics.rouge)
    files = input_files(options, selector_files(options))
    refuse_overwrite([options.output], [*files.all(), *selector_files(options), options.config])
    refuse_replacing({"--output": (options.output, Kind.SELECTOR)})
    with atomic_text(options.output) as output, prints_to_stderr():
        pool = read_pool(files)
        labelled = read_labelled(pool, options.lines, SizeLimit().watch)
        if pool.ratings:
            scores = pool.ratings.read(labelled.lines, options.lines)
            labels = given_labels(scores, pool.ratings.origin, options.lower_is_better)
        else:
            labels = reference_labels(labelled, metrics)
        learning = learn(labelled, labels, selection_settings(options), options.keep)
        report = learning_report(learning, labels)
        output.write(learning.selector.to_json(report))
    with atomic_text("-") as printed:
        printed.write(render(learning_table(learning, report)))


def _refuse_unusable(options: argparse.Namespace, rouge: RougeSettings) -> None:
    if bool(options.ref) == bool(options.scores):
        raise UsageError("give either --ref with the references, or --scores with a folder of scores")
    if options.output == "-":
        raise UsageError("--output needs a file, because the report goes to standard output")
    refuse_idle_lower_is_better(options.lower_is_better, has_scores=bool(options.scores))
    if options.scores and (options.metric or rouge != RougeSettings()):
        raise UsageError("--scores are learned as they are, so --metric and its settings have no effect")


def _parser() -> Parser:
    parser = Parser("onmt_postens learn", "Learn which output to prefer, from references or from scores.")
    add_pool_flags(parser)
    add_flag(parser, "output", required=True, metavar="FILE.json", help="the selector, for --selector")
    add_keep_flag(parser)
    group = parser.add_argument_group("labels")
    add_reference_flags(group, required=False)
    add_metric_flags(group, "what --ref aims at (default: rouge)")
    add_flag(group, "scores", metavar="FOLDER", help="in place of --ref: a file of numbers for each member")
    add_flag(group, "lower_is_better", action="store_true", help="the scores count errors, as MQM does")
    add_flag(group, "docs", metavar="FILE", help="each line's document, which is then held out whole")
    add_flag(group, "lines", type=positive_int, metavar="N", help="use only the first N lines")
    unused = tuple(name for name in OPTIONS if name not in LEARNING_OPTIONS)
    add_selection_flags(parser.add_argument_group("features"), without=unused)
    add_rouge_flags(parser)
    return parser

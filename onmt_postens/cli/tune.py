"""`onmt_postens tune`: member weights from a small labelled set."""

from onmt_postens.cli.flags import Parser, add_flag, positive_int, prints_to_stderr
from onmt_postens.cli.pool_flags import add_pool_flags, check_outside_scores, input_files, read_pool
from onmt_postens.cli.scoring_flags import (
    add_keep_flag,
    add_metric_flags,
    add_reference_flags,
    add_rouge_flags,
    add_test_flags,
    metric_settings,
    parse_judging,
)
from onmt_postens.cli.selection_flags import add_selection_flags, selection_settings, selector_files
from onmt_postens.errors import UsageError
from onmt_postens.evaluation.references import read_labelled
from onmt_postens.evaluation.table_metrics.base import Resampling
from onmt_postens.evaluation.tuning import NOT_TUNED, TUNABLE, check_tunable, tune
from onmt_postens.files.atomic import atomic_text, refuse_overwrite
from onmt_postens.files.replacing import Kind, refuse_replacing
from onmt_postens.files.tables import render
from onmt_postens.selection.building import resolved
from onmt_postens.selection.methods import DEFAULT_METHOD


def run(argv: list[str]) -> None:
    options = parse_judging(_parser(), argv)
    selection = resolved(selection_settings(options, options.method))
    check_tunable(selection.method)
    if options.output == "-":
        raise UsageError("--output needs a file, because the report goes to standard output")
    metrics = metric_settings(options)
    resampling = Resampling(options.resamples, options.seed, options.paired_test)
    files = input_files(options, selector_files(options))
    check_outside_scores(files, selection)
    refuse_overwrite([options.output], [*files.all(), *selector_files(options), options.config])
    refuse_replacing({"--output": (options.output, Kind.WEIGHTS)})
    with atomic_text(options.output) as output, prints_to_stderr():
        labelled = read_labelled(read_pool(files), options.lines)
        tuning = tune(labelled, selection, metrics, resampling, options.keep)
        output.write(tuning.fitted.to_json(tuning.report))
    with atomic_text("-") as printed:
        printed.write(render(tuning.table()))


def _parser() -> Parser:
    parser = Parser("onmt_postens tune", "Fit member weights on outputs whose references you have.")
    add_pool_flags(parser)
    add_reference_flags(parser)
    add_flag(parser, "output", required=True, metavar="FILE.json", help="the weights, for --weights")
    add_flag(parser, "method", help=f"{', '.join(TUNABLE)} (default: {DEFAULT_METHOD})")
    add_metric_flags(parser, "what to aim at (default: rouge)")
    add_flag(parser, "lines", type=positive_int, metavar="N", help="use only the first N lines")
    add_keep_flag(parser)
    group = parser.add_argument_group("with another --metric than rouge")
    add_test_flags(group)
    add_selection_flags(parser.add_argument_group("selection"), without=NOT_TUNED)
    add_rouge_flags(parser)
    return parser

"""`onmt_postens tune`: member weights from a small labelled set."""

from onmt_postens.cli.flags import Parser, add_flag, prints_to_stderr
from onmt_postens.cli.pool_flags import add_pool_flags, check_outside_scores, input_files, read_pool
from onmt_postens.cli.scoring_flags import (
    add_reference_flags,
    parse_judging,
)
from onmt_postens.cli.selection_flags import (
    given_options,
    selector_files,
)
from onmt_postens.errors import UsageError
from onmt_postens.evaluation.commands.tune import Tune
from onmt_postens.files.atomic import atomic_text, refuse_overwrite
from onmt_postens.files.replacing import Kind, refuse_replacing
from onmt_postens.files.tables import render


def run(argv: list[str]) -> None:
    options = parse_judging(_parser(), argv)
    command = Tune(given_options(options))
    if options.output == "-":
        raise UsageError("--output needs a file, because the report goes to standard output")
    files = input_files(options, selector_files(options))
    check_outside_scores(files, command.selection)
    refuse_overwrite([options.output], [*files.all(), *selector_files(options), options.config])
    refuse_replacing({"--output": (options.output, Kind.WEIGHTS)})
    with atomic_text(options.output) as output, prints_to_stderr():
        tuning = command.run(read_pool(files))
        output.write(tuning.fitted.to_json(tuning.report))
    with atomic_text("-") as printed:
        printed.write(render(tuning.table()))


def _parser() -> Parser:
    parser = Parser("onmt_postens tune", "Fit member weights on outputs whose references you have.")
    add_pool_flags(parser)
    add_reference_flags(parser)
    add_flag(parser, "output", required=True, metavar="FILE.json", help="the weights, for --weights")
    parser.add_groups(Tune.options())
    return parser

"""`onmt_postens learn`: a selector from outputs that have references or scores."""

from onmt_postens.cli.flags import Parser, add_flag, prints_to_stderr
from onmt_postens.cli.pool_flags import add_pool_flags, input_files, read_pool
from onmt_postens.cli.scoring_flags import (
    add_reference_flags,
    parse_judging,
)
from onmt_postens.cli.selection_flags import given_options, selector_files
from onmt_postens.errors import UsageError
from onmt_postens.evaluation.commands.learn import Learn
from onmt_postens.evaluation.learning_report import learning_table
from onmt_postens.files.atomic import atomic_text, refuse_overwrite
from onmt_postens.files.replacing import Kind, refuse_replacing
from onmt_postens.files.tables import render


def run(argv: list[str]) -> None:
    options = parse_judging(_parser(), argv)
    if bool(options.ref) == bool(options.scores):
        raise UsageError("give either --ref with the references, or --scores with a folder of scores")
    if options.output == "-":
        raise UsageError("--output needs a file, because the report goes to standard output")
    command = Learn(given_options(options), has_scores=bool(options.scores))
    files = input_files(options, selector_files(options))
    refuse_overwrite([options.output], [*files.all(), *selector_files(options), options.config])
    refuse_replacing({"--output": (options.output, Kind.SELECTOR)})
    with atomic_text(options.output) as output, prints_to_stderr():
        learning, report = command.run(read_pool(files))
        output.write(learning.selector.to_json(report))
    with atomic_text("-") as printed:
        printed.write(render(learning_table(learning, report)))


def _parser() -> Parser:
    parser = Parser("onmt_postens learn", "Learn which output to prefer, from references or from scores.")
    add_pool_flags(parser)
    add_flag(parser, "output", required=True, metavar="FILE.json", help="the selector, for --selector")
    group = parser.group("labels")
    add_reference_flags(group, required=False)
    add_flag(group, "scores", metavar="FOLDER", help="in place of --ref: a file of numbers for each member")
    add_flag(group, "docs", metavar="FILE", help="each line's document, which is then held out whole")
    parser.add_groups(Learn.options())
    return parser

"""`onmt_postens score`: ROUGE for output files, and other metrics on request."""

import contextlib
import json

from onmt_postens.cli.flags import Parser, add_flag, add_options
from onmt_postens.cli.pool_flags import distinct_systems
from onmt_postens.cli.record_flags import add_record_flags, record_settings
from onmt_postens.cli.scoring_flags import (
    add_reference_flags,
    add_table_flags,
    parse_judging,
    table_format,
)
from onmt_postens.evaluation.commands.score import Score
from onmt_postens.evaluation.scoring import scores_table, write_line_scores
from onmt_postens.files.atomic import atomic_text, refuse_overwrite
from onmt_postens.files.inputs import InputFiles
from onmt_postens.files.line_pool import line_outputs
from onmt_postens.files.record_pool import record_outputs
from onmt_postens.files.replacing import Kind, refuse_replacing
from onmt_postens.files.streams import refuse_missing
from onmt_postens.files.tables import render
from onmt_postens.options import ENCODING


def run(argv: list[str]) -> None:
    options = parse_judging(_parser(), argv)
    options.files = [options.files[place] for place in distinct_systems(options.files, None)]
    command = Score(vars(options))
    style = table_format(options)
    inputs = [*options.files, *options.ref, *filter(None, [options.src])]
    refuse_overwrite([options.output, options.per_line], [*inputs, options.config])
    outputs = {"--output": (options.output, Kind.TABLE), "--per_line": (options.per_line, Kind.LINE_SCORES)}
    refuse_replacing(outputs)
    with contextlib.ExitStack() as stack:
        output = stack.enter_context(atomic_text(options.output))
        per_line = None if options.per_line is None else stack.enter_context(atomic_text(options.per_line))
        files = InputFiles(
            options.files,
            options.input_format,
            encoding=options.encoding,
            sources=options.src,
            references=options.ref,
        )
        records = record_settings(options)
        refuse_missing(inputs)
        results = command.run(record_outputs(files, records) if records else line_outputs(files))
        if per_line:
            write_line_scores(per_line, results)
            per_line.flush()
        if style == "json":
            output.write(json.dumps([result.record for result in results], indent=2) + "\n")
        else:
            output.write(render(scores_table(results), style))


def _parser() -> Parser:
    parser = Parser("onmt_postens score", "Score output files against references, in percent.")
    parser.add_argument("files", nargs="+", metavar="FILE", help="one output a line; - is standard input")
    add_reference_flags(parser)
    add_flag(parser, "src", metavar="FILE", help="the source lines, for a metric that reads them")
    add_options(parser, {"encoding": ENCODING})
    add_table_flags(parser)
    parser.add_groups(Score.options())
    add_flag(parser, "input_format", choices=["text"], help="take each line as it is, whatever it looks like")
    add_flag(parser, "per_line", metavar="FILE", help="also write every line's scores there, as TSV")
    add_record_flags(parser)
    return parser

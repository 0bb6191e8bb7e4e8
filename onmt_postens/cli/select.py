"""`onmt_postens select`: the best line from several systems' outputs."""

import contextlib

from onmt_postens.candidates import SCORE_FIELDS
from onmt_postens.cli.flags import Parser, add_flag, prints_to_stderr
from onmt_postens.cli.pool_flags import add_pool_flags, check_outside_scores, input_files, read_pool
from onmt_postens.cli.record_flags import record_settings
from onmt_postens.cli.selection_flags import given_options, selector_files
from onmt_postens.errors import UsageError
from onmt_postens.files.atomic import atomic_text, refuse_overwrite
from onmt_postens.files.inputs import InputFiles
from onmt_postens.files.records.writing import RECORD_FORMATS, output_format
from onmt_postens.files.replacing import Kind, refuse_replacing, winners_kind
from onmt_postens.selection.building import resolved
from onmt_postens.selection.methods import DEFAULT_METHOD, METHODS
from onmt_postens.selection.outputs import Outputs
from onmt_postens.selection.settings import selection_options, selection_settings
from onmt_postens.selection.streaming import select_from_pool


def run(argv: list[str]) -> None:
    args = _parser().parse_args(argv)
    record_inputs = (args.files or ["-"]) if record_settings(args, args.n_best) else []
    style = args.output_format or output_format(args.output, record_inputs)
    files = input_files(args, selector_files(args), keeps_others=style != "text")
    settings = resolved(selection_settings(given_options(args), args.method))
    if args.details is None:
        check_outside_scores(files, settings)
    if args.details is None and args.selector is None:
        _refuse_unused_numbers(files, str(settings.method))
    if args.output == args.details == "-":
        raise UsageError("the winners and --details cannot share standard output; give --output a file")
    refuse_overwrite([args.output, args.details], [*files.all(), *selector_files(args), args.config])
    outputs = {"--output": (args.output, winners_kind(style)), "--details": (args.details, Kind.DETAILS)}
    refuse_replacing(outputs, argv, args.files)
    with contextlib.ExitStack() as stack:
        output = stack.enter_context(atomic_text(args.output))
        details = None if args.details is None else stack.enter_context(atomic_text(args.details))
        with prints_to_stderr():
            select_from_pool(lambda: read_pool(files), settings, Outputs(output, style, details))


def _parser() -> Parser:
    parser = Parser("onmt_postens select", "Keep, for each line, the candidate that a method ranks best.")
    add_pool_flags(parser)
    add_flag(parser, "method", help=f"{', '.join(METHODS)} (default: {DEFAULT_METHOD})")
    add_flag(
        parser, "output", default="-", metavar="OUT", help="where the winners go (default: standard output)"
    )
    add_flag(
        parser,
        "output_format",
        type=str.lower,
        choices=("text", *RECORD_FORMATS),
        help="all but text write records with ids (default: by --output's suffix, or else like the input)",
    )
    add_flag(parser, "details", metavar="FILE.jsonl", help="also write every candidate and its score")
    add_flag(parser, "encoding", metavar="NAME", help="the encoding of those files that are not Unicode")
    parser.add_groups({"selection": selection_options()})
    return parser


def _refuse_unused_numbers(files: InputFiles, method: str) -> None:
    for field in files.numbers:
        if field not in ("log_prob", METHODS[method].field):  # Log-probabilities also break ties.
            user = next(name for name, entry in METHODS.items() if entry.field == field)
            raise UsageError(
                f"--{SCORE_FIELDS[field]} has no effect on {method}; leave it out, or use --method {user}"
            )

"""`onmt_postens select`: the best line from several systems' outputs."""

import argparse
import contextlib
import logging
import sys
from collections.abc import Sequence
from typing import TextIO, cast

from onmt_postens.candidates import Candidate
from onmt_postens.cli.flags import Parser, UsageError, add_flag, positive_int
from onmt_postens.cli.selection_flags import add_selection_flags, selector_files, selector_options
from onmt_postens.errors import InputError
from onmt_postens.files.atomic import atomic_text, refuse_overwrite
from onmt_postens.files.details import details_line
from onmt_postens.files.lines import one_line
from onmt_postens.files.pool import FORMATS, Pool
from onmt_postens.files.streams import display_name, refuse_missing
from onmt_postens.selection.base import MAX_CANDIDATES, Line, LineError, Selector
from onmt_postens.selection.methods import (
    DEFAULT_METHOD,
    METHODS,
    build_selector,
    canonical_method,
    warn_if_too_few,
)

#: The flag that gives each of these fields of `Candidate` for plain text files.
_NUMBER_FLAGS = {"log_prob": "log_probs", "lm_score": "lm_scores"}

log = logging.getLogger(__name__)


def run(argv: list[str]) -> None:
    parser = _parser()
    args = parser.parse_args(argv)
    method = canonical_method(args.method)
    pool = _pool(args, method)
    inputs = [
        *pool.paths,
        *(path for paths in pool.numbers.values() for path in paths),
        *selector_files(args),
    ]
    refuse_missing(inputs)
    if args.output == args.details == "-":
        raise UsageError("the winners and --details cannot share standard output; give --output a file")
    refuse_overwrite([args.output, args.details], [*inputs, args.config])
    with contextlib.ExitStack() as stack:
        output = stack.enter_context(atomic_text(args.output))
        details = None if args.details is None else stack.enter_context(atomic_text(args.details))
        selector = build_selector(method, encoding=args.encoding, **selector_options(args))
        _select(pool, selector, output, details)


def _parser() -> Parser:
    parser = Parser("onmt_postens select", "Keep, for each line, the candidate that a method ranks best.")
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="one text file a system, or JSON Lines; standard input if none",
    )
    add_flag(parser, "method", default=DEFAULT_METHOD, help=f"{', '.join(METHODS)} (default: %(default)s)")
    add_flag(
        parser, "output", default="-", metavar="OUT", help="where the winners go (default: standard output)"
    )
    add_flag(parser, "details", metavar="FILE.jsonl", help="also write every candidate and its score")
    add_selection_flags(parser)
    add_flag(parser, "log_probs", nargs="+", metavar="FILE", help="for MaxLik: one file of numbers a system")
    add_flag(parser, "lm_scores", nargs="+", metavar="FILE", help="for LMRank: one file of numbers a system")
    add_flag(
        parser, "n_best", type=positive_int, default=1, metavar="N", help="each file has N lines an input"
    )
    add_flag(parser, "input_format", choices=FORMATS, help="default: by each file's suffix and first line")
    add_flag(parser, "encoding", metavar="NAME", help="the encoding of those files that are not Unicode")
    return parser


def _pool(args: argparse.Namespace, method: str) -> Pool:
    if not args.files and (sys.stdin is None or sys.stdin.isatty()):
        raise UsageError(
            "give one output file a system, or pipe JSON Lines in (see onmt_postens select --help)"
        )
    paths = args.files or ["-"]
    if len(paths) * args.n_best > MAX_CANDIDATES:
        raise InputError(
            f"{len(paths) * args.n_best:,} candidates a line is over the limit of {MAX_CANDIDATES:,}"
        )
    numbers = {field: getattr(args, flag) for field, flag in _NUMBER_FLAGS.items() if getattr(args, flag)}
    for field, files in numbers.items():
        flag = _NUMBER_FLAGS[field]
        if len(files) != len(paths):
            raise UsageError(
                f"--{flag} names {len(files)} files for {len(paths)} systems; give one each, in order"
            )
        if METHODS[method].needs != field and args.details is None:
            user = next(name for name, entry in METHODS.items() if entry.needs == field)
            raise UsageError(f"--{flag} has no effect on {method}; leave it out, or use --method {user}")
    return Pool(paths, args.input_format, args.n_best, numbers, args.encoding)


def _select(pool: Pool, selector: Selector, output: TextIO, details: TextIO | None) -> None:
    done = most = joined = 0
    for lines in pool.blocks(named=details is not None):
        try:
            winners = _with_details(selector, lines, done, details) if details else selector.best_texts(lines)
        except LineError as error:
            flag = _NUMBER_FLAGS.get(METHODS[selector.name].needs or "")
            hint = f"; supply it in JSON Lines or with --{flag}" if flag and "has no" in error.problem else ""
            source = f"{display_name(pool.paths[0])}, " if len(pool.paths) == 1 else ""
            number = (done + error.index) * pool.lines_per_input + 1
            raise InputError(f"{source}line {number}: {error.problem}{hint}") from None
        broken = [place for place, text in enumerate(winners) if "\n" in text or "\r" in text]
        for place in broken:
            winners[place] = one_line(winners[place])
        output.write("\n".join(winners) + "\n")
        output.flush()
        done, most, joined = done + len(lines), max(most, *map(len, lines)), joined + len(broken)
    warn_if_too_few(selector.name, most)
    if joined:
        log.warning("line breaks inside %d of the winners became spaces; --details keeps them", joined)


def _with_details(selector: Selector, lines: Sequence[Line], done: int, details: TextIO) -> list[str]:
    selections = selector.select_many(lines)
    for number, (line, selection) in enumerate(zip(lines, selections, strict=True), done + 1):
        details.write(details_line(number, selector.name, cast(Sequence[Candidate], line), selection) + "\n")
    details.flush()
    return [selection.text for selection in selections]

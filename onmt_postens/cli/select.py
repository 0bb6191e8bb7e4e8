"""`onmt_postens select`: the best line from several systems' outputs."""

import contextlib
import logging
from collections.abc import Sequence
from typing import TextIO, cast

from onmt_postens.candidates import Candidate, member_order
from onmt_postens.cli.flags import Parser, UsageError, add_flag
from onmt_postens.cli.pool_flags import NUMBER_FLAGS, add_pool_flags, open_pool
from onmt_postens.cli.selection_flags import add_selection_flags, selector_files, selector_options
from onmt_postens.errors import InputError
from onmt_postens.files.atomic import atomic_text, refuse_overwrite
from onmt_postens.files.details import details_line
from onmt_postens.files.lines import write_lines
from onmt_postens.files.pool import Pool
from onmt_postens.selection.base import Line, LineError, Selector
from onmt_postens.selection.methods import (
    DEFAULT_METHOD,
    METHODS,
    build_selector,
    chosen_method,
    warn_if_too_few,
)

log = logging.getLogger(__name__)


def run(argv: list[str]) -> None:
    args = _parser().parse_args(argv)
    pool = open_pool(args, selector_files(args))
    method = chosen_method(args.method, args.weights, args.encoding)
    if args.details is None:
        _refuse_unused_numbers(pool, method)
    if args.output == args.details == "-":
        raise UsageError("the winners and --details cannot share standard output; give --output a file")
    refuse_overwrite([args.output, args.details], [*pool.files, *selector_files(args), args.config])
    with contextlib.ExitStack() as stack:
        output = stack.enter_context(atomic_text(args.output))
        details = None if args.details is None else stack.enter_context(atomic_text(args.details))
        selector = build_selector(method, encoding=args.encoding, **selector_options(args))
        _select(pool, selector, output, details)


def _parser() -> Parser:
    parser = Parser("onmt_postens select", "Keep, for each line, the candidate that a method ranks best.")
    add_pool_flags(parser)
    add_flag(parser, "method", help=f"{', '.join(METHODS)} (default: {DEFAULT_METHOD})")
    add_flag(
        parser, "output", default="-", metavar="OUT", help="where the winners go (default: standard output)"
    )
    add_flag(parser, "details", metavar="FILE.jsonl", help="also write every candidate and its score")
    add_flag(parser, "encoding", metavar="NAME", help="the encoding of those files that are not Unicode")
    add_selection_flags(parser.add_argument_group("selection"))
    return parser


def _refuse_unused_numbers(pool: Pool, method: str) -> None:
    for field in pool.numbers:
        if METHODS[method].needs != field:
            user = next(name for name, entry in METHODS.items() if entry.needs == field)
            raise UsageError(
                f"--{NUMBER_FLAGS[field]} has no effect on {method}; leave it out, or use --method {user}"
            )


def _select(pool: Pool, selector: Selector, output: TextIO, details: TextIO | None) -> None:
    done = most = joined = 0
    members: set[str] = set()
    for lines in pool.blocks(named=details is not None or selector.needs_names):
        if selector.needs_names:
            members.update(member_order(cast(Sequence[Sequence[Candidate]], lines)))
            if not done and len(pool.paths) > 1:  # Files have every member on every line.
                selector.check_members(sorted(members))
        try:
            winners = _with_details(selector, lines, done, details) if details else selector.best_texts(lines)
        except LineError as error:
            flag = NUMBER_FLAGS.get(METHODS[selector.name].needs or "")
            hint = f"; supply it in JSON Lines or with --{flag}" if flag and "has no" in error.problem else ""
            raise InputError(f"{pool.place(done + error.index + 1)}: {error.problem}{hint}") from None
        joined += write_lines(output, winners)
        output.flush()
        done, most = done + len(lines), max(most, *map(len, lines))
    if members:
        selector.check_members(sorted(members))
    if not selector.needs_names:
        warn_if_too_few(selector.name, most)
    if joined:
        log.warning("line breaks inside %d of the winners became spaces; --details keeps them", joined)


def _with_details(selector: Selector, lines: Sequence[Line], done: int, details: TextIO) -> list[str]:
    selections = selector.select_many(lines)
    for number, (line, selection) in enumerate(zip(lines, selections, strict=True), done + 1):
        details.write(details_line(number, selector.name, cast(Sequence[Candidate], line), selection) + "\n")
    details.flush()
    return [selection.text for selection in selections]

"""The flags that say where the candidates are, shared by the commands that read them from files."""

import argparse
import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

from onmt_postens.candidates import Candidate
from onmt_postens.cli.flags import Parser, UsageError, add_flag, positive_int
from onmt_postens.errors import InputError
from onmt_postens.files.lines import length_without_blank_end, read_lines, unequal_lengths
from onmt_postens.files.pool import FORMATS, Pool
from onmt_postens.files.streams import FilePath, display_name, refuse_missing
from onmt_postens.selection.base import MAX_CANDIDATES

#: The flag that gives each of these fields of `Candidate` for plain text files.
NUMBER_FLAGS = {"log_prob": "log_probs", "lm_score": "lm_scores"}


@dataclass(frozen=True)
class SavedRun(Pool):
    """A `--candidates_dir` folder or one of its run files, as the one entry of `paths`."""

    def blocks(self, *, named: bool) -> Iterator[Sequence[Sequence[Candidate]]]:
        from onmt_postens.runtime.store import read_saved_run

        return filter(None, read_saved_run(self.paths[0]))


def add_pool_flags(parser: Parser) -> None:
    """Add the candidates' files and how to read them. The command adds `--encoding` itself."""
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="one text file a system, JSON Lines, or a --candidates_dir folder; standard input if none",
    )
    group = parser.add_argument_group("input")
    add_flag(group, "input_format", choices=FORMATS, help="default: by each file's suffix and first line")
    add_flag(
        group, "n_best", type=positive_int, default=1, metavar="N", help="each file has N lines an input"
    )
    add_flag(group, "log_probs", nargs="+", metavar="FILE", help="for MaxLik: one file of numbers a system")
    add_flag(group, "lm_scores", nargs="+", metavar="FILE", help="for LMRank: one file of numbers a system")


def open_pool(options: argparse.Namespace, other_inputs: Sequence[FilePath] = ()) -> Pool:
    """The pool that the flags describe. Its files and `other_inputs` must exist; none is read yet."""
    if not options.files and (sys.stdin is None or sys.stdin.isatty()):
        raise UsageError("give one output file a system, or pipe JSON Lines in (see --help)")
    paths = options.files or ["-"]
    numbers = {name: files for name, flag in NUMBER_FLAGS.items() if (files := getattr(options, flag))}
    if saved := [path for path in paths if not options.input_format and _is_saved_run(path)]:
        if len(paths) > 1:
            raise UsageError(
                f"{saved[0]} holds a whole run, and is read alone; to mix it with other files, "
                "first turn it into one with `onmt_postens select --details`"
            )
        if numbers or options.n_best > 1:
            raise UsageError(f"{saved[0]} holds its own ranks and scores; leave out the flags that give them")
        refuse_missing(other_inputs)
        return SavedRun(paths)
    if len(paths) * options.n_best > MAX_CANDIDATES:
        raise InputError(
            f"{len(paths) * options.n_best:,} candidates a line is over the limit of {MAX_CANDIDATES:,}"
        )
    for name, files in numbers.items():
        if len(files) != len(paths):
            raise UsageError(
                f"--{NUMBER_FLAGS[name]} names {len(files)} files for {len(paths)} systems; "
                "give one each, in order"
            )
    pool = Pool(paths, options.input_format, options.n_best, numbers, options.encoding)
    refuse_missing([*pool.files, *other_inputs])
    return pool


def read_beside(
    pool: Pool, paths: Sequence[FilePath], encoding: str | None, first: int | None = None
) -> tuple[list[Sequence[Candidate]], list[list[str]]]:
    """The whole pool with members' names, and the lines of files that go with it, such as references.

    As among the pool's own files, blank lines past the end of the shortest are dropped.
    With `first`, only so many lines are read, and what follows them may differ in length.
    """
    columns = [list(itertools.islice(read_lines(path, encoding), first)) for path in paths]
    everything = itertools.chain.from_iterable(pool.blocks(named=True))
    lines = cast(list[Sequence[Candidate]], list(itertools.islice(everything, first)))
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_CANDIDATES:
            raise InputError(
                f"{pool.place(number)}: {len(line):,} candidates is over the limit of {MAX_CANDIDATES:,}"
            )
    count = min([len(lines), *map(len, columns)])
    surplus = ("".join(candidate.text for candidate in line) for line in lines[count:])
    lengths = [count + length_without_blank_end(surplus)] * len(pool.paths)
    lengths += [count + length_without_blank_end(column[count:]) for column in columns]
    if max(lengths) > count:
        lists = f" (in lists of {pool.lines_per_input})" if pool.lines_per_input > 1 else ""
        names = [display_name(path) + lists for path in pool.paths]
        raise unequal_lengths([*names, *map(display_name, paths)], lengths)
    return lines[:count], [column[:count] for column in columns]


def _is_saved_run(path: str) -> bool:
    if not (os.path.isdir(path) or path.endswith(".json")):
        return False
    from onmt_postens.runtime.store import is_saved_run

    return is_saved_run(path)

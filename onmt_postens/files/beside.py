"""A pool's lines together with those of files that go with it, such as sources and references."""

import itertools
from collections.abc import Iterator, Sequence
from typing import cast

from onmt_postens.candidates import Candidate
from onmt_postens.files.lines import length_without_blank_end, read_lines, unequal_lengths
from onmt_postens.files.pool import Pool
from onmt_postens.files.streams import FilePath, display_name

Lines = Sequence[Sequence[Candidate | str]]


def blocks_beside(
    pool: Pool, paths: Sequence[FilePath], *, named: bool, first: int | None = None
) -> Iterator[tuple[Lines, list[list[str]]]]:
    """Streams `pool.blocks`, each with the same lines of each of `paths`.

    As among the pool's own files, blank lines past the end of the shortest are dropped.
    With `first`, only so many lines are read, and what follows them may differ in length.
    """
    readers = [itertools.islice(read_lines(path, pool.encoding), first) for path in paths]
    blocks = _first_lines(pool.blocks(named=named), first)
    count = 0
    lines: Lines = []
    columns: list[list[str]] = [[] for _ in paths]
    for lines in blocks:
        columns = [list(itertools.islice(reader, len(lines))) for reader in readers]
        ready = min([len(lines), *map(len, columns)])
        if ready:
            yield lines[:ready], [column[:ready] for column in columns]
        count += ready
        lines = lines[ready:]
        columns = [column[ready:] for column in columns]
        if lines:  # One of `paths` has ended.
            break

    rest_of_pool = map(_joined_texts, itertools.chain(lines, itertools.chain.from_iterable(blocks)))
    lengths = [count + length_without_blank_end(rest_of_pool)] * len(pool.paths)
    for column, reader in zip(columns, readers, strict=True):
        lengths.append(count + length_without_blank_end(itertools.chain(column, reader)))
    if max(lengths) > count:
        lists = f" (in lists of {pool.lines_per_input})" if pool.lines_per_input > 1 else ""
        names = [display_name(path) + lists for path in pool.paths]
        raise unequal_lengths([*names, *map(display_name, paths)], lengths)


def read_beside(
    pool: Pool, paths: Sequence[FilePath], first: int | None = None
) -> tuple[list[Sequence[Candidate]], list[list[str]]]:
    """All of `blocks_beside` at once, with members' names."""
    lines: list[Sequence[Candidate]] = []
    columns: list[list[str]] = [[] for _ in paths]
    for block, pieces in blocks_beside(pool, paths, named=True, first=first):
        lines += cast(Sequence[Sequence[Candidate]], block)
        for column, piece in zip(columns, pieces, strict=True):
            column += piece
    return lines, columns


def _first_lines(blocks: Iterator[Lines], count: int | None) -> Iterator[Lines]:
    for lines in blocks:
        yield lines[:count]
        if count is not None:
            count -= len(lines)
            if count <= 0:
                return


def _joined_texts(line: Sequence[Candidate | str]) -> str:
    return "".join(item if isinstance(item, str) else item.text for item in line)

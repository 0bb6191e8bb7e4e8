"""A pool's lines together with those of files that go with it, such as sources and references."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import cast

from onmt_postens.candidates import Candidate
from onmt_postens.errors import InputError
from onmt_postens.files.lines import length_without_blank_end, unequal_lengths
from onmt_postens.files.pool import Pool
from onmt_postens.files.streams import FilePath, display_name

Lines = Sequence[Sequence[Candidate | str]]
Watcher = Callable[[Sequence[Sequence[Candidate]]], None]

_BLOCK_LINES = 100


def blocks_beside(
    pool: Pool, paths: Sequence[FilePath], *, named: bool
) -> Iterator[tuple[Lines, list[list[str]]]]:
    """Streams `pool.blocks`, each with the same lines of each of `paths`.

    As among the pool's own files, blank lines past the end of the shortest are dropped.
    """
    readers = [pool.lines_beside(path) for path in paths]
    return _aligned(pool, pool.blocks(named=named), paths, readers)


def _aligned(
    pool: Pool, blocks: Iterator[Lines], paths: Sequence[FilePath], readers: Sequence[Iterator[str]]
) -> Iterator[tuple[Lines, list[list[str]]]]:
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
    pool: Pool, paths: Sequence[FilePath], first: int | None = None, watch: Watcher | None = None
) -> tuple[list[Sequence[Candidate]], list[list[str]]]:
    """All of `blocks_beside` at once, with members' names.

    With `first`, only so many lines are kept, but a file that goes on must be as long as the outputs.
    `watch` sees each block as it is read, and may refuse it.
    """
    inputs = itertools.chain.from_iterable(pool.blocks(named=True))
    readers = [pool.lines_beside(path) for path in paths]
    kept = itertools.islice(inputs, first)
    blocks = iter(lambda: list(itertools.islice(kept, _BLOCK_LINES)), [])
    heads = [itertools.islice(reader, first) for reader in readers]
    lines: list[Sequence[Candidate]] = []
    columns: list[list[str]] = [[] for _ in paths]
    for block, pieces in _aligned(pool, blocks, paths, heads):
        named = cast(Sequence[Sequence[Candidate]], block)
        if watch:
            watch(named)
        lines += named
        for column, piece in zip(columns, pieces, strict=True):
            column += piece
    if len(lines) == first:
        _refuse_shifted(first, map(_joined_texts, inputs), paths, readers)
    return lines, columns


def _refuse_shifted(
    first: int, outputs: Iterable[str], paths: Sequence[FilePath], readers: Sequence[Iterable[str]]
) -> None:
    """Counts what is left of each. A file that ends with the `first` lines was made for them."""
    rests = zip(paths, map(_lengths, readers), strict=True)
    longer = [(path, filled, total) for path, (filled, total) in rests if filled]
    if not longer:
        return
    outputs_filled, outputs_total = _lengths(outputs)
    for path, filled, total in longer:
        if filled > outputs_total or outputs_filled > total:
            raise InputError(
                f"{display_name(path)} has {first + filled} lines and the outputs have "
                f"{first + outputs_filled}, so the first {first} may not belong together; "
                "look for a title or a lost line, or cut it to the length of --lines"
            )


def _lengths(lines: Iterable[str]) -> tuple[int, int]:
    """The number of lines without the blank ones at the end, and with them."""
    is_filled = bytes(bool(line.strip()) for line in lines)
    return len(is_filled.rstrip(b"\0")), len(is_filled)


def _joined_texts(line: Sequence[Candidate | str]) -> str:
    return "".join(item if isinstance(item, str) else item.text for item in line)

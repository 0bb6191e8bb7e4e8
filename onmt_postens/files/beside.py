"""A pool's lines together with those of the texts that go with it, such as sources and references."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import cast

from onmt_postens.candidates import Candidate
from onmt_postens.errors import InputError
from onmt_postens.files.lines import length_without_blank_end, unequal_lengths
from onmt_postens.files.pool import Lines, Pool, Texts

Watcher = Callable[[Sequence[Sequence[Candidate]]], None]

_BLOCK_LINES = 100


def blocks_with_sources(pool: Pool, *, named: bool) -> Iterator[tuple[Lines, list[str] | None]]:
    """Streams `pool.blocks`, each with its sources if there are any."""
    beside = [pool.sources] if pool.sources else []
    for lines, columns in _aligned(pool, pool.blocks(named), beside, [iter(each.texts) for each in beside]):
        yield lines, columns[0] if columns else None


def _aligned(
    pool: Pool, blocks: Iterator[Lines], beside: Sequence[Texts], readers: Sequence[Iterator[str]]
) -> Iterator[tuple[Lines, list[list[str]]]]:
    """As among the pool's own files, blank lines past the end of the shortest are dropped."""
    count = 0
    lines: Lines = []
    columns: list[list[str]] = [[] for _ in beside]
    for lines in blocks:
        columns = [list(itertools.islice(reader, len(lines))) for reader in readers]
        ready = min([len(lines), *map(len, columns)])
        if ready:
            yield lines[:ready], [column[:ready] for column in columns]
        count += ready
        lines = lines[ready:]
        columns = [column[ready:] for column in columns]
        if lines:  # One of `beside` has ended.
            break

    rest_of_pool = map(_joined_texts, itertools.chain(lines, itertools.chain.from_iterable(blocks)))
    lengths = [count + length_without_blank_end(rest_of_pool)] * len(pool.origins)
    for column, reader in zip(columns, readers, strict=True):
        lengths.append(count + length_without_blank_end(itertools.chain(column, reader)))
    if max(lengths) > count:
        raise unequal_lengths([*pool.origins, *(each.origin for each in beside)], lengths)


def read_beside(
    pool: Pool, beside: Sequence[Texts], first: int | None = None, watch: Watcher | None = None
) -> tuple[list[Sequence[Candidate]], list[list[str]]]:
    """All the lines, with members' names, and the same lines of each of `beside`.

    With `first`, only so many lines are kept, but a file that goes on must be as long as the outputs.
    `watch` sees each block as it is read, and may refuse it.
    """
    inputs = itertools.chain.from_iterable(pool.blocks(True))
    readers = [iter(each.texts) for each in beside]
    kept = itertools.islice(inputs, first)
    blocks = iter(lambda: list(itertools.islice(kept, _BLOCK_LINES)), [])
    heads = [itertools.islice(reader, first) for reader in readers]
    lines: list[Sequence[Candidate]] = []
    columns: list[list[str]] = [[] for _ in beside]
    for block, pieces in _aligned(pool, blocks, beside, heads):
        named = cast(Sequence[Sequence[Candidate]], block)
        if watch:
            watch(named)
        lines += named
        for column, piece in zip(columns, pieces, strict=True):
            column += piece
    if len(lines) == first:
        _refuse_shifted(first, map(_joined_texts, inputs), beside, readers)
    return lines, columns


def _refuse_shifted(
    first: int, outputs: Iterable[str], beside: Sequence[Texts], readers: Sequence[Iterable[str]]
) -> None:
    """Counts what is left of each. A file that ends with the `first` lines was made for them."""
    rests = zip(beside, map(_lengths, readers), strict=True)
    longer = [(each.origin, filled, total) for each, (filled, total) in rests if filled]
    if not longer:
        return
    outputs_filled, outputs_total = _lengths(outputs)
    for origin, filled, total in longer:
        if filled > outputs_total or outputs_filled > total:
            raise InputError(
                f"{origin} has {first + filled} lines and the outputs have "
                f"{first + outputs_filled}, so the first {first} may not belong together; "
                "look for a title or a lost line, or cut it to the length of --lines"
            )


def _lengths(lines: Iterable[str]) -> tuple[int, int]:
    """The number of lines without the blank ones at the end, and with them."""
    is_filled = bytes(bool(line.strip()) for line in lines)
    return len(is_filled.rstrip(b"\0")), len(is_filled)


def _joined_texts(line: Sequence[Candidate | str]) -> str:
    return "".join(item if isinstance(item, str) else item.text for item in line)

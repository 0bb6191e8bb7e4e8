"""Groups lines of similar length into batches."""

from collections.abc import Iterator, Sequence

#: Bounds lines x longest^2, the size of self-attention, so that very long lines decode in small batches.
_MAX_BATCH_AREA = 1 << 25


def batches(lengths: Sequence[int], size: int, by_tokens: bool = False) -> Iterator[list[int]]:
    """Cuts lines, already sorted by length, into runs of `size` lines or padded tokens; yields positions."""
    batch: list[int] = []
    longest = 0
    for position, length in enumerate(lengths):
        longest = max(longest, length)
        count = len(batch) + 1
        too_large = (count * longest if by_tokens else count) > size or count * longest**2 > _MAX_BATCH_AREA
        if batch and too_large:
            yield batch
            batch, longest = [], length
        batch.append(position)
    if batch:
        yield batch

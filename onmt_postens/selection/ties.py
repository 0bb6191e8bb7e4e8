"""Breaks the ties that come only from a method's blindness.

ROUGE cannot tell "7" from "-7", so one of the first and three of the second all score the same.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence


def most_voted(
    texts: Sequence[str], votes: Sequence[float], tied: Sequence[int], seen: Callable[[str], Hashable]
) -> int:
    """Of the tied texts that the method cannot tell from the first, that whose copies have most votes."""
    if all(texts[position] == texts[tied[0]] for position in tied):
        return tied[0]
    first = seen(texts[tied[0]])
    alike = [position for position in tied if seen(texts[position]) == first]
    _, positions = _copies_by_votes(texts, votes, alike)[0]
    return positions[0]


def leading_copies(texts: Sequence[str], votes: Sequence[float]) -> list[int]:
    """The positions of the text that has more votes than any other; none if two lead."""
    (most, positions), *others = _copies_by_votes(texts, votes, range(len(texts)))
    return [] if others and others[0][0] == most else positions


def _copies_by_votes(
    texts: Sequence[str], votes: Sequence[float], positions: Sequence[int]
) -> list[tuple[float, list[int]]]:
    """Each distinct text's votes and positions: the most votes first, and the earliest among equals."""
    copies: dict[str, list[int]] = defaultdict(list)
    for position in positions:
        copies[" ".join(texts[position].split())].append(position)
    # Rounded, so that equal votes stay equal in whatever order they are added.
    totals = [(round(sum(votes[position] for position in own), 12), own) for own in copies.values()]
    return sorted(totals, key=lambda total: -total[0])

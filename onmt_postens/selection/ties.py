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
    for spelling in (_loose_spelling, _exact_spelling):
        _, alike = _copies_by_votes(texts, votes, alike, spelling)[0]
    return alike[0]


def leading_copies(texts: Sequence[str], votes: Sequence[float]) -> list[int]:
    """The positions of the text that has half of the votes or more; none if another has as many."""
    (most, positions), *others = _copies_by_votes(texts, votes, range(len(texts)), _exact_spelling)
    leads = not others or others[0][0] < most
    return positions if leads and most >= round(sum(votes) / 2, 12) else []


def _exact_spelling(text: str) -> str:
    return " ".join(text.split())


def _loose_spelling(text: str) -> str:
    """Neither case nor a final stop changes an answer."""
    return _exact_spelling(text.casefold()).rstrip(" .!。！")


def _copies_by_votes(
    texts: Sequence[str], votes: Sequence[float], positions: Sequence[int], spelling: Callable[[str], str]
) -> list[tuple[float, list[int]]]:
    """Each distinct text's votes and positions: the most votes first, and the earliest among equals."""
    copies: dict[str, list[int]] = defaultdict(list)
    for position in positions:
        copies[spelling(texts[position])].append(position)
    # Rounded, so that equal votes stay equal in whatever order they are added.
    totals = [(round(sum(votes[position] for position in own), 12), own) for own in copies.values()]
    return sorted(totals, key=lambda total: -total[0])

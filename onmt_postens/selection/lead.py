"""The rule of `--stop_at_lead`: ask for no more candidates once one answer is so many votes ahead."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence


def votes_lacking(ballots: Iterable[Hashable], lead: int) -> int:
    """The fewest further candidates that could settle the line, and so may all be asked for at once.

    `ballots` are as `Selector.ballots` gives them. It is 0 once the line is settled.
    """
    counts = sorted(Counter(ballot for ballot in ballots if ballot is not None).values(), reverse=True)
    first, second, *_ = [*counts, 0, 0]
    return max(lead - (first - second), 0)


def asking_order(sizes: Mapping[str, int], weights: Mapping[str, float]) -> list[tuple[str, int]]:
    """(member, sample), from how many each member has: all first samples, heaviest first, then the second."""
    members = sorted(sizes, key=lambda member: -weights.get(member, 1))
    samples = range(max(sizes.values(), default=0))
    return [(member, sample) for sample in samples for member in members if sample < sizes[member]]


def calls_until_settled(ballots: Sequence[Hashable], lead: int) -> int:
    """How many of these candidates would have been asked for, in this order."""
    calls = 0
    while calls < len(ballots) and (lacking := votes_lacking(ballots[:calls], lead)):
        calls += lacking
    return min(calls, len(ballots))

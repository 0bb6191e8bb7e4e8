"""Which members make up each ensemble, when there are more of them than it takes."""

import math

import numpy as np

#: Members' positions in their family, in rising order, so that ties still go to the earliest.
Draw = tuple[int, ...]


def draw_members(members: int, size: int, count: int) -> list[Draw]:
    """`count` different draws of `size` members, or all there are; with too few members, one of them all.

    Draws share no member until all have been used, and a larger `count` only adds draws.
    """
    if members <= size:
        return [tuple(range(members))]
    # RandomState's stream is frozen across numpy's releases, so a later run finds its saved outputs.
    generator = np.random.RandomState(size)
    count = min(count, math.comb(members, size))
    draws: dict[Draw, None] = {}
    while len(draws) < count:
        blocks = generator.permutation(members)[: members - members % size].reshape(-1, size)
        draws.update(dict.fromkeys(tuple(sorted(block)) for block in blocks.tolist()))
    return list(draws)[:count]


def curve_sizes(members: int) -> list[int]:
    """Figure 3's numbers of models: the powers of two, and all the members."""
    return [*(2**power for power in range(1, (members - 1).bit_length())), members]

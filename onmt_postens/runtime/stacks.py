"""Which members a GPU decodes together. One small model leaves most of it idle."""

import functools
import math
from collections import defaultdict
from collections.abc import Hashable, Sequence

from onmt_postens.decoder.settings import MOST_STACKED
from onmt_postens.members.spec import MemberSpec

#: Of a stack's weights.
_MOST_BYTES = 4 << 30
#: Members, by position.
Stack = tuple[int, ...]


class Stacker:
    def __init__(self, specs: Sequence[MemberSpec]) -> None:
        self._specs = specs
        self._kept_apart: set[int] = set()

    def stacks(self, members: Sequence[int], devices: Sequence[str]) -> list[Stack]:
        """`devices` are those of the workers that share these members."""
        if "cpu" in devices:
            return [(member,) for member in members]
        alike: dict[Hashable, list[int]] = defaultdict(list)
        for member in members:
            key = None if member in self._kept_apart else self._keys[member]
            alike[key or member].append(member)
        stacks = []
        for group in alike.values():
            count = max(math.ceil(len(group) / self._most_stacked[group[0]]), min(len(group), len(devices)))
            stacks += [tuple(group[start::count]) for start in range(count)]
        return stacks

    def give_up(self, stack: Stack) -> None:
        """One that does not fit the GPU would be loaded again at each call."""
        self._kept_apart.update(stack)

    # Worked out once, since they open the models, and a server plans at every request.
    @functools.cached_property
    def _keys(self) -> list[Hashable]:
        return [spec.stack_key() for spec in self._specs]

    @functools.cached_property
    def _most_stacked(self) -> list[int]:
        return [max(1, min(MOST_STACKED, _MOST_BYTES // (spec.weight_bytes() or 1))) for spec in self._specs]

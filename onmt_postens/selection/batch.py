"""Several lines' candidates end to end, which is how selectors take them."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np

from onmt_postens.candidates import Candidate
from onmt_postens.errors import InputError

MAX_CANDIDATES = 4096

#: One line's candidates. A plain string stands for a `Candidate` with nothing but its text.
Line = Sequence[Candidate | str]
#: The source of each line, or None where the user gave no sources.
Sources = Sequence[str] | None
#: Gives the part of a text that selection should see; None for the whole.
VotingPart = Callable[[str], str] | None

# Few enough for a batch's arrays to stay in the processor's cache.
_BATCH_CANDIDATES = 2048


class LineError(InputError):
    """One line's candidates cannot be used. `index` is its place in the call, for callers that stream."""

    def __init__(self, index: int, problem: str) -> None:
        super().__init__(index, problem)
        self.index, self.problem = index, problem

    def __str__(self) -> str:
        return f"line {self.index + 1}: {self.problem}"


class Batch:
    """Line N holds the candidates from `bounds[N]` up to `bounds[N + 1]`."""

    def __init__(
        self, lines: Sequence[Line], first: int = 0, sources: Sources = None, voting_part: VotingPart = None
    ) -> None:
        #: How many lines of the call came before these.
        self.first = first
        self.sources = sources
        self.candidates = list(itertools.chain.from_iterable(lines))
        self.sizes = np.array([len(line) for line in lines])
        self.bounds = np.concatenate(([0], np.cumsum(self.sizes)))
        #: Each candidate's line.
        self.line_of = np.repeat(np.arange(len(lines)), self.sizes)
        #: Whether all are strings, which have neither members nor ranks.
        self.plain = set(map(type, self.candidates)) == {str}
        self.texts = cast(list[str], self.candidates) if self.plain else self._texts()
        #: The texts as their members wrote them, where `texts` are only the parts that vote.
        self.written = self.texts
        if voting_part:
            self.texts = list(map(voting_part, self.written))
        #: Which candidates hold more than white space in the part that votes.
        self.filled = _are_filled(self.texts)

    def has_written(self) -> np.ndarray:
        """Which candidates hold more than white space, whether it votes or not."""
        return self.filled if self.written is self.texts else _are_filled(self.written)

    def values(self, field: str) -> Sequence[Any]:
        """Each candidate's field; None for a plain string."""
        if self.plain:
            return [None] * len(self.candidates)
        return [getattr(candidate, field, None) for candidate in self.candidates]

    def spans(self) -> Iterator[tuple[int, int]]:
        """Where each line starts and stops."""
        return itertools.pairwise(self.bounds.tolist())

    def equal_votes(self) -> np.ndarray:
        """Each candidate's share of its line's vote, when all count the same."""
        return 1 / self.sizes[self.line_of]

    def error(self, position: int, problem: str, kind: type[LineError] = LineError) -> LineError:
        """An error about the candidate at `position`, which `problem` goes on to describe."""
        line = int(self.line_of[position])
        member = getattr(self.candidates[position], "member", "")
        who = f"candidate {position - self.bounds[line] + 1}" + (f" ({member})" if member else "")
        return kind(self.first + line, f"{who} {problem}")

    def _texts(self) -> list[str]:
        texts = [item.text if isinstance(item, Candidate) else item for item in self.candidates]
        for position, text in enumerate(texts):
            if not isinstance(text, str):
                raise self.error(position, f"is of type {type(text).__name__}, not a string or a Candidate")
        return texts


def _are_filled(texts: Sequence[str]) -> np.ndarray:
    """Going through bytes is several times faster."""
    return np.frombuffer(bytes(map(bool, map(str.strip, texts))), dtype=bool)


def batches(
    lines: Sequence[Line], sources: Sources = None, voting_part: VotingPart = None
) -> Iterator[Batch]:
    """The lines in order, several at a time. A line that is no list of candidates is a LineError."""
    if sources is not None and len(sources) != len(lines):
        raise InputError(f"found {len(sources):,} sources for {len(lines):,} lines; give one for each.")
    held: list[Line] = []
    size = first = 0
    for index, line in enumerate(lines):
        if isinstance(line, str | bytes | Candidate):
            raise LineError(index, "found one text; expected a list of candidates")
        if not 0 < len(line) <= MAX_CANDIDATES:
            raise LineError(
                index, f"found {len(line):,} candidates; a line needs from 1 to {MAX_CANDIDATES:,}"
            )
        held.append(line)
        size += len(line)
        if size >= _BATCH_CANDIDATES or index == len(lines) - 1:
            yield Batch(held, first, None if sources is None else sources[first : index + 1], voting_part)
            held = []
            size = 0
            first = index + 1

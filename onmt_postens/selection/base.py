"""What every selector shares: batches of lines, and the rules for ties and empty candidates."""

import abc
import itertools
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from onmt_postens.candidates import Candidate, Selection
from onmt_postens.errors import InputError

MAX_CANDIDATES = 4096
#: Scores this close to the best are equal, and the earliest of them wins.
TIE = 1e-9

#: One line's candidates. A plain string stands for a `Candidate` with nothing but its text.
Line = Sequence[Candidate | str]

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
    """Several lines' candidates end to end: line N holds those from `bounds[N]` up to `bounds[N + 1]`."""

    def __init__(self, lines: Sequence[Line], first: int = 0) -> None:
        self.first = first
        self.candidates = list(itertools.chain.from_iterable(lines))
        self.sizes = np.array([len(line) for line in lines])
        self.bounds = np.concatenate(([0], np.cumsum(self.sizes)))
        #: Each candidate's line.
        self.line_of = np.repeat(np.arange(len(lines)), self.sizes)
        #: Whether all are strings, which have neither members nor ranks.
        self.plain = set(map(type, self.candidates)) == {str}
        self.texts = cast(list[str], self.candidates) if self.plain else self._texts()
        #: Which candidates hold more than white space.
        self.filled = np.frombuffer(bytes(map(bool, map(str.strip, self.texts))), dtype=bool)

    def spans(self) -> Iterator[tuple[int, int]]:
        """Where each line starts and stops."""
        return itertools.pairwise(self.bounds.tolist())

    def error(self, position: int, problem: str) -> LineError:
        """An error about the candidate at `position`, which `problem` goes on to describe."""
        line = int(self.line_of[position])
        member = getattr(self.candidates[position], "member", "")
        who = f"candidate {position - self.bounds[line] + 1}" + (f" ({member})" if member else "")
        return LineError(self.first + line, f"{who} {problem}")

    def _texts(self) -> list[str]:
        texts = [item.text if isinstance(item, Candidate) else item for item in self.candidates]
        for position, text in enumerate(texts):
            if not isinstance(text, str):
                raise self.error(position, f"is of type {type(text).__name__}, not a string or a Candidate")
        return texts


class Selector(abc.ABC):
    """Picks one candidate a line. A line's result never depends on the lines that come with it."""

    #: Whether candidates must come with their members' names.
    needs_names = False

    def __init__(self, name: str) -> None:
        self.name = name

    def check_members(self, names: Sequence[str]) -> None:  # noqa: B027
        """Raise InputError if the selector was set up for other members than these."""

    @abc.abstractmethod
    def score(self, batch: Batch) -> np.ndarray:
        """One score a candidate; higher is better."""

    def select(self, candidates: Line) -> Selection:
        """The best of one line's candidates."""
        return self.select_many([candidates])[0]

    def select_many(self, lines: Sequence[Line]) -> list[Selection]:
        """`select` for each line, and much faster than calling it for each."""
        return [selection for batch in batches(lines) for selection in self.selections(batch)]

    def selections(self, batch: Batch) -> list[Selection]:
        """Each line's selection."""
        scores = self.score(batch)
        best = winners(batch, scores)
        values = scores.tolist()
        lines = zip(best.tolist(), batch.spans(), self.agreements(batch, scores, best), strict=True)
        return [
            Selection(batch.texts[winner], winner - start, tuple(values[start:stop]), agreement)
            for winner, (start, stop), agreement in lines
        ]

    def agreements(self, batch: Batch, scores: np.ndarray, best: np.ndarray) -> list[float | None]:
        """`Selection.agreement` for the winners at the positions `best`."""
        from onmt_postens.selection.agreement import mean_cosines  # It builds on this module.

        return mean_cosines(batch, best)

    def best_texts(self, lines: Sequence[Line]) -> list[str]:
        """Only the winners' texts, which is faster again."""
        return [
            batch.texts[winner]
            for batch in batches(lines)
            for winner in winners(batch, self.score(batch)).tolist()
        ]


def ranking(candidates: Line, selection: Selection) -> list[int]:
    """All positions, best first: the winner, then the winner among the rest, and so on."""
    batch = Batch([candidates])
    scores = _comparable(np.array(selection.scores))
    order = [selection.index]
    for group in (batch.filled, ~batch.filled):
        left = np.flatnonzero(group & (np.arange(len(scores)) != selection.index))
        while len(left):
            best = int(np.argmax(scores[left] >= scores[left].max() - TIE))
            order.append(int(left[best]))
            left = np.delete(left, best)
    return order


def winners(batch: Batch, scores: np.ndarray) -> np.ndarray:
    """Each line's winner, as a position in the batch."""
    starts = batch.bounds[:-1]
    eligible = batch.filled | ~np.logical_or.reduceat(batch.filled, starts)[batch.line_of]
    scores = np.where(eligible, _comparable(scores), -np.inf)
    best = np.maximum.reduceat(scores, starts)
    tied = np.flatnonzero(eligible & (scores >= best[batch.line_of] - TIE))
    return tied[np.searchsorted(tied, starts)]


def _comparable(scores: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(scores), -np.inf, scores)


def batches(lines: Sequence[Line]) -> Iterator[Batch]:
    """The lines in order, several at a time. A line that is no list of candidates is a LineError."""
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
        if size >= _BATCH_CANDIDATES:
            yield Batch(held, first)
            held, size, first = [], 0, index + 1
    if held:
        yield Batch(held, first)

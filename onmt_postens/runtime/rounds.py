"""`--stop_at_lead`: asks the members in turn, and only for the lines that no answer has settled yet.

All open lines take the same turns together, so a local member is decoded in one round only. A settled line
is blank in later rounds, which costs nothing and keeps every line's number.
"""

import dataclasses
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from onmt_postens.candidates import Candidate, Candidates
from onmt_postens.decoder.member import Chunk, empty_answer
from onmt_postens.members.spec import MemberSpec
from onmt_postens.runtime.call import RunProgress, Samples
from onmt_postens.runtime.store import CandidateStore
from onmt_postens.selection.batch import LineError
from onmt_postens.selection.lead import asking_order, votes_lacking

#: A member's position, and the number of one of its candidates.
Turn = tuple[int, int]
#: Has the members fill a store.
Fill = Callable[[CandidateStore, RunProgress | None, Samples], None]


@dataclass(frozen=True)
class Lead:
    votes: int
    #: By member's name. They give the order of asking.
    weights: Mapping[str, float]
    ballots: Callable[[Candidates], list[list[Hashable]]]


@dataclass(slots=True)
class _Line:
    #: By turn: what the members have written, and what of it has voted.
    written: dict[Turn, Candidate] = field(default_factory=dict)
    voters: list[Turn] = field(default_factory=list)
    ballots: list[Hashable] = field(default_factory=list)


class Rounds:
    """For one call."""

    def __init__(self, lead: Lead, specs: Sequence[MemberSpec], store: CandidateStore, fill: Fill) -> None:
        self._lead, self._specs, self._store, self._fill = lead, specs, store, fill
        self._names = [spec.name for spec in specs]
        self._sizes = {spec.name: spec.candidates_a_line() or 1 for spec in specs}
        #: Both by position in the call, and without the blank lines.
        self._lines = {at: _Line() for at, source in enumerate(store.sources()) if source.strip()}
        self._open = dict(self._lines)

    def run(self, progress: RunProgress | None) -> None:
        """Puts each line's voters into the store."""
        taken: set[Turn] = set()
        while self._open and (left := [turn for turn in self._order() if turn not in taken]):
            turns = left[: min(map(self._lacking, self._open.values()))]
            self._ask(turns, progress and self._as_part(progress, len(turns), len(left)))
            self._count(turns)
            taken.update(turns)
        if progress and self._lines:
            progress(self._most(), self._most())
        for number, chunk in enumerate(self._store.chunks()):
            for member in range(len(self._specs)):
                lines = [self._voters(at, member) for at in _positions(chunk)]
                self._store.put((member, number), lines, is_ranked=False)

    def _order(self) -> list[Turn]:
        order = asking_order(self._sizes, self._lead.weights)
        return [(self._names.index(name), sample) for name, sample in order]

    def _lacking(self, line: _Line) -> int:
        return votes_lacking(line.ballots, self._lead.votes)

    def _ask(self, turns: Sequence[Turn], progress: RunProgress | None) -> None:
        samples: dict[int, list[int]] = {}
        for member, sample in turns:
            if sample == 0 or self._specs[member].is_paid:  # Any other writes all its candidates at once.
                samples.setdefault(member, []).append(sample)
        with closing(CandidateStore(self._names)) as part:
            part.add_chunks(map(self._only_open, self._store.chunks()), samples)
            self._fill(part, progress, samples)
            for member, numbers in samples.items():
                name = self._names[member]
                for at, candidates in enumerate(part.lines_of(member)):
                    if line := self._open.get(at):
                        line.written |= {(member, n): each for n, each in enumerate(candidates, numbers[0])}
                        # A user's function does not say beforehand how many it writes.
                        self._sizes[name] = max(self._sizes[name], len(candidates))

    def _only_open(self, chunk: Chunk) -> Chunk:
        is_open = [at in self._open for at in _positions(chunk)]
        return dataclasses.replace(
            chunk,
            sources=tuple(source if own else "" for source, own in zip(chunk.sources, is_open, strict=True)),
            conversations={at: chat for at, chat in chunk.conversations.items() if is_open[at]},
        )

    def _count(self, turns: Sequence[Turn]) -> None:
        """A member that has failed, or has written fewer candidates, misses its turn."""
        new = {at: own for at, line in self._open.items() if (own := [t for t in turns if t in line.written])}
        try:
            ballots = self._lead.ballots(
                [[self._open[at].written[t] for t in own] for at, own in new.items()]
            )
        except LineError as error:
            raise type(error)(list(new)[error.index], error.problem) from error.__cause__
        for (at, voters), cast in zip(new.items(), ballots, strict=True):
            line = self._open[at]
            line.voters += voters
            line.ballots += cast
            if not self._lacking(line):
                del self._open[at]

    def _voters(self, at: int, member: int) -> list[Candidate]:
        if line := self._lines.get(at):
            return [line.written[turn] for turn in line.voters if turn[0] == member]
        return empty_answer(self._names[member])

    def _most(self) -> int:
        return len(self._lines) * sum(self._sizes.values())

    def _as_part(self, progress: RunProgress, turns: int, turns_left: int) -> RunProgress:
        """A round's progress, as part of the most that the call could need."""
        most, lines = self._most(), len(self._open)
        return lambda done, total: progress(most - lines * turns_left + lines * turns * done // total, most)


def _positions(chunk: Chunk) -> range:
    return range(chunk.first_line - 1, chunk.first_line - 1 + len(chunk.sources))

"""A pool whose candidates come from records."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import cast

from onmt_postens.candidates import Candidate
from onmt_postens.files.pool import Beside, Pool
from onmt_postens.files.records.extras import Extras
from onmt_postens.files.records.fields import Record
from onmt_postens.files.records.join import shown
from onmt_postens.files.records.labelled import LabelledRecords, TextColumn
from onmt_postens.files.records.record_file import texts_of
from onmt_postens.files.streams import FilePath

_BLOCK_CANDIDATES = 8192
_NO_EXTRAS = Extras({}, {})


@dataclass(frozen=True)
class RecordPool(Pool):
    records: LabelledRecords = field(kw_only=True)

    @property
    def system_names(self) -> list[str]:
        return [system.name for system in self.records.joined.systems]

    def place(self, number: int) -> str:
        inputs = self.records.joined.inputs
        return f"the id {shown([inputs.ids[number - 1]])}" if inputs.has_ids else f"record {number}"

    def located(self, files: Beside) -> Beside:
        records = self.records
        return Beside(
            records.references() if files.references else (),
            records.source(files.source) if files.source else None,
            list(map(records.other, files.extras)),
            records.other(files.documents) if files.documents else None,
        )

    def lines_beside(self, path: FilePath) -> Iterator[str]:
        return iter(cast(TextColumn, path).texts)

    def score_lines(self, path: FilePath, member: str) -> Iterable[str]:
        return self.records.score_lines(path, member)

    @property
    def other_fields(self) -> list[str]:
        """The names of all that `others` may hold."""
        names: dict[str, object] = {}
        for system in self.records.joined.systems:
            for extras in itertools.chain.from_iterable(system.extras.values()):
                names.update(extras.others)
        return list(names)

    def others(self, line: int, place: int) -> Record:
        """The other fields of the record that holds the candidate at this place of a line, both from 0."""
        found = list(self._texts(line))
        return found[place][-1].others if found else {}

    def _own_blocks(self, *, named: bool) -> Iterator[Sequence[Sequence[Candidate | str]]]:
        systems = self.records.joined.systems
        extras = (each for system in systems for own in system.extras.values() for each in own)
        named = named or any(each.candidate for each in extras)
        rows, done = zip(*(system.answers for system in systems), strict=True), 0
        while block := list(itertools.islice(rows, max(1, _BLOCK_CANDIDATES // len(systems)))):
            if not named and set(map(type, itertools.chain.from_iterable(block))) == {str}:
                yield block
            else:
                yield list(map(self._candidates, range(done, done + len(block))))
            done += len(block)

    def _candidates(self, line: int) -> list[Candidate]:
        found = [
            Candidate(text, name, **{"rank": rank if name else 0, **extras.candidate})
            for name, rank, text, extras in self._texts(line)
        ]
        return found or [Candidate("")]

    def _texts(self, line: int) -> Iterator[tuple[str, int, str, Extras]]:
        """Each with its system's name and its rank."""
        key = self.records.joined.inputs.ids[line]
        for system in self.records.joined.systems:
            own = system.extras.get(key)
            for rank, text in enumerate(texts_of(system.answers[line])):
                yield system.name, rank, text, own[min(rank, len(own) - 1)] if own else _NO_EXTRAS

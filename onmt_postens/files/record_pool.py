"""The reader of records."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from onmt_postens.candidates import Candidate
from onmt_postens.files.inputs import InputFiles
from onmt_postens.files.names import member_names
from onmt_postens.files.pool import Lines, Pool, Texts
from onmt_postens.files.records.extras import Extras
from onmt_postens.files.records.fields import Record
from onmt_postens.files.records.join import shown
from onmt_postens.files.records.labelled import LabelledRecords
from onmt_postens.files.records.record_file import texts_of
from onmt_postens.files.records.systems import JoinedSystems, RecordSettings
from onmt_postens.files.streams import display_name

_BLOCK_CANDIDATES = 8192
_NO_EXTRAS = Extras({}, {})


def record_pool(files: InputFiles, settings: RecordSettings) -> Pool:
    records = LabelledRecords(files.paths, files.references, settings)
    joined = records.joined
    candidates = _CandidateRecords(joined)
    extras = zip(files.extras, files.extra_names, strict=True)
    return Pool(
        blocks=files.with_outside_scores(candidates.blocks, records.score_lines),
        origins=list(map(display_name, files.paths)),
        place=candidates.place,
        system_names=[system.name for system in joined.systems],
        names_every_text=True,
        references=[each._replace(name=member_names([each.origin])[0]) for each in records.references()],
        sources=records.source(files.sources) if files.sources else None,
        extras=[records.other(path)._replace(name=name) for path, name in extras],
        documents=records.other(files.documents) if files.documents else None,
        ratings=files.read_ratings(records.score_lines),
        ids=joined.inputs.written_ids if settings.fields.id else None,
        id_field=settings.fields.id or "id",
        text_field=joined.text_field,
        other_fields=candidates.other_fields(),
        others=candidates.others,
    )


def record_outputs(files: InputFiles, settings: RecordSettings) -> Pool:
    """Systems that are scored and not selected from. Of a list of texts, the first counts."""
    records = LabelledRecords(files.paths, files.references, replace(settings, is_scoring=True))
    systems = [
        Texts(
            system.origin,
            [answer[0] if isinstance(answer, list) else answer or "" for answer in system.answers],
            system.origin,
        )
        for system in records.joined.systems
    ]
    sources = records.source(files.sources) if files.sources else None
    return Pool(extras=systems, sources=sources, references=records.references())


class _CandidateRecords:
    def __init__(self, joined: JoinedSystems) -> None:
        self._systems, self._inputs = joined.systems, joined.inputs

    def place(self, number: int) -> str:
        inputs = self._inputs
        return f"the id {shown([inputs.ids[number - 1]])}" if inputs.has_ids else f"record {number}"

    def other_fields(self) -> list[str]:
        names: dict[str, object] = {}
        for system in self._systems:
            for extras in itertools.chain.from_iterable(system.extras.values()):
                names.update(extras.others)
        return list(names)

    def others(self, line: int, place: int) -> Record:
        found = list(self._texts(line))
        return found[place][-1].others if found else {}

    def blocks(self, named: bool) -> Iterator[Lines]:
        systems = self._systems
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
            Candidate(
                text, name, fields=extras.others or None, **{"rank": rank if name else 0, **extras.candidate}
            )
            for name, rank, text, extras in self._texts(line)
        ]
        return found or [Candidate("")]

    def _texts(self, line: int) -> Iterator[tuple[str, int, str, Extras]]:
        """Each with its system's name and its rank."""
        key = self._inputs.ids[line]
        for system in self._systems:
            own = system.extras.get(key)
            for rank, text in enumerate(texts_of(system.answers[line])):
                yield system.name, rank, text, own[min(rank, len(own) - 1)] if own else _NO_EXTRAS

"""Systems' answers from files of records, joined by id."""

import logging
import sys
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from onmt_postens.errors import InputError
from onmt_postens.files.names import member_names
from onmt_postens.files.records.answers import Answers, FileAnswers, read_answers, text_fields
from onmt_postens.files.records.details import holds_details, read_details
from onmt_postens.files.records.extras import Extras
from onmt_postens.files.records.fields import RecordFields
from onmt_postens.files.records.join import Inputs, in_order, shown
from onmt_postens.files.records.record_file import TEXT, Answer, RecordFile
from onmt_postens.files.streams import FilePath

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RecordSettings:
    fields: RecordFields
    #: How many records a system may have for one id.
    most_records: int = 1
    #: Whether a missing or repeated id is only a warning.
    allow_missing: bool = False
    encoding: str | None = None
    #: Whether each system is scored alone, so that no other can answer for it.
    is_scoring: bool = False
    #: Whether the records' other fields are kept, to be written with the winners.
    keeps_others: bool = False

    def refuse_unless_allowed(self, problem: str, outcome: str, advice: str = "") -> None:
        if not self.allow_missing:
            raise InputError(f"{problem}.\n{advice}With --allow_missing, {outcome}.")
        log.warning("%s; %s", problem, outcome)


@dataclass
class System:
    #: Empty where each record is a candidate, and none says whose.
    name: str
    #: What messages call it.
    origin: str
    answers: Sequence[Answer]
    #: Its ids that had too many records.
    repeated: Collection[str]
    #: By id, one for each text. Empty if its records hold nothing more.
    extras: dict[str, list[Extras]]


class JoinedSystems:
    """All is held in memory, since the last record of one file may belong with the first of another."""

    def __init__(self, paths: Sequence[FilePath], settings: RecordSettings) -> None:
        self._settings, self._is_alone = settings, len(paths) == 1
        self._outcome = (
            "such a line is scored as empty"
            if settings.is_scoring
            else "the other systems decide such a line"
        )
        fields = settings.fields
        self._unseen = dict.fromkeys(fields.texts, "--text_field")
        self._unseen |= {fields.member: "--member_field"} if fields.member else {}
        self.systems: list[System] = []
        file_names: list[str] = []
        for path, name in zip(paths, member_names(paths), strict=True):
            self._add_file(RecordFile(path, fields, settings.encoding), name)
            file_names += [name] * (len(self.systems) - len(file_names))
        for name, flag in self._unseen.items():
            raise InputError(f"{flag}: no file has a field named {name!r}")
        uses = Counter(system.name for system in self.systems)
        for system, file_name in zip(self.systems, file_names, strict=True):
            if uses[system.name] > 1:
                system.name = f"{file_name}/{system.name}"
            if added_later := len(self.inputs.ids) - len(system.answers):
                system.answers = [*system.answers, *[None] * added_later]
            if missing := [key for key in self.inputs.lacking(system.answers) if key not in system.repeated]:
                problem = f"{system.origin} has no text for the id {shown(missing)}"
                settings.refuse_unless_allowed(problem, self._outcome)

    def keep(self, places: Sequence[int]) -> None:
        """Drops the other inputs."""
        self.inputs.keep(places)
        for system in self.systems:
            system.answers = [system.answers[place] for place in places]

    def _add_file(self, file: RecordFile, name: str) -> None:
        fields = self._settings.fields
        if holds_details(file) and not (fields.texts or self._settings.is_scoring):
            found = read_details(file, by_id=bool(fields.id))
        else:
            names = text_fields(file, fields, is_alone=self._is_alone)
            keeps = self._settings.keeps_others
            found = read_answers(file, fields, names, "--text_field", has_systems=True, keeps_others=keeps)
        self._unseen = {field: flag for field, flag in self._unseen.items() if field not in file.fields_read}
        if not self.systems:
            self.inputs = _first_inputs(file, found, fields)
            #: The name for the winners' field.
            self.text_field = found.text_field or TEXT
        for answers in found.systems:
            self._add_system(answers, found, name)

    def _add_system(self, found: Answers, file: FileAnswers, file_name: str) -> None:
        settings, name = self._settings, found.part or file_name
        most = settings.most_records
        is_whole_pool = self._is_alone and not settings.is_scoring and found.part is None
        own_ids = found.likely_ids.get("id", ())
        if is_whole_pool and len(set(own_ids)) < len(own_ids):
            raise InputError(
                f"{found.origin} repeats its ids; --id_field id lets the records of one id compete"
            )
        if is_whole_pool and len(found.answers) > len(self.inputs.ids):
            most, name = sys.maxsize, ""
        ordered = in_order(found, self.inputs, most, repeats_agree=most == 1)
        if ordered.unknown:
            self.inputs.add(file.ids or (), file.written_ids or ())
            ordered = in_order(found, self.inputs, most, repeats_agree=most == 1)
        if ordered.repeated:
            advice = "" if found.part else "If it holds several systems, give --member_field. "
            advice += "" if settings.is_scoring else "For N samples an id, give --n_best N. "
            problem = f"{found.origin} repeats the id {shown(ordered.repeated)}"
            settings.refuse_unless_allowed(problem, self._outcome, advice)
        extras: dict[str, list[Extras]] = {}
        for key, own in zip(found.ids or self.inputs.ids, found.extras or (), strict=False):
            extras.setdefault(key, []).extend(own)
        self.systems.append(System(name, found.origin, ordered.answers, set(ordered.repeated), extras))


def _first_inputs(file: RecordFile, found: FileAnswers, fields: RecordFields) -> Inputs:
    if found.ids is None or found.written_ids is None:
        if fields.id:
            raise InputError(
                f"{file.name} has no header or key named {fields.id!r}; "
                "the first file gives the order, and so needs the ids"
            )
        first = found.systems[0]
        numbers: list[Any] = list(range(1, len(first.answers) + 1))
        return Inputs(file.name, list(map(str, numbers)), numbers, has_ids=False, likely_ids=first.likely_ids)
    inputs = Inputs(file.name, [], [])
    inputs.add(found.ids, found.written_ids)
    return inputs

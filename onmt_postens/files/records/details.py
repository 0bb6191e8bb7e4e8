"""A `--details` file among records: its members are the systems."""

import dataclasses
from collections import defaultdict

from onmt_postens.candidates import Candidate
from onmt_postens.errors import InputError
from onmt_postens.files.details import candidate_from
from onmt_postens.files.records.answers import Answers, FileAnswers
from onmt_postens.files.records.extras import Extras
from onmt_postens.files.records.record_file import Answer, RecordFile

#: Details keep a record's id under this key, whatever its name was.
_ID = "id"
_KEPT = [
    field.name for field in dataclasses.fields(Candidate) if field.name not in ("text", "member", "fields")
]


def holds_details(file: RecordFile) -> bool:
    return {"version", "winner", "candidates"} <= set(file.keys)


def read_details(file: RecordFile, *, by_id: bool) -> FileAnswers:
    file.read(["candidates", _ID])
    if by_id and _ID not in file.fields_read:
        raise InputError(f"{file.name} holds --details without ids; write it again with --id_field")
    lines = file.values("candidates")
    by_member: dict[str, list[list[Candidate]]] = defaultdict(lambda: [[] for _ in lines])
    for place, entries in enumerate(lines):
        try:
            if not isinstance(entries, list):
                raise InputError('has no list of "candidates"')
            for number, entry in enumerate(entries, 1):
                candidate = candidate_from(entry, number)
                by_member[candidate.member][place].append(candidate)
        except InputError as error:
            raise InputError(f"{file.name}, record {place + 1}: {error}") from None
    ids = file.labels(_ID) if by_id else None
    systems = []
    for member, own in by_member.items():
        answers: list[Answer] = [[each.text for each in line] or None for line in own]
        extras = [
            [Extras({name: getattr(each, name) for name in _KEPT}, {}) for each in line] for line in own
        ]
        systems.append(Answers(f"{file.name} ({member})", member, ids, answers, extras=extras))
    return FileAnswers(systems, None, ids, file.values(_ID) if by_id else None)

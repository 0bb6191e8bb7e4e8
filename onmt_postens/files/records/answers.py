"""What a file of records holds: the answers of one system or of several, or references, each under its id."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from onmt_postens.errors import first_few
from onmt_postens.files.columns import (
    ID_NAME,
    OUTPUT_NAME,
    SOURCE_NAME,
    first_no_system,
    is_no_system,
    no_system_error,
)
from onmt_postens.files.records.extras import Extras, finish_reason_paths, read_extras
from onmt_postens.files.records.fields import RecordFields
from onmt_postens.files.records.record_file import TEXT, Answer, RecordFile

#: Where ids repeat, the field that names a record's system, unless the user names another.
_MEMBER = "member"

log = logging.getLogger(__name__)


@dataclass
class Answers:
    """One system's, or one set of references, in the file's order."""

    #: What messages call them.
    origin: str
    #: The column or the member that tells them from the file's others, if it has any.
    part: str | None
    #: None where the records have none, and go by their order.
    ids: list[str] | None
    answers: list[Answer]
    #: Where there are no `ids`: the fields that could have served, with each record's value.
    likely_ids: dict[str, list[str]] = field(default_factory=dict)
    #: For each text of each answer, if any has them.
    extras: list[list[Extras]] | None = None


@dataclass
class FileAnswers:
    systems: list[Answers]
    #: The field of the texts, if there is only one.
    text_field: str | None
    #: Each record's id: as it is compared, and as the file has it.
    ids: list[str] | None
    written_ids: list[Any] | None


def read_answers(
    file: RecordFile,
    fields: RecordFields,
    names: Sequence[str],
    flag: str,
    *,
    has_systems: bool = False,
    keeps_others: bool = False,
) -> FileAnswers:
    """Those of the fields `names` that the file has. `flag` is how the user names them."""
    if file.is_plain:
        file.read([TEXT])
        return FileAnswers([Answers(file.name, None, None, file.answers(TEXT))], None, None, None)
    usual_member = _MEMBER if file.has(_MEMBER) else None
    member = (fields.member or usual_member) if has_systems and fields.id else None
    likely = (
        []
        if fields.id
        else [key for key in file.keys if ID_NAME.fullmatch(key) or SOURCE_NAME.fullmatch(key)]
    )
    reasons = [path for name in names for path in finish_reason_paths(name)] if has_systems else []
    file.read(
        [*names, *likely, *reasons, *filter(None, [fields.id, member])],
        {*names, fields.id or ""} if keeps_others else None,
    )
    found = file.fields_read
    if fields.id and fields.id not in found:
        raise file.lacks([fields.id], "--id_field")
    if not (texts := [name for name in names if name in found]):
        raise file.lacks(names, flag)
    ids = file.labels(fields.id) if fields.id else None
    # One reason cannot be that of several systems.
    reasons = finish_reason_paths(texts[0]) if has_systems and len(texts) == 1 else []
    systems = []
    for name in texts:
        origin, part = (f"{file.name} ({name})", name) if len(texts) > 1 else (file.name, None)
        answers = file.answers(name)
        systems.append(Answers(origin, part, ids, answers, extras=read_extras(file, answers, reasons)))
    has_members = len(texts) == 1 and member in found and member not in texts
    if ids and has_members and (fields.member or len(set(ids)) < len(ids)):
        systems = _by_member(systems[0], ids, file.labels(str(member)))
    likely_ids = {
        name.casefold(): [str(each).strip() for each in file.values(name)] for name in likely if name in found
    }
    for system in systems:
        system.likely_ids = likely_ids
    written_ids = file.values(fields.id) if fields.id else None
    return FileAnswers(systems, texts[0] if len(texts) == 1 else None, ids, written_ids)


def text_fields(file: RecordFile, fields: RecordFields, *, is_alone: bool) -> Sequence[str]:
    """The fields in which to look for systems' texts."""
    if fields.texts or file.is_plain:
        return fields.texts
    if file.keys[2:4] == [_MEMBER, "agreement"]:  # As `select` writes.
        return [file.keys[1]]
    others = other_fields(file, fields)
    if TEXT in others:
        return [TEXT]
    systems = [name for name in others if not is_no_system(name)]
    if len(others) > 1 and (len(systems) == 1 or not is_alone):
        systems = list(filter(OUTPUT_NAME.fullmatch, systems))
    if len(systems) == 1:
        return systems
    if not is_alone or not others:
        raise file.lacks([TEXT], "--text_field")
    if unfit := first_no_system(others):
        raise no_system_error(file.name, unfit, others)
    log.info("%s: reading %s as a system each; --text_field chooses", file.name, first_few(others, 12))
    return others


def other_fields(file: RecordFile, fields: RecordFields) -> list[str]:
    """Those that no flag names, and that are no ids."""
    return [key for key in file.keys if key not in fields.names and not ID_NAME.fullmatch(key)]


def _by_member(whole: Answers, ids: Sequence[str], members: Sequence[str]) -> list[Answers]:
    """In the order of their names, since the first may win a tie and the rows' order must not matter."""
    places = defaultdict(list)
    for place, member in enumerate(members):
        places[member].append(place)
    return [
        Answers(
            f"{whole.origin} ({member})",
            member,
            [ids[at] for at in own],
            [whole.answers[at] for at in own],
            extras=whole.extras and [whole.extras[at] for at in own],
        )
        for member, own in sorted(places.items())
    ]

"""What a record holds beside its text: fields that selection reads, and those that go out with the winner."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from onmt_postens.files.records.fields import Record
from onmt_postens.files.records.record_file import Answer, RecordFile, texts_of

_FINISH_REASONS = ("finish_reason", "stop_reason")


class Extras(NamedTuple):
    """Those of one text."""

    #: Further fields of its `Candidate`.
    candidate: dict[str, Any]
    #: The fields of its record that are neither the id nor a text.
    others: Record


def finish_reason_paths(text_field: str) -> list[str]:
    """A reason may stand beside the text or above it, as in `choices.0.finish_reason`. The nearest first."""
    parents = [text_field[: dot.end()] for dot in re.finditer(r"\.", text_field)]
    return [parent + name for parent in [*reversed(parents), ""] for name in _FINISH_REASONS]


def read_extras(
    file: RecordFile, answers: Sequence[Answer], reason_paths: Collection[str]
) -> list[list[Extras]] | None:
    """For each text of each record, once the file is read. None if there is nothing to keep."""
    columns = [file.values(path) for path in reason_paths if path in file.fields_read]
    if not columns and not any(file.other_fields):
        return None
    extras = []
    for place, answer in enumerate(answers):
        given = next((column[place] for column in columns if isinstance(column[place], str | list)), None)
        count = len(texts_of(answer))
        reasons = given if isinstance(given, list) and len(given) == count else [given] * count
        others = file.other_fields[place] if file.other_fields else {}
        extras.append([Extras(_candidate_fields(reason), others) for reason in reasons])
    return extras


def _candidate_fields(reason: object) -> dict[str, Any]:
    return {"finish_reason": reason} if reason and isinstance(reason, str) else {}

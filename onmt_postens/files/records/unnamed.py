"""Tells that a command's files are records, where no flag names a field."""

from collections.abc import Sequence

from onmt_postens.files import shapes
from onmt_postens.files.records.fields import RecordFields
from onmt_postens.files.streams import FilePath

_ID = "id"


def fields_shown(
    systems: Sequence[FilePath], references: Sequence[FilePath], source: FilePath | None, encoding: str | None
) -> RecordFields | None:
    """None if the files go by their lines. Records are joined by `id` if all of them have one."""
    heads = [shapes.peek(path, encoding) for path in (*systems, *references)]
    details = [head for head in heads[: len(systems)] if head.shape is shapes.CANDIDATES and _ID in head.keys]
    if not any(head.shape is shapes.RECORDS for head in heads) and len(details) < 2:
        return None
    others = heads[1:] + ([shapes.peek(source, encoding)] if source else [])
    with_fields = [*heads[:1], *(head for head in others if head.keys)]
    return RecordFields(_ID if all(map(_has_id, with_fields)) else None)


def _has_id(head: shapes.Head) -> bool:
    return _ID in (map(str.casefold, head.keys) if head.table else head.keys)

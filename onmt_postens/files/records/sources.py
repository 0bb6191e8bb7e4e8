"""The inputs of `translate`, where they are records: prompts with ids and line breaks."""

import itertools
import logging
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from onmt_postens.errors import InputError
from onmt_postens.files.columns import SOURCE_NAME
from onmt_postens.files.records.answers import other_fields, read_answers
from onmt_postens.files.records.fields import RecordFields
from onmt_postens.files.records.join import shown
from onmt_postens.files.records.record_file import TEXT, RecordFile
from onmt_postens.files.shapes import peek
from onmt_postens.files.streams import FilePath
from onmt_postens.files.texts import holds_source_records, read_sources, without_title

log = logging.getLogger(__name__)


class SourceRecords(NamedTuple):
    texts: list[str]
    #: As the file has them; None if it has none.
    ids: list[Any] | None


def source_texts(path: FilePath, encoding: str | None) -> Iterator[str]:
    """The sources that go with a pool's lines, in their file's order."""
    head = peek(path, encoding)
    if holds_source_records(head):
        return iter(read_source_records(path, RecordFields(), encoding).texts)
    return itertools.chain.from_iterable(without_title(head, read_sources(path, encoding)))


def read_source_records(path: FilePath, fields: RecordFields, encoding: str | None) -> SourceRecords:
    file = RecordFile(path, fields, encoding)
    if file.is_plain:
        raise InputError(
            f"{file.name} has no header or key named {[*fields.names, TEXT][0]!r}; is it plain text?"
        )
    names = [fields.source] if fields.source else other_fields(file, fields)
    if len(names) > 1:
        names = [name for name in names if name == TEXT or SOURCE_NAME.fullmatch(name)]
    if len(names) != 1:
        raise file.lacks([], "--src_field")
    if not fields.source:
        log.info("%s: reading the field %r; --src_field names another", file.name, names[0])
    found = read_answers(file, fields, names, "--src_field")
    if repeated := [key for key, count in Counter(found.ids).items() if count > 1]:
        raise InputError(f"{file.name} repeats the id {shown(repeated)}; give each input its own")
    texts = []
    for number, answer in enumerate(found.systems[0].answers, 1):
        if not isinstance(answer, str):
            raise InputError(f"{file.name}, record {number}: expected one text in {names[0]!r}")
        texts.append(answer)
    has_own_ids = not fields.id and "id" in file.fields_read and "id" not in names
    return SourceRecords(texts, file.values("id") if has_own_ids else found.written_ids)

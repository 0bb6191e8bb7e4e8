"""One file of records in any format, read into a list of values for each field."""

import itertools
import json
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from onmt_postens.errors import InputError, first_few
from onmt_postens.files import shapes
from onmt_postens.files.columns import ID_NAME
from onmt_postens.files.escapes import printable
from onmt_postens.files.lines import MAX_LINE_CHARACTERS, half_character, read_held_blocks
from onmt_postens.files.records.fields import Block, Record, RecordBlock, RecordFields, field_paths
from onmt_postens.files.records.json_records import json_records, starts_json
from onmt_postens.files.records.table_records import find_header, likeliest_header, table_records
from onmt_postens.files.streams import FilePath, display_name, suffix
from onmt_postens.files.texts import texts_in

#: What a system wrote for one input: a text, several, or nothing.
Answer = str | list[str] | None

#: The name that a text has unless the user gives another, and that of a plain file's lines.
TEXT = "text"
#: One for all records, to save memory.
_NOTHING: Record = {}


class RecordFile:
    """Its start is read at once, and the rest by `read`. A plain text file has a record for each line."""

    def __init__(self, path: FilePath, fields: RecordFields, encoding: str | None) -> None:
        self.path, self.name = path, display_name(path)
        self.is_plain = False
        lines = read_held_blocks(path, encoding)
        start, blocks = shapes.sampled(path, lines, wait=True)
        records = self._records(start, blocks, fields) if start.lines else iter(())
        if (head := next(records, None)) is None:
            raise InputError(f"{self.name} holds no records")
        self._blocks = itertools.chain(iter([head]), records)
        self._first = head.first
        self._columns: dict[str, list[Any]] = {}
        self.other_fields: list[Record] = []
        #: The first record's keys. pandas writes its index as a column without a name.
        self.keys = [key for key in self._first if key and not key.startswith("Unnamed: ")]

    def _records(
        self, head: shapes.Head, blocks: Iterator[list[str]], fields: RecordFields
    ) -> Iterator[Block]:
        sample = head.lines
        if starts_json(sample[0]) or head.suffix in shapes.JSON_SUFFIXES:
            return json_records(self.name, sample[0], blocks)
        is_table = head.suffix in ("csv", "tsv")
        own = head.keys or ([sample[0].strip(' "')] if is_table and head.shape is shapes.TITLED else [])
        named = find_header(sample, fields.names, fields.id) if fields.names else None
        if header := named or find_header(sample, list(filter(None, own)) or [TEXT], fields.id):
            return table_records(self.path, header, blocks)
        if is_table and (fields.names or head.table):
            wanted = fields.id or " or ".join(fields.names) or TEXT
            found = printable(first_few(likeliest_header(sample).names, 8))[:200]
            raise InputError(
                f"{self.name} has no header that names {wanted!r}; its columns seem to be {found}"
            )
        self.is_plain = True
        return (
            RecordBlock([{TEXT: line} for line in lines]) for lines in filter(None, texts_in(head, blocks))
        )

    def read(self, names: Sequence[str], others_than: Collection[str] | None = None) -> None:
        """Reads these fields of every record, and with `others_than` all the rest into `other_fields`."""
        columns: dict[str, list[Any]] = {name: [] for name in names}
        for block in self._blocks:
            for name, values in columns.items():
                values += block.values(name)
            if others_than is not None:
                self.other_fields += [each or _NOTHING for each in block.without(others_than)]
        self._columns = {name: own for name, own in columns.items() if any(each is not None for each in own)}
        if len(columns[names[0]]) == 1:
            self._refuse_whole_table(names[0])

    def _refuse_whole_table(self, name: str) -> None:
        """A lone record may be a table by columns, as pandas saves one, or a wrapper around the records."""
        record = self._first
        if any(ID_NAME.fullmatch(key) and isinstance(record[key], str | int | float) for key in record):
            return
        texts = record.get(re.split(r"[.\[]", name)[0])
        is_column = isinstance(texts, dict) and "0" in texts and "1" in texts
        is_wrapper = isinstance(texts, list) and len(texts) > 1 and all(map(_has_id, texts))
        has_columns = any(isinstance(value, dict | list) and len(value) > 1 for value in record.values())
        if is_column or is_wrapper or (has_columns and suffix(self.path) == "json"):
            raise InputError(
                f"{self.name} is one JSON object that holds a whole table; save an array of objects, "
                'as pandas does with orient="records", or name it .jsonl if it is one record'
            )

    @property
    def fields_read(self) -> list[str]:
        """Those that any record has."""
        return list(self._columns)

    def has(self, name: str) -> bool:
        """Whether the first record does."""
        return RecordBlock([self._first]).values(name) != [None]

    def lacks(self, names: Sequence[str], flag: str) -> InputError:
        found = printable(first_few(field_paths(self._first), 12))[:400]
        wanted = f"has no {' or '.join(map(repr, names))}" if names else "has several fields"
        return InputError(f"{self.name} {wanted}; give {flag} one of its fields: {found}")

    def values(self, name: str) -> list[Any]:
        return self._columns[name]

    def labels(self, name: str) -> list[str]:
        """Ids or members' names, spelled so that they are equal across formats: 7, 7.0 and "7"."""
        values = self._columns[name]
        kinds = set(map(type, values))
        if kinds == {int}:
            return list(map(str, values))
        if kinds != {str}:
            values = [
                self._text(int(each) if isinstance(each, float) and each.is_integer() else each, name, place)
                or ""
                for place, each in enumerate(values)
            ]
        labels = list(map(str.strip, values))
        joined = "\0".join([*labels, ""])
        if ".0\0" in joined:  # pandas writes whole numbers so in a column that once had a gap.
            labels = [re.sub(r"\A(-?\d+)\.0\Z", r"\1", label) for label in labels]
        if "\r" in joined or not joined.isascii():
            self._check_texts(enumerate(labels), name)
            labels = [unicodedata.normalize("NFC", label).replace("\r\n", "\n") for label in labels]
        if not all(labels):
            raise InputError(f"{self.name}, record {labels.index('') + 1}: has no {name!r}; give each one")
        return labels

    def answers(self, name: str) -> list[Answer]:
        values = self._columns[name]
        if set(map(type, values)) == {str}:
            if max(map(len, values)) > MAX_LINE_CHARACTERS or any(
                map(half_character, itertools.filterfalse(str.isascii, values))
            ):
                self._check_texts(enumerate(values), name)
            return values
        answers = [self._answer(value, name, place) for place, value in enumerate(values)]
        self._check_texts(((at, text) for at, each in enumerate(answers) for text in texts_of(each)), name)
        return answers

    def _answer(self, value: Any, name: str, place: int) -> Answer:
        if not isinstance(value, list):
            return self._text(value, name, place)
        texts = (self._text(item, name, place) for item in value)
        return [text for text in texts if text is not None] or None

    def _text(self, value: Any, name: str, place: int) -> str | None:
        """An answer may be a number. NaN is what pandas writes for none, and JSON has no Infinity."""
        if isinstance(value, dict | list):
            inner = printable(first_few(field_paths(value, name)))[:200]
            advice = f"name a field in it, such as {inner}" if isinstance(value, dict) else "expected a text"
            kind = "an object" if isinstance(value, dict) else "a list"
            raise InputError(f"{self.name}, record {place + 1}: found {kind} in {name!r}; {advice}")
        if value is None or (isinstance(value, float) and not math.isfinite(value)):
            return None
        return value if isinstance(value, str) else json.dumps(value)

    def _check_texts(self, texts: Iterable[tuple[int, str]], name: str) -> None:
        """Each comes with its record's place."""
        for place, text in texts:
            if len(text) > MAX_LINE_CHARACTERS:
                problem = f"is longer than the limit of {MAX_LINE_CHARACTERS:,} characters"
            elif not text.isascii() and (half := half_character(text)):
                problem = f"holds {half}, which is half of a character; remove it"
            else:
                continue
            raise InputError(f"{self.name}, record {place + 1}: {name!r} {problem}")


def _has_id(value: Any) -> bool:
    return isinstance(value, dict) and "id" in value


def texts_of(answer: Answer) -> list[str]:
    return [answer] if isinstance(answer, str) else answer or []

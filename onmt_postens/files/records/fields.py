"""The fields that the user names, and how one is found in a record."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

Record = dict[str, Any]


@dataclass(frozen=True)
class RecordFields:
    #: Without it, the files' records pair by their order.
    id: str | None = None
    #: A file holds a system for each of these that it has.
    texts: Sequence[str] = ()
    #: Names the system of each record, where a file has a record for each candidate.
    member: str | None = None
    references: Sequence[str] = ()
    source: str | None = None

    @property
    def names(self) -> list[str]:
        return [name for name in (self.id, *self.texts, self.member, *self.references, self.source) if name]


class Block(Protocol):
    """Some records of a file, and at least one."""

    @property
    def first(self) -> Record: ...

    def values(self, name: str) -> Sequence[Any]:
        """Each record's, or None where it has none."""

    def without(self, names: Collection[str]) -> list[Record]:
        """Each record's other fields."""


@dataclass(frozen=True)
class RecordBlock:
    records: Sequence[Record]

    @property
    def first(self) -> Record:
        return self.records[0]

    def values(self, name: str) -> list[Any]:
        """`name` is a key, or a path: `choices[0].text`, `choices.0.text`."""
        steps = re.findall(r"[^.\[\]]+", name)
        if steps == [name]:
            return [record.get(name) for record in self.records]
        return [record[name] if name in record else _nested(record, steps) for record in self.records]

    def without(self, names: Collection[str]) -> list[Record]:
        return [{key: record[key] for key in record if key not in names} for record in self.records]


def _nested(value: Any, steps: Sequence[str]) -> Any:
    """A list that the path gives no number for is followed through all its items."""
    for taken, step in enumerate(steps):
        if isinstance(value, dict):
            value = value.get(step)
        elif not isinstance(value, list):
            return None
        elif step.isdecimal():
            value = value[int(step)] if int(step) < len(value) else None
        else:
            rest = steps[taken + 1 :] if step == "*" else steps[taken:]
            found = (_nested(item, rest) for item in value)
            return [item for item in found if item is not None] or None
    return value


def field_paths(value: Any, path: str = "", depth: int = 8) -> list[str]:
    """The names that lead to a record's values, for messages."""
    if depth and isinstance(value, dict) and value:
        prefix = f"{path}." if path else ""
        return [found for key, item in value.items() for found in field_paths(item, prefix + key, depth - 1)]
    if depth and isinstance(value, list) and value and isinstance(value[0], dict):
        return field_paths(value[0], f"{path}.0", depth - 1)
    return [path]

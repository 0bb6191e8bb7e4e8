"""The fields that the user names, and how one is found in a record."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

Record = dict[str, Any]

_STEP = re.compile(r"[^.\[\]]+")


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
        if name != "content" and _STEP.findall(name) == [name]:
            return [record.get(name) for record in self.records]
        return [field_value(record, name) for record in self.records]

    def without(self, names: Collection[str]) -> list[Record]:
        return [{key: record[key] for key in record if key not in names} for record in self.records]


def field_value(record: Record, name: str) -> Any:
    """None if it is absent."""
    return _nested(record, [name] if name in record else _STEP.findall(name))


def _nested(value: Any, steps: Sequence[str]) -> Any:
    """A list that the path gives no number for is followed through all its items."""
    for taken, step in enumerate(steps):
        if isinstance(value, dict):
            value = value.get(step)
            if list(steps[taken + 1 :]) in ([], ["text"], ["*", "text"]) and _are_parts(step, value):
                return _joined_parts(value)
        elif not isinstance(value, list):
            return None
        elif step.isdecimal():
            value = value[int(step)] if int(step) < len(value) else None
        else:
            rest = steps[taken + 1 :] if step == "*" else steps[taken:]
            found = (_nested(item, rest) for item in value)
            return [item for item in found if item is not None] or None
    return value


def _are_parts(key: str, value: Any) -> bool:
    """Whether it is one reply in pieces, as Anthropic, OpenAI and Gemini give it."""
    if key not in ("content", "parts") or not (isinstance(value, list) and value):
        return False
    return all(isinstance(part, dict) and (key == "parts" or "type" in part) for part in value)


def _joined_parts(parts: Sequence[Record]) -> str | None:
    """Without the model's reasoning and its calls of tools."""
    spoken = [part for part in parts if part.get("type", "text") in ("text", "output_text")]
    texts = [part["text"] for part in spoken if isinstance(part.get("text"), str) and not part.get("thought")]
    return "".join(texts) if texts else None


def field_paths(value: Any, path: str = "", depth: int = 8) -> list[str]:
    """The names that lead to a record's values, for messages."""
    if depth and isinstance(value, dict) and value:
        prefix = f"{path}." if path else ""
        return [found for key, item in value.items() for found in field_paths(item, prefix + key, depth - 1)]
    if depth and isinstance(value, list) and value and isinstance(value[0], dict):
        return field_paths(value[0], f"{path}.0", depth - 1)
    return [path]

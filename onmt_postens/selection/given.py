"""Candidates in the shapes that Python callers have them, turned into lists."""

import dataclasses
import itertools
import reprlib
from collections.abc import ItemsView, Iterable, Mapping, Set
from typing import Any

from onmt_postens.candidates import Candidate
from onmt_postens.errors import InputError
from onmt_postens.files.details import candidate_from
from onmt_postens.selection.batch import Line, LineError


def candidate_lines(given: Iterable[Any]) -> list[Line]:
    """Each input's candidates as a list. A dict's values are the texts, and its keys their members."""
    kind = type(given).__name__
    if isinstance(given, Mapping | ItemsView):
        raise InputError(
            f"found a {kind}, whose keys may be members or inputs; for members give "
            "[dict(zip(d, texts)) for texts in zip(*d.values())], and for inputs d.values()"
        )
    if hasattr(given, "columns"):
        raise InputError(f'found a {kind}; with one column a member, give its .to_dict("records")')
    if not isinstance(given, Iterable):
        raise InputError(f"found a {kind}; expected a list with each input's candidates")
    lines = list(given)
    if set(map(type, lines)) <= {list, tuple} and set(map(type, itertools.chain.from_iterable(lines))) <= {
        str
    }:
        return lines
    if any(isinstance(line, Set) and not isinstance(line, ItemsView) for line in lines):
        raise InputError(
            "a set has no order and holds equal texts once, so they lose their votes; give a list"
        )
    for index, line in enumerate(lines):
        try:
            lines[index] = _line(line)
        except InputError as error:
            raise LineError(index, str(error)) from None
    return lines


def named_by_place(line: Line) -> list[Candidate]:
    """A candidate without a member is named by its place, from 1, as in files."""
    candidates = [each if isinstance(each, Candidate) else Candidate(each) for each in line]
    return [
        each if each.member else dataclasses.replace(each, member=str(place))
        for place, each in enumerate(candidates, 1)
    ]


def _line(line: Any) -> list[Any]:
    if isinstance(line, str | bytes | Candidate) or (isinstance(line, Mapping) and _is_candidate(line)):
        raise InputError("found one text; expected a list of candidates")
    if hasattr(line, "columns") or not isinstance(line, Iterable):
        raise InputError(f"found a {type(line).__name__}; expected a list or a dict of candidates")
    if isinstance(line, Mapping) and isinstance(line.get("candidates"), list):
        return _line(line["candidates"])
    # A pandas Series is no Mapping, and its index may be mere positions.
    pairs = list(line.items()) if hasattr(line, "items") else []
    if isinstance(line, Mapping) or (pairs and all(isinstance(key, str) for key, _ in pairs)):
        return [of_member(member, value, place) for place, (member, value) in enumerate(pairs, 1)]
    return [_item(item, place) for place, item in enumerate(line, 1)]


def _item(item: Any, place: int) -> Any:
    if isinstance(item, tuple | list):
        raise InputError(
            f"candidate {place} is the {type(item).__name__} {reprlib.repr(item)}; "
            "give dict(pairs) for members and their texts, or use select_many for many inputs"
        )
    if not isinstance(item, Mapping):
        return item
    if "text" in item:
        return candidate_from(dict(item), place)
    if len(item) == 1:
        [(member, value)] = item.items()
        return of_member(member, value, place)
    raise InputError(
        f'candidate {place} is a dict with the keys {reprlib.repr(list(item))}; it needs a "text". '
        "If each dict holds one input's texts by member, use select_many"
    )


def of_member(member: Any, value: Any, place: int) -> Candidate:
    if isinstance(value, Mapping) and "text" in value:
        value = candidate_from(dict(value), place)
    if isinstance(value, Candidate):
        return dataclasses.replace(value, member=str(member))
    if not isinstance(value, str):
        raise InputError(f"the member {member!r} has a {type(value).__name__}; expected one text")
    return Candidate(value, str(member))


def _is_candidate(line: Mapping[Any, Any]) -> bool:
    return "text" in line and "candidates" not in line

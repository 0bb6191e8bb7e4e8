"""From lined-up arguments to candidates, texts and numbers. Any other cell is refused by its place."""

import dataclasses
import logging
import math
import numbers
import os
import reprlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from onmt_postens.candidates import SCORE_FIELDS, Candidate, Candidates, Selection, member_order
from onmt_postens.errors import InputError, first_few
from onmt_postens.files.columns import REFERENCE_NAME, first_no_system
from onmt_postens.selection.given import candidate_lines, named_by_place, of_member
from onmt_postens.selection.grids import Grid, Run, is_frame, is_nested, run_of

#: The arguments that fill these fields of `Candidate`.
_FIELDS = {argument: field for field, argument in SCORE_FIELDS.items()}
#: `outside_scores={"qe": ...}` is the argument "outside_scores.qe".
OUTSIDE = "outside_scores"
_LONGEST_WORD = 30

log = logging.getLogger(__name__)


def number_arguments(options: dict[str, Any]) -> dict[str, Any]:
    """Takes those that give the candidates numbers out of `options`, for `lined_up`."""
    outside = options.pop(OUTSIDE, None)
    if not isinstance(outside, Mapping | None):
        raise InputError(
            f'{OUTSIDE}: found a {type(outside).__name__}; give a dict by name, such as {{"qe": table}}'
        )
    arguments = {name: given for name in _FIELDS if (given := options.pop(name, None)) is not None}
    return arguments | {f"{OUTSIDE}.{name}": table for name, table in (outside or {}).items()}


def candidates_of(grid: Grid, others: Mapping[str, Grid]) -> Candidates:
    """Each has a member's name, and the numbers that `number_arguments` put among `others`."""
    if "text" in grid.columns and {"id", "member", "system", "model"} & set(grid.columns):
        raise InputError(
            f"{grid.label} seems to have a row for each candidate; give its "
            '.groupby("id")["text"].agg(list), or its .pivot(index="id", columns="system", values="text")'
        )
    if grid.lines:
        lines = _given_by_line(grid.lines)
    else:
        columns = [_column_of_member(name, run) for name, run in grid.columns.items()]
        lines = list(map(list, zip(*columns, strict=True)))
    # A column that is given alone is meant, whatever its name.
    names = member_order(lines[:1])
    if len(names) > 1 and (odd := first_no_system(names)):
        raise InputError(f"{grid.label}: {odd!r} looks like no system's output; leave it out, or rename it")
    for label, other in others.items():
        if label in _FIELDS or label.startswith(f"{OUTSIDE}."):
            lines = [
                [_with_number(each, label, number) for each, number in zip(line, own.tolist(), strict=True)]
                for line, own in zip(lines, numbers_of(other, lines), strict=True)
            ]
    return lines


def texts_of(run: Run, *, may_miss: bool = False) -> list[str]:
    """With `may_miss`, None and NaN are blank."""
    return [
        value if type(value) is str else _text(value, run.place(index), may_miss)
        for index, value in enumerate(run.values)
    ]


def only_column(grid: Grid) -> Run:
    if len(grid.columns) != 1:
        raise InputError(f"{grid.label} has several entries a line; give one list or column")
    return grid.runs[0]


def reference_sets(grid: Grid) -> list[tuple[str, list[str]]]:
    """Each under its name for messages. A set is blank where a line has fewer references than others."""
    first = grid.lines.values[0] if grid.lines else grid.columns
    names = list(map(str, first)) if isinstance(first, Mapping) and is_nested(first) else []
    others = [name for name in names if not REFERENCE_NAME.fullmatch(name)]
    if len(names) > 1 and (odd := first_no_system(others)):
        raise InputError(f"{grid.label}: {odd!r} would count as a reference too; give the references alone")
    if not grid.lines:
        return [(run.label, texts_of(run, may_miss=True)) for run in grid.runs]
    lines = []
    for index, line in enumerate(grid.lines.values):
        own = run_of(grid.lines.place(index), line if is_nested(line) else [line])
        lines.append(
            [_text(value, own.place(place), may_miss=True) for place, value in enumerate(own.values)]
        )
    _warn_of_words(grid.label, lines)
    return [
        (f"reference {place + 1}", [line[place] if place < len(line) else "" for line in lines])
        for place in range(max(1, *map(len, lines)))
    ]


def numbers_of(grid: Grid, lines: Sequence[Sequence[Candidate]]) -> list[np.ndarray]:
    """For each line, one number a candidate, with NaN for the unrated. `lines` may be only the first."""
    if grid.lines:
        return [
            _line_numbers(run_of(grid.lines.place(index), given), line)
            for index, (given, line) in enumerate(zip(grid.lines.values, lines, strict=False))
        ]
    members = member_order(lines)
    if absent := [name for name in members if name not in grid.columns]:
        raise InputError(
            f"{grid.label} has no column for {first_few(absent)}; give one for each system, by its name"
        )
    runs = {name: grid.columns[name] for name in members}
    return [
        _by_member({name: (run, index) for name, run in runs.items()}, line)
        for index, line in enumerate(lines)
    ]


def is_missing(value: Any) -> bool:
    """None, NaN, or pandas' NA or NaT."""
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _text(value: Any, place: str, may_miss: bool = False) -> str:
    if isinstance(value, Candidate | Selection):
        value = value.text
    elif isinstance(value, Mapping) and not is_nested(value):
        value = value["text"]
    if isinstance(value, str):
        return str(value)
    if is_missing(value):
        if may_miss:
            return ""
        remedy = 'give "" for an empty text, as .fillna("") does, or drop the line'
    elif isinstance(value, numbers.Number):
        remedy = "leave the column out, or if it holds answers, read it as text (dtype=str)"
    elif isinstance(value, os.PathLike):
        remedy = "give the file's lines"
    else:
        remedy = "give one string"
    raise InputError(f"{place} is {reprlib.repr(value)}, which is no text; {remedy}")


def _column_of_member(name: str, run: Run) -> list[Candidate]:
    candidates = []
    for index, (value, text) in enumerate(zip(run.values, texts_of(run), strict=True)):
        try:
            candidates.append(of_member(name, value if isinstance(value, Candidate | Mapping) else text, 1))
        except InputError as error:
            raise InputError(f"{run.place(index)}: {error}") from None
    return candidates


def _given_by_line(run: Run) -> Candidates:
    for index, line in enumerate(run.values):
        if is_nested(line) and not is_frame(line):
            own = run_of(run.place(index), line)
            for place, value in enumerate(own.values):
                if not isinstance(value, str | Mapping) and not (own.ids and is_nested(value)):
                    _text(value, own.place(place))
    try:
        given = candidate_lines(run.values)
    except InputError as error:
        raise InputError(f"{run.label}, {error}") from None
    plain = [
        [each if isinstance(each, Candidate) else _text(each, run.label) for each in line] for line in given
    ]
    lines = [named_by_place(line) or [Candidate("")] for line in plain]
    _warn_of_words(run.label, [[each.text for each in line] for line in lines])
    return lines


def _warn_of_words(label: str, lines: Sequence[Sequence[str]]) -> None:
    """Some libraries take each text as a list of its words."""
    are_words = all(" " not in text and len(text) <= _LONGEST_WORD for line in lines for text in line)
    if are_words and len(set(map(len, lines))) > 1:
        log.warning(
            '%s: each word in its lists counts as a whole text; if they are tokens, " ".join them', label
        )


def _with_number(candidate: Candidate, label: str, number: float) -> Candidate:
    if math.isnan(number):
        return candidate
    if label in _FIELDS:
        return dataclasses.replace(candidate, **cast(Any, {_FIELDS[label]: number}))
    outside = {**(candidate.outside_scores or {}), label.removeprefix(f"{OUTSIDE}."): number}
    return dataclasses.replace(candidate, outside_scores=outside)


def _line_numbers(run: Run, line: Sequence[Candidate]) -> np.ndarray:
    """By member where the keys name them, and else by place."""
    cells = {str(key): (run, index) for index, key in enumerate(run.ids or ())}
    absent = [name for name in member_order([line]) if name not in cells]
    if absent and not any(isinstance(key, str) for key in run.ids or ()):
        return np.array(_numbers(run, len(line)))
    if absent:
        raise InputError(f"{run.label} has nothing for {first_few(absent)}; give None if it is not rated")
    return _by_member(cells, line)


def _by_member(cells: Mapping[str, tuple[Run, int]], line: Sequence[Candidate]) -> np.ndarray:
    """The cell of a member that has several candidates holds a list."""
    found = {}
    for member, count in Counter(each.member for each in line if each.member).items():
        run, index = cells[member]
        value = run.values[index]
        if is_nested(value):
            found[member] = _numbers(run_of(run.place(index), value), count)
        elif count == 1 or is_missing(value):
            found[member] = [_number(run, index)] * count
        else:
            raise InputError(
                f"{run.place(index)} is one number for {count} candidates; give a list of {count}"
            )
    return np.array([found[each.member].pop(0) if each.member else math.nan for each in line])


def _numbers(run: Run, count: int) -> list[float]:
    if len(run.values) != count:
        raise InputError(
            f"{run.label} has {len(run.values)} numbers for {count} candidates; give None for the unrated"
        )
    return [_number(run, index) for index in range(count)]


def _number(run: Run, index: int) -> float:
    value = run.values[index]
    if is_missing(value):
        return math.nan
    if isinstance(value, str | bytes) or not hasattr(value, "__float__") or is_nested(value):
        remedy = "give numbers, as .astype(float) does"
    elif math.isinf(value) and not run.label.startswith(tuple(_FIELDS)):
        remedy = "give a finite number, or None if it is not rated"
    else:
        return float(value)
    raise InputError(f"{run.place(index)} is {reprlib.repr(value)}; {remedy}")

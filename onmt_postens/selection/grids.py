"""Lines up a Python caller's arguments, whether they are lists, dicts, arrays or DataFrames.

There are two shapes: a table, which has a named column for each system, and a list for each line.
"""

import dataclasses
import logging
import os
import reprlib
from collections import Counter
from collections.abc import ItemsView, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

from onmt_postens.errors import InputError, first_few, mismatches

_BY_NAME = 'a dict or DataFrame with a name for each, such as {"first": [...], "second": [...]}'

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """The values of one list, Series or dict."""

    #: What messages call it.
    label: str
    values: list[Any]
    #: A Series' index, a dict's keys, or the "id" of each record.
    ids: list[Any] | None = None

    def place(self, index: int) -> str:
        return f"{self.label}[{index if self.ids is None else reprlib.repr(self.ids[index])}]"


@dataclass(frozen=True)
class Grid:
    """One argument. It has either named columns, or `lines`, whose values are each line's list or dict."""

    label: str
    columns: dict[str, Run] = dataclasses.field(default_factory=dict)
    lines: Run | None = None

    @property
    def runs(self) -> list[Run]:
        """Each has one value a line."""
        return [self.lines] if self.lines else list(self.columns.values())


def lined_up(arguments: Mapping[str, Any]) -> dict[str, Grid]:
    """Those that are not None, with their lines in one order. The first holds the candidates."""
    grids = [_read(label, given) for label, given in arguments.items() if given is not None]
    for grid in grids:
        # Most arguments that run the other way differ in length. These two may not.
        if isinstance(arguments[grid.label], Mapping):
            _refuse_ids_as_names(grid, grids)
        elif grid.label == "references" and grid.lines and grid.lines.ids is None:
            _refuse_whole_sets(grid.lines, grids[0])
    return _joined(grids)


def run_of(label: str, given: Any) -> Run:
    if isinstance(given, str | bytes | os.PathLike):
        raise InputError(
            f"{label}: found one {'string' if isinstance(given, str) else type(given).__name__}, "
            f"{reprlib.repr(given)}; give a list with an entry for each line, a DataFrame's column itself, "
            "or a file's lines"
        )
    if isinstance(given, Set | ItemsView):
        raise InputError(
            f"{label}: found a {type(given).__name__}; give a list in the lines' order, or a dict"
        )
    if not is_nested(given) and not isinstance(given, Mapping) or is_frame(given):
        raise InputError(f"{label}: found {reprlib.repr(given)}; expected a list with an entry for each line")
    if isinstance(given, Mapping):
        return Run(label, list(given.values()), list(given))
    values = given.tolist() if hasattr(given, "tolist") else list(given)
    if _is_series(given):
        return Run(label, values, list(given.index))
    return Run(
        label, values, [each["id"] for each in values] if values and all(map(_has_id, values)) else None
    )


def is_frame(given: Any) -> bool:
    return hasattr(given, "columns")


def is_nested(value: Any) -> bool:
    """Whether it holds several values. A dict with a "text" is one candidate."""
    if isinstance(value, str | bytes) or getattr(value, "ndim", None) == 0:
        return False
    if isinstance(value, Mapping):
        return "candidates" in value or not isinstance(value.get("text"), str)
    return isinstance(value, Iterable)


def _has_id(value: Any) -> bool:
    is_record = isinstance(value, Mapping) and ("text" in value or "candidates" in value)
    return is_record and isinstance(value.get("id"), str | int)


def _is_series(given: Any) -> bool:
    return hasattr(given, "items") and hasattr(given, "index")


def _read(label: str, given: Any) -> Grid:
    if is_frame(given):
        return _by_name(label, [(name, given[name]) for name in given.columns])
    run = run_of(label, given)
    if not run.values:
        raise InputError(f"{label} is empty; give an entry for each line")
    if not any(map(is_nested, run.values)):
        name = getattr(given, "name", None) if _is_series(given) else None
        return Grid(label, {name if isinstance(name, str) and name else label: run})
    # An iterator can be read only once.
    values = [list(each) if is_nested(each) and not hasattr(each, "__len__") else each for each in run.values]
    if isinstance(given, Mapping):
        return _by_name(label, list(zip(given, values, strict=True)))
    return Grid(label, lines=dataclasses.replace(run, values=values))


def _by_name(label: str, columns: Sequence[tuple[Any, Any]]) -> Grid:
    if not columns:
        raise InputError(f"{label} has no columns")
    for name, count in Counter(str(name) for name, _ in columns).items():
        if count > 1 or not name:
            raise InputError(f"{label} has {count} columns named {name!r}; give each a name of its own")
    return Grid(label, {str(name): run_of(f"{label}[{name!r}]", column) for name, column in columns})


def _refuse_ids_as_names(grid: Grid, grids: Sequence[Grid]) -> None:
    keys = [{str(key) for key in run.ids or ()} for other in grids if other is not grid for run in other.runs]
    if grid.label == "references":
        keys.append(set(grids[0].columns))
    if len(grid.columns) > 1 and set(grid.columns) in keys:
        raise InputError(
            f"{grid.label}: its keys {first_few(list(grid.columns))} seem to be the lines' ids, but would "
            "name columns; give a list with an entry for each line, such as [d[key] for key in ids]"
        )


def _refuse_whole_sets(references: Run, outputs: Grid) -> None:
    lengths = {len(each) if is_nested(each) else 1 for each in references.values}
    count, length = len(references.values), max(lengths)
    may_be_sets = length == len(outputs.runs[0].values) or (outputs.lines and length >= count)
    if len(lengths) == 1 and length > 1 and may_be_sets:
        raise InputError(
            f"references has {count} lists of {length}, so each may be a line's or a whole set; "
            f"give the sets as {_BY_NAME}"
        )


def _joined(grids: Sequence[Grid]) -> dict[str, Grid]:
    runs = [run for grid in grids for run in grid.runs]
    first = next((run for run in runs if run.ids is not None), runs[0])
    moved = [run for run in runs if run.ids is not None and run.ids != first.ids]
    ordered = {run.label: _in_order_of(first, run) for run in moved}
    for run in runs:
        if len(run.values) != len(runs[0].values):
            raise InputError(
                f"{runs[0].label} has {len(runs[0].values):,} lines, but {run.label} has "
                f"{len(run.values):,}; give each one entry a line. A list of lists has a list for each line; "
                f"give systems or sets of references as {_BY_NAME}"
            )
        if moved and run.ids is None:
            raise InputError(
                f"{first.label} and {moved[0].label} are in different orders, and {run.label} has no index "
                "to show which it follows; put all in one order"
            )
    if not first.values:
        raise InputError(f"{first.label} is empty; give an entry for each line")
    # An index that only counts may have been reset, and then means nothing.
    if moved and any(run.ids == list(range(len(run.values))) for run in runs):
        log.info(
            "%s and %s are in different orders, and were joined by index; to go by position, give lists",
            *(first.label, moved[0].label),
        )
    return {
        grid.label: Grid(
            grid.label,
            {name: ordered.get(run.label, run) for name, run in grid.columns.items()},
            grid.lines and ordered.get(grid.lines.label, grid.lines),
        )
        for grid in grids
    }


def _in_order_of(first: Run, run: Run) -> Run:
    wanted, own = Counter(first.ids), Counter(run.ids)
    remedy = "give both the same ids, or give lists to go by position"
    if problems := mismatches(
        ("lacks {}", [reprlib.repr(key) for key in wanted if key not in own]),
        ("also has {}", [reprlib.repr(key) for key in own if key not in wanted]),
    ):
        raise InputError(f"{run.label} has other ids than {first.label}: it {problems}; {remedy}")
    for each, counts in ((first, wanted), (run, own)):
        if repeated := [reprlib.repr(key) for key, count in counts.items() if count > 1]:
            raise InputError(
                f"{run.label} and {first.label} cannot be joined, since {each.label} repeats the ids "
                f"{first_few(repeated)}; {remedy}"
            )
    by_id = dict(zip(own, run.values, strict=True))
    return Run(run.label, [by_id[key] for key in wanted], first.ids)

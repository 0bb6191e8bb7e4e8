"""The reader of Python's values."""

from collections.abc import Mapping

from onmt_postens.candidates import member_order
from onmt_postens.errors import InputError
from onmt_postens.files.escapes import printable
from onmt_postens.files.pool import Pool, Ratings, Texts
from onmt_postens.selection.cells import (
    candidates_of,
    is_missing,
    numbers_of,
    only_column,
    reference_sets,
    texts_of,
)
from onmt_postens.selection.grids import Grid, Run


def value_pool(grids: Mapping[str, Grid]) -> Pool:
    """`grids` are a call's arguments, by name and lined up."""
    outputs, references = grids["outputs"], _references(grids)
    extras = _systems(grids["extra"]) if "extra" in grids else []
    documents = Texts("docs", _documents(only_column(grids["docs"]))) if "docs" in grids else None
    lines = candidates_of(outputs, grids)
    members = member_order(lines)
    if unfit := [each.name for each in extras if each.name in members]:
        raise InputError(f"extra: {unfit[0]!r} needs a name that no system of outputs has")
    ratings = Ratings("scores", lambda lines, _first: numbers_of(grids["scores"], lines))
    return Pool(
        blocks=lambda _named: iter([lines]),
        origins=[run.label for run in outputs.runs],
        place="outputs, line {}".format,
        sources=_sources(grids),
        references=references,
        extras=extras,
        documents=documents,
        ratings=ratings if "scores" in grids else None,
    )


def value_outputs(grids: Mapping[str, Grid]) -> Pool:
    """Systems that are scored and not selected from."""
    ids = next((run.ids for grid in grids.values() for run in grid.runs if run.ids), None)
    return Pool(
        extras=_systems(grids["outputs"]), sources=_sources(grids), references=_references(grids), ids=ids
    )


def _sources(grids: Mapping[str, Grid]) -> Texts | None:
    return Texts("sources", texts_of(only_column(grids["sources"]))) if "sources" in grids else None


def _references(grids: Mapping[str, Grid]) -> list[Texts]:
    sets = reference_sets(grids["references"]) if "references" in grids else []
    return [Texts(label, texts) for label, texts in sets]


def _systems(grid: Grid) -> list[Texts]:
    """Each system's texts. Of an n-best list, the top counts."""
    systems: dict[str, dict[int, str]] = {}
    lines = candidates_of(grid, {})
    for index, line in enumerate(lines):
        for each in sorted(line, key=lambda candidate: candidate.rank):
            systems.setdefault(each.member, {}).setdefault(index, each.text)
    systems.pop("", None)
    for name, texts in systems.items():
        if len(texts) < len(lines):
            place = grid.runs[0].place(min(set(range(len(lines))) - set(texts)))
            raise InputError(f"{place} has no text of the system {name!r}; each needs one on every line")
    if not systems:
        raise InputError(f"{grid.label} holds no text")
    return [Texts(printable(name), list(texts.values()), name) for name, texts in systems.items()]


def _documents(run: Run) -> list[str]:
    """Names may be numbers, or anything else."""
    for index, value in enumerate(run.values):
        if is_missing(value):
            raise InputError(f"{run.place(index)} is {value!r}; name its document")
    return list(map(str, run.values))

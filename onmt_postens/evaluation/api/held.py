"""A caller's arguments in the form in which the commands read their files."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onmt_postens.candidates import Candidates, member_order
from onmt_postens.errors import InputError
from onmt_postens.evaluation.alignment import NamedLines
from onmt_postens.evaluation.references import LabelledFiles
from onmt_postens.files.pool import Pool
from onmt_postens.files.streams import FilePath
from onmt_postens.selection.cells import candidates_of, is_missing, only_column, reference_sets, texts_of
from onmt_postens.selection.grids import Grid, Run


@dataclass(frozen=True)
class HeldPool(Pool):
    """In memory. Its paths, and those beside it, are only names for messages."""

    lines: Candidates = dataclasses.field(default_factory=list)
    beside: Mapping[Any, Sequence[str]] = dataclasses.field(default_factory=dict)

    def place(self, number: int) -> str:
        return f"outputs, line {number}"

    def lines_beside(self, path: FilePath) -> Iterator[str]:
        return iter(self.beside[path])

    def _own_blocks(self, *, named: bool) -> Iterator[Candidates]:
        yield self.lines


def held_files(grids: Mapping[str, Grid]) -> LabelledFiles:
    outputs = grids["outputs"]
    references = dict(reference_sets(grids["references"])) if "references" in grids else {}
    extras = dict(systems_of(grids["extra"])) if "extra" in grids else {}
    beside = {**references, **{f"{name}.extra": texts for name, texts in extras.items()}}
    if "sources" in grids:
        beside["sources"] = texts_of(only_column(grids["sources"]))
    if "docs" in grids:
        beside["docs"] = _documents(only_column(grids["docs"]))
    lines = candidates_of(outputs, grids)
    members = member_order(lines)
    # They are named as files are, after the last part of a path.
    if unfit := [name for name in extras if name in members or "/" in name]:
        raise InputError(f"extra: {unfit[0]!r} needs a name that no system of outputs has, without a slash")
    pool = HeldPool([run.label for run in outputs.runs], lines=lines, beside=beside)
    return LabelledFiles(
        pool,
        list(references),
        source="sources" if "sources" in grids else None,
        extras=[f"{name}.extra" for name in extras],
        documents="docs" if "docs" in grids else None,
    )


def systems_of(grid: Grid) -> list[NamedLines]:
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
    return [(name, list(texts.values())) for name, texts in systems.items()]


def _documents(run: Run) -> list[str]:
    """Names may be numbers, or anything else."""
    for index, value in enumerate(run.values):
        if is_missing(value):
            raise InputError(f"{run.place(index)} is {value!r}; name its document")
    return list(map(str, run.values))

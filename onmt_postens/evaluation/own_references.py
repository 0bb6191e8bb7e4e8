"""Keeps a reference from being taken for a system, as when `outputs/*.txt` catches it too.

Equal text alone is no sign of that, since a member may always be right.
"""

import logging
import os
import re
from collections.abc import Sequence

from onmt_postens.candidates import Candidate, member_order
from onmt_postens.evaluation.alignment import NamedLines
from onmt_postens.files.records.answers import other_fields
from onmt_postens.files.records.record_file import TEXT, RecordFile
from onmt_postens.files.records.systems import RecordSettings
from onmt_postens.files.streams import display_name, is_regular
from onmt_postens.scorers.tokens import clean
from onmt_postens.selection.grids import Grid

_USUAL_NAME = re.compile(r"(?i)(?<![a-z])(ref|reference|gold|target|tgt|label)s?(?![a-z])")

log = logging.getLogger(__name__)


def system_files(
    paths: Sequence[str], references: Sequence[str], records: RecordSettings | None
) -> list[str]:
    """`paths` without the references' own files, unless there are no others."""
    own = [
        path
        for path in filter(is_regular, paths)
        if any(is_regular(each) and os.path.samefile(path, each) for each in references)
        and not (records and _holds_outputs_too(path, records))
    ]
    if len(own) == len(paths):
        return list(paths)
    for path in own:
        _say_left_out(display_name(path))
    return [path for path in paths if path not in own]


def reference_members(lines: Sequence[Sequence[Candidate]], references: Sequence[NamedLines]) -> list[str]:
    """Those that have both a reference's name and its text, as in a table or in details; but never all."""
    members = member_order(lines)
    own = [
        member
        for member in members
        for name, texts in references
        if _is_named_as(member, name)
        and all(
            [clean(each.text).split() for each in line if each.member == member] == [clean(text).split()]
            for line, text in zip(lines, texts, strict=True)
        )
    ]
    if set(own) == set(members):
        return []
    for member in dict.fromkeys(own):
        _say_left_out(member)
    return own


def without_reference_columns(grids: dict[str, Grid]) -> dict[str, Grid]:
    """Python's arguments, where `outputs` is a whole table and `references` are some of its columns."""
    outputs, references = grids["outputs"].columns, grids.get("references", Grid("")).columns
    own = [name for name, run in references.items() if name in outputs and outputs[name].values == run.values]
    if len(own) == len(outputs):
        return grids
    for name in own:
        _say_left_out(name)
    kept = {name: run for name, run in outputs.items() if name not in own}
    return grids | {"outputs": Grid(grids["outputs"].label, kept)}


def _holds_outputs_too(path: str, records: RecordSettings) -> bool:
    fields = records.fields
    file = RecordFile(path, fields, records.encoding)
    has_texts = any(map(file.has, fields.texts or [TEXT]))
    return has_texts and bool(fields.references or set(other_fields(file, fields)) - {TEXT})


def _is_named_as(member: str, reference: str) -> bool:
    last = member.rpartition("/")[2]
    return bool(_USUAL_NAME.search(last)) or last == reference


def _say_left_out(name: str) -> None:
    log.info("%s is a reference, so it is left out of the systems", name)

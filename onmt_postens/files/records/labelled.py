"""Systems' records together with the references and the sources that have the same ids."""

import itertools
import logging
import os
import sys
from collections.abc import Sequence
from functools import cached_property

from onmt_postens.errors import InputError
from onmt_postens.files.columns import REFERENCE_NAME, SOURCE_NAME
from onmt_postens.files.lines import read_lines
from onmt_postens.files.pool import Texts
from onmt_postens.files.records.answers import Answers, other_fields, read_answers
from onmt_postens.files.records.join import Inputs, in_order, shown
from onmt_postens.files.records.json_records import starts_json
from onmt_postens.files.records.printed_lists import as_lists
from onmt_postens.files.records.record_file import TEXT, Answer, RecordFile, texts_of
from onmt_postens.files.records.systems import JoinedSystems, RecordSettings, System
from onmt_postens.files.records.table_records import find_header
from onmt_postens.files.streams import FilePath, display_name

_SCORE = "score"

log = logging.getLogger(__name__)


#: One set of references: what messages call it, and its answers in the inputs' order.
_References = tuple[str, Sequence[Answer]]


class LabelledRecords:
    """Nothing is read until something is asked for."""

    def __init__(
        self, paths: Sequence[FilePath], references: Sequence[FilePath], settings: RecordSettings
    ) -> None:
        self._paths, self._reference_paths, self.settings = paths, references, settings

    @property
    def joined(self) -> JoinedSystems:
        """If there are references, its inputs are those that have one."""
        return self._labelled[0]

    def references(self) -> list[Texts]:
        """As many as an input has at most. Where it has fewer, the rest are blank."""
        columns = []
        for origin, answers in self._labelled[1]:
            texts = list(map(texts_of, answers))
            for place in range(max(map(len, texts))):
                columns.append(Texts(origin, [own[place] if place < len(own) else "" for own in texts]))
        return columns

    def source(self, path: FilePath) -> Texts:
        name = self.settings.fields.source
        return self._one_text_each(self._read(path, [name] if name else [], "--src_field"))

    def other(self, path: FilePath) -> Texts:
        """Another output, or the documents' names."""
        return self._one_text_each(self._read(path, [], "--text_field"))

    def score_lines(self, path: FilePath, member: str) -> list[str]:
        """A member's scores, with a line for each input. The file may be records, or else such lines."""
        fields, encoding = self.settings.fields, self.settings.encoding
        lines = list(read_lines(path, encoding))
        sample = list(itertools.islice(filter(str.strip, lines), 10))
        if not (fields.id and sample):
            return lines
        inputs = self.joined.inputs
        if not (starts_json(sample[0]) or find_header(sample, [fields.id], fields.id)):
            folder = display_name(os.path.dirname(path))
            log.info("scores without ids, in %s, are taken in the order of %s", folder, inputs.origin)
            return lines
        file = RecordFile(path, fields, encoding)
        names = [_SCORE] if file.has(_SCORE) else other_fields(file, fields)
        if len(names) != 1:
            raise InputError(
                f"{file.name}: expected the scores in a field named {_SCORE!r}, or in its only other"
            )
        ordered = in_order(read_answers(file, fields, names, "--scores").systems[0], inputs, sys.maxsize)
        rows = ["\t".join(text or "NA" for text in texts_of(answer)) or "NA" for answer in ordered.answers]
        # A score where the member has no text would be taken for its next text's.
        texts = next((system.answers for system in self.joined.systems if system.name == member), rows)
        return ["NA" if text is None else row for row, text in zip(rows, texts, strict=True)]

    def _one_text_each(self, found: Sequence[Answers]) -> Texts:
        answers, _ = _once_each(found[0], self.joined.inputs)
        if missing := self.joined.inputs.lacking(answers):
            raise InputError(f"{found[0].origin} has no text for the id {shown(missing)}; each needs one")
        if any(len(texts_of(answer)) > 1 for answer in answers):
            raise InputError(f"{found[0].origin} has a list of texts for an input; name a field with one")
        return Texts(found[0].origin, [texts_of(answer)[0] for answer in answers])

    @cached_property
    def _labelled(self) -> tuple[JoinedSystems, list[_References]]:
        settings = self.settings
        joined, references = JoinedSystems(self._paths, settings), []
        for path in self._reference_paths:
            for found in self._read(path, settings.fields.references, "--ref_field"):
                answers, unknown = _once_each(found, joined.inputs)
                if unknown:
                    problem = f"no output has the id {shown(unknown)}, which {found.origin} has"
                    settings.refuse_unless_allowed(problem, "such a reference is left out")
                references.append((found.origin, answers))
        references = _with_lists_read(joined.systems, references)
        by_input = zip(*(answers for _, answers in references), strict=True)
        is_labelled = [any(answer is not None for answer in answers) for answers in by_input]
        if not all(is_labelled):
            missing = [
                key for key, labelled in zip(joined.inputs.ids, is_labelled, strict=True) if not labelled
            ]
            problem = f"{display_name(self._reference_paths[0])} has no reference for the id {shown(missing)}"
            settings.refuse_unless_allowed(problem, "such a line is left out")
            places = [place for place, labelled in enumerate(is_labelled) if labelled]
            joined.keep(places)
            references = [(origin, [own[at] for at in places]) for origin, own in references]
        return joined, references

    def _read(self, path: FilePath, names: Sequence[str], flag: str) -> list[Answers]:
        """The fields `names`, or else the one that the file plainly offers."""
        fields = self.settings.fields
        file = RecordFile(path, fields, self.settings.encoding)
        if not names and not file.is_plain:
            if os.path.realpath(path) in map(os.path.realpath, self._paths):
                raise file.lacks([], flag)
            usual = [name for name in fields.texts or [TEXT] if file.has(name)]
            role = {"--ref_field": REFERENCE_NAME, "--src_field": SOURCE_NAME}.get(flag)
            named = list(filter(role.fullmatch, other_fields(file, fields))) if role else []
            # Beside a "reference", a "text" may well be the source.
            names = (usual if fields.texts else []) or [*usual, *named] or other_fields(file, fields)
            if len(names) != 1:
                raise file.lacks([], flag)
            if len(file.keys) > 2:
                log.info("%s: reading the field %r; %s names another", file.name, names[0], flag)
        found = read_answers(file, fields, names, flag).systems
        if not file.is_plain and (absent := [name for name in names if name not in file.fields_read]):
            raise file.lacks(absent, flag)
        return found


def _with_lists_read(systems: Sequence[System], references: list[_References]) -> list[_References]:
    """Printed lists are several texts, unless the systems' task is to write lists."""
    outputs = [as_lists(system.answers) for system in systems]
    listed = [as_lists(answers) for _, answers in references]
    if any(outputs) and (any(listed) if references else len(systems) > 1):
        return references
    origins = [system.origin for system in systems] + [origin for origin, _ in references]
    for origin, lists in zip(origins, outputs + listed, strict=True):
        if lists:
            log.info("reading each cell of %s as a list of texts", origin)
    for system, lists in zip(systems, outputs, strict=True):
        system.answers = lists or system.answers
    return [(origin, lists or answers) for (origin, answers), lists in zip(references, listed, strict=True)]


def _once_each(found: Answers, inputs: Inputs) -> tuple[Sequence[Answer], list[str]]:
    """The answers in order, and the ids that no input has. A row for each candidate repeats its reference."""
    ordered = in_order(found, inputs, 1, repeats_agree=True)
    if ordered.repeated:
        raise InputError(
            f"{found.origin} repeats the id {shown(ordered.repeated)} with another text; keep one"
        )
    return ordered.answers, ordered.unknown

"""The reader of files whose line N all answer input N."""

import dataclasses
import itertools
import logging
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

from onmt_postens.candidates import Candidate
from onmt_postens.errors import InputError
from onmt_postens.files import tsv
from onmt_postens.files.details import parse_candidates
from onmt_postens.files.inputs import InputFiles
from onmt_postens.files.lines import (
    MAX_LINE_CHARACTERS,
    UnequalLengths,
    aligned_blocks,
    aligned_lines,
    length_without_blank_end,
    read_blocks,
    read_lines,
)
from onmt_postens.files.names import member_names
from onmt_postens.files.numbers import parse_number
from onmt_postens.files.pool import Lines, Pool, Texts
from onmt_postens.files.pool_file import PoolFile, has_host_scores
from onmt_postens.files.records.sources import source_texts
from onmt_postens.files.shapes import peek
from onmt_postens.files.streams import FilePath, display_name, is_regular
from onmt_postens.files.texts import read_texts
from onmt_postens.files.toolkits.formats import READERS, TOOLKIT_FORMATS, toolkit_of
from onmt_postens.files.toolkits.lists import Cell, first_text

log = logging.getLogger(__name__)

Row = tuple[Cell, ...]


def line_pool(files: InputFiles, blocks: Callable[[bool], Iterator[Lines]] | None = None) -> Pool:
    """`blocks` gives the candidates, where they are not in files of lines."""
    encoding, size = files.encoding, files.lines_per_input
    candidates = _CandidateFiles(files)

    def texts(path: FilePath, read: Callable[..., Iterator[str]], name: str = "") -> Texts:
        lines = (read_lines if files.format == "text" else read)(path, encoding)
        return Texts(display_name(path), lines, name or member_names([path])[0])

    def score_lines(path: FilePath, _member: str) -> Iterator[str]:
        return read_lines(path, encoding)

    lists = f" (in lists of {size})" if size > 1 else ""
    extras = zip(files.extras, files.extra_names, strict=True)
    return Pool(
        blocks=files.with_outside_scores(blocks or candidates.blocks, score_lines),
        origins=[display_name(path) + lists for path in files.paths],
        place=candidates.place,
        system_names=member_names(files.paths) if len(files.paths) > 1 else [],
        has_fixed_members=len(files.paths) > 1,
        is_as_given=files.format == "text",
        sources=texts(files.sources, source_texts) if files.sources else None,
        references=[texts(path, _output_texts) for path in files.references],
        extras=[texts(path, _output_texts, name) for path, name in extras],
        # Ids and columns belong in a document's name, so it is read as it is.
        documents=texts(files.documents, read_lines) if files.documents else None,
        ratings=files.read_ratings(score_lines),
    )


def line_outputs(files: InputFiles) -> Pool:
    """Each file as one system, which is scored and not selected from."""
    paths, is_as_given = [*files.paths, *files.references], files.format == "text"
    rows = aligned_lines(paths, files.encoding, None if is_as_given else read_texts)
    columns = list(zip(*rows, strict=True)) or [()] * len(paths)
    texts = [
        Texts(display_name(path), own, os.fspath(path)) for path, own in zip(paths, columns, strict=True)
    ]
    count = len(files.paths)
    sources = None
    if files.sources:
        read = read_lines if is_as_given else source_texts
        sources = Texts(display_name(files.sources), read(files.sources, files.encoding))
    return Pool(extras=texts[:count], sources=sources, references=texts[count:], is_as_given=is_as_given)


def _output_texts(path: FilePath, encoding: str | None) -> Iterator[str]:
    return itertools.chain.from_iterable(read_texts(path, encoding))


class _CandidateFiles:
    def __init__(self, given: InputFiles) -> None:
        self._given = given

    def place(self, number: int) -> str:
        given = self._given
        source = f"{display_name(given.paths[0])}, " if len(given.paths) == 1 else ""
        if (given.format or toolkit_of(peek(given.paths[0], given.encoding).lines)) in READERS:
            return f"{source}input {number}"
        return f"{source}line {(number - 1) * given.lines_per_input + 1}"

    def blocks(self, named: bool) -> Iterator[Lines]:
        given = self._given
        paths = given.aligned
        single = self._files_without_lists()
        is_alone = len(given.paths) == 1
        files = [
            PoolFile(
                given.format, is_alone=is_alone, n_best=given.lines_per_input, has_lists=path not in single
            )
            for path in given.paths
        ]
        readers = [file.read for file in files] + [read_blocks] * (len(paths) - len(files))
        reader = _RowReader(given, files, named or given.lines_per_input > 1)
        try:
            for rows in self._whole_inputs(aligned_blocks(paths, given.encoding, readers, first_text), files):
                yield reader.read(rows)
        except UnequalLengths as error:
            if any(file.is_padded for file in files):
                raise self._unequal_inputs(files, error.lengths) from None
            raise

    def _files_without_lists(self) -> list[FilePath]:
        """The plain files that have one line an input, beside the n-best lists of `-with_score`."""
        given = self._given
        size = given.lines_per_input
        if size == 1 or given.format or given.numbers:
            return []
        scored = [path for path in given.paths if has_host_scores(peek(path, given.encoding))]
        plain = [path for path in given.paths if path not in scored and is_regular(path)]
        plain = [path for path in plain if scored and not toolkit_of(peek(path, given.encoding).lines)]
        if not plain:
            return []
        listed = length_without_blank_end(read_lines(scored[0], given.encoding))
        single = []
        for path in plain:
            is_filled = bytes(bool(line.strip()) for line in read_lines(path, given.encoding))
            if len(is_filled.rstrip(b"\0")) * size <= listed and len(is_filled) < listed:
                log.info(
                    "reading %s as one line an input, since it is too short for lists", display_name(path)
                )
                single.append(path)
        return single

    def _unequal_inputs(self, files: Sequence[PoolFile], lengths: Sequence[int]) -> InputError:
        given = self._given
        size = given.lines_per_input
        counts = []
        for path, file, length in zip(given.paths, files, lengths, strict=False):
            if file.is_padded or size == 1:
                counts.append(f"{display_name(path)} has {math.ceil(length / size)}")
            else:
                counts.append(f"{display_name(path)} has {length / size:.10g} (in lists of --n_best {size})")
        return InputError(
            f"the files differ in their number of inputs: {', '.join(counts)}; "
            "look for one that was cut off, or is from another test set"
        )

    def _whole_inputs(self, blocks: Iterator[list[Row]], files: Sequence[PoolFile]) -> Iterator[list[Row]]:
        """Regroup the rows so that no input is split."""
        given = self._given
        held: list[Row] = []
        count = 0
        for rows in blocks:
            held += rows
            count += len(rows)
            ready = len(held)
            if all(file.format == "jsonl" for file in files):
                # A blank line is no JSON value: it stands for an input only if another line follows.
                while ready and not "".join(map(first_text, held[ready - 1])).strip():
                    ready -= 1
            ready -= ready % given.lines_per_input
            if ready:
                yield held[:ready]
                held = held[ready:]
        if any(first_text(cell).strip() for row in held for cell in row):
            name, n_best = display_name(given.paths[0]), given.lines_per_input
            raise InputError(f"{name} has {count} lines, which is not a multiple of --n_best {n_best}")


class _RowReader:
    """Turns rows of lines into candidates, and counts them so that errors can name the line."""

    def __init__(self, given: InputFiles, files: Sequence[PoolFile], named: bool) -> None:
        self._given = given
        self._files = files
        self._named = named
        self._names = member_names(given.paths)
        self._done = 0
        self._warned: set[str] = set()

    def read(self, rows: list[Row]) -> Lines:
        first = self._done + 1
        self._done += len(rows)
        size = self._given.lines_per_input
        # A list shares its member's vote, and moves the other members' places on the line.
        self._named = self._named or any(file.format in TOOLKIT_FORMATS for file in self._files)
        are_texts = all(file.format in ("text", None) for file in self._files)
        if are_texts and not self._named and not self._given.numbers and len(self._files) > 1:
            return cast(Lines, rows)
        is_one_table = [file.format for file in self._files] == ["tsv"]
        if is_one_table and not self._named and not self._given.numbers:
            lines = cast(list[str], [line for (line,) in rows])
            if all(map(str.strip, lines)) and max(map(len, lines)) <= MAX_LINE_CHARACTERS:
                return list(map(tsv.cells, lines))
        sizes = [1 if file.is_padded else size for file in self._files]
        inputs = []
        for start in range(0, len(rows), size):
            candidates: list[Candidate | str] = []
            for column, own_size in enumerate(sizes):
                for rank in range(own_size):
                    candidates += self._cell(rows[start + rank], column, rank, first + start + rank)
            inputs.append(candidates or [Candidate("")])
        return inputs

    def _cell(self, row: Row, column: int, rank: int, number: int) -> Sequence[Candidate | str]:
        """The candidates that one file has on one line."""
        kind = self._files[column].format or "text"
        name = self._names[column]
        if kind in TOOLKIT_FORMATS:
            return self._hypotheses(row, column, rank, number)
        line = cast(str, row[column])
        try:
            if kind != "text" and (self._given.numbers or self._given.lines_per_input > 1):
                raise InputError(f"is {kind}, but --n_best and files of scores go with plain text only")
            if kind == "text":
                found: Sequence[Candidate | str] = [line]
            elif kind == "tsv":
                found = tsv.cells(line)
            else:
                found = parse_candidates(line) if line.strip() else []
            if kind != "text" and not line.strip():
                self._warn_once(column, number, "a blank line counts as an input without candidates")
            if len(line) > MAX_LINE_CHARACTERS and max(map(_length, found), default=0) > MAX_LINE_CHARACTERS:
                raise InputError(f"a text is longer than the limit of {MAX_LINE_CHARACTERS:,} characters")
        except InputError as error:
            path = display_name(self._given.paths[column])
            hint = "\nIf it holds records, give --text_field." if kind == "jsonl" and number == 1 else ""
            raise InputError(f"{path}, line {number}: {error}{hint}") from None
        if kind == "text" and (self._named or self._given.numbers):
            return [Candidate(line, name, rank=rank, **self._numbers(row, column, number))]
        if not self._named:
            return found
        prefix = f"{name}/" if len(self._names) > 1 else ""
        members = self._files[column].members or range(1, len(found) + 1)
        return [_with_member(item, f"{prefix}{member}") for item, member in zip(found, members, strict=False)]

    def _hypotheses(self, row: Row, column: int, first_rank: int, number: int) -> list[Candidate]:
        line = row[column]
        name = self._names[column]
        if isinstance(line, str):  # A blank line at the start of a pipe.
            return [Candidate("", name, rank=first_rank)]
        found = [
            Candidate(text, name, log_prob, rank, length, search_score, sampled=is_sample)
            for rank, (text, search_score, log_prob, length, is_sample) in enumerate(line, first_rank)
        ]
        if not self._given.numbers:
            return found
        if self._files[column].format in READERS:
            raise InputError(
                f"{display_name(self._given.paths[column])} holds its own scores; "
                "--log_probs and --lm_scores go with plain text only"
            )
        return [dataclasses.replace(found[0], **self._numbers(row, column, number))]

    def _warn_once(self, column: int, number: int, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s, line %d: %s", display_name(self._given.paths[column]), number, message)

    def _numbers(self, row: Row, column: int, number: int) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for place, (field, paths) in enumerate(self._given.numbers.items(), 1):
            # A row holds every system's text, and then every system's number for each field in turn.
            text = first_text(row[place * len(paths) + column]).strip()
            if text or first_text(row[column]).strip():
                fields[field] = parse_number(text)
                if fields[field] is None:
                    raise InputError(
                        f"{display_name(paths[column])}, line {number}: found {text[:40]!r}; "
                        "expected one number, such as -4.25"
                    )
        return fields


def _length(item: Candidate | str) -> int:
    return len(item if isinstance(item, str) else item.text)


def _with_member(item: Candidate | str, name: str) -> Candidate:
    if isinstance(item, str):
        return Candidate(item, name)
    return item if item.member else dataclasses.replace(item, member=name)

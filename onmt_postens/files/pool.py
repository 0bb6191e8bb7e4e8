"""Each input's candidates, gathered from systems' output files."""

import dataclasses
import itertools
import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, cast

from onmt_postens.candidates import Candidate, Candidates
from onmt_postens.errors import InputError
from onmt_postens.files import tsv
from onmt_postens.files.details import parse_candidates
from onmt_postens.files.lines import (
    MAX_LINE_CHARACTERS,
    UnequalLengths,
    aligned_blocks,
    allow_open_files,
    length_without_blank_end,
    read_blocks,
    read_lines,
)
from onmt_postens.files.names import member_names
from onmt_postens.files.numbers import parse_number
from onmt_postens.files.outside_scores import with_outside_scores
from onmt_postens.files.pool_file import PoolFile, has_host_scores
from onmt_postens.files.records.sources import source_texts
from onmt_postens.files.score_folder import score_files
from onmt_postens.files.shapes import peek
from onmt_postens.files.streams import FilePath, display_name, is_regular
from onmt_postens.files.texts import read_texts
from onmt_postens.files.toolkits.formats import READERS, TOOLKIT_FORMATS, toolkit_of
from onmt_postens.files.toolkits.lists import NBest

log = logging.getLogger(__name__)

Row = tuple[str, ...]


class Beside(NamedTuple):
    """The files that go with a pool."""

    references: Sequence[FilePath] = ()
    source: FilePath | None = None
    extras: Sequence[FilePath] = ()
    documents: FilePath | None = None


@dataclasses.dataclass(frozen=True)
class Pool:
    """Files whose line N all answer input N."""

    paths: Sequence[FilePath]
    #: One of `pool_file.FORMATS`; None tells each file's from its suffix and its first lines.
    format: str | None = None
    #: How many consecutive lines answer one input, in each file that has no ids.
    lines_per_input: int = 1
    #: For a field of `Candidate`, a file of numbers that goes with each of `paths`.
    numbers: dict[str, Sequence[FilePath]] = dataclasses.field(default_factory=dict)
    encoding: str | None = None
    #: The file of the inputs themselves, if there is one.
    source: FilePath | None = None
    #: Folders that each give the candidates one of their `outside_scores`.
    outside_scores: Sequence[FilePath] = ()
    #: The file that names each input's document. Ids and columns belong there, so it is read as it is.
    documents: FilePath | None = None

    @property
    def files(self) -> list[FilePath]:
        """All that may be read: `paths`, then the files of numbers and those of outside scores."""
        return [*self._aligned_files, *itertools.chain.from_iterable(map(score_files, self.outside_scores))]

    @property
    def _aligned_files(self) -> list[FilePath]:
        return [*self.paths, *itertools.chain.from_iterable(self.numbers.values())]

    @property
    def system_names(self) -> list[str]:
        """Whose a bare text is, by its place on a line. Empty where only a named candidate can tell."""
        return member_names(self.paths) if len(self.paths) > 1 else []

    def place(self, number: int) -> str:
        """Where input `number` (from 1) begins, for messages."""
        source = f"{display_name(self.paths[0])}, " if len(self.paths) == 1 else ""
        if self.paths and (self.format or toolkit_of(peek(self.paths[0], self.encoding).lines)) in READERS:
            return f"{source}input {number}"
        return f"{source}line {(number - 1) * self.lines_per_input + 1}"

    def located(self, files: Beside) -> Beside:
        """What `lines_beside` takes for each. One file of records may hold several of them."""
        return files

    def lines_beside(self, path: FilePath) -> Iterator[str]:
        """The lines of the source, or the texts of a reference or another system."""
        if self.format == "text" or path == self.documents:
            return read_lines(path, self.encoding)
        if path == self.source:
            return source_texts(path, self.encoding)
        return itertools.chain.from_iterable(read_texts(path, self.encoding))

    def score_lines(self, path: FilePath, member: str) -> Iterable[str]:
        """The lines of a member's file in a folder of scores."""
        return read_lines(path, self.encoding)

    def blocks(self, *, named: bool) -> Iterator[Sequence[Sequence[Candidate | str]]]:
        """Stream the inputs' candidates, as many inputs at a time as are at hand.

        With `named`, each is a `Candidate` with a member's name. Otherwise a bare text may stay a string,
        which is much faster.
        """
        if not self.outside_scores:
            return self._own_blocks(named=named)
        allow_open_files(len(self.files))
        blocks = cast(Iterator[Candidates], self._own_blocks(named=True))
        return with_outside_scores(blocks, self.outside_scores, self.score_lines)

    def _own_blocks(self, *, named: bool) -> Iterator[Sequence[Sequence[Candidate | str]]]:
        paths = self._aligned_files
        single = self._files_without_lists()
        is_alone = len(self.paths) == 1
        files = [
            PoolFile(
                self.format, is_alone=is_alone, n_best=self.lines_per_input, has_lists=path not in single
            )
            for path in self.paths
        ]
        readers = [file.read for file in files] + [read_blocks] * (len(paths) - len(files))
        reader = _RowReader(self, files, named or self.lines_per_input > 1)
        try:
            for rows in self._whole_inputs(aligned_blocks(paths, self.encoding, readers), files):
                yield reader.read(rows)
        except UnequalLengths as error:
            if any(file.is_padded for file in files):
                raise self._unequal_inputs(files, error.lengths) from None
            raise

    def _files_without_lists(self) -> list[FilePath]:
        """The plain files that have one line an input, beside the n-best lists of `-with_score`."""
        size = self.lines_per_input
        if size == 1 or self.format or self.numbers:
            return []
        scored = [path for path in self.paths if has_host_scores(peek(path, self.encoding))]
        plain = [path for path in self.paths if path not in scored and is_regular(path)]
        plain = [path for path in plain if scored and not toolkit_of(peek(path, self.encoding).lines)]
        if not plain:
            return []
        listed = length_without_blank_end(read_lines(scored[0], self.encoding))
        single = []
        for path in plain:
            is_filled = bytes(bool(line.strip()) for line in read_lines(path, self.encoding))
            if len(is_filled.rstrip(b"\0")) * size <= listed and len(is_filled) < listed:
                log.info(
                    "reading %s as one line an input, since it is too short for lists", display_name(path)
                )
                single.append(path)
        return single

    def _unequal_inputs(self, files: Sequence[PoolFile], lengths: Sequence[int]) -> InputError:
        size = self.lines_per_input
        counts = []
        for path, file, length in zip(self.paths, files, lengths, strict=False):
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
        held: list[Row] = []
        count = 0
        for rows in blocks:
            held += rows
            count += len(rows)
            ready = len(held)
            if all(file.format == "jsonl" for file in files):
                # A blank line is no JSON value: it stands for an input only if another line follows.
                while ready and not "".join(held[ready - 1]).strip():
                    ready -= 1
            ready -= ready % self.lines_per_input
            if ready:
                yield held[:ready]
                held = held[ready:]
        if any(map(str.strip, itertools.chain.from_iterable(held))):
            name, n_best = display_name(self.paths[0]), self.lines_per_input
            raise InputError(f"{name} has {count} lines, which is not a multiple of --n_best {n_best}")


class _RowReader:
    """Turns rows of lines into candidates, and counts them so that errors can name the line."""

    def __init__(self, pool: Pool, files: Sequence[PoolFile], named: bool) -> None:
        self._pool = pool
        self._files = files
        self._named = named
        self._names = member_names(pool.paths)
        self._done = 0
        self._warned: set[str] = set()

    def read(self, rows: list[Row]) -> Sequence[Sequence[Candidate | str]]:
        first = self._done + 1
        self._done += len(rows)
        size = self._pool.lines_per_input
        # A list shares its member's vote, and moves the other members' places on the line.
        self._named = self._named or any(file.format in TOOLKIT_FORMATS for file in self._files)
        are_texts = all(file.format in ("text", None) for file in self._files)
        if are_texts and not self._named and not self._pool.numbers and len(self._files) > 1:
            return rows
        is_one_table = [file.format for file in self._files] == ["tsv"]
        if is_one_table and not self._named and not self._pool.numbers:
            lines = [line for (line,) in rows]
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
        line = row[column]
        kind = self._files[column].format or "text"
        name = self._names[column]
        if kind in TOOLKIT_FORMATS:
            return self._hypotheses(row, column, rank, number)
        try:
            if kind != "text" and (self._pool.numbers or self._pool.lines_per_input > 1):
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
            path = display_name(self._pool.paths[column])
            hint = "\nIf it holds records, give --text_field." if kind == "jsonl" and number == 1 else ""
            raise InputError(f"{path}, line {number}: {error}{hint}") from None
        if kind == "text" and (self._named or self._pool.numbers):
            return [Candidate(line, name, rank=rank, **self._numbers(row, column, number))]
        if not self._named:
            return found
        prefix = f"{name}/" if len(self._names) > 1 else ""
        members = self._files[column].members or range(1, len(found) + 1)
        return [_with_member(item, f"{prefix}{member}") for item, member in zip(found, members, strict=False)]

    def _hypotheses(self, row: Row, column: int, first_rank: int, number: int) -> list[Candidate]:
        line = row[column]
        name = self._names[column]
        if not isinstance(line, NBest):  # A blank line at the start of a pipe.
            return [Candidate("", name, rank=first_rank)]
        found = [
            Candidate(text, name, log_prob, rank, length, search_score, sampled=is_sample)
            for rank, (text, search_score, log_prob, length, is_sample) in enumerate(
                line.hypotheses, first_rank
            )
        ]
        if not self._pool.numbers:
            return found
        if self._files[column].format in READERS:
            raise InputError(
                f"{display_name(self._pool.paths[column])} holds its own scores; "
                "--log_probs and --lm_scores go with plain text only"
            )
        return [dataclasses.replace(found[0], **self._numbers(row, column, number))]

    def _warn_once(self, column: int, number: int, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s, line %d: %s", display_name(self._pool.paths[column]), number, message)

    def _numbers(self, row: Row, column: int, number: int) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for place, (field, paths) in enumerate(self._pool.numbers.items(), 1):
            # A row holds every system's text, and then every system's number for each field in turn.
            text = row[place * len(paths) + column].strip()
            if text or row[column].strip():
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

"""Each input's candidates, gathered from systems' output files."""

import dataclasses
import itertools
import logging
import math
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from onmt_postens.candidates import Candidate
from onmt_postens.errors import InputError
from onmt_postens.files.details import parse_candidates
from onmt_postens.files.lines import MAX_LINE_CHARACTERS, aligned_blocks
from onmt_postens.files.names import member_names
from onmt_postens.files.streams import FilePath, display_name

FORMATS = ("text", "jsonl", "tsv")
#: The longest line in the formats that hold many candidates on one.
MAX_RECORD_CHARACTERS = 16_000_000

_SUFFIX = re.compile(r"\.(jsonl|ndjson|json|tsv)(\.(gz|bz2|xz))?$", re.IGNORECASE)

log = logging.getLogger(__name__)

Row = tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Pool:
    """Files whose line N all answer input N."""

    paths: Sequence[FilePath]
    #: One of `FORMATS`; None tells each file's from its suffix and its first line.
    format: str | None = None
    #: How many consecutive lines of each file answer one input.
    lines_per_input: int = 1
    #: For a field of `Candidate`, a file of numbers that goes with each of `paths`.
    numbers: dict[str, Sequence[FilePath]] = dataclasses.field(default_factory=dict)
    encoding: str | None = None

    @property
    def files(self) -> list[FilePath]:
        """All that is read: `paths`, then the files of numbers."""
        return [*self.paths, *itertools.chain.from_iterable(self.numbers.values())]

    def place(self, number: int) -> str:
        """Where input `number` (from 1) begins, for messages."""
        source = f"{display_name(self.paths[0])}, " if len(self.paths) == 1 else ""
        return f"{source}line {(number - 1) * self.lines_per_input + 1}"

    def blocks(self, *, named: bool) -> Iterator[Sequence[Sequence[Candidate | str]]]:
        """Stream the inputs' candidates, as many inputs at a time as are at hand.

        With `named`, each is a `Candidate` with a member's name. Otherwise a bare text may stay a string,
        which is much faster.
        """
        declared = [self.format or _format_by_suffix(path) for path in self.paths]
        limits = [_line_limit(kind, alone=len(declared) == 1) for kind in declared]
        limits += [MAX_LINE_CHARACTERS for paths in self.numbers.values() for _ in paths]
        blocks = aligned_blocks(self.files, self.encoding, limits=limits)
        reader = None
        for rows in self._whole_inputs(blocks, declared):
            reader = reader or _RowReader(self, declared, named or self.lines_per_input > 1)
            yield reader.read(rows)

    def _whole_inputs(self, blocks: Iterator[list[Row]], formats: list[str | None]) -> Iterator[list[Row]]:
        """Regroup the rows so that no input is split, and fill in `formats` from the first that has text."""
        held: list[Row] = []
        count = 0
        for rows in blocks:
            held += rows
            count += len(rows)
            for column, kind in enumerate(formats):
                if kind is None:
                    first_text = next((row[column] for row in rows if row[column].strip()), None)
                    if first_text is not None:
                        formats[column] = _format_by_content(
                            self.paths[column], first_text, len(formats) == 1
                        )
            ready = len(held)
            if all(kind == "jsonl" for kind in formats):
                # A blank line is no JSON value: it stands for an input only if another line follows.
                while ready and not "".join(held[ready - 1]).strip():
                    ready -= 1
            ready -= ready % self.lines_per_input
            if ready:
                yield held[:ready]
                held = held[ready:]
        if any(map(str.strip, itertools.chain.from_iterable(held))):
            raise InputError(
                f"{display_name(self.paths[0])} has {count} lines, "
                f"which is not a multiple of --n_best {self.lines_per_input}"
            )


class _RowReader:
    """Turns rows of lines into candidates, and counts them so that errors can name the line."""

    def __init__(self, pool: Pool, formats: list[str | None], named: bool) -> None:
        self._pool = pool
        self._formats = formats
        self._named = named
        self._names = member_names(pool.paths)
        self._done = 0
        self._widths: dict[int, int] = {}
        self._warned: set[str] = set()

    def read(self, rows: list[Row]) -> Sequence[Sequence[Candidate | str]]:
        first = self._done + 1
        self._done += len(rows)
        size = self._pool.lines_per_input
        bare = not self._named and not self._pool.numbers and set(self._formats) <= {"text", None}
        if bare and size == 1 and len(self._formats) > 1:
            return rows
        inputs = []
        for start in range(0, len(rows), size):
            candidates: list[Candidate | str] = []
            for column in range(len(self._formats)):
                for rank in range(size):
                    candidates += self._cell(rows[start + rank], column, rank, first + start + rank)
            inputs.append(candidates or [Candidate("")])
        return inputs

    def _cell(self, row: Row, column: int, rank: int, number: int) -> Sequence[Candidate | str]:
        """The candidates that one file has on one line."""
        line = row[column]
        kind = self._formats[column] or "text"
        name = self._names[column]
        try:
            if kind != "text" and (self._pool.numbers or self._pool.lines_per_input > 1):
                raise InputError(f"is {kind}, but --n_best and files of scores go with plain text only")
            if kind == "text":
                found: Sequence[Candidate | str] = [line]
            elif kind == "tsv":
                found = self._columns(line, column, number)
            else:
                found = parse_candidates(line) if line.strip() else []
            if kind != "text" and not line.strip():
                self._warn_once(column, number, "a blank line counts as an input without candidates")
            if len(line) > MAX_LINE_CHARACTERS and max(map(_length, found), default=0) > MAX_LINE_CHARACTERS:
                raise InputError(f"a text is longer than the limit of {MAX_LINE_CHARACTERS:,} characters")
        except InputError as error:
            raise InputError(f"{display_name(self._pool.paths[column])}, line {number}: {error}") from None
        if kind == "text" and (self._named or self._pool.numbers):
            return [Candidate(line, name, rank=rank, **self._numbers(row, column, number))]
        if not self._named:
            return found
        prefix = f"{name}/" if len(self._names) > 1 else ""
        return [_with_member(item, f"{prefix}{place}") for place, item in enumerate(found, 1)]

    def _columns(self, line: str, column: int, number: int) -> list[str]:
        cells = line.split("\t")
        is_blank = len(cells) == 1 and not line.strip()
        if not is_blank and len(cells) != self._widths.setdefault(column, len(cells)):
            raise InputError(
                f"has {len(cells)} columns where earlier lines have {self._widths[column]}; "
                "remove any title, and any tab or line break inside a text, or use JSON Lines"
            )
        if '"' in line and any(len(cell) > 1 and cell[0] == cell[-1] == '"' for cell in cells):
            self._warn_once(column, number, "quotes around a text are kept; save the file without quoting")
        return cells

    def _warn_once(self, column: int, number: int, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s, line %d: %s", display_name(self._pool.paths[column]), number, message)

    def _numbers(self, row: Row, column: int, number: int) -> dict[str, Any]:
        fields = {}
        for place, (field, paths) in enumerate(self._pool.numbers.items(), 1):
            # A row holds every system's text, and then every system's number for each field in turn.
            text = row[place * len(paths) + column].strip()
            if text or row[column].strip():
                try:
                    fields[field] = float(text.replace("\u2212", "-"))
                except ValueError:
                    fields[field] = math.nan
                if math.isnan(fields[field]):
                    raise InputError(
                        f"{display_name(paths[column])}, line {number}: found {text[:40]!r}; "
                        "expected one number, such as -4.25"
                    )
        return fields


def _line_limit(kind: str | None, *, alone: bool) -> int:
    # A file of unknown format that comes alone may be a pipe, with no suffix to show that it holds records.
    holds_records = kind in ("jsonl", "tsv") or (kind is None and alone)
    return MAX_RECORD_CHARACTERS if holds_records else MAX_LINE_CHARACTERS


def _length(item: Candidate | str) -> int:
    return len(item if isinstance(item, str) else item.text)


def _with_member(item: Candidate | str, name: str) -> Candidate:
    if isinstance(item, str):
        return Candidate(item, name)
    return item if item.member else dataclasses.replace(item, member=name)


def _format_by_suffix(path: FilePath) -> str | None:
    match = _SUFFIX.search(os.fspath(path))
    if match is None:
        return None
    return "tsv" if match[1].lower() == "tsv" else "jsonl"


def _format_by_content(path: FilePath, line: str, alone: bool) -> str:
    """Systems do write brackets, so a list counts as JSON only where it could not be one system's text."""
    line = line.strip(" ")
    if line.startswith("{") and ('"candidates"' in line or (alone and re.match(r'{\s*("|$)', line))):
        return "jsonl"
    if alone and line.startswith("[") and (line == "[" or re.match(r'\[\s*(["{]|]$)', line)):
        return "jsonl"
    if alone and "\t" in line and not (path != "-" and os.path.isfile(path)):
        log.info("reading %s as one candidate a tab-separated column", display_name(path))
        return "tsv"
    return "text"

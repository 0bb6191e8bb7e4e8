"""Tables with one column a system, saved with or without a spreadsheet's quoting."""

import collections
import contextlib
import csv
import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence

from onmt_postens.errors import InputError
from onmt_postens.files.lines import Blocks
from onmt_postens.files.shapes import Head
from onmt_postens.files.streams import display_name, is_regular

#: For a table of one column.
NO_SEPARATOR = "\x1f"
#: Stands for a tab inside a cell while rows travel as lines. No text may hold it.
_INNER_TAB = "\0"
_BLOCK_ROWS = 4096

log = logging.getLogger(__name__)


def cells(row: str) -> list[str]:
    """The texts in one of `TableFile.rows`."""
    texts = row.split("\t")
    return [text.replace(_INNER_TAB, "\t") for text in texts] if _INNER_TAB in row else texts


def from_line(line: str, blocks: Iterator[list[str]]) -> tuple[int, Iterator[list[str]]]:
    """How many lines come before this one, and the blocks from it on."""
    before = 0
    while line not in (lines := next(blocks)):
        before += len(lines)
    place = lines.index(line)
    return before + place, itertools.chain([lines[place:]], blocks)


class TableFile:
    """Texts begin and end with quotes of their own, so a TSV's are undone only where it shows quoting."""

    def __init__(
        self, head: Head, blocks: Iterator[list[str]], separator: str, lines_before: int = 0
    ) -> None:
        self._name = display_name(head.path)
        self._is_regular = is_regular(head.path)
        self._separator, sample = separator, head.lines
        self._blocks = blocks
        self._waiting: collections.deque[str] = collections.deque()
        self._number = lines_before
        plain = [line.split(separator) for line in sample]
        ahead = self._ahead(wait=self._is_regular) if self._has_more() else ()
        rows = list(itertools.islice(_quoted_rows(ahead, separator), len(sample)))
        quoted = [row for row, _ in rows if row]
        # Quotes that open on one line and close on a later one may be the texts' own.
        fits_sample = _are_even(quoted) and rows[-1][1] >= len(sample)
        is_valid = fits_sample or (bool(quoted) and not _are_even(plain))
        self._width = len((quoted if is_valid else plain)[0]) if sample else None
        is_all_quoted = len(sample) > 2 and all(map(_is_in_quotes, itertools.chain(*plain)))
        is_uneven = any(len(row) != self._width for row in plain)
        shows_quoting = is_uneven or any(map(_doubles_quotes, sample))
        self._is_quoted = separator != "\t" or (fits_sample and (is_all_quoted or shows_quoting))
        if separator == "\t" and self._is_quoted and not shows_quoting:
            log.info("reading %s without the quotes that are around every cell", self._name)

    def header(self) -> list[str]:
        """Takes the first row as the columns' names."""
        names = [name.strip() for name in cells(self._next_row())] if self._has_more() else []
        if len(names) > 2 and not names[-1]:  # Some exports end every row with a tab.
            names[-1] = str(len(names))
        if not all(names) or len(set(names)) < len(names):
            raise InputError(f"{self._name}, line 1: a header needs a name of its own for each column")
        return names

    def rows(self) -> Blocks:
        """One string a row, for `cells`."""
        while self._has_more():
            rows: list[str] = []
            while self._waiting and len(rows) < _BLOCK_ROWS:
                rows.append(self._next_row())
            yield rows

    def _has_more(self) -> bool:
        if not self._waiting:
            self._waiting.extend(next(self._blocks, []))
        return bool(self._waiting)

    def _next_row(self) -> str:
        number = self._number + 1
        row = self._waiting[0]
        if '"' not in row and row.count(self._separator) + 1 == self._width:  # Most rows skip the rest.
            self._number = number
            return self._with_tabs(self._waiting.popleft())
        may_be_quoted = row.startswith('"') or f'{self._separator}"' in row
        row, line_count = (may_be_quoted and self._unquoted(row)) or (self._with_tabs(row), 1)
        for _ in range(line_count):
            self._waiting.popleft()
        self._number += line_count
        width = row.count("\t") + 1
        if width > 1 or row.strip():
            self._width = self._width or width
            if width != self._width:
                raise InputError(
                    f"{self._name}, line {number}: has {width} columns where other lines have {self._width}; "
                    "remove any title, and put a text that holds a separator or a line break in quotes"
                )
        return row

    def _with_tabs(self, line: str) -> str:
        return (
            line if self._separator == "\t" else line.replace("\t", _INNER_TAB).replace(self._separator, "\t")
        )

    def _unquoted(self, line: str) -> tuple[str, int] | None:
        """The row that begins with this line, and how many lines it takes. None if the quotes are text."""
        # A pipe's writer may wait for the answer to a line that is whole.
        wait = self._is_regular or self._is_quoted or line.count("\t") + 1 != self._width
        row, line_count = next(_quoted_rows(self._ahead(wait=wait), self._separator), ([], 0))
        if len(row) != self._width:
            return None
        lines = list(itertools.islice(self._waiting, line_count))
        is_uneven = any(each.count("\t") + 1 != self._width for each in lines)
        self._is_quoted = self._is_quoted or is_uneven or _doubles_quotes(line)
        if self._is_quoted:
            return "\t".join(cell.replace("\t", _INNER_TAB) for cell in row), line_count
        return None

    def _ahead(self, *, wait: bool) -> Iterator[str]:
        """The lines from the next on, which stay waiting."""
        yield from self._waiting
        if wait:
            for lines in self._blocks:
                self._waiting.extend(lines)
                yield from lines


def _quoted_rows(lines: Iterable[str], separator: str) -> Iterator[tuple[list[str], int]]:
    """Rows as spreadsheets write them, each with its last line's number, up to the first that is not so."""
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, strict=True)
    with contextlib.suppress(csv.Error):
        for row in reader:
            yield row, reader.line_num


def _are_even(rows: Sequence[Sequence[str]]) -> bool:
    return len(set(map(len, rows))) == 1


def _is_in_quotes(cell: str) -> bool:
    return len(cell) > 1 and cell[0] == cell[-1] == '"'


def _doubles_quotes(line: str) -> bool:
    return any(_is_in_quotes(cell) and cell.count('""') > (cell == '""') for cell in line.split("\t"))

"""Records from CSV and TSV, whose header names their fields."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from onmt_postens.errors import InputError
from onmt_postens.files import tsv
from onmt_postens.files.headers import HEADER_WITHIN
from onmt_postens.files.lines import MAX_RECORD_CHARACTERS
from onmt_postens.files.records.fields import Record
from onmt_postens.files.shapes import sampled
from onmt_postens.files.streams import FilePath, display_name, suffix

#: More rows at once would set off the garbage collector, which walks through all that has been read.
_BLOCK_ROWS = 200
#: A spreadsheet takes a cell that begins so for a formula, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*\s*(?!-?\d+(\.\d+)?\Z)[=+@-]")

Rows = list[list[str]]


class Header(NamedTuple):
    line: str
    separator: str
    names: list[str]


def guarded(cell: str) -> str:
    """The cell with an apostrophe before it, if a spreadsheet would run it. Reading takes that off again."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def find_header(sample: Sequence[str], wanted: Collection[str], needed: str | None) -> Header | None:
    """The first of these lines that names the most wanted fields, since a title may name one too."""
    headers = [each._replace(names=_spelled_as(wanted, each.names)) for each in _headers(sample)]
    headers = [each for each in headers if set(each.names) & ({needed} if needed else set(wanted))]
    return max(headers, key=lambda header: len(set(header.names) & set(wanted)), default=None)


def _spelled_as(wanted: Collection[str], names: Sequence[str]) -> list[str]:
    """A name matches in any case, unless another matches exactly."""
    spellings = {name.casefold(): name for name in wanted if name not in names}
    return [name if name in wanted else spellings.get(name.casefold(), name) for name in names]


def likeliest_header(sample: Sequence[str]) -> Header:
    return max(_headers(sample[:3]), key=lambda header: sum(map(bool, header.names)))


def _headers(sample: Sequence[str]) -> Iterator[Header]:
    """Each line, split by each separator that it holds."""
    for line in sample[:HEADER_WITHIN]:
        start = line[:100_000].replace("\r", " ")
        for separator in [each for each in "\t;," if each in line] or ",":
            names = next(csv.reader([start], delimiter=separator, skipinitialspace=True))
            yield Header(line, separator, [_unguarded(name.strip()) for name in names])


@dataclass(frozen=True)
class TableBlock:
    """It is kept by columns, since a dict for each row would take as long as the parsing."""

    columns: dict[str, Sequence[str]]

    @property
    def first(self) -> Record:
        return {name: _unguarded(cells[0]) for name, cells in self.columns.items()}

    def values(self, name: str) -> Sequence[str | None]:
        if name not in self.columns:
            return [None] * len(next(iter(self.columns.values())))
        cells = self.columns[name]
        return list(map(_unguarded, cells)) if "\0'" in "\0".join(["", *cells]) else cells

    def without(self, names: Collection[str]) -> list[Record]:
        columns = {name: self.values(name) for name in self.columns if name and name not in names}
        return [{name: own[row] for name, own in columns.items()} for row in range(len(self.values("")))]


def table_records(path: FilePath, header: Header, blocks: Iterator[list[str]]) -> Iterator[TableBlock]:
    names = header.names
    if repeated := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
        raise InputError(f"{display_name(path)} has two columns named {repeated[0]!r}; rename one")
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARACTERS))
    before, blocks = tsv.from_line(header.line, blocks)
    # Scripts write TSV with no quoting, and then a text's own quotes must stay.
    is_lone_column = len(names) == 1 and suffix(path) != "csv"
    may_be_unquoted = (header.separator == "\t" or is_lone_column) and '"' not in header.line
    header_row: list[str] = []
    read_rows = (
        _tsv_rows(path, blocks, before) if may_be_unquoted else _csv_rows(path, header, blocks, before)
    )
    if len(names) == 1:
        read_rows = _with_empty_cells(read_rows)
    for rows in filter(None, (list(filter(None, rows)) for rows in read_rows)):
        header_row = header_row or rows[0]
        first_cells = [row[0].strip() for row in rows]
        if "" in first_cells or header_row[0].strip() in first_cells:
            # Joining files with `cat` repeats the header. A lone column's empty cell is a text.
            rows = [row for row in rows if row != header_row and (len(names) == 1 or "".join(row).strip())]
        if rows:
            yield TableBlock(dict(zip(names, itertools.zip_longest(*rows, fillvalue=""), strict=False)))


def _tsv_rows(path: FilePath, blocks: Iterator[list[str]], before: int) -> Iterator[Rows]:
    head, blocks = sampled(path, (lines for lines in blocks), wait=True)
    for rows in tsv.TableFile(head, blocks, "\t", before).rows():
        yield [tsv.cells(row) if row.strip() else [] for row in rows]


def _csv_rows(path: FilePath, header: Header, blocks: Iterator[list[str]], before: int) -> Iterator[Rows]:
    lines = itertools.chain.from_iterable(io.StringIO("\n".join([*block, ""])) for block in blocks)
    is_spaced = f"{header.separator} " in header.line
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=is_spaced, strict=True)

    def refusal(problem: object, first_line: int, earlier: Rows) -> InputError:
        line = first_line + sum(1 + "".join(row).count("\n") for row in earlier)
        advice = (
            "a text that holds a separator, a quote or a line break must be in quotes, with its own doubled"
        )
        return InputError(f"{display_name(path)}, line {line}: {problem}; {advice}")

    width = len(header.names)
    while True:
        first_line = before + reader.line_num + 1
        rows: Rows = []
        try:
            rows += itertools.islice(reader, _BLOCK_ROWS)  # An error leaves the rows before it.
        except csv.Error as error:
            if "new-line character" in str(error):
                raise InputError(
                    f"{display_name(path)} has a CR with no LF outside quotes, as in a Macintosh CSV; "
                    'save it as "CSV UTF-8"'
                ) from None
            problem = "a quote that never closes" if "end of data" in str(error) else error
            raise refusal(problem, first_line, rows) from None
        if not rows:
            return
        if set(map(len, rows)) != {width}:
            for place, row in enumerate(rows):
                if any(row[width:]) or (len(row) < width and "".join(row).strip()):
                    found = "1 cell" if len(row) == 1 else f"{len(row)} cells"
                    raise refusal(f"{found}, where the header has {width}", first_line, rows[:place])
            rows = [row for row in rows if len(row) >= width or width == 1]
        yield rows


def _with_empty_cells(blocks: Iterator[Rows]) -> Iterator[Rows]:
    """A spreadsheet saves a lone column's empty cell as a blank line. Those at the end are no cells."""
    held: Rows = []
    for rows in blocks:
        held += rows
        end = max((number for number, row in enumerate(held, 1) if row), default=0)
        yield [row or [""] for row in held[:end]]
        held = held[end:]


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell

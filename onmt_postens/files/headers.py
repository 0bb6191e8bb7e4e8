"""Finds a table's separator and header in a file's first lines."""

import csv
import enum
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from onmt_postens.files.columns import ID_NAME, OUTPUT_NAME, are_numbers, are_sentences, is_column_name

SEPARATORS = {"tsv": "\t", "csv": ","}
#: The header may come after so many lines of a title, less one.
HEADER_WITHIN = 10

_SHORT_NAME = re.compile(r"[\w(][\w./:()+\[\]-]*( [\w.()+-]+){0,2}(?<!\.)")
#: No text is just this, even in a list of words.
_JARGON = re.compile(r"pred(iction)?s?|hyps?|(sys|system|model|generated)_\w+", re.IGNORECASE)
#: Above sentences these are titles too. Other names, such as gold, google or M25, may be short answers.
_SURE_TITLE = re.compile(
    rf"{OUTPUT_NAME.pattern}|ref(erence)?s?_?\d*|[a-z][a-z/]+[-_]?\d[\w.-]*", re.IGNORECASE
)


class Evidence(enum.IntEnum):
    """That a row is a header."""

    NONE = 0
    #: It could as well be data.
    WEAK = 1
    STRONG = 2


class Table(NamedTuple):
    separator: str
    #: The first line after any title.
    first_line: str
    #: That line's cells, and the rows below it.
    names: list[str]
    below: list[list[str]]
    evidence: Evidence

    @property
    def is_even(self) -> bool:
        # The last row may be cut off inside a cell that has line breaks.
        return all(len(row) == len(self.names) for row in self.below[:-1] or self.below)


def table_in(lines: Sequence[str], suffix: str) -> Table | None:
    """The table of several columns that these lines make. Without a table's suffix it needs a sure header."""
    tables = [split_by(each, lines) for each in "\t;," if any(each in line for line in lines[:HEADER_WITHIN])]
    tables = [table for table in tables if _is_credible(table, suffix)]
    return max(tables, key=lambda table: (table.evidence, table.is_even), default=None)


def _is_credible(table: Table, suffix: str) -> bool:
    if table.separator == "\t" and suffix == "tsv":
        return True
    if len(table.names) < 2:
        return False
    # In prose a space follows each mark, and only numbers hold a comma without one.
    is_tight = table.separator == "\t" or bool(
        re.search(rf"{table.separator}(?!\s|$|\d{{3}}\b)", table.first_line)
    )
    if table.evidence is Evidence.STRONG:
        return suffix in SEPARATORS or (is_tight and table.is_even and bool(table.below))
    return suffix in SEPARATORS and is_tight and (table.is_even or table.separator == "\t")


def split_by(separator: str, lines: Sequence[str]) -> Table:
    """A title is told by the header after it, which has more cells."""
    rows = _rows(lines, separator)
    filled = [sum(bool(cell.strip()) for cell in row) for _, row in rows]
    tables = []
    for place, (line, row) in enumerate(rows[:HEADER_WITHIN]):
        if not place or filled[place] > max(1, *filled[:place]):
            names, below = [cell.strip().strip('"') for cell in row], [row for _, row in rows[place + 1 :]]
            evidence = _header_evidence(names, below) if filled[place] > 1 or not names[0] else Evidence.NONE
            if not place or evidence is Evidence.STRONG or (evidence and max(filled[:place]) < 2):
                tables.append(Table(separator, line, names, below, evidence))
    return max(tables, key=lambda table: (table.evidence, len(table.names) * bool(table.evidence)))


def _rows(lines: Sequence[str], separator: str) -> list[tuple[str, list[str]]]:
    """Each with its first line."""
    ended = (f"{line}\n" for line in lines)
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=separator == "\t")
    rows, start = [], 0
    try:
        for row in reader:
            rows.append((lines[start], row))
            start = reader.line_num
    except csv.Error:  # Quotes that are the texts' own, a very long cell, or a stray CR.
        rows += [(line, line.split(separator)) for line in lines[start:]]
    return rows


def _header_evidence(row: Sequence[str], below: Sequence[Sequence[str]]) -> Evidence:
    if list(row[2:4]) == ["member", "agreement"]:  # As `select` writes.
        return Evidence.STRONG
    names = list(filter(None, row))
    if not names or len(set(names)) < len(names) or not all(map(_SHORT_NAME.fullmatch, names)):
        return Evidence.NONE
    cells = [cell.strip() for cell in itertools.chain(*below) if cell.strip()]
    known = sum(map(is_column_name, names))
    if 2 * sum(map(is_column_name, cells)) > len(cells):
        return Evidence.NONE
    # Files' names, such as 00 or beam-lp, are no sentences and no words.
    are_labels = are_sentences(cells) and all(" " not in name for name in names)
    if are_numbers(names):
        return Evidence.WEAK if cells and are_labels else Evidence.NONE
    is_unlike = bool(cells) and (are_sentences(cells) or are_numbers(cells))
    is_lettered = sum(len(name) == 1 and name.isascii() for name in names) + known == len(names)
    has_ids = any(ID_NAME.fullmatch(name) and " " not in name for name in names)
    if has_ids or known == len(names) or (is_unlike and (2 * known > len(names) or is_lettered)):
        return Evidence.STRONG
    # Candidates for one input tend to begin alike, or to share a word.
    starts = Counter(start for name in names for start in {word[:4] for word in name.casefold().split()})
    marked = [bool(re.search(r"_|[A-Za-z]-?\d|\w-\w", name)) for name in names]
    is_marked = all(marked) or (are_labels and any(marked))
    if 2 * known > len(names) or (is_unlike and (known or is_marked or max(starts.values()) == 1)):
        return Evidence.WEAK
    return Evidence.NONE


def title_evidence(lines: Sequence[str]) -> Evidence:
    """That the first of a file's texts is the name of their column."""
    first, below = lines[0].strip().strip('"'), lines[1:]
    if not below or len(first) > 40 or not is_column_name(first) or any(map(is_column_name, below)):
        return Evidence.NONE
    if _JARGON.fullmatch(first) and not any(map(_JARGON.fullmatch, below)):
        return Evidence.STRONG
    # A request that failed may have left "error".
    if not are_sentences(below) or " " in first or first.casefold() == "error":
        return Evidence.NONE
    # A document may begin with the heading "Summary".
    is_heading = first.isalpha() and not first.islower()
    return Evidence.STRONG if _SURE_TITLE.fullmatch(first) and not is_heading else Evidence.WEAK

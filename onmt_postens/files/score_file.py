"""One member's file of scores: a line for each of its candidates, or a line for each input."""

import csv
import functools
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from onmt_postens.errors import InputError
from onmt_postens.files.numbers import bare, parse_number
from onmt_postens.files.streams import display_name

_UNRATED = ("", "none", "null", "na", "n/a", "#n/a", "nan")
_WORDS = dict.fromkeys(_UNRATED, math.nan) | {"true": 1.0, "pass": 1.0, "false": 0.0, "fail": 0.0}
_TITLE = re.compile(r"[\w.-]*(score|rating|label|value|grade|result)[\w.-]*", re.IGNORECASE)
_WITH_COMMA = re.compile(r"[-+\u2212]?\d+,\d+([eE][-+\u2212]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+\u2212]?[1-9]\d{0,2},\d{3}")
_SAMPLE_CELLS = 40

#: Gives the lines of a file, which holds the scores of the member that is named.
ScoreLines = Callable[[Path, str], Iterable[str]]


class ScoreFile:
    """Is asked for the member's inputs in order, and then finished. Only its end shows a wrong count."""

    def __init__(self, path: Path, member: str, lines_of: ScoreLines) -> None:
        self._path, self._member, self._lines_of = path, member, lines_of
        self.name = display_name(path)
        self._lines = self._numbered_lines()
        #: Whether a line stands for an input. None while both layouts agree, as with one candidate an input.
        self._has_rows: bool | None = None
        self._inputs = self._candidates = self._used = 0
        self._line_number = self._first_blank = 0

    def scores(self, position: int, count: int, *, may_end: bool) -> list[float]:
        """Those of the member's `count` candidates for the input at `position`, with NaN for the unrated."""
        skipped = position - self._inputs
        if self._has_rows is None and (skipped or count > 1):
            self._has_rows = self._shows_rows() or (count == 1 and self._keeps_places(skipped))
        self._inputs = position + 1
        self._candidates += count
        if self._has_rows:
            for _ in range(skipped):
                self._next_scores(0, count, may_end)
            return self._next_scores(count, count, may_end)
        return [self._next_scores(1, count, may_end)[0] for _ in range(count)]

    def cut(self) -> range | None:
        """Ends it where the candidates go on. Gives how many inputs may be left, if its lines show any."""
        is_filled = bytes(bool(line.strip()) for _, line in self._lines)
        filled = len(is_filled.rstrip(b"\0"))
        return range(filled, len(is_filled) + 1) if filled and self._has_rows is not False else None

    def finish(self, inputs: int) -> None:
        """Refuses it if it has more scores than go with so many `inputs`."""
        rest = [(number, line) for number, line in self._lines if any(_cells(line))]
        extra = rest[-1][0] - self._line_number if rest else 0
        if extra > inputs - self._inputs or not all(_is_unrated(_cells(line)) for _, line in rest):
            hint = ", so look for a title row" if extra == 1 else ""
            raise self._wrong_count(self._used + extra, f"for {inputs} inputs", hint)
        if self._first_blank and self._first_blank == self._line_number:
            raise InputError(
                f"{self.name}, line {self._line_number}: only the last score is blank, so a line may be "
                "lost; if it is not rated, write NA"
            )

    def _numbered_lines(self) -> Iterator[tuple[int, str]]:
        """From the start, without a title. An unknown word is no title, since it may stand for a score."""
        lines = enumerate(self._lines_of(self._path, self._member), 1)
        for number, line in itertools.islice(lines, 1):
            names = (self._member, self._path.absolute().parent.name)
            cells = list(filter(None, _cells(line)))
            is_title = all(
                _score(cell) is None and (cell in names or _TITLE.fullmatch(cell)) for cell in cells
            )
            if not (cells and is_title):
                yield number, line
        yield from lines

    def _shows_rows(self) -> bool:
        return any(any(_cells(line)[1:]) for _, line in self._numbered_lines())

    def _keeps_places(self, skipped: int) -> bool:
        """Whether inputs that the member did not answer have lines too, which must then be unrated."""
        ahead = itertools.islice(self._numbered_lines(), self._used, self._used + skipped)
        return all(_is_unrated(_cells(line)) for _, line in ahead)

    def _next_scores(self, count: int, candidates: int, may_end: bool) -> list[float]:
        """The `count` scores on the next line, at an input where the member has so many `candidates`."""
        if (numbered := next(self._lines, None)) is None:
            if may_end:
                return [math.nan] * count
            raise self._wrong_count(self._used, f"by input {self._inputs}", "")
        self._line_number, line = numbered
        self._used += 1
        if count == 1 and (score := parse_number(line)) is not None and math.isfinite(score):
            return [score]
        if not line.strip():
            self._first_blank = self._first_blank or self._line_number
        cells = _cells(line)
        if _is_unrated(cells):
            return [math.nan] * count
        if candidates == 2 and len(cells) == 1 and "," in cells[0]:
            raise self._error(line, "that may be one score or two, so use a decimal point, or a space")
        scores = list(map(self._checked, cells))
        # A table pads its short rows.
        if len(cells) < count or not _is_unrated(cells[count:]):
            raise self._error(line, f"expected {count} score{'s' * (count != 1)} of {self._member!r} here")
        return scores[:count]

    def _checked(self, cell: str) -> float:
        score = _score(cell)
        if score is None:
            hint = "; if this is a title, remove it" if self._line_number == 1 else ""
            raise self._error(cell, f"expected a number such as 4.25, or NA if it is not rated{hint}")
        if math.isinf(score):
            raise self._error(cell, "a score must be finite, or NA if it is not rated")
        if "," in cell and self._doubt_of_commas:
            raise self._error(cell, f"{self._doubt_of_commas}, so write scores alone, with a decimal point")
        return score

    @functools.cached_property
    def _doubt_of_commas(self) -> str | None:
        """Why the commas inside this file's numbers may not be decimal ones."""
        if any("." in cell for cell in self._filled_cells()):
            return "other numbers in the file have a point"
        if all(_MAYBE_THOUSANDS.fullmatch(cell) for cell in self._filled_cells() if "," in cell):
            return "the comma may set off decimals or thousands"
        head = list(itertools.islice(self._filled_cells(), _SAMPLE_CELLS))
        for first in (0, 1):
            if len(head) > 2 and all(cell.startswith(f"{row},") for row, cell in enumerate(head, first)):
                return "what is before each comma may be the line's number"
        return None

    def _filled_cells(self) -> Iterator[str]:
        return (cell for _, line in self._numbered_lines() for cell in _cells(line) if cell)

    def _error(self, found: str, problem: str) -> InputError:
        return InputError(f"{self.name}, line {self._line_number}: found {found.strip()[:40]!r}; {problem}")

    def _wrong_count(self, lines: int, where: str, hint: str) -> InputError:
        need = "one line an input" if self._has_rows else "one line a candidate"
        return InputError(
            f"{self.name} has {lines} lines of scores, but {self._member!r} has {self._candidates} "
            f"candidates {where}; it needs {need}, with NA where there is no score{hint}"
        )


def _cells(line: str) -> list[str]:
    """Tabs, semicolons and commas may enclose an empty cell, and spaces cannot."""
    line = line.strip(" ")
    if line.startswith("[") and line.endswith("]"):
        line = line[1:-1]
    words = list(map(bare, line.split()))
    if "\t" in line or ";" in line:
        return list(map(bare, re.split("[\t;]", line)))
    if all("," not in word or _WITH_COMMA.fullmatch(word) for word in words):
        return words
    try:
        return list(map(bare, next(csv.reader([line], skipinitialspace=True))))
    except csv.Error:
        return [line]


def _is_unrated(cells: list[str]) -> bool:
    return all(cell.lower() in _UNRATED for cell in cells)


def _score(cell: str) -> float | None:
    if cell.lower() in _WORDS:
        return _WORDS[cell.lower()]
    return parse_number(cell.replace(",", ".") if _WITH_COMMA.fullmatch(cell) else cell)

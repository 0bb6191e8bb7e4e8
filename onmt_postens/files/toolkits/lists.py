"""What the toolkits' readers share: an input's hypotheses, and the step from ids to one row an input."""

import abc
import logging
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import ClassVar, NamedTuple

from onmt_postens.errors import InputError, first_few
from onmt_postens.files.lines import MAX_LINE_CHARACTERS, without_line_ends
from onmt_postens.files.numbers import parse_number

#: A longer run of missing ids means that they do not count the inputs.
_LONGEST_GAP = 100_000
_BLOCK_ROWS = 256

log = logging.getLogger(__name__)


class Hypothesis(NamedTuple):
    """The fields of a `Candidate` that a toolkit can give."""

    text: str
    search_score: float | None = None
    log_prob: float | None = None
    length: int | None = None
    sampled: bool = False


#: An input's id, and its hypotheses with the best first.
Entry = tuple[int, Sequence[Hypothesis]]
#: What one file has on one row: a line, or a toolkit's hypotheses.
Cell = str | Sequence[Hypothesis]
CellBlocks = Generator[Sequence[Cell], None, None]


def first_text(cell: Cell) -> str:
    if isinstance(cell, str):
        return cell
    text = cell[0].text
    return without_line_ends(text) if "\n" in text else text


class ListReader(abc.ABC):
    """Reads one file of a toolkit that numbers its inputs. Errors get their place from `rows`."""

    #: What messages call such a file.
    title: ClassVar[str]
    #: The id of the first input.
    first_id = 0

    def __init__(self, name: str, sample: Sequence[str]) -> None:
        """`sample` is the file's first lines that are not blank."""
        self.name = name

    @staticmethod
    @abc.abstractmethod
    def recognises(sample: Sequence[str]) -> bool: ...

    @abc.abstractmethod
    def add(self, line: str) -> Entry | None:
        """Takes the next line that is not blank, and gives the entry that it completes. Ids must rise."""

    def finish(self) -> Iterable[Entry]:
        """The entries that are left at the end of the file."""
        return ()

    def rows(self, blocks: Iterator[list[str]]) -> CellBlocks:
        """Each input's hypotheses, in the inputs' order. A missing id has one that is empty."""
        missing: list[str] = []
        count = 0
        for entries in self._entries(blocks):
            rows: list[Cell] = []
            for input_id, hypotheses in entries:
                if gap := range(self.first_id + count, input_id):
                    self._check_gap(gap, is_first=not missing)
                    missing += map(str, gap)
                    rows += [[Hypothesis("")]] * len(gap)
                rows.append(hypotheses)
                count += len(gap) + 1
            for start in range(0, len(rows), _BLOCK_ROWS):
                yield rows[start : start + _BLOCK_ROWS]
        if len(missing) > 1:
            log.warning(
                "%s lacks %d of its %d inputs, which count as empty: ids %s",
                *(self.name, len(missing), count, first_few(missing, 8)),
            )

    def _entries(self, blocks: Iterator[list[str]]) -> Iterator[Iterable[Entry]]:
        number = 0
        for lines in blocks:
            entries = []
            for line in lines:
                number += 1
                try:
                    if line.strip() and (entry := self.add(line)):
                        entries.append(entry)
                except InputError as error:
                    raise InputError(f"{self.name}, line {number}: {error}") from None
            yield entries
        try:
            yield self.finish()
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None

    def _check_gap(self, gap: range, *, is_first: bool) -> None:
        if gap.stop - gap.start > _LONGEST_GAP:
            raise InputError(
                f"{self.name} lacks all the ids from {gap.start} to {gap.stop - 1}; "
                f"they must count the inputs from {self.first_id}"
            )
        if is_first:
            log.warning(
                "%s has nothing for id %d, so its output for input line %d counts as empty",
                *(self.name, gap.start, gap.start - self.first_id + 1),
            )


def checked_text(text: str) -> str:
    if len(text) > MAX_LINE_CHARACTERS:
        raise InputError(f"a text is longer than the limit of {MAX_LINE_CHARACTERS:,} characters")
    return text


def score_in(cell: str) -> float | None:
    """None for NaN, which a model in half precision may write."""
    score = parse_number(cell)
    if score is None and cell.strip().lstrip("-").lower() != "nan":
        raise InputError(f"found {cell.strip()[:40]!r} in place of a score; the line is cut off or damaged")
    return score


def falling_id(input_id: int, previous: int) -> InputError:
    return InputError(
        f"id {input_id} comes after id {previous}, as when two runs were written to one file; "
        "give each run as a file of its own, with its ids in order"
    )

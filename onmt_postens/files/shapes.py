"""What a file is, by its suffix and its first lines. Every reader asks this one table.

A shape is certain, and is read so; or it is ambiguous, and is refused. What fits no row is text, whole.
"""

import contextlib
import functools
import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from onmt_postens.errors import InputError
from onmt_postens.files import columns
from onmt_postens.files.headers import SEPARATORS, Evidence, Table, table_in, title_evidence
from onmt_postens.files.lines import Blocks, line_limit, read_blocks
from onmt_postens.files.streams import FilePath, display_name, is_regular, suffix
from onmt_postens.files.toolkits.formats import toolkit_of

JSON_SUFFIXES = ("json", "jsonl", "ndjson")
AS_IT_IS = "--input_format text takes each line as it is"

_SAMPLE_LINES = 40
_SAMPLE_CHARACTERS = 1 << 16
#: The share of the lines that must have a score. One that lacks it is then refused by its number.
_MOST = 0.75
_LOOSE_SCORE = r"([(\[]?-\d+\.\d{2,}[)\]]?|[(\[]0\.\d{3,}[)\]])"
_LOOSELY_SCORED = re.compile(rf"^{_LOOSE_SCORE}[ ,;:|]+[^\W\d]|\w[.!?]?[ ;|]+{_LOOSE_SCORE} *$")
#: The host's log, Kaldi's ids, and what Python prints for bytes and for a pipeline's result.
_WRAPPED = re.compile(r"""PRED \d+: |[a-z_-]{3,}\d{4,} |b['"].*['"]$|\[\{'\w+_text': """)


class ScoreColumns(NamedTuple):
    """The columns of numbers beside a column of texts."""

    separator: str
    width: int
    text_place: int
    are_log_probabilities: bool


@dataclass(frozen=True)
class Head:
    """A file's first lines that are not blank."""

    path: FilePath
    lines: Sequence[str]

    @functools.cached_property
    def shape(self) -> "Shape":
        return next(shape for shape in _SHAPES if shape.fits(self)) if self.lines else TEXT

    @property
    def suffix(self) -> str:
        return suffix(self.path)

    @functools.cached_property
    def table(self) -> Table | None:
        return table_in(self.lines, self.suffix)

    @functools.cached_property
    def keys(self) -> list[str]:
        """Those of the first JSON object, or the names in a sure header."""
        if found := re.match(r"\s*\[?\s*(?=\{)", text := "\n".join(self.lines)):
            with contextlib.suppress(ValueError, RecursionError):
                return list(json.JSONDecoder().raw_decode(text, found.end())[0])
        return self.table.names if self.table and self.table.evidence is Evidence.STRONG else []

    @functools.cached_property
    def scores(self) -> ScoreColumns | None:
        found = (_score_columns(self.lines, separator) for separator in ("\t", " ||| ", "|||"))
        return next(filter(None, found), None)

    def refusal(self) -> InputError:
        """For a reader that cannot take this shape."""
        remedy = self.shape.remedy.format(title=self.lines[0].strip())
        return InputError(
            f"{display_name(self.path)} looks like {self.shape.name}; {remedy}.\n"
            f"If it is plain text, {AS_IT_IS}."
        )


class Shape(NamedTuple):
    name: str
    fits: Callable[[Head], Any]
    #: How to read it as what it seems to be. Empty if every reader of texts takes it.
    remedy: str = ""


def _are_candidates(head: Head) -> bool:
    line = head.lines[0].lstrip()
    if line.startswith("{"):
        # Gemini's replies have candidates too, but no text of their own.
        return '"candidates"' in line and (not head.keys or "candidates" in head.keys)
    is_list = line.startswith("[") and line.rstrip().endswith("]")
    return head.suffix in JSON_SUFFIXES and is_list and not _is_array_of_records(head)


def _is_array_of_records(head: Head) -> bool:
    """One line of candidate objects is an array too."""
    has_ids = any(map(columns.ID_NAME.fullmatch, head.keys))
    return len(head.lines) == 1 and bool(head.keys) and (has_ids or "text" not in head.keys)


def _are_records(head: Head) -> bool:
    has_ids = any(map(columns.ID_NAME.fullmatch, head.keys))
    if head.lines[0].lstrip().startswith(("{", "[", '"')) and not head.table:
        # A model's own outputs may be JSON, one a line, so other fields leave it in doubt.
        is_plain = len(head.keys) == 2 and _may_be_records(head)
        return head.suffix in JSON_SUFFIXES or is_plain or head.keys[2:4] == ["member", "agreement"]
    systems = [key for key in head.keys if key and not columns.is_no_system(key)]
    return bool(head.keys) and (has_ids or not head.keys[0] or len(systems) < 2 or "agreement" in head.keys)


def _may_be_records(head: Head) -> bool:
    names = (columns.OUTPUT_NAME, columns.SOURCE_NAME)
    has_texts = any(name.fullmatch(key) for name in names for key in head.keys)
    return has_texts and not head.table and any(key in ("id", "idx") for key in head.keys)


def _score_columns(lines: Sequence[str], separator: str) -> ScoreColumns | None:
    rows = [line.split(separator) for line in lines]
    width = Counter(map(len, rows)).most_common(1)[0][0]
    if width < 2:
        return None
    rows = [row for row in rows if len(row) == width]
    numbers = [[cell for cell in column if columns.are_numbers([cell])] for column in zip(*rows, strict=True)]
    texts = [place for place, found in enumerate(numbers) if len(found) < _MOST * len(lines)]
    if not texts and width == 2 and columns.are_log_probabilities(numbers[1]):
        texts = [0]  # The answers are numbers themselves.
    others = [found for place, found in enumerate(numbers) if place not in texts]
    if len(texts) != 1 or not any(map(columns.are_scores, others)):
        return None
    return ScoreColumns(separator, width, texts[0], all(map(columns.are_log_probabilities, others)))


def _has_ids(head: Head) -> bool:
    for separator in "\t,;|":
        rows = [line.split(separator, 1) for line in head.lines]
        if len(rows) > 2 and all(len(row) == 2 for row in rows):
            ids, texts = zip(*rows, strict=True)
            # In prose a space follows the mark, and 1,5 and 1,200 are numbers.
            is_prose = separator != "\t" and all(re.match(r"[\s\d]", text) for text in texts)
            if columns.are_ids(ids) and not is_prose:
                return True
    last = [line.rpartition("\t")[2] for line in head.lines if "\t" in line]
    if len(last) < max(4, len(head.lines)) or not (all(map(str.isdecimal, last)) and columns.are_ids(last)):
        return False
    # After a text, numbers are ids only if they count the lines in another order.
    numbers = list(map(int, last))
    return max(numbers) <= len(numbers) and numbers != sorted(numbers)


def _has_title(head: Head) -> bool:
    """A table's first cell is no heading of a document."""
    return title_evidence(head.lines) >= (Evidence.WEAK if head.suffix in SEPARATORS else Evidence.STRONG)


def _are_wrapped(head: Head) -> bool:
    return len(head.lines) > 2 and all(map(_WRAPPED.match, head.lines))


def _has_loose_scores(head: Head) -> bool:
    ends = (line if len(line) < 200 else line[:100] + line[-100:] for line in head.lines)
    return len(head.lines) > 2 and all(map(_LOOSELY_SCORED.search, ends))


_NAME_FIELDS = "name its texts with --text_field, --ref_field or --src_field"
_CUT_SCORES = "if they are scores, `cut` them off, or give `select` --input_format with_score"

TOOLKIT = Shape("another toolkit's output", lambda head: toolkit_of(head.lines))
CANDIDATES = Shape("JSON Lines of candidates", _are_candidates)
RECORDS = Shape("records", _are_records, _NAME_FIELDS)
MAYBE_RECORDS = Shape("records", _may_be_records, _NAME_FIELDS)
SCORED = Shape("texts with log-probabilities", lambda head: head.scores and head.scores.are_log_probabilities)
MAYBE_SCORED = Shape("texts with a column of numbers", lambda head: head.scores, _CUT_SCORES)
TABLE = Shape("a table", lambda head: head.table, f"give it a header if it has none, and {_NAME_FIELDS}")
MAYBE_IDS = Shape("a table with a column of ids", _has_ids, "give it a header, such as id and text")
MAYBE_LOOSELY_SCORED = Shape("texts with a score each", _has_loose_scores, "set the scores off with a tab")
MAYBE_WRAPPED = Shape("what a program printed around each text", _are_wrapped, "save the texts alone")
TITLED = Shape("a column with a title", _has_title)
MAYBE_TITLED = Shape(
    "a column with a title",
    lambda head: title_evidence(head.lines),
    "--text_field {title} reads what is below it",
)
TEXT = Shape("text", lambda _: True)

#: The first that fits is the file's.
_SHAPES = (
    *(TOOLKIT, CANDIDATES, RECORDS, MAYBE_RECORDS, SCORED, MAYBE_SCORED, TABLE),
    *(MAYBE_IDS, MAYBE_LOOSELY_SCORED, MAYBE_WRAPPED, TITLED, MAYBE_TITLED, TEXT),
)


def sampled(path: FilePath, blocks: Blocks, *, wait: bool = False) -> tuple[Head, Iterator[list[str]]]:
    """The file's head, and all its blocks.

    Unless `wait`, a pipe's head is what has come so far, since its writer may wait for an answer.
    """
    wait = wait or is_regular(path)
    taken = []
    sample: list[str] = []
    for lines in blocks:
        taken.append(lines)
        sample += itertools.islice(filter(str.strip, lines), _SAMPLE_LINES - len(sample))
        if not wait or len(sample) == _SAMPLE_LINES or sum(map(len, sample)) > _SAMPLE_CHARACTERS:
            break
    return Head(path, sample), itertools.chain(taken, blocks)


def peek(path: FilePath, encoding: str | None) -> Head:
    """A file's head, before it is read. A pipe has no lines to spare."""
    if not is_regular(path):
        return Head(path, [])
    with contextlib.closing(read_blocks(path, encoding, limit=line_limit(path))) as blocks:
        return sampled(path, blocks)[0]

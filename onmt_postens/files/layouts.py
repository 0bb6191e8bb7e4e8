"""Tells from a file's first lines that it holds something other than one bare text a line."""

import csv
import itertools
import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

_NUMBER = re.compile(
    r" *(tensor\()?[-+\u2212]?(\d+([.,]\d*)?(e[-+]?\d+)?|\.\d+|inf(inity)?|nan|none)(, .*\)|\))? *", re.I
)
_ID = re.compile(r" *(?=.{0,64}$)[A-Za-z_./:#-]*\d[\w./:#-]* *", re.ASCII)
_COLUMN_NAME = re.compile(
    r"(\w+[_ -])?(id|idx|index|text|output|pred(iction)?|hyp(othesis)?|summary|translation|candidate|response"
    r"|ref(erence)?|target|tgt|source|src|input|score|system|model)s?[_ -]?\d*",
    re.I,
)
_LOOSE_SCORES = (
    re.compile(r"^[(\[]?([-\u2212]?\d+\.\d+)(?:e-\d+)?[)\]]?[ \t,;:|]+\S"),
    re.compile(r"\S[ \t,;:|=(\[]{1,8}([-\u2212]?\d+\.\d+)(?:e-\d+)?[)\]]? *$"),
)
_NUMBERED = re.compile(r"(?:[A-Z]+ |[A-Za-z_-]+(?=\d{3})|[(\[])?(\d{1,12})[.:)\]]? +(?=\S)")
_WRAPPERS = {
    "printed Python values": (
        re.compile(r"""(b['"].*['"]|[\[({]+['"].*[\])}])$"""),
        "write each text itself, and not the list, dict or bytes that holds it",
    ),
    "texts after a language code": (
        re.compile(r"([a-z]{3}_[A-Z][a-z]{3}|[a-z]{2}_[A-Z]{2}|>>\w{2,12}<<) ?\S"),
        "decode with skip_special_tokens",
    ),
}
#: The share of the lines that makes a rule.
_MOST = 0.75
_AS_RECORDS = "name its fields with --id_field and --text_field (docs/records.md)"
_SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}


class Finding(NamedTuple):
    """What a file seems to be, and how to make plain text of it."""

    found: str
    remedy: str
    #: False if plain text may well look the same.
    is_certain: bool


class ScoreColumns(NamedTuple):
    """How many columns of numbers stand before and after each text."""

    separator: str
    before: int
    after: int

    def text(self, line: str) -> str:
        """A line that lacks the columns is all text."""
        cells = line.split(self.separator)
        stop = len(cells) - self.after
        if stop > self.before:
            return self.separator.join(cells[self.before : stop])
        # An editor may have trimmed the separator beside an empty text.
        return "" if len(cells) == self.before + self.after and are_numbers(cells) else line


def are_numbers(cells: Sequence[str]) -> bool:
    return all(map(_NUMBER.fullmatch, cells))


def are_ids(cells: Sequence[str]) -> bool:
    """Such as 1, 2, 3 or q7, q2: all different, each with a digit, and not scores."""
    is_score = [_NUMBER.fullmatch(cell) and not cell.strip().isdecimal() for cell in cells]
    return len(set(cells)) == len(cells) and all(map(_ID.fullmatch, cells)) and not any(is_score)


def are_texts_beside_numbers(columns: Sequence[Sequence[str]]) -> bool:
    """False where a column of numbers may well be one system's short answers, as 7 is beside "seven"."""
    cells = list(itertools.chain(*columns))
    if any(" " in cell.strip() or len(cell) > 12 for cell in cells):
        return True
    has_scores = any(are_numbers(column) and any("." in cell for cell in column) for column in columns)
    return has_scores and any(not any(map(_NUMBER.fullmatch, column)) for column in columns)


def is_column_name(cell: str) -> bool:
    return bool(_COLUMN_NAME.fullmatch(cell.strip()))


def is_details(line: str) -> bool:
    record = _json_value(line) if '"candidates"' in line else None
    return isinstance(record, dict) and {"text", "candidates"} <= record.keys()


def holds_winner(line: str) -> bool:
    """Whether it is a line of details, or one of the records that `select` makes of plain lines."""
    record = _json_value(line) if '"agreement"' in line else None
    return is_details(line) or (isinstance(record, dict) and {"text", "member", "agreement"} <= record.keys())


def has_record_id(line: str) -> bool:
    """Whether it is a line of the details that records gave."""
    return is_details(line) and {"version", "winner", "id"} <= _json_value(line).keys()


def score_columns(lines: Sequence[str]) -> ScoreColumns | None:
    """The columns of scores that these non-blank lines have beside a text, as from `-with_score`."""
    for separator in ("\t", " ||| ", "|||"):
        rows = [line.split(separator) for line in lines if not _NUMBER.fullmatch(line)]
        width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
        if width < 2 or any(map(_is_header, rows[:4])):
            continue
        columns = zip(*(row for row in rows if len(row) == width), strict=True)
        numbers = [list(filter(_NUMBER.fullmatch, column)) for column in columns]
        # A few scores may be missing, or spelled "n/a".
        texts = [place for place, found in enumerate(numbers) if len(found) < _MOST * len(rows)]
        if not texts and width == 2 and any(number.startswith("-") for number in numbers[1]):
            texts = [0]  # The answers are numbers themselves.
        # Ids may come in another order in each file.
        if len(texts) == 1 and not (texts[0] and are_ids(numbers[0])):
            if any(map(_are_shuffled_ids, numbers)):
                return None
            return ScoreColumns(separator, texts[0], width - 1 - texts[0])
    return None


def other_layout(lines: Sequence[str], *, is_named_csv: bool) -> Finding | None:
    """Records, a table, a header, scores or colour codes, from some non-blank lines."""
    if lines[0].strip() in ("[", "{") or all(isinstance(_json_value(line), dict | list) for line in lines):
        return Finding("JSON", _AS_RECORDS, False)
    if table := _table(lines, is_named_csv):
        return table
    if wrapping := _wrapping(lines):
        return wrapping
    if _has_loose_scores(lines):
        return Finding("texts with a score each", "remove the scores, or set them off with a tab", False)
    if len(lines) > 1 and is_column_name(lines[0]) and any(" " in line for line in lines[1:]):
        return Finding(f"a column with the header {lines[0]!r}", "`tail -n +2 FILE` drops that line", False)
    if any("\x1b[" in line for line in lines):
        return Finding("a terminal's output, with colour codes", "save it without colours", False)
    if is_named_csv or (len(lines) > 2 and all(line[0] == line[-1] == '"' for line in lines)):
        return Finding("CSV with one column", "save the texts with no header and no quoting", False)
    return None


def _are_shuffled_ids(cells: Sequence[str]) -> bool:
    """Whole scores would neither count through a range, nor all differ on many lines."""
    if len(cells) < 3 or not (are_ids(cells) and all(cell.strip().isdecimal() for cell in cells)):
        return False
    ids = list(map(int, cells))
    return ids != sorted(ids) and (len(ids) >= 20 or max(ids) - min(ids) < len(ids))


def _wrapping(lines: Sequence[str]) -> Finding | None:
    """What a program printed around each text."""
    labels = [match for match in map(_NUMBERED.match, lines) if match]
    steps = [int(second[1]) - int(first[1]) for first, second in itertools.pairwise(labels)]
    if len(lines) > 4 and steps.count(1) >= _MOST * len(lines):
        return Finding(f"numbered texts ({labels[0][0].strip()} ...)", "remove the numbers", False)
    for found, (pattern, remedy) in _WRAPPERS.items():
        if len(lines) > 1 and all(map(pattern.match, lines)):
            return Finding(found, remedy, False)
    return None


def _table(lines: Sequence[str], is_named_csv: bool) -> Finding | None:
    findings = []
    lines = [re.sub(r"<\|\w+\|>", "", line) for line in lines]  # The bars of a chat model's tags.
    for separator, plural in _SEPARATORS.items():
        if not any(separator in line for line in lines[:4]):
            continue
        rows = _rows(lines, separator)
        # Up to three lines of a title may come first.
        header = next((row for row in rows[:4] if _is_header(row)), None)
        is_even = len({len(row) for row in rows}) == 1 and len(rows[0]) > 1
        # In prose a space follows each mark, and only numbers hold a comma without one.
        is_tight = all(re.search(rf"\S[{separator}](?!\s|\d{{3}}\b)", line) for line in lines[:2])
        found = f"a table with {plural} between its columns"
        remedy = (
            "save the column of texts alone, in the same order as the others, or give it a header and "
            + _AS_RECORDS
        )
        # Lists of key phrases, and sentences that begin with a year, have the other separators too.
        is_saved_as_table = is_named_csv or separator == "\t"
        if header:
            are_names = all(is_column_name(cell) and " " not in cell for cell in header if cell)
            found += f" ({', '.join(header)[:60]})"
            findings.append(Finding(found, _AS_RECORDS, is_saved_as_table or are_names))
        elif _has_ids(rows) and (is_tight or len(rows) > 4) and (len(rows) > 1 or separator == "\t"):
            findings.append(Finding(f"{found} and ids in the first", remedy, is_saved_as_table or is_tight))
        elif is_even and is_named_csv:
            findings.append(Finding(found, remedy, is_tight))
        elif (is_even and is_tight and len(rows) > 2) or (separator == "\t" and _have_tabs(lines)):
            findings.append(Finding(found, remedy, False))
    return max(findings, key=lambda finding: finding.is_certain, default=None)


def _have_tabs(lines: Sequence[str]) -> bool:
    return sum("\t" in line.strip() for line in lines) >= _MOST * len(lines)


def _rows(lines: Sequence[str], separator: str) -> list[list[str]]:
    try:
        return list(csv.reader(lines, delimiter=separator))
    except csv.Error:  # A very long cell, or a stray CR.
        return [line.split(separator) for line in lines]


def _is_header(row: Sequence[str]) -> bool:
    """Names that tables use. "Input, output" may be a heading in a text, so spaces speak against it."""
    are_short = all(re.fullmatch(r"([\w.:/-]+( [\w.-]+)?)?", cell) for cell in row)
    return len(row) > 1 and are_short and any(map(is_column_name, row))


def _has_ids(rows: Sequence[Sequence[str]]) -> bool:
    """The first row may be a header. Rows of nothing but numbers are texts, such as 1,5."""
    body = rows[1:] if len(rows) > 2 else rows
    if min(map(len, rows)) < 2 or all(map(are_numbers, body)):
        return False
    return are_ids([row[0] for row in body])


def _has_loose_scores(lines: Sequence[str]) -> bool:
    """Whether most lines begin, or most end, with a decimal number."""
    for pattern in _LOOSE_SCORES:
        # A score is short, and a line may be very long.
        matches = [pattern.search(line if len(line) < 200 else line[:100] + line[-100:]) for line in lines]
        numbers = [match[1] for match in matches if match]
        # A few texts may all end in a price or a version.
        is_clear = len(lines) > 4 or all(re.match(r"[-\u2212]|0\.|.*\.\d{3}", number) for number in numbers)
        if len(numbers) >= _MOST * len(lines) and is_clear:
            return True
    return False


def _json_value(line: str) -> Any:
    try:
        return json.loads(line) if line.lstrip().startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        return None

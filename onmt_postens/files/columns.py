"""What a column holds, by its name or by its cells."""

import re
from collections.abc import Sequence

from onmt_postens.errors import InputError, first_few

_NUMBER = re.compile(
    r" *(tensor\()?(?P<value>[-+\u2212]?(\d+([.,]\d*)?(e[-+]?\d+)?|\.\d+|inf(inity)?|nan))(, .*\)|\))? *",
    re.I,
)
_LABELLED_ID = re.compile(r"([A-Za-z_./:#-]+)\d[\w./:#-]{0,60}", re.ASCII)
_YEARS = range(1000, 2200)
#: So many whole numbers do not all differ by chance.
_MANY_IDS = 20


def _names(words: str) -> re.Pattern[str]:
    """With a word before, or a language or number after, as in doc_id, source_text, src_de and ref 2."""
    return re.compile(
        rf"(\w+[_ -])?({words})s?([_ ](text|sentence|summary|answer|[a-z]{{2}}))?[_ -]?\d*", re.IGNORECASE
    )


ID_NAME = _names("id|idx|index")
SOURCE_NAME = _names("source|src|input|prompt|instruction|question|article|document|query")
REFERENCE_NAME = _names("ref|reference|target|tgt|gold|label|ground_truth")
OUTPUT_NAME = _names(
    "text|output|pred|prediction|hyp|hypothesis|hypotheses|summary|translation|candidate|response|completion"
)
_OTHER_NAME = re.compile(
    r"(\w+[_ ])?(score|data_?set|generator)s?[_ ]?\d*|system|model|member|agreement|error|status",
    re.IGNORECASE,
)
_SYSTEM_NAME = re.compile(
    r"(sys|system|model|member|run|seed|baseline|online)([_ -]?\d+|[_ -]\w+|[a-d])?|[ms]\d+|ours"
    r"|([\w.-]+/)?((chat)?gpt|llama|mi[sx]tral|claude|gemini|gemma|qwen|deepseek|phi|m?bart|pegasus|(flan-|m)?t5"
    r"|nllb|marian|opus|deepl|google|transformer|lstm)([\d_ .-][\w .-]*)?",
    re.IGNORECASE,
)


def is_no_system(name: str) -> bool:
    """Whether a column so named holds something that must not vote."""
    return any(each.fullmatch(name.strip()) for each in (ID_NAME, SOURCE_NAME, REFERENCE_NAME, _OTHER_NAME))


def first_no_system(names: Sequence[str]) -> str | None:
    """Of columns that would all vote. A "model" is a system beside a "baseline", but not beside a "text"."""
    has_outputs = any(map(OUTPUT_NAME.fullmatch, names))
    unfit = (name for name in names if has_outputs or name.casefold() not in ("model", "system"))
    return next(filter(is_no_system, unfit), None)


def no_system_error(file: str, column: str, names: Sequence[str]) -> InputError:
    return InputError(
        f"{file}: {column!r} looks like no system's output; "
        f"give --text_field those that are, with commas between them, of: {first_few(names, 12)}"
    )


def is_column_name(cell: str) -> bool:
    return is_no_system(cell) or bool(OUTPUT_NAME.fullmatch(cell) or _SYSTEM_NAME.fullmatch(cell))


def are_numbers(cells: Sequence[str]) -> bool:
    return all(map(_NUMBER.fullmatch, cells))


def are_scores(cells: Sequence[str]) -> bool:
    """Whole numbers are not, since years and counts belong to texts."""
    return are_numbers(cells) and any(re.search(r"\.\d|\de-", cell) for cell in cells)


def are_log_probabilities(cells: Sequence[str]) -> bool:
    numbers = [found["value"] for found in map(_NUMBER.fullmatch, cells) if found]
    values = [float(each.replace("\u2212", "-").replace(",", ".")) for each in numbers]
    # A certain text's score may be rounded to a little above 0.
    return are_scores(cells) and any(each < 0 for each in values) and not any(each > 1e-4 for each in values)


def are_ids(cells: Sequence[str]) -> bool:
    """All differ, and they count lines (2, 0, 1) or share a label (q7, q2)."""
    cells = [cell.strip() for cell in cells]
    if len(cells) < 2 or len(set(cells)) < len(cells):
        return False
    if all(cell.isdecimal() and len(cell) < 20 for cell in cells):
        numbers = list(map(int, cells))
        are_many = len(numbers) >= _MANY_IDS and not all(number in _YEARS for number in numbers)
        return max(numbers) <= len(numbers) or are_many
    labels = {found and found[1] for found in map(_LABELLED_ID.fullmatch, cells)}
    return len(labels) == 1 and None not in labels


def are_sentences(cells: Sequence[str]) -> bool:
    """Whether most are longer than a word, in any script."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    return 2 * sum(" " in cell or len(cell.encode(errors="replace")) > 24 for cell in filled) > len(filled)

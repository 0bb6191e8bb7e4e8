"""The n-best list of Moses, which Marian writes too.

Moses:  id ||| text ||| features ||| total [||| segmentation] [||| alignment]
Marian: id ||| text [||| alignment] [||| WordScores= ...] ||| F0= ... ||| total
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from onmt_postens.errors import InputError
from onmt_postens.files.columns import are_numbers
from onmt_postens.files.numbers import parse_number
from onmt_postens.files.toolkits.lists import (
    Entry,
    Hypothesis,
    ListReader,
    checked_text,
    falling_id,
    score_in,
)

_BARS = "|||"
_SIGN = re.compile(r" *\d+ \|\|\| .*\|\|\|")
_ID = re.compile(r" *\d{1,12} *")
#: Marian's first model. A second one is F1.
_FIRST_MODEL = re.compile(r"(?<!\S)F0= *(\S+)")
#: The span of the source that Moses writes after each phrase under -report-segmentation.
_SPAN = re.compile(r" \|\d+-\d+\|(?!\S)")


class MosesList(ListReader):
    title = "an n-best list of Moses or Marian"

    def __init__(self, name: str, sample: Sequence[str]) -> None:
        super().__init__(name, sample)
        rows = [line.split(_BARS)[2:] for line in sample if _SIGN.match(line)] or [["", "0"]]
        #: How many fields follow the text. A line with more has the bars in its text.
        self._width = Counter(map(len, rows)).most_common(1)[0][0]
        fields = next(row for row in rows if len(row) == self._width)
        numbers = [place for place, cell in enumerate(fields) if are_numbers([cell])]
        #: The total's place among them. The features come first, and may be one bare number themselves.
        self._total = next((place for place in numbers if place or self._width == 1), None)
        self._id = -1
        self._hypotheses: list[Hypothesis] = []

    @staticmethod
    def recognises(sample: Sequence[str]) -> bool:
        return 2 * sum(bool(_SIGN.match(line)) for line in sample) > len(sample)

    def add(self, line: str) -> Entry | None:
        first, *cells = line.split(_BARS)
        if len(cells) <= self._width or not _ID.fullmatch(first):
            raise InputError(
                f"found {line[:50]!r}; expected {self._width + 2} fields, as in "
                "`0 ||| text ||| features ||| score`, so the line is cut off or is not from the list"
            )
        input_id = int(first)
        if input_id < self._id:
            raise falling_id(input_id, self._id)
        ended = None
        if input_id > self._id:
            ended = (self._id, self._hypotheses) if self._hypotheses else None
            self._id, self._hypotheses = input_id, []
        self._hypotheses.append(self._hypothesis(_BARS.join(cells[: -self._width]), cells[-self._width :]))
        return ended

    def finish(self) -> Iterable[Entry]:
        return [(self._id, self._hypotheses)] if self._hypotheses else []

    def _hypothesis(self, text: str, fields: Sequence[str]) -> Hypothesis:
        text = checked_text((_SPAN.sub("", text) if "|" in text else text).strip(" "))
        total = None if self._total is None else score_in(fields[self._total])
        log_prob = _marian_log_prob(fields[(self._total or 0) - 1], total)
        lengths = [len(cell.split()) - 1 for cell in fields if cell.startswith(" WordScores= ")]
        return Hypothesis(text, total, log_prob, lengths[0] if lengths else None)


def _marian_log_prob(features: str, total: float | None) -> float | None:
    """F0 is free of --normalize and --word-penalty. An ensemble's features sum to no probability."""
    first = _FIRST_MODEL.search(features)
    value = parse_number(first[1]) if first and " F1=" not in features else None
    # --skip-cost leaves logits there, and some builds leave 0 or -inf.
    return value if value is not None and (-math.inf < value < 0 or value == total == 0) else None

"""One way of answering every line, before its scores are summed up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from onmt_postens.candidates import Candidate

#: A measurement uses the references, so it is never tested against the baseline.
Kind = Literal["system", "method", "measurement"]


@dataclass(frozen=True, eq=False)
class Row:
    name: str
    kind: Kind
    scores: np.ndarray  # [lines, ...]: the metric's statistics, such as the [3, 3] of `Rouge.score`
    lengths: np.ndarray  # [lines], in words
    #: None for an average of rows.
    answers: Sequence[Candidate] | None = None
    #: The rows that this one is the average of.
    parts: Sequence["Row"] = ()

    @property
    def texts(self) -> list[str] | None:
        return None if self.answers is None else [each.text for each in self.answers]


def average_rows(rows: Sequence[Row]) -> Row:
    """The line-by-line mean of rows, such as one method's over several draws, under the first one's name."""
    scores, lengths = np.mean([row.scores for row in rows], 0), np.mean([row.lengths for row in rows], 0)
    return Row(rows[0].name, rows[0].kind, scores, lengths, parts=rows)

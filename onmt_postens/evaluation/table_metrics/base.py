"""What the table and the report ask of a metric."""

import abc
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from onmt_postens.candidates import Candidate
from onmt_postens.errors import UsageError
from onmt_postens.evaluation.rows import Row
from onmt_postens.files.tables import Column
from onmt_postens.scorers.paired_tests import PAIRED_TESTS
from onmt_postens.scorers.registry import ROUGE
from onmt_postens.scorers.settings import RougeSettings
from onmt_postens.spelling import spelled

#: By the suffix of their key, such as "" or "_low": an array of [rows, the metric's `titles`].
Figures = dict[str, np.ndarray]
#: The figures that compare a row with the baseline. A gain above 0 is always for the better.
TESTED = ("_gain", "_gain_low", "_gain_high", "_p")


@dataclass(frozen=True)
class Resampling:
    """None leaves a choice to the metric."""

    resamples: int | None = None
    seed: int | None = None
    #: One of `PAIRED_TESTS`, for all metrics but ROUGE.
    test: str | None = None

    def check(self, metric: str) -> None:
        """`metric` is the one that leads."""
        if self.test not in (None, *PAIRED_TESTS):
            raise UsageError(
                f"{spelled('paired_test')} is one of {', '.join(PAIRED_TESTS)}; found {self.test!r}"
            )
        if self.test and metric == ROUGE:
            raise UsageError(
                f"{spelled('paired_test')} chooses among sacrebleu's tests; "
                f"add {spelled('metric', 'bleu')} or another than ROUGE"
            )


class TableMetric(abc.ABC):
    """Gives each answer statistics, from which come a line's score, a corpus's, intervals and tests."""

    #: Its columns' keys and headings. It ranks by the first.
    titles: Mapping[str, str]
    #: Its name in a sentence, in a narrow heading, after a number, and for a single line's score.
    name: str
    short_name: str
    unit: str
    line_name: str
    #: Where a line's score comes from, after `short_name`.
    line_remark = "uses the reference"
    #: What the measurements use and the methods never see.
    truth = "the references"
    #: The command that learns a selector for it.
    learning_command = "onmt_postens learn"
    #: -1 if lower is better.
    sign = 1
    #: The decimals of a corpus's score.
    digits = 2
    interval_title = "95%"
    interval_figures: Sequence[str] = ("_low", "_high")
    #: Whether it goes by `Resampling.test`. Beside such a metric, others of its kind are tested too.
    has_paired_tests = False
    judges_new_text = True
    signature_key = "signature"
    #: The p of a row that differs from the baseline on fewer lines means little.
    fewest_differing_lines = 0

    def __init__(self, line_count: int, markup: RougeSettings) -> None:
        self.line_count = line_count
        #: Says what a word is, for the rows' lengths.
        self.markup = markup

    @property
    def key(self) -> str:
        return next(iter(self.titles))

    @property
    def subject(self) -> str:
        """`name` at the start of a sentence."""
        return self.name

    def shown(self, number: float, sign: str = "") -> str:
        """A corpus's score, or a difference of two."""
        return f"{number:{sign}.{self.digits}f}"

    def identity(self, answer: Candidate) -> Hashable:
        """A line's answers that agree in this have the same statistics."""
        return answer.text

    @abc.abstractmethod
    def statistics(self, answers: Sequence[Candidate], lines: Sequence[int]) -> np.ndarray:
        """[answers, ...], each for the line of that number, from 0."""

    @abc.abstractmethod
    def line_scores(self, statistics: np.ndarray) -> np.ndarray:
        """Each answer's own score."""

    def merits(self, statistics: np.ndarray) -> np.ndarray:
        """A number for each answer, by which the highest is a line's best."""
        return np.nan_to_num(self.sign * self.line_scores(statistics), nan=-np.inf)

    @abc.abstractmethod
    def totals(self, statistics: np.ndarray) -> np.ndarray:
        """A corpus's score in each of `titles`, from its lines' statistics."""

    def total(self, statistics: np.ndarray) -> float:
        """The one that ranks."""
        return float(self.totals(statistics)[0])

    @abc.abstractmethod
    def change_intervals(self, runs: Sequence[np.ndarray], before: np.ndarray) -> np.ndarray:
        """[runs, 2]: the 95% interval of each one's `total`, less that of `before` on the same lines."""

    @abc.abstractmethod
    def figures(self, rows: Sequence[Row], baseline: Row, resampling: Resampling) -> Figures:
        """Each row's score, "_low" and "_high" of its 95% interval, and those of `TESTED`."""

    @abc.abstractmethod
    def interval_label(self, figures: Mapping[str, float]) -> str:
        """From one cell of each of `figures`."""

    def columns(self) -> list[Column]:
        columns = []
        for key, title in self.titles.items():
            columns += [
                Column(key, title, f".{self.digits}f", sign=self.sign),
                Column(f"{key}_interval", self.interval_title, "", is_data=False),
                Column(f"{key}_p_label", "p", ".3f", is_data=False),
                *(Column(key + suffix) for suffix in (*self.interval_figures, *TESTED)),
            ]
        return columns

    @abc.abstractmethod
    def notes(self, lines: int, baseline: str | None, resampling: Resampling) -> list[str]:
        """How the figures were made."""

    @abc.abstractmethod
    def signature(self, resampling: Resampling | None = None) -> str | None:
        """With `resampling`, that of tested figures."""

    def direction_notes(self) -> list[str]:
        """For a table's notes, where `notes` do not say which way is better."""
        return []

    def warn_if_misread(self, row: Row) -> None:  # noqa: B027
        """Of texts that this metric alone would score wrongly."""

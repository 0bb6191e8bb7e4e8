"""Counts the replies without an answer and the lines against the constraints, which show only so."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from onmt_postens.errors import first_few
from onmt_postens.selection.batch import Batch
from onmt_postens.selection.eligibility import eligible

_MOST_MEMBERS_NAMED = 32

log = logging.getLogger(__name__)


class Tally:
    def __init__(self) -> None:
        #: The one that looks for the answers.
        self.flag = ""
        self._lines = self._unanswered = self._unmet = self._open_runs = 0
        #: By member.
        self._replies: Counter[str] = Counter()
        self._answers: Counter[str] = Counter()
        self._has_warned = self._has_told = self._has_told_unmet = False

    def watch(self, batch: Batch) -> None:
        self._lines += len(batch.sizes)
        if batch.answers:
            self._watch_answers(batch)
        if batch.breaches is not None:
            breaks_one = eligible(batch) & (batch.breaches > 0)
            self._unmet += int(np.logical_or.reduceat(breaks_one, batch.bounds[:-1]).sum())

    def _watch_answers(self, batch: Batch) -> None:
        is_answered = list(map(bool, batch.answers or ()))
        has_answer = np.logical_or.reduceat(is_answered, batch.bounds[:-1])
        # A line of empty candidates answers a blank source.
        has_text = np.logical_or.reduceat(~batch.is_empty, batch.bounds[:-1])
        self._unanswered += int((has_text & ~has_answer).sum())
        if not self._has_told:
            members = np.array([member or "all" for member in batch.values("member")], object)
            self._replies.update(members[has_text[batch.line_of]])
            self._answers.update(members[is_answered])

    @contextmanager
    def counting(self) -> Iterator[None]:
        """The outermost block says at its end what no earlier one has."""
        if not self._open_runs:
            self._lines = self._unanswered = self._unmet = 0
        self._open_runs += 1
        try:
            yield
        finally:
            self._open_runs -= 1
        if not self._open_runs:
            self._tell()

    def _tell(self) -> None:
        if self._replies and not self._has_told:
            self._has_told = True
            shares = [
                f"{name} {1 - self._answers[name] / count:.1%}" for name, count in self._replies.items()
            ]
            log.info("Replies with no answer: %s.", first_few(shares, _MOST_MEMBERS_NAMED))
        if self._unmet and not self._has_told_unmet:
            self._has_told_unmet = True
            log.warning(
                "no candidate met the constraints on %s of %s lines, so one that breaks the fewest won there",
                *(f"{self._unmet:,}", f"{self._lines:,}"),
            )
        if self._unanswered and not self._has_warned:
            self._has_warned = True
            log.warning(
                "%s finds no answer in any candidate on %s of %s lines, so the texts vote there; "
                "check it against those texts, and whether they were cut off",
                *(self.flag, f"{self._unanswered:,}", f"{self._lines:,}"),
            )

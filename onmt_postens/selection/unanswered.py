"""Counts the replies that have no answer, since a wrong pattern or prompt shows only so."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from onmt_postens.errors import first_few
from onmt_postens.selection.batch import Batch

_MOST_MEMBERS_NAMED = 32

log = logging.getLogger(__name__)


class UnansweredLines:
    """`flag` is the one that looks for the answers."""

    def __init__(self, flag: str) -> None:
        self._flag = flag
        self._lines = self._unanswered = self._open_runs = 0
        #: By member.
        self._replies: Counter[str] = Counter()
        self._answers: Counter[str] = Counter()
        self._has_warned = self._has_told = False

    def watch(self, batch: Batch) -> None:
        is_answered = list(map(bool, batch.answers or ()))
        has_answer = np.logical_or.reduceat(is_answered, batch.bounds[:-1])
        # A line of empty candidates answers a blank source.
        has_text = np.logical_or.reduceat(~batch.is_empty, batch.bounds[:-1])
        self._lines += len(has_answer)
        self._unanswered += int((has_text & ~has_answer).sum())
        if not self._has_told:
            members = np.array([member or "all" for member in batch.values("member")], object)
            self._replies.update(members[has_text[batch.line_of]])
            self._answers.update(members[is_answered])

    @contextmanager
    def counting(self) -> Iterator[None]:
        """The outermost block says at its end what no earlier one has."""
        if not self._open_runs:
            self._lines = self._unanswered = 0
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
        if self._unanswered and not self._has_warned:
            self._has_warned = True
            log.warning(
                "%s finds no answer in any candidate on %s of %s lines, so the texts vote there; "
                "check it against those texts, and whether they were cut off",
                *(self._flag, f"{self._unanswered:,}", f"{self._lines:,}"),
            )

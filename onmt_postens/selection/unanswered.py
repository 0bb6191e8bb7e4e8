"""Counts the lines on which no candidate has an answer, since a wrong pattern shows only so."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from onmt_postens.selection.batch import Batch

log = logging.getLogger(__name__)


class UnansweredLines:
    """`flag` is the one that looks for the answers."""

    def __init__(self, flag: str) -> None:
        self._flag = flag
        self._lines = self._unanswered = self._open_runs = 0
        self._has_warned = False

    def watch(self, batch: Batch) -> None:
        has_answer = np.logical_or.reduceat(list(map(bool, batch.answers or ())), batch.bounds[:-1])
        # A line of empty candidates answers a blank source.
        has_text = np.logical_or.reduceat(~batch.is_empty, batch.bounds[:-1])
        self._lines += len(has_answer)
        self._unanswered += int((has_text & ~has_answer).sum())

    @contextmanager
    def counting(self) -> Iterator[None]:
        """The outermost block warns at its end, unless an earlier one has."""
        if not self._open_runs:
            self._lines = self._unanswered = 0
        self._open_runs += 1
        try:
            yield
        finally:
            self._open_runs -= 1
        if self._unanswered and not self._open_runs and not self._has_warned:
            self._has_warned = True
            log.warning(
                "%s finds no answer in any candidate on %s of %s lines, so the texts vote there; "
                "check it against those texts, and whether they were cut off",
                *(self._flag, f"{self._unanswered:,}", f"{self._lines:,}"),
            )

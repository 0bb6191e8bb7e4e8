"""Scorers that ask a model. Nothing is asked twice, in a run or across runs, and long work shows progress."""

import abc
import functools
import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta

import numpy as np

from onmt_postens.pace import Pace
from onmt_postens.scorers.kept import KeptScores, Key, digest
from onmt_postens.scorers.scorer import Cost, Line, Scorer

#: The most work that a killed run loses.
_SAVE_SECONDS = 1

log = logging.getLogger(__name__)


class CostlyScorer(Scorer):
    """A subclass gives `identity` and `rate`. A corpus's score is 100 times its rated texts' mean."""

    cost = Cost.MODEL
    #: False lets lines that differ only in their sources share their scores.
    reads_source = True

    @abc.abstractmethod
    def identity(self) -> object:
        """All that decides a score but the texts and the scorer's name, as values that JSON holds."""

    @abc.abstractmethod
    def rate(self, texts: Sequence[str], lines: Sequence[Line]) -> Iterator[tuple[int, float]]:
        """Each text's place and score, in any order, as soon as it is known. NaN, or none, means unrated."""

    def statistics(self, texts: Sequence[str], lines: Sequence[Line]) -> np.ndarray:
        text_keys = {text: digest(text) for text in set(texts)}
        read = {line: self._as_read(line) for line in set(lines)}
        line_keys = {line: digest(own) for line, own in read.items()}
        keys = [(line_keys[line], text_keys[text]) for text, line in zip(texts, lines, strict=True)]
        wanted = defaultdict(set)
        for line_key, text_key in keys:
            wanted[line_key].add(text_key)
        known = self._kept.find(wanted)
        missing = {
            key: (text, read[line])
            for key, text, line in zip(keys, texts, lines, strict=True)
            if key not in known
        }
        if missing:
            known |= self._rated(missing)
        scores = np.array([known.get(key, math.nan) for key in keys])
        return np.column_stack([np.nan_to_num(scores), ~np.isnan(scores)])

    def line_scores(self, statistics: np.ndarray) -> np.ndarray:
        return np.where(statistics[..., 1], self.corpus_scores(statistics), math.nan)

    def pairs_by_line(
        self, lines: Sequence[Sequence[str]], sources: Sequence[str | None]
    ) -> list[np.ndarray]:
        texts, against = [], []
        for own, source in zip(lines, sources, strict=True):
            texts += [text for text in own for _ in own]
            against += [Line((text,), source) for text in own] * len(own)
        parts = np.split(self.scores(texts, against), np.cumsum([len(own) ** 2 for own in lines])[:-1])
        return [part.reshape(len(own), len(own)) for part, own in zip(parts, lines, strict=True)]

    @functools.cached_property
    def _kept(self) -> KeptScores:
        return KeptScores([self.name, self.identity()])

    @functools.cached_property
    def _progress(self) -> "_Progress":
        return _Progress(self.title)

    def _as_read(self, line: Line) -> Line:
        return Line(
            line.references if self.needs_references else (), line.source if self.reads_source else None
        )

    def _rated(self, missing: Mapping[Key, tuple[str, Line]]) -> dict[Key, float]:
        keys = list(missing)
        texts, lines = zip(*missing.values(), strict=True)
        saved: dict[Key, float] = {}
        fresh: dict[Key, float] = {}
        self._progress.asked += len(keys)
        last_save = time.monotonic()
        try:
            for place, score in self.rate(texts, lines):
                self._progress.done += 1
                if math.isfinite(score):
                    fresh[keys[place]] = float(score)
                if time.monotonic() - last_save > _SAVE_SECONDS:
                    self._kept.save(fresh)
                    saved |= fresh
                    fresh, last_save = {}, time.monotonic()
                    self._progress.report()
        finally:
            self._kept.save(fresh)
        return saved | fresh


class _Progress:
    """Over all calls, since a selector streams its lines and knows no total."""

    def __init__(self, title: str) -> None:
        self._title, self._pace = title, Pace()
        self.asked = self.done = 0

    def report(self) -> None:
        if self._pace.is_due():
            counts = f"{self.done:,} of the {self.asked:,} new scores asked for so far"
            log.info("%s: %s, in %s", self._title, counts, timedelta(seconds=int(self._pace.seconds)))

"""A scorer as a `--utility`: a kernel if it needs references, and else a reranker."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onmt_postens.errors import InputError
from onmt_postens.scorers.registry import build_scorer
from onmt_postens.scorers.scorer import Line
from onmt_postens.scorers.settings import RougeSettings
from onmt_postens.scorers.tokens import clean
from onmt_postens.spelling import spelled


class NamedUtility:
    """Higher is better, and 100 percent is 1. It scores each distinct text or pair of a line once."""

    def __init__(self, spec: str, options: Mapping[str, Any]) -> None:
        self._scorer = build_scorer(spec, options, RougeSettings(tokens="unicode"))

    def __call__(self, lines: list[list[str]], sources: list[str] | None) -> list[np.ndarray]:
        if self._scorer.needs_source and sources is None:
            raise InputError(f"{self._scorer.title} needs the sources; give {spelled('src')}")
        if not self._scorer.reads_markup:
            lines = [list(map(clean, texts)) for texts in lines]
        numbers = [{text: number for number, text in enumerate(dict.fromkeys(texts))} for texts in lines]
        score = self._pairs if self._scorer.needs_references else self._singles
        merits = score(list(map(list, numbers)), sources or [None] * len(lines))
        rows = ([own[text] for text in texts] for own, texts in zip(numbers, lines, strict=True))
        return [each[np.ix_(*[own] * each.ndim)] for each, own in zip(merits, rows, strict=True)]

    def _singles(self, lines: list[list[str]], sources: Sequence[str | None]) -> list[np.ndarray]:
        texts = [text for own in lines for text in own]
        against = [Line((), source) for own, source in zip(lines, sources, strict=True) for _ in own]
        self._scorer.adapt(texts)
        merits = self._merits(self._scorer.scores(texts, against))
        return np.split(merits, np.cumsum(list(map(len, lines)))[:-1])

    def _pairs(self, lines: list[list[str]], sources: Sequence[str | None]) -> list[np.ndarray]:
        # An empty text is no reference: by an error rate, it would vote for the shortest.
        return [
            self._merits(scores) * [bool(text.strip()) for text in texts]
            for scores, texts in zip(self._scorer.pairs_by_line(lines, sources), lines, strict=True)
        ]

    def _merits(self, scores: np.ndarray) -> np.ndarray:
        # An error rate against a short text has no bound, and would give that text all the say.
        return np.maximum(1 - scores / 100, 0) if self._scorer.lower_is_better else scores / 100

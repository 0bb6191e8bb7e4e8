"""A scorer as a `--utility`: a kernel if it needs references, and else a reranker."""

from collections.abc import Mapping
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
        return [self._line(texts, sources[line] if sources else None) for line, texts in enumerate(lines)]

    def _line(self, texts: list[str], source: str | None) -> np.ndarray:
        scorer = self._scorer
        numbers: dict[str, int] = {}
        rows = [numbers.setdefault(clean(text), len(numbers)) for text in texts]
        distinct = list(numbers)
        scorer.adapt(distinct)
        if not scorer.needs_references:
            return self._merits(scorer.scores(distinct, [Line((), source)] * len(distinct)))[rows]
        # An empty text is no reference: by an error rate, it would vote for the shortest.
        is_filled = [bool(text.strip()) for text in distinct]
        return (self._merits(scorer.pairs(distinct, source)) * is_filled)[np.ix_(rows, rows)]

    def _merits(self, scores: np.ndarray) -> np.ndarray:
        # An error rate against a short text has no bound, and would give that text all the say.
        return np.maximum(1 - scores / 100, 0) if self._scorer.lower_is_better else scores / 100

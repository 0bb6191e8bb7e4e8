"""A scorer with one test set's references."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from onmt_postens.errors import InputError
from onmt_postens.scorers.markup import running_text, sentence_mark
from onmt_postens.scorers.registry import build_scorer
from onmt_postens.scorers.scorer import Line
from onmt_postens.scorers.settings import RougeSettings
from onmt_postens.scorers.tokens import clean, sample
from onmt_postens.spelling import spelled


class Metric:
    """`spec` is what `--metric` takes, and `references` hold one sequence of lines for each file.

    The scorer gets texts without `markup`, no blank reference beside a filled one, and no text twice at once.
    """

    def __init__(
        self,
        spec: str,
        references: Sequence[Sequence[str]],
        options: Mapping[str, str] | None = None,
        markup: RougeSettings | None = None,
        sources: Sequence[str] | None = None,
    ) -> None:
        self.spec, self.markup = spec, markup or RougeSettings()
        self.scorer = scorer = build_scorer(spec, options or {}, self.markup)
        if scorer.needs_source and sources is None:
            raise InputError(f"{scorer.title} needs the sources; give {spelled('src')}")
        #: -1 if lower is better.
        self.sign = -1 if scorer.lower_is_better else 1
        columns = list(map(self._prepared, references))
        self.line_count = len(columns[0])
        self._lines = [
            Line(tuple(filter(str.strip, texts)) or texts, None if sources is None else sources[number])
            for number, texts in enumerate(zip(*columns, strict=True))
        ]
        scorer.adapt([line for lines in columns for line in sample(lines) if line.strip()])

    def signature(self, test: Mapping[str, object] | None = None) -> str:
        """The scorer's, between its name and what markup was removed."""
        counts = {len(line.references) for line in self._lines}
        own = self.scorer.signature({"nrefs": counts.pop() if len(counts) == 1 else "var", **(test or {})})
        return "|".join([self.scorer.name, own, *self.markup.markup_fields(sentence_mark(self.markup))])

    def score(self, texts: Sequence[str]) -> float:
        """Of a corpus that answers every line."""
        return self.total(self.statistics(texts, range(self.line_count)))

    def total(self, statistics: np.ndarray) -> float:
        return float(self.scorer.corpus_scores(statistics.sum(axis=0)))

    def statistics(self, texts: Sequence[str], lines: Sequence[int]) -> np.ndarray:
        """Each text's, as the answer to the line with that number, from 0."""
        return self._once(self.scorer.statistics, texts, lines)

    def line_scores(self, texts: Sequence[str], lines: Sequence[int]) -> np.ndarray:
        return self._once(self.scorer.scores, texts, lines)

    def warn_if_misread(self, texts: Sequence[str], name: str) -> None:
        self.scorer.warn_if_misread(self._prepared(texts), name)

    def _once(
        self, score: Callable[[list[str], list[Line]], np.ndarray], texts: Sequence[str], lines: Sequence[int]
    ) -> np.ndarray:
        places: dict[tuple[str, int], int] = {}
        order = [places.setdefault(key, len(places)) for key in zip(texts, lines, strict=True)]
        distinct = self._prepared([text for text, _ in places])
        return np.asarray(score(distinct, [self._lines[line] for _, line in places]))[order]

    def _prepared(self, texts: Sequence[str]) -> list[str]:
        return list(texts if self.scorer.reads_markup else map(clean, running_text(texts, self.markup)))

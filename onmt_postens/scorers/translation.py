"""chrF, chrF++ and TER, and what they share with BLEU: they are sacrebleu's, with its defaults."""

import abc
import itertools
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from onmt_postens.scorers.scorer import Cost, Line, Scorer
from onmt_postens.scorers.tokens import clean


class SacrebleuScorer(Scorer):
    """sacrebleu has no public call for a line's statistics, so this class alone uses its private ones."""

    @abc.abstractmethod
    def build(self) -> Any:
        """sacrebleu's metric. Import it here: that is slow, and most runs want ROUGE alone."""

    @cached_property
    def metric(self) -> Any:
        return self.build()

    def statistics(self, texts: Sequence[str], lines: Sequence[Line]) -> np.ndarray:
        metric, prepare = self.metric, self.metric._preprocess_segment
        places: dict[Line, list[int]] = {}
        for place, line in enumerate(lines):
            places.setdefault(line, []).append(place)
        rows: list[Any] = [None] * len(texts)
        for line, own in places.items():
            references = metric._extract_reference_info(list(map(prepare, line.references)))
            for place in own:
                rows[place] = metric._compute_segment_statistics(prepare(texts[place]), references)
        return np.array(rows)

    def corpus_scores(self, sums: np.ndarray) -> np.ndarray:
        return scores_of(self.metric, sums)

    def signature(self, fields: Mapping[str, object]) -> str:
        self.metric.num_refs = fields["nrefs"]
        signature = self.metric.get_signature()
        for key, value in fields.items():
            signature.update(key, value)
        return str(signature)


class Chrf(SacrebleuScorer):
    name, title = "chrf", "chrF"
    cost = Cost.CHARACTER_PAIRS
    has_switch = True

    def build(self) -> Any:
        from sacrebleu.metrics import CHRF

        return CHRF()

    def scores(self, texts: Sequence[str], lines: Sequence[Line]) -> np.ndarray:
        by_line = itertools.groupby(zip(texts, lines, strict=True), key=lambda pair: pair[1])
        return np.concatenate(
            [pairwise_chrf([text for text, _ in own], line.references).max(axis=1) for line, own in by_line]
        )

    def pairs(self, texts: Sequence[str], source: str | None) -> np.ndarray:
        return pairwise_chrf(texts, texts)


class ChrfPlusPlus(SacrebleuScorer):
    """chrF with words and pairs of words."""

    name, title = "chrf++", "chrF++"
    cost = Cost.CHARACTER_PAIRS

    def build(self) -> Any:
        from sacrebleu.metrics import CHRF

        return CHRF(word_order=2)


class Ter(SacrebleuScorer):
    name, title = "ter", "TER"
    lower_is_better = True
    cost = Cost.CHARACTER_PAIRS

    def build(self) -> Any:
        from sacrebleu.metrics import TER

        return TER()


def pairwise_chrf(texts: Sequence[str], references: Sequence[str], beta: float = 2.0) -> np.ndarray:
    """[texts, references]: sentence chrF from 0 to 100, as sacrebleu gives it but far faster."""
    import fastchrf

    return np.array(fastchrf.pairwise_chrf([encodable(texts)], [encodable(references)], beta=beta)[0])


def encodable(texts: Sequence[str]) -> list[str]:
    """For fastchrf, which takes only valid UTF-8."""
    return [clean(text).encode(errors="replace").decode() for text in texts]


def scores_of(metric: Any, sums: np.ndarray) -> np.ndarray:
    rows = sums.reshape(-1, sums.shape[-1]).tolist()
    return np.reshape([metric._compute_score_from_stats(row).score for row in rows], sums.shape[:-1])

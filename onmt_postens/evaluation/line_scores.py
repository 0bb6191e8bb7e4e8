"""Each candidate's score against its line's references, for `tune` and `learn` to aim at."""

from collections.abc import Sequence

import numpy as np

from onmt_postens.evaluation.references import LabelledPool, MetricSettings, build_rouge
from onmt_postens.scorers.rouge import F
from onmt_postens.scorers.translation import TranslationMetric

TARGETS = {"rouge": "the mean of ROUGE-1 and ROUGE-2 F", "chrf": "sentence chrF", "bleu": "sentence BLEU"}


class LineScorer:
    """In percent. `target` is one of `TARGETS`."""

    def __init__(self, pool: LabelledPool, target: str, metrics: MetricSettings) -> None:
        settings = metrics.rouge_for(pool) if target == "rouge" else metrics.rouge
        self._rouge = build_rouge(pool.references, settings)  # It also finds blank references.
        pool.warn_if_misleading(settings)
        references = [lines for _, lines in pool.references]
        #: None for ROUGE.
        self.translation_metric = (
            None
            if target == "rouge"
            else TranslationMetric(target, references, metrics.bleu_tokenizer, settings)
        )
        self.signature = None if self.translation_metric else self._rouge.signature

    def scores(self, lines: Sequence[Sequence[str]], numbers: Sequence[int]) -> list[np.ndarray]:
        """Each line's texts against the references of the line with that number."""
        if self.translation_metric:
            return [
                self.translation_metric.sentence_scores(*each) for each in zip(lines, numbers, strict=True)
            ]
        texts = [text for line in lines for text in line]
        sizes = list(map(len, lines))
        means = 100 * self._rouge.score(texts, np.repeat(numbers, sizes).tolist())[:, :2, F].mean(axis=1)
        return np.split(means, np.cumsum(sizes)[:-1])

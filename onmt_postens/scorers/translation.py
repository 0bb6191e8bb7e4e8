"""The metrics that are sacrebleu's, with its defaults: what they share, and TER."""

import abc
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from onmt_postens.scorers.scorer import Cost, Line, Scorer
from onmt_postens.scorers.texts import parts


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
        rows = sums.reshape(-1, sums.shape[-1]).tolist()
        return np.reshape([self.metric._compute_score_from_stats(row).score for row in rows], sums.shape[:-1])

    def signature(self, fields: Mapping[str, object]) -> str:
        self.metric.num_refs = fields["nrefs"]
        signature = self.metric.get_signature()
        for key, value in fields.items():
            signature.update(key, value)
        return str(signature)


class NgramScorer(SacrebleuScorer):
    """It counts and scores by itself, and takes from sacrebleu only its signature and tokenizers."""

    #: So many characters' arrays fit the processor's cache.
    characters_at_once: ClassVar[int]

    @abc.abstractmethod
    def counted(self, texts: list[str], groups: np.ndarray, references: np.ndarray) -> np.ndarray:
        """The statistics of all the texts. `references` are [references, groups], as places among them."""

    def statistics(self, texts: Sequence[str], lines: Sequence[Line]) -> np.ndarray:
        numbers: dict[tuple[str, ...], int] = {}
        rows = np.array([numbers.setdefault(line.references, len(numbers)) for line in lines], int)
        # A reference that comes twice changes nothing, so all lines can have as many.
        most = max(map(len, numbers), default=1)
        columns = [[own[min(place, len(own) - 1)] for own in numbers] for place in range(most)]
        order, found = rows.argsort(kind="stable"), []
        for part in parts(np.array(list(map(len, texts)), int)[order], self.characters_at_once):
            own, groups = np.unique(rows[order[part]], return_inverse=True)
            every = [texts[place] for place in order[part].tolist()]
            every += [column[row] for column in columns for row in own.tolist()]
            references = np.arange(len(groups), len(every)).reshape(most, len(own))
            groups = np.concatenate([groups, np.tile(np.arange(len(own)), most)])
            found.append(self.counted(every, groups, references)[: references.min()])
        return np.concatenate(found)[order.argsort()]


class Ter(SacrebleuScorer):
    name, title = "ter", "TER"
    lower_is_better = True
    cost = Cost.CHARACTER_PAIRS

    def build(self) -> Any:
        from sacrebleu.metrics import TER

        return TER()

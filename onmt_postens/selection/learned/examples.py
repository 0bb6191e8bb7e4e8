"""Labelled lines, and what they say of the members."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from onmt_postens.scorers.tokens import terms
from onmt_postens.selection.learned.contest import Contest
from onmt_postens.selection.learned.evidence import Evidence
from onmt_postens.selection.learned.holdings import spelled_ngrams

#: A member that is one standard deviation of the members' means better gets e^1.5 times the vote.
_TILT = 1.5


@dataclass
class Example:
    line: Evidence
    #: One for each of the line's candidates; higher is better, and NaN is unrated.
    labels: np.ndarray
    #: Lines of one document are never on both sides of a fold.
    document: int
    #: None of them blank.
    references: Sequence[str] = ()
    #: Among the line's candidates. Without it, the first highest score wins.
    contest: Contest | None = None

    @cached_property
    def rated(self) -> np.ndarray:
        return ~np.isnan(self.labels)

    @cached_property
    def centred_labels(self) -> np.ndarray:
        """Of the rated candidates. Selection compares only the candidates of one line."""
        return self.labels[self.rated] - self.labels[self.rated].mean()

    @cached_property
    def reference_stems(self) -> list[list[str]]:
        return [terms(reference.split()) for reference in self.references]

    @cached_property
    def in_references(self) -> np.ndarray:
        """For each of the line's n-grams, the share of the references that hold it."""
        words = self.line.words
        counts = [Counter(spelled_ngrams(stems)) for stems in self.reference_stems]
        return np.mean([words.repeats < [own[each] for each in words.spellings] for own in counts], axis=0)

    def label_of_best(self, scores: np.ndarray) -> float:
        """The label of the rated candidate that these scores select."""
        rated = self.rated
        if self.contest is None:
            return float(self.labels[rated][scores[rated].argmax()])
        return float(
            self.labels[rated][self.contest.among(rated).winner(scores[rated], self.line.votes()[rated])]
        )


def shrunken_means(owners: np.ndarray, values: np.ndarray, members: int) -> np.ndarray:
    """Each member's mean of centred values, pulled to 0 by as much of their spread as is chance."""
    counts = np.bincount(owners, minlength=members)
    means = np.bincount(owners, values, members) / np.maximum(counts, 1)
    noise = np.var(values - means[owners]) / np.maximum(counts, 1)
    spread = max(float(np.mean((means**2 - noise)[counts > 0])), 0.0)
    return means * spread / (spread + noise) if spread else np.zeros(members)


def tilt(examples: Sequence[Example], members: int) -> np.ndarray:
    """Weights that favour the members with better labels, as far as the difference is clear."""
    owners = np.concatenate([each.line.owners[each.rated] for each in examples])
    labels = np.concatenate([each.centred_labels for each in examples])
    means = np.bincount(owners, labels, members) / np.maximum(np.bincount(owners, minlength=members), 1)
    if not means.std():
        return np.ones(members)
    shrunken = shrunken_means(owners, labels, members)
    return np.exp(_TILT * (shrunken - shrunken.max()) / means.std())

"""Labelled lines, and what they say of the members."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from onmt_postens.selection.learned.contest import Contest
from onmt_postens.selection.learned.evidence import Evidence
from onmt_postens.selection.learned.holdings import word_holdings
from onmt_postens.selection.learned.lines import Lines

#: A member that is one standard deviation of the members' means better gets e^1.5 times the vote.
_TILT = 1.5


@dataclass
class Examples:
    """Some lines of one fold, each with a rated candidate."""

    seen: Evidence
    #: One for each candidate; higher is better, and NaN is unrated.
    labels: np.ndarray
    #: Among the rated candidates.
    contest: Contest
    fold: int
    #: By line: its place in the pool, and its document, which is never on both sides of a fold.
    numbers: np.ndarray
    documents: np.ndarray
    #: By line. None of them blank.
    references: Sequence[Sequence[str]] = ()

    @cached_property
    def rated(self) -> np.ndarray:
        return ~np.isnan(self.labels)

    @cached_property
    def centred_labels(self) -> np.ndarray:
        """Of the rated candidates."""
        return self.contest.lines.centred(self.labels[self.rated])

    @cached_property
    def reference_shares(self) -> tuple[list[np.ndarray], np.ndarray]:
        """For `seen.words`, the share of the references that hold each n-gram; by line, their mean length."""
        seen, counts = self.seen, np.array(list(map(len, self.references)))
        shares, lengths = [np.zeros(len(words.lines), np.float32) for words in seen.words], 0.0 * counts
        for references in itertools.zip_longest(*self.references, fillvalue=""):
            as_sources = word_holdings(seen.texts, seen.text_lines, references)
            lengths += as_sources[0].source_lengths / counts
            for own, words in zip(shares, as_sources, strict=True):
                own += words.in_source / counts[words.lines]
        return shares, lengths

    def labels_of_best(self, scores: np.ndarray) -> np.ndarray:
        """By line, the label of the rated candidate that these scores select."""
        rated = self.rated
        return self.labels[rated][self.contest.winners(scores[rated], self.seen.votes()[rated])]


def rated_owners(parts: Sequence[Examples]) -> np.ndarray:
    return np.concatenate([each.seen.owners[each.rated] for each in parts])


def rated_lines(parts: Sequence[Examples]) -> Lines:
    """Those of all the rated candidates."""
    sizes = np.concatenate([each.contest.lines.sizes for each in parts])
    return Lines(np.arange(len(sizes)).repeat(sizes))


def shrunken_means(owners: np.ndarray, values: np.ndarray, members: int) -> np.ndarray:
    """Each member's mean of centred values, pulled to 0 by as much of their spread as is chance."""
    counts = np.bincount(owners, minlength=members)
    means = np.bincount(owners, values, members) / np.maximum(counts, 1)
    noise = np.var(values - means[owners]) / np.maximum(counts, 1)
    spread = max(float(np.mean((means**2 - noise)[counts > 0])), 0.0)
    return means * spread / (spread + noise) if spread else np.zeros(members)


def tilt(parts: Sequence[Examples], members: int) -> np.ndarray:
    """Weights that favour the members with better labels, as far as the difference is clear."""
    owners, labels = rated_owners(parts), np.concatenate([each.centred_labels for each in parts])
    means = np.bincount(owners, labels, members) / np.maximum(np.bincount(owners, minlength=members), 1)
    if not means.std():
        return np.ones(members)
    shrunken = shrunken_means(owners, labels, members)
    return np.exp(_TILT * (shrunken - shrunken.max()) / means.std())

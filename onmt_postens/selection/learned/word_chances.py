"""Gives each word and word pair its chance of being in the reference."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from onmt_postens.selection.learned.evidence import Evidence, Features, Needs
from onmt_postens.selection.learned.examples import Examples
from onmt_postens.selection.learned.forecast import Forecast
from onmt_postens.selection.learned.lexicon import count_documents, look_up
from onmt_postens.selection.learned.logistic import MOST_ROWS, Logistic, fit_logistic
from onmt_postens.selection.learned.model import Judgement, Model, stored
from onmt_postens.selection.learned.word_features import word_features

_GATES = ("log vote", "in source", "log count in candidates")
#: More members than this share one feature, the tilted vote, instead of having one each.
_MOST_OWN_FEATURES = 32
_LEAST_CHANCE = 1e-6


@dataclass(frozen=True)
class WordChances(Model):
    tilt: tuple[float, ...]
    #: Predicts log(1 + the reference's length) from `_length_features`.
    length: tuple[float, float, float]
    unigrams: Logistic
    bigrams: Logistic
    lexicon: dict[str, dict[str, int]]
    family: Literal["words"] = "words"

    def __post_init__(self) -> None:
        if any(len(part.members) not in (0, len(self.tilt)) for part in (self.unigrams, self.bigrams)):
            raise ValueError("its parts differ in their number of members")
        if min(self.tilt, default=0) <= 0 or any(
            min(own.values(), default=0) < 0 for own in self.lexicon.values()
        ):
            raise ValueError("every tilt must be above 0, and no count below it")

    def judge(self, seen: Evidence) -> Judgement:
        forecast = self.forecast(seen)
        return Judgement(forecast.expected_rouge(seen), functools.partial(forecast.causes, seen), forecast)

    def weights(self) -> np.ndarray:
        return np.array(self.tilt)

    def needs(self, offered: Needs) -> Needs:
        return Needs(offered.source, tuple(name for name in offered.fields if name == "log_prob"))

    def forecast(self, seen: Evidence, counts: Features | None = None) -> Forecast:
        """`counts` stand in for the lexicon's."""
        tilt, counts = self.weights(), counts or look_up(self.lexicon, seen)
        words, pairs = _features(seen, tilt, counts)
        chances = self.unigrams.chances(words, seen.member_support[0])
        pair_chances = self.bigrams.chances(
            pairs | _of_its_words(seen, words, chances), seen.member_support[1]
        )
        log_lengths = (_length_features(seen, tilt) * self.length).sum(axis=1)
        return Forecast([chances, pair_chances], np.expm1(np.minimum(log_lengths, 20)))


def fit_word_chances(parts: Sequence[Examples], tilt: np.ndarray) -> tuple[WordChances, list[Forecast]]:
    """The model, and its forecasts for the parts as if the lexicon lacked a line's own document."""
    lexicon, counts = count_documents(parts)
    counted = [(each.seen, own) for each, own in zip(parts, counts, strict=True)]
    unigrams = _fit_order(parts, 0, (_features(seen, tilt, own)[0] for seen, own in counted))

    def of_pairs(seen: Evidence, own: Features) -> Features:
        words, pairs = _features(seen, tilt, own)
        return pairs | _of_its_words(seen, words, unigrams.chances(words, seen.member_support[0]))

    bigrams = _fit_order(parts, 1, itertools.starmap(of_pairs, counted))
    design = np.vstack([_length_features(each.seen, tilt) for each in parts])
    log_lengths = np.log1p(np.concatenate([each.reference_shares[1] for each in parts]))
    intercept, by_candidates, by_source = stored(
        np.linalg.solve(design.T @ design + np.diag([0, 0.1, 0.1]), design.T @ log_lengths)
    )
    model = WordChances(stored(tilt), (intercept, by_candidates, by_source), unigrams, bigrams, lexicon)
    return model, list(itertools.starmap(model.forecast, counted))


def _fit_order(parts: Sequence[Examples], order: int, features: Iterable[Features]) -> Logistic:
    """`order` is 0 for words, and 1 for pairs."""
    labels = [each.reference_shares[0][order] for each in parts]
    count, generator = sum(map(len, labels)), np.random.default_rng(0)
    rows, support, kept_labels = [], [], []
    for each, own, own_labels in zip(parts, features, labels, strict=True):
        kept = np.flatnonzero(generator.random(len(own_labels)) * count < MOST_ROWS)
        rows.append(np.array([values[kept] for values in own.values()], float))
        by_member = each.seen.member_support[order][kept]
        support.append(
            (by_member if by_member.shape[1] <= _MOST_OWN_FEATURES else by_member[:, :0]).T.toarray()
        )
        kept_labels.append(own_labels[kept])
    gates = [gate for gate in _GATES if gate in own]
    return fit_logistic(list(own), gates, np.hstack(rows), np.hstack(support), np.concatenate(kept_labels))


def _features(seen: Evidence, tilt: np.ndarray, counts: Features) -> list[Features]:
    """For words, and for pairs."""
    votes, singles = seen.by_text(seen.votes(tilt)), len(seen.words[0].lines)
    return [
        fixed
        | {"tilted vote": words.over_holders(votes)}
        | {f"log count in {place}": np.log1p(own[span]) for place, own in counts.items()}
        for words, fixed, span in zip(seen.words, word_features(seen), np.s_[:singles, singles:], strict=True)
    ]


def _of_its_words(seen: Evidence, features: Features, word_chances: np.ndarray) -> Features:
    """What a pair inherits."""
    log_chances = np.log(word_chances + _LEAST_CHANCE)
    counts = features["log count in candidates"]
    pairs = seen.words[1]
    return {
        "first word's log chance": log_chances[pairs.firsts],
        "last word's log chance": log_chances[pairs.lasts],
        "first word's log count": counts[pairs.firsts],
        "last word's log count": counts[pairs.lasts],
    }


def _length_features(seen: Evidence, tilt: np.ndarray) -> np.ndarray:
    """[lines, 3]."""
    words = seen.words[0]
    means = seen.lines.sums(words.lengths[seen.rows] * seen.votes(tilt))
    return np.column_stack([np.ones(len(means)), np.log1p(means), np.log1p(words.source_lengths)])

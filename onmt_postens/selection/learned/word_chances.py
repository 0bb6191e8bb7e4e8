"""Gives each word and word pair its chance of being in the reference."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from onmt_postens.selection.learned.evidence import Evidence, Features, Needs
from onmt_postens.selection.learned.examples import Example
from onmt_postens.selection.learned.forecast import Forecast
from onmt_postens.selection.learned.lexicon import Documents, look_up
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

    def judge(self, line: Evidence) -> Judgement:
        forecast = self.forecast(line)
        return Judgement(forecast.expected_rouge(line), functools.partial(forecast.causes, line), forecast)

    def weights(self) -> np.ndarray:
        return np.array(self.tilt)

    def needs(self, offered: Needs) -> Needs:
        return Needs(offered.source, tuple(name for name in offered.fields if name == "log_prob"))

    def forecast(self, line: Evidence) -> Forecast:
        counts = look_up(self.lexicon, line.words.spellings)
        return self._forecast(line, _features(line, self.weights(), counts))

    def _forecast(self, line: Evidence, features: Features) -> Forecast:
        support = line.member_support
        word_chances = self.unigrams.chances(features, support)
        pair_chances = self.bigrams.chances(features | _of_its_words(line, features, word_chances), support)
        length = np.expm1(min(_length_features(line, self.weights()) @ self.length, 20))
        return Forecast(np.where(line.words.is_bigram, pair_chances, word_chances), float(length))


def fit_word_chances(examples: Sequence[Example], tilt: np.ndarray) -> tuple[WordChances, list[Forecast]]:
    """The model, and its forecasts for the examples as if the lexicon lacked their own documents."""
    from sklearn.linear_model import Ridge  # Slow to import, and selecting never needs it.

    documents = Documents(examples)
    features = [_features(each.line, tilt, documents.counts_without_own(each)) for each in examples]
    unigrams = _fit_order(examples, features, bigrams=False)
    with_words = [
        own | _of_its_words(each.line, own, unigrams.chances(own, each.line.member_support))
        for each, own in zip(examples, features, strict=True)
    ]
    lengths = Ridge(alpha=0.1).fit(
        [_length_features(each.line, tilt)[1:] for each in examples],
        [np.log1p(np.mean(list(map(len, each.reference_stems)))) for each in examples],
    )
    intercept, by_candidates, by_source = stored([lengths.intercept_, *lengths.coef_])
    model = WordChances(
        stored(tilt),
        (intercept, by_candidates, by_source),
        unigrams,
        _fit_order(examples, with_words, bigrams=True),
        documents.lexicon,
    )
    return model, [model._forecast(each.line, own) for each, own in zip(examples, features, strict=True)]


def _fit_order(examples: Sequence[Example], features: Sequence[Features], *, bigrams: bool) -> Logistic:
    names = list(features[0])
    count = sum(np.count_nonzero(each.line.words.is_bigram == bigrams) for each in examples)
    generator = np.random.default_rng(0)
    rows, support, labels = [], [], []
    for each, own in zip(examples, features, strict=True):
        kept = np.flatnonzero(each.line.words.is_bigram == bigrams)
        kept = kept[generator.random(len(kept)) * count < MOST_ROWS]
        by_member = each.line.member_support[kept]
        rows.append(np.array(list(own.values()), float).T[kept])
        support.append(by_member if by_member.shape[1] <= _MOST_OWN_FEATURES else by_member[:, :0])
        labels.append(each.in_references[kept])
    gates = [gate for gate in _GATES if gate in names]
    return fit_logistic(names, gates, np.vstack(rows), np.vstack(support), np.concatenate(labels))


def _features(line: Evidence, tilt: np.ndarray, counts: dict[str, np.ndarray]) -> Features:
    tilted = line.words.over_holders(line.by_text(line.votes(tilt)))
    return {
        **word_features(line),
        "tilted vote": tilted,
        **{f"log count in {place}": np.log1p(own) for place, own in counts.items()},
    }


def _of_its_words(line: Evidence, features: Features, word_chances: np.ndarray) -> Features:
    """What a pair inherits."""
    log_chances = np.log(word_chances + _LEAST_CHANCE)
    counts = features["log count in candidates"]
    words = line.words
    return {
        "first word's log chance": log_chances[words.firsts],
        "last word's log chance": log_chances[words.lasts],
        "first word's log count": counts[words.firsts],
        "last word's log count": counts[words.lasts],
    }


def _length_features(line: Evidence, tilt: np.ndarray) -> np.ndarray:
    mean_length = line.words.lengths[line.rows] @ line.votes(tilt)
    return np.array([1, np.log1p(mean_length), np.log1p(line.words.source_length)])

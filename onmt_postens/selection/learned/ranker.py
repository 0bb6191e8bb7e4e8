"""Ridge regression of a candidate's label on its features, both centred on its line."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from onmt_postens.selection.learned.candidate_features import candidate_features
from onmt_postens.selection.learned.evidence import Evidence, Features, Needs
from onmt_postens.selection.learned.examples import Example, shrunken_means
from onmt_postens.selection.learned.forecast import Forecast
from onmt_postens.selection.learned.model import (
    MOST_DEVIATIONS,
    Judgement,
    Model,
    refuse_unknown,
    spreads,
    stored,
)
from onmt_postens.selection.learned.word_chances import WordChances

#: The hardest first, so that it wins a tie.
_PENALTIES = np.logspace(7, 0, 15)
_FOLDS = 5


@dataclass(frozen=True)
class Ranker(Model):
    tilt: tuple[float, ...]
    #: What each member's candidates get for being its.
    priors: tuple[float, ...]
    #: By feature: its scale, and the weight of the scaled feature.
    terms: dict[str, tuple[float, float]]
    #: Fusion aims at its forecasts, and the terms may use them.
    words: WordChances | None = None
    family: Literal["ranker"] = "ranker"

    def __post_init__(self) -> None:
        if len(self.priors) != len(self.tilt) or (self.words and len(self.words.tilt) != len(self.tilt)):
            raise ValueError("its parts differ in their number of members")
        if min(self.tilt, default=0) <= 0:
            raise ValueError("every tilt must be above 0")
        if not self.terms or any(scale <= 0 for scale, _ in self.terms.values()):
            raise ValueError("it needs terms, each with a scale above 0")

    @property
    def can_fuse(self) -> bool:
        return self.words is not None

    def judge(self, line: Evidence) -> Judgement:
        forecast = self.words.forecast(line) if self.words else None
        features = candidate_features(line, self.weights(), forecast)
        refuse_unknown(self.terms, features)
        scales, weights = np.transpose(list(self.terms.values()))
        amounts = _scaled(_centred(features, list(self.terms)), scales) * weights
        parts = {"member": np.take(self.priors, line.owners)}
        for name, amount in zip(self.terms, amounts.T, strict=True):
            cause = name.rpartition(": ")[0]
            parts[cause] = parts.get(cause, 0.0) + amount
        return Judgement.of_parts(parts, forecast)

    def weights(self) -> np.ndarray:
        return np.array(self.tilt)

    def usual_spread(self, score: str) -> float | None:
        scale, weight = self.terms.get(f"{score}: value", (0, 0))
        return scale if weight else None

    def needs(self, offered: Needs) -> Needs:
        return offered


def fit_ranker(
    examples: Sequence[Example],
    tilt: np.ndarray,
    words: WordChances | None = None,
    forecasts: Sequence[Forecast] | None = None,
) -> Ranker:
    """The harder the penalty, the nearer it comes to choosing the best member."""
    tilt = np.array(stored(tilt))
    by_line = [
        candidate_features(each.line, tilt, forecasts[number] if forecasts else None)
        for number, each in enumerate(examples)
    ]
    names = list(by_line[0])
    centred = [_centred(own, names)[each.rated] for each, own in zip(examples, by_line, strict=True)]
    scales = spreads(np.vstack(centred))
    features = _scaled(np.vstack(centred), scales)
    owners = np.concatenate([each.line.owners[each.rated] for each in examples])
    sizes = np.array(list(map(len, centred)))
    labels = _evened_labels(examples)

    priors = shrunken_means(owners, labels, len(tilt))
    prior_feature = priors / spreads(priors[owners, None])
    design = _minus_line_means(np.column_stack([features, prior_feature[owners]]), sizes)
    beyond_priors = labels - _minus_line_means(priors[owners, None], sizes)[:, 0]
    folds = np.repeat([each.document % _FOLDS for each in examples], sizes)
    weights = _ridge(design, beyond_priors, folds)
    priors += weights[-1] * prior_feature + shrunken_means(
        owners, beyond_priors - design @ weights, len(tilt)
    )

    terms = dict(zip(names, zip(stored(scales), stored(weights[:-1]), strict=True), strict=True))
    return Ranker(stored(tilt), stored(priors), terms, words)


def _evened_labels(examples: Sequence[Example]) -> np.ndarray:
    """Centred, and scaled down on the lines where they differ most, which would otherwise decide the fit."""
    variances = np.array([each.centred_labels.var() for each in examples])
    scales = np.sqrt((1 + variances / (variances.mean() or 1)) / 2)
    return np.concatenate([each.centred_labels / scale for each, scale in zip(examples, scales, strict=True)])


def _ridge(design: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Whole documents are held out to choose the penalty, since the candidates of one are alike."""
    rows = np.column_stack([design, labels])
    # X'X, X'y and y'y of each fold, which are all that least squares needs.
    products = [part.T @ part for part in (rows[folds == fold] for fold in np.unique(folds))]
    total = np.sum(products, axis=0)

    def solved(own: np.ndarray, penalty: float) -> np.ndarray:
        return np.linalg.solve(own[:-1, :-1] + penalty * np.eye(len(own) - 1), own[:-1, -1])

    def held_out_error(penalty: float) -> float:
        residuals = (np.append(solved(total - held, penalty), -1) for held in products)
        return sum(each @ held @ each for each, held in zip(residuals, products, strict=True))

    return solved(total, min(_PENALTIES, key=held_out_error))


def _centred(features: Features, names: Sequence[str]) -> np.ndarray:
    """[candidates, names]. Rounding is cut off, so that a feature that is the same for all is 0."""
    matrix = np.array([features[name] for name in names], float).T
    centred = matrix - matrix.mean(axis=0)
    return np.where(np.abs(centred) > 1e-12 * np.abs(matrix).max(axis=0), centred, 0.0)


def _scaled(centred: np.ndarray, scales: np.ndarray) -> np.ndarray:
    return (centred / scales).clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)


def _minus_line_means(rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    means = np.add.reduceat(rows, np.cumsum(sizes) - sizes) / sizes[:, None]
    return rows - np.repeat(means, sizes, axis=0)

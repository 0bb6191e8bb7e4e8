"""Ridge regression of a candidate's label on its features, both centred on its line."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from onmt_postens.selection.learned.candidate_features import candidate_features
from onmt_postens.selection.learned.evidence import Evidence, Features, Needs
from onmt_postens.selection.learned.examples import Examples, rated_lines, rated_owners, shrunken_means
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

    def judge(self, seen: Evidence) -> Judgement:
        forecast = self.words.forecast(seen) if self.words else None
        features = candidate_features(seen, self.weights(), forecast)
        refuse_unknown(self.terms, features)
        scales, weights = np.transpose(list(self.terms.values()))
        amounts = _scaled(_centred(seen, features, list(self.terms)), scales) * weights
        parts = {"member": np.take(self.priors, seen.owners)}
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
    parts: Sequence[Examples],
    tilt: np.ndarray,
    words: WordChances | None = None,
    forecasts: Sequence[Forecast] | None = None,
) -> Ranker:
    """The harder the penalty, the nearer it comes to choosing the best member."""
    tilt = np.array(stored(tilt))
    centred = []
    for number, each in enumerate(parts):
        named = candidate_features(each.seen, tilt, forecasts[number] if forecasts else None)
        centred.append(_centred(each.seen, named, list(named))[each.rated])
    scales = spreads(np.vstack(centred))
    owners, lines = rated_owners(parts), rated_lines(parts)
    labels = np.concatenate([each.centred_labels for each in parts])
    # Scaled down on the lines where they differ most, which would otherwise decide the fit.
    variances = lines.means(labels**2)
    labels /= np.sqrt((1 + variances / (variances.mean() or 1)) / 2)[lines.of]

    priors = shrunken_means(owners, labels, len(tilt))
    prior_feature = priors / spreads(priors[owners, None])
    for number, each in enumerate(parts):  # In place, since these are large.
        columns = [_scaled(centred[number], scales), prior_feature[each.seen.owners[each.rated]]]
        centred[number] = each.contest.lines.centred(np.column_stack(columns))
    design = np.vstack(centred)
    beyond_priors = labels - lines.centred(priors[owners])
    folds = np.concatenate([each.documents for each in parts])[lines.of] % _FOLDS
    weights = _ridge(design, beyond_priors, folds)
    priors += weights[-1] * prior_feature + shrunken_means(
        owners, beyond_priors - design @ weights, len(tilt)
    )

    terms = dict(zip(named, zip(stored(scales), stored(weights[:-1]), strict=True), strict=True))
    return Ranker(stored(tilt), stored(priors), terms, words)


def _ridge(design: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Whole documents are held out to choose the penalty, since the candidates of one are alike."""
    by_fold = (np.column_stack([design[folds == fold], labels[folds == fold]]) for fold in np.unique(folds))
    # X'X, X'y and y'y of each fold, which are all that least squares needs.
    products = [rows.T @ rows for rows in by_fold]
    total = np.sum(products, axis=0)

    def solved(own: np.ndarray, penalty: float) -> np.ndarray:
        return np.linalg.solve(own[:-1, :-1] + penalty * np.eye(len(own) - 1), own[:-1, -1])

    def held_out_error(penalty: float) -> float:
        residuals = (np.append(solved(total - held, penalty), -1) for held in products)
        return sum(each @ held @ each for each, held in zip(residuals, products, strict=True))

    return solved(total, min(_PENALTIES, key=held_out_error))


def _centred(seen: Evidence, features: Features, names: Sequence[str]) -> np.ndarray:
    """[candidates, names]. Rounding is cut off, so that a feature that is the same for a whole line is 0."""
    matrix = np.array([features[name] for name in names], float).T
    centred = seen.lines.centred(matrix)
    return np.where(np.abs(centred) > 1e-12 * seen.lines.highest(np.abs(matrix))[seen.lines.of], centred, 0.0)


def _scaled(centred: np.ndarray, scales: np.ndarray) -> np.ndarray:
    return (centred / scales).clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)

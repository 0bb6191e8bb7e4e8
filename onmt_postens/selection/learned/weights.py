"""Member weights that make a kernel's density predict each candidate's score against the reference.

Within a line, a candidate's score is regressed on its similarity to each member, with weights of 0 or more
that a ridge pulls toward each other. Cross-validation takes the hardest pull whose error is within one
standard error of the least, so members stay equal unless the data clearly says otherwise.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onmt_postens.candidates import Candidate
from onmt_postens.selection.batch import Sources
from onmt_postens.selection.learned.contest import Contest, contests
from onmt_postens.selection.post_ensemble import PostEnsemble

FOLDS = 10
#: From equal weights down to a nearly free fit, in units of one member's sum of squares.
_SHRINKAGES = (1e6, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03)
#: A member below this share of the largest weight is not worth decoding.
_NEGLIGIBLE = 0.05


@dataclass(frozen=True)
class LabelledLine:
    similarities: np.ndarray  # [candidates, members]
    scores: np.ndarray  # [candidates], against the reference
    owners: np.ndarray  # [candidates], each one's member
    #: These two are needed only to choose.
    shares: np.ndarray | None = None  # [candidates], of each one's member's vote
    contest: Contest | None = None

    def chosen_score(self, weights: np.ndarray) -> float:
        """The score of the candidate that these weights select."""
        assert self.contest is not None and self.shares is not None
        own = weights[self.owners]
        density = np.where(own > 0, self.similarities @ weights / weights.sum(), -1e30)
        return float(self.scores[self.contest.winner(density, own * self.shares)])


class Fit(NamedTuple):
    #: One a member; the largest is 1.
    weights: np.ndarray
    #: For each line, the score with equal weights, and with weights that were fitted without that line.
    equal_scores: np.ndarray
    held_out_scores: np.ndarray


def label_lines(
    selector: PostEnsemble,
    members: Sequence[str],
    lines: Sequence[Sequence[Candidate]],
    scores: Sequence[np.ndarray],
    sources: Sources = None,
) -> list[LabelledLine]:
    """Lines on which no member answered are left out."""
    numbers = {name: number for number, name in enumerate(members)}
    seen = (
        pair
        for batch in selector.batches(lines, sources)
        for pair in zip(selector.kernel.matrices(batch), contests(batch), strict=True)
    )
    labelled = []
    for line, (matrix, contest), own_scores in zip(lines, seen, scores, strict=True):
        if all(each.member in numbers for each in line):
            owners = np.array([numbers[each.member] for each in line])
            shares = selector.votes.within_members(line)
            by_member = np.eye(len(members))[owners] * shares[:, None]
            labelled.append(LabelledLine(matrix @ by_member, own_scores, owners, shares, contest))
    return labelled


def fit_weights(lines: Sequence[LabelledLine]) -> Fit:
    """Needs at least `FOLDS` lines. The held-out scores repeat the whole choice of the ridge in each fold."""
    folds = _folds(lines)
    without = [_cross_validated(np.delete(folds, fold, axis=0)) for fold in range(FOLDS)]
    equal = np.ones(folds.shape[1])
    return Fit(
        _cross_validated(folds),
        np.array([line.chosen_score(equal) for line in lines]),
        np.array([line.chosen_score(without[number % FOLDS]) for number, line in enumerate(lines)]),
    )


def member_weights(lines: Sequence[LabelledLine]) -> np.ndarray:
    """`Fit.weights` alone, for a caller that holds lines out itself."""
    return _cross_validated(_folds(lines))


def _folds(lines: Sequence[LabelledLine]) -> np.ndarray:
    count = min(FOLDS, len(lines))
    return np.array([_products(lines[fold::count]) for fold in range(count)])


def _products(lines: Sequence[LabelledLine]) -> np.ndarray:
    """[members, members + 1]: X'X and then X'y, which is all that least squares needs."""
    # Centred on each line, because selection compares only the candidates of one line.
    features = np.concatenate([line.similarities - line.similarities.mean(axis=0) for line in lines])
    return features.T @ np.column_stack([features, np.concatenate([line.scores for line in lines])])


def _cross_validated(folds: np.ndarray) -> np.ndarray:
    total = folds.sum(axis=0)
    errors = np.array([[_error(fold, _ridge(total - fold, pull)) for fold in folds] for pull in _SHRINKAGES])
    excess = errors - errors[errors.sum(axis=1).argmin()]
    close = excess.mean(axis=1) <= excess.std(axis=1, ddof=1) / np.sqrt(len(folds))
    weights = _ridge(total, _SHRINKAGES[close.argmax()])
    if not weights.any():  # Agreement says nothing of quality here.
        return np.ones(len(weights))
    weights = (weights / weights.max()).round(3)
    return np.where(weights < _NEGLIGIBLE, 0.0, weights)


def _ridge(products: np.ndarray, pull: float) -> np.ndarray:
    from scipy.optimize import nnls  # Slow to import, and only fitting needs it.

    gram, size = products[:, :-1], len(products)
    penalty = pull * (np.eye(size) - 1 / size) + 1e-6 * np.eye(size)
    root = np.linalg.cholesky(gram + max(np.trace(gram) / size, 1e-12) * penalty)
    return nnls(root.T, np.linalg.solve(root, products[:, -1]), maxiter=100 * size)[0]


def _error(products: np.ndarray, weights: np.ndarray) -> float:
    """The squared error, less a constant."""
    return float(weights @ products[:, :-1] @ weights - 2 * weights @ products[:, -1])

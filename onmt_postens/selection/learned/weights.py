"""Member weights that make a kernel's density predict each candidate's score against the reference.

Within a line, a candidate's score is regressed on its similarity to each member, with weights of 0 or more
that a ridge pulls toward each other. Cross-validation takes the hardest pull whose error is within one
standard error of the least, so members stay equal unless the data clearly says otherwise.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from onmt_postens.candidates import Candidate
from onmt_postens.selection.batch import Sources
from onmt_postens.selection.eligibility import flaws
from onmt_postens.selection.learned.contest import Contest
from onmt_postens.selection.learned.lines import Lines
from onmt_postens.selection.post_ensemble import PostEnsemble

FOLDS = 10
#: From equal weights down to a nearly free fit, in units of one member's sum of squares.
_SHRINKAGES = (1e6, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03)
#: A member below this share of the largest weight is not worth decoding.
_NEGLIGIBLE = 0.05


class LabelledLines:
    """The lines on which a member answered, as a kernel sees them. Arrays are [candidates]."""

    def __init__(
        self,
        selector: PostEnsemble,
        members: Sequence[str],
        lines: Sequence[Sequence[Candidate]],
        scores: Sequence[np.ndarray],
        sources: Sources = None,
    ) -> None:
        numbers = {name: number for number, name in enumerate(members)}
        is_answered = np.array([all(each.member in numbers for each in line) for line in lines], bool)
        line_of = np.arange(len(lines)).repeat(list(map(len, lines)))
        kept = is_answered[line_of]
        #: Its `numbers` are places among all the lines.
        self.lines = Lines(line_of[kept])
        self.candidates = [each for number in self.lines.numbers for each in lines[number]]
        self.scores = np.concatenate([[], *scores])[kept]
        self.owners = np.array([numbers[each.member] for each in self.candidates], int)
        self._shares = np.concatenate([[], *map(selector.votes.within_members, lines)])[kept]
        self._similarities = np.empty((len(self.owners), len(members)))
        self._contests, done = [], 0
        for batch in selector.batches(lines, sources):
            answered = is_answered[batch.first :]
            for matrix in itertools.compress(selector.kernel.matrices(batch), answered):
                own = slice(done, done := done + len(matrix))
                self._similarities[own] = by_member(matrix, self.owners[own], self._shares[own], len(members))
            positions = np.flatnonzero(answered[batch.line_of])
            self._contests.append(
                (slice(done - len(positions), done), Contest(batch, flaws(batch), positions))
            )

    def weights(self, used: np.ndarray | bool = True) -> np.ndarray:
        """Fitted on the `used` lines. The largest is 1."""
        kept = np.broadcast_to(used, self.lines.sizes.shape)[self.lines.of]
        lines = Lines(self.lines.of[kept])
        return member_weights(lines.centred(self._similarities[kept]), self.scores[kept], lines.of)

    def chosen(self, weights: np.ndarray) -> np.ndarray:
        """Each line's winner among all the candidates, under weights by member, or by line and member."""
        weights = np.broadcast_to(weights, (len(self.lines.sizes), weights.shape[-1]))[self.lines.of]
        own = weights[np.arange(len(weights)), self.owners]
        density = np.where(own > 0, (self._similarities * weights).sum(axis=1) / weights.sum(axis=1), -1e30)
        votes = own * self._shares
        return np.concatenate(
            [span.start + contest.winners(density[span], votes[span]) for span, contest in self._contests]
        )

    def chosen_when_held_out(self) -> np.ndarray:
        """By weights that were fitted without the line. Each fold repeats the whole choice of the ridge."""
        lines = self.lines
        folds = _folds(lines.centred(self._similarities), self.scores, lines.of)
        without = np.array([_cross_validated(np.delete(folds, fold, axis=0)) for fold in range(FOLDS)])
        return self.chosen(without[np.arange(len(lines.sizes)) % FOLDS])


def by_member(matrix: np.ndarray, owners: np.ndarray, shares: np.ndarray, members: int) -> np.ndarray:
    """From one line's [candidates, candidates] to [candidates, members]."""
    votes = np.zeros((len(owners), members))
    votes[np.arange(len(owners)), owners] = shares
    return matrix @ votes


def member_weights(similarities: np.ndarray, scores: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """`similarities` are [candidates, members], centred on each of the candidates' `lines`."""
    return _cross_validated(_folds(similarities, scores, lines))


def _folds(similarities: np.ndarray, scores: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """[folds, members, members + 1]: X'X and then X'y, which is all that least squares needs."""
    folds = lines % FOLDS
    rows = (
        np.column_stack([similarities[folds == fold], scores[folds == fold]]) for fold in np.unique(folds)
    )
    return np.array([own[:, :-1].T @ own for own in rows])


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

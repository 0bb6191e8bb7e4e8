"""Post-ensemble (Kobayashi 2018, Algorithm 1): keep the candidate most similar to all the candidates."""

import math
from typing import Protocol

import numpy as np

from onmt_postens.errors import InputError
from onmt_postens.selection.base import Batch, Selector
from onmt_postens.selection.features import Features

DEFAULT_KAPPA = 0.69
KAPPA_RULES = ("paper", "banerjee")


class Kernel(Protocol):
    """A similarity between candidates."""

    def density(self, batch: Batch) -> np.ndarray:
        """Each candidate's mean similarity to those on its line, or a rising function of that."""
        ...


class PostEnsemble(Selector):
    """Algorithm 1 with any kernel."""

    def __init__(self, name: str, kernel: Kernel) -> None:
        super().__init__(name)
        self._kernel = kernel

    def score(self, batch: Batch) -> np.ndarray:
        return self._kernel.density(batch)


class Cosine:
    """The cosine kernel. Time is linear: one dot product a candidate, with the summed unit vectors."""

    def __init__(self, features: Features) -> None:
        self._features = features

    def density(self, batch: Batch) -> np.ndarray:
        return self._features.cosine_sums(batch) / batch.sizes[batch.line_of]


class VonMisesFisher:
    """The kernel of Eq. 5. Time is quadratic in the candidates.

    The score is the log of the mean of exp(kappa (cos - 1)) over the *other* candidates: a candidate's own
    term is the same for all, and would swamp the rest at a large kappa. A kappa below 1 also divides the
    score, so that a tiny one cannot shrink every difference to a tie.
    """

    def __init__(self, features: Features, kappa: float | str) -> None:
        self._features, self._kappa = features, kappa

    def density(self, batch: Batch) -> np.ndarray:
        return np.concatenate([self._line(*line) for line in self._features.cosines(batch)])

    def _line(self, cosines: np.ndarray, dimension: int) -> np.ndarray:
        count = len(cosines)
        if count == 1:
            return np.zeros(1)
        kappa = self._kappa
        if isinstance(kappa, str):
            from onmt_postens.selection.vmf import kappa_by_rule

            kappa = kappa_by_rule(kappa, cosines, dimension)
        # Row by row without the diagonal: in flat order, it is every (count + 1)th value.
        others = cosines.ravel()[1:].reshape(count - 1, count + 1)[:, :-1].reshape(count, count - 1) - 1
        others[others > -1e-13] = 0  # A large kappa must not turn rounding into a difference between equals.
        nearest = others.max(axis=1)
        spread = np.log1p(np.expm1(kappa * (others - nearest[:, None])).sum(axis=1) / (count - 1))
        return (kappa * nearest + spread) / min(kappa, 1)


def parse_kappa(value: float | str | None) -> float | str:
    """A positive number, or the name of a rule."""
    if value is None:
        return DEFAULT_KAPPA
    if isinstance(value, str) and value.lower() in KAPPA_RULES:
        return value.lower()
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not 0 < number < math.inf:
        raise InputError(f"--kappa: found {value!r}; expected a number above 0, {' or '.join(KAPPA_RULES)}")
    # Beyond these the arithmetic would overflow, and the ranking has long stopped changing.
    return min(max(number, 1e-100), 1e100)

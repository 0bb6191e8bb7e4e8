"""The paper's von Mises-Fisher kernel (Eq. 5)."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np

from onmt_postens.errors import InputError
from onmt_postens.files.validation import validated
from onmt_postens.selection.batch import Batch
from onmt_postens.selection.features import Features, stacked
from onmt_postens.selection.kernels.base import Kernel
from onmt_postens.selection.kernels.vmf_bandwidth import kappa_by_rule
from onmt_postens.spelling import spelled

DEFAULT_KAPPA = 0.69
KAPPA_RULES = ("paper", "banerjee")

#: A large kappa must not turn rounding into a difference between equal texts.
_ROUNDING = 1e-13
#: Under unequal votes a text's own term counts at most e^2 times the closest pair's. That cannot bind at a
#: kappa of 1 or less, and at a large one it keeps a slightly heavier outlier from drowning all the others.
_MOST_LOG_SELF_RATIO = 2.0


class VonMisesFisher(Kernel):
    """K(s, s') = exp(kappa cos(s, s')), up to a constant. Time is quadratic in the candidates.

    The score is the log of the mean of exp(kappa (cos - 1)) over the *other* candidates: a candidate's own
    term is the same for all, and would swamp the rest at a large kappa. A kappa below 1 also divides the
    score, so that a tiny one cannot shrink every difference to a tie. Under unequal votes the own
    term differs, and is counted within a limit.
    """

    def __init__(self, kappa: float | str, features: Features) -> None:
        self._kappa = kappa
        self._features = features

    def matrices(self, batch: Batch) -> Iterator[np.ndarray]:
        for cosines, dimension in self._features.cosines(batch):
            kappa = self._kappa_for(cosines, dimension)
            yield _less_one(_with_own_term_limited(cosines, kappa), kappa) / min(kappa, 1)

    def shortcut(self, batch: Batch, shares: np.ndarray | None) -> np.ndarray:
        if shares is None and not isinstance(self._kappa, str):
            lines = stacked(cosines for cosines, _ in self._features.cosines(batch))
            return np.concatenate([_log_mean_over_others(each, self._kappa).ravel() for each in lines]) / min(
                self._kappa, 1
            )
        scores = []
        for (cosines, dimension), (start, stop) in zip(
            self._features.cosines(batch), batch.spans(), strict=True
        ):
            if stop - start == 1:
                scores.append(np.zeros(1))
                continue
            kappa = self._kappa_for(cosines, dimension)
            if shares is None or np.ptp(shares[start:stop]) <= 1e-12:
                log_means = _log_mean_over_others(cosines, kappa)
            else:
                log_means = _log_weighted_mean(cosines, kappa, shares[start:stop])
            scores.append(log_means / min(kappa, 1))
        return np.concatenate(scores)

    def _kappa_for(self, cosines: np.ndarray, dimension: int) -> float:
        if isinstance(self._kappa, str):
            return kappa_by_rule(self._kappa, cosines, dimension)
        return self._kappa


def _log_mean_over_others(cosines: np.ndarray, kappa: float) -> np.ndarray:
    """For one line, or a stack of them."""
    if (count := cosines.shape[-1]) == 1:
        return np.zeros(cosines.shape[:-1])
    others = cosines[..., ~np.eye(count, dtype=bool)].reshape(*cosines.shape[:-1], count - 1) - 1
    others[others > -_ROUNDING] = 0
    # Log-sum-exp about each row's largest term, which cannot underflow.
    nearest = others.max(axis=-1)
    spread = np.log1p(np.expm1(kappa * (others - nearest[..., None])).sum(axis=-1) / (count - 1))
    return kappa * nearest + spread


def _log_weighted_mean(cosines: np.ndarray, kappa: float, shares: np.ndarray) -> np.ndarray:
    mean_less_one = _less_one(_with_own_term_limited(cosines, kappa, shares), kappa) @ shares
    return np.log1p(np.maximum(mean_less_one, 1e-16 - 1))


def _with_own_term_limited(cosines: np.ndarray, kappa: float, shares: np.ndarray | None = None) -> np.ndarray:
    """The cosines with the diagonal lowered to the limit, and then all raised so that it is 1 again."""
    pairs = ~np.eye(len(cosines), dtype=bool)
    if shares is not None:
        pairs &= np.outer(shares > 0, shares > 0)
    limit = cosines[pairs].max() + _MOST_LOG_SELF_RATIO / kappa if pairs.any() else 1
    return cosines if limit >= 1 else np.minimum(cosines, limit) + (1 - limit)


def _less_one(cosines: np.ndarray, kappa: float) -> np.ndarray:
    """The kernel's values less 1, which keeps their differences at a tiny kappa."""
    return np.expm1(kappa * np.where(cosines > 1 - _ROUNDING, 0, cosines - 1))


def parse_kappa(value: float | str | None) -> float | str:
    """A positive number, or the name of a rule."""
    if value is None:
        return DEFAULT_KAPPA
    if isinstance(value, str) and value.lower() in KAPPA_RULES:
        return value.lower()
    from annotated_types import Interval

    try:
        number = validated(Annotated[float, Interval(gt=0, lt=np.inf)], value, strict=isinstance(value, bool))
    except InputError:
        rules = " or ".join(KAPPA_RULES)
        raise InputError(f"{spelled('kappa')}: found {value!r}; expected a number above 0, {rules}") from None
    # Beyond these the arithmetic would overflow, and the ranking has long stopped changing.
    return min(max(number, 1e-100), 1e100)

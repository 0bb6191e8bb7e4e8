"""Logistic regression in which three features, the gates, also multiply all the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from onmt_postens.selection.learned.model import MOST_DEVIATIONS, refuse_unknown, spreads, stored

#: These were chosen on validation headlines. Products are scaled down, so that the penalty is harder on them.
_INVERSE_PENALTY, _PRODUCT_SCALE, _MEMBER_SCALE = 0.01, 0.5, 2.0
#: More rows change little, and a seeded sample of this many bounds a fit's time and memory.
MOST_ROWS = 80_000
#: Newton's method stops when both the slope and the last step's gain are below this, by the row.
_TOLERANCE, _MOST_STEPS = 1e-3, 50


@dataclass(frozen=True)
class Term:
    mean: float
    scale: float
    #: That of the standardised feature, and then that of its product with each gate.
    weights: tuple[float, ...]


@dataclass(frozen=True)
class Logistic:
    intercept: float
    gates: tuple[str, ...]
    terms: dict[str, Term]
    #: The weight of each member's support beyond the members' mean; empty where members are too many.
    members: tuple[float, ...]

    def __post_init__(self) -> None:
        if not self.terms or not set(self.gates) <= set(self.terms):
            raise ValueError("every gate must be a term")
        if any(len(term.weights) != 1 + len(self.gates) or term.scale <= 0 for term in self.terms.values()):
            raise ValueError("a term needs a scale above 0, a weight, and one more for each gate")

    def chances(self, features: Mapping[str, np.ndarray], support: Any) -> np.ndarray:
        """For rows whose features are [rows], and whose `support` is [rows, members]."""
        refuse_unknown(self.terms, features)
        means, scales, weights, gates = self._arrays
        standard = _standardised(np.array([features[name] for name in self.terms], float), means, scales)
        # Unlike `@`, einsum rounds a row alike whichever others come with it.
        by_gate = np.einsum("tg,tr->gr", weights, standard)
        logits = self.intercept + by_gate[0] + (by_gate[1:] * standard[gates]).sum(axis=0)
        if self.members:
            logits += support @ (np.array(self.members) - np.mean(self.members))
        return _logistic(logits)

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[int]]:
        terms = self.terms.values()
        return (
            np.array([term.mean for term in terms]),
            np.array([term.scale for term in terms]),
            np.array([term.weights for term in terms]),
            [list(self.terms).index(gate) for gate in self.gates],
        )


def fit_logistic(
    names: Sequence[str], gates: Sequence[str], features: np.ndarray, support: np.ndarray, labels: np.ndarray
) -> Logistic:
    """`features` are [names, rows], `support` [members, rows] or empty, and `labels` from 0 to 1."""
    if not len(labels):  # One-word answers have no pairs.
        features, support, labels = np.zeros((len(names), 1)), np.zeros((len(support), 1)), np.zeros(1)
    means, scales = features.mean(axis=1), spreads(features.T)
    standard = _standardised(features, means, scales).astype(np.float32)
    products = [standard * (_PRODUCT_SCALE * standard[names.index(gate)]) for gate in gates]
    beyond_mean = _MEMBER_SCALE * (support - support.sum(axis=0) / max(len(support), 1))
    design = np.vstack([np.ones(len(labels)), standard, *products, beyond_mean], dtype=np.float32)
    intercept, own, by_member = np.split(_newton(design, labels), [1, 1 + len(names) * (1 + len(gates))])
    weights = own.reshape(-1, len(names)).T * [1, *[_PRODUCT_SCALE] * len(gates)]
    terms = {
        name: Term(mean, scale, stored(row))
        for name, mean, scale, row in zip(names, stored(means), stored(scales), weights, strict=True)
    }
    return Logistic(stored(intercept)[0], tuple(gates), terms, stored(_MEMBER_SCALE * by_member))


def _newton(design: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The weights of least penalised loss. `design` is [weights, rows], and its first is the intercept's."""
    penalties = np.append(0, np.full(len(design) - 1, 1 / _INVERSE_PENALTY))

    def loss_at(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = weights.astype(np.float32) @ design
        own = np.log1p(np.exp(-abs(logits))) + np.maximum(logits, 0) - labels * logits
        return own.sum(dtype=float) + penalties @ weights**2 / 2, _logistic(logits)

    weights, gain = np.zeros(len(design)), np.inf
    loss, chances = loss_at(weights)
    for _ in range(_MOST_STEPS):
        slope = design @ (chances - labels).astype(np.float32) + penalties * weights
        if max(gain, abs(slope).max()) <= _TOLERANCE * len(labels):
            break
        scaled = design * np.sqrt(chances * (1 - chances))
        step = np.linalg.solve(scaled @ scaled.T + np.diag(penalties + 1e-3), slope)
        gain = slope @ step / 2
        while (tried := loss_at(weights - step))[0] > loss:
            step /= 2
        weights, (loss, chances) = weights - step, tried
    return weights


def _standardised(features: np.ndarray, means: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """In place."""
    features -= means[:, None]
    features /= scales[:, None]
    return features.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS, out=features)


def _logistic(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2  # In this form it cannot overflow.

"""The von Mises-Fisher kernel's constant and bandwidth (Kobayashi 2018, Eq. 6 and 7), in logs.

`q` is the dimension of the sphere: one less than that of the vectors.
"""

import math

import numpy as np

# DLMF 10.41.10: U_k(p) is p^k times a polynomial in p^2. Highest power first, then the common denominator.
_UNIFORM_TERMS = (
    ((-5, 3), 24),
    ((385, -462, 81), 1152),
    ((-425425, 765765, -369603, 30375), 414720),
    ((185910725, -446185740, 349922430, -94121676, 4465125), 39813120),
)


def log_bessel(order: float, x: float) -> float:
    """log I_order(x) for x > 0, where I itself may overflow or underflow."""
    radius = math.hypot(order, x)
    if radius >= 200:
        # The uniform expansion (DLMF 10.41.3), written in 1 / radius so that it holds at order 0 too.
        square = (order / radius) ** 2
        series = sum(
            sum(coefficient * square**power for power, coefficient in enumerate(reversed(polynomial)))
            / (denominator * radius**k)
            for k, (polynomial, denominator) in enumerate(_UNIFORM_TERMS, 1)
        )
        exponent = radius + order * math.log(x / (order + radius))
        return exponent - math.log(2 * math.pi * radius) / 2 + math.log1p(series)
    from scipy.special import ive  # Slow to import, and a fixed kappa never needs it.

    scaled = float(ive(order, x))
    if scaled > 1e-280:
        return math.log(scaled) + x
    # The power series (DLMF 10.25.2). Only a small x underflows, so few terms matter.
    term = total = 1.0
    for k in range(1, 60):
        term *= x * x / (4 * k * (k + order))
        total += term
    return order * math.log(x / 2) - math.lgamma(order + 1) + math.log(total)


def log_normaliser(q: int, kappa: float) -> float:
    """log C_q(kappa) of Eq. 6, which makes the kernel a density. It cannot change a ranking."""
    half = (q + 1) / 2
    if kappa == 0:
        return math.lgamma(half) - math.log(2) - half * math.log(math.pi)
    return (half - 1) * math.log(kappa) - half * math.log(2 * math.pi) - log_bessel(half - 1, kappa)


def smoothing_kappa(q: int, count: int, estimate: float) -> float:
    """h^-2 of Eq. 7 (Garcia-Portugues 2013), for `count` points whose concentration is `estimate`."""
    half = (q + 1) / 2
    above = math.log(4 * math.sqrt(math.pi)) + 2 * log_bessel(half - 1, estimate)
    bracket = np.logaddexp(
        math.log(2 * q) + log_bessel(half, 2 * estimate),
        math.log((2 + q) * estimate) + log_bessel(half + 1, 2 * estimate),
    )
    below = half * math.log(estimate) + bracket + math.log(count)
    return math.exp(-2 * (above - below) / (4 + q))


def printed_estimate(q: int, length: float) -> float:
    """The paper's estimate of concentration from the length of the mean unit vector."""
    # At q = 1 the factor 1 - length cancels, which keeps identical candidates finite.
    return length / (1 + length) if q == 1 else length * (q - length) / (1 - length**2)


def banerjee_estimate(q: int, length: float) -> float:
    """The estimate of Banerjee et al. (2005)."""
    return length * (q + 1 - length**2) / (1 - length**2)


def kappa_by_rule(rule: str, cosines: np.ndarray, dimension: int) -> float:
    """One line's kappa by the rule "paper" or "banerjee", from the candidates that have a vector."""
    count = max(int(np.count_nonzero(cosines.diagonal())), 1)
    # Identical candidates give 1 or just above, and opposite ones 0; the estimates need the open interval.
    length = min(max(math.sqrt(max(cosines.sum(), 0)) / count, 1e-6), 1 - 1e-6)
    if rule == "paper":
        return smoothing_kappa(1, count, printed_estimate(1, length))
    q = max(dimension - 1, 1)
    return smoothing_kappa(q, count, banerjee_estimate(q, length))

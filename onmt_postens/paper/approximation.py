"""Section 4.3's check: how close the cosine kernel's choice comes to the von Mises-Fisher density's peak."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from onmt_postens.evaluation.scoreboard import Pool
from onmt_postens.files.tables import Column, Table
from onmt_postens.paper import published
from onmt_postens.selection.batch import Batch
from onmt_postens.selection.features import Features
from onmt_postens.selection.kernels.vmf import DEFAULT_KAPPA
from onmt_postens.selection.kernels.vmf_bandwidth import kappa_by_rule, log_normaliser
from onmt_postens.selection.selector import TIE


class Approximation(NamedTuple):
    """One line's terms of Theorem 1, with q = 1, the only value that fits the paper's constant."""

    kappa: float
    normaliser: float
    mu: float
    sigma: float
    #: Eq. 9's right side.
    bound: float
    #: R*: the peak density, less the density at the cosine kernel's choice.
    error: float
    #: 100 if that choice has the peak density, else 0.
    agreement: float


def approximation(cosines: np.ndarray, kappa: float) -> Approximation:
    """From the cosines between one line's candidates."""
    normaliser = math.exp(log_normaliser(1, kappa))
    means, density = cosines.mean(axis=1), normaliser * np.exp(kappa * cosines).mean(axis=1)
    mu, sigma = float(means.max()), float(cosines.std(axis=1).max())
    error = float(density.max() - density[np.argmax(means >= mu - TIE)])
    bound = normaliser * kappa**2 * math.exp(kappa) * (sigma**2 + mu**2)
    return Approximation(kappa, normaliser, mu, sigma, bound, error, 100.0 if error <= TIE else 0.0)


def approximation_table(
    pools: Sequence[Pool], features: Mapping[str, Features], notes: Iterable[str]
) -> Table:
    """The means over all the pools' lines, for each kind of features at the default kappa and by Eq. 7."""
    records = []
    for name, kind in features.items():
        lines = [line for pool in pools for line in kind.cosines(Batch(pool))]
        kappas = {
            "fixed": [DEFAULT_KAPPA] * len(lines),
            "by Eq. 7": [kappa_by_rule("paper", *line) for line in lines],
        }
        for rule, values in kappas.items():
            results = [approximation(line[0], kappa) for line, kappa in zip(lines, values, strict=True)]
            means = dict(zip(Approximation._fields, np.mean(results, axis=0).tolist(), strict=True))
            over = sum(result.error > result.bound for result in results)
            records.append({"name": f"{name}, kappa {rule}", **means, "over_bound": over})
    columns = [
        Column("name", "Features"),
        Column("kappa", "kappa", ".2f"),
        Column("normaliser", "C", ".2f"),
        Column("mu", "mu", ".2f"),
        Column("sigma", "sigma", ".2f"),
        Column("bound", "Bound", ".3f"),
        Column("error", "Error", ".2e"),
        Column("agreement", "Agree %", ".2f"),
        Column("over_bound", "Over bound", "d"),
    ]
    heading = [
        "Section 4.3: means over the lines, with q = 1. Agree: cosine picks the densest candidate.",
        "Over bound: the lines whose error exceeds their bound, which Theorem 1 says are none.",
    ]
    paper = {"name": "Printed in the paper", **published.SECTION_4_3}
    return Table(columns, [*records, paper], [*heading, *notes])

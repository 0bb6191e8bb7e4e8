import csv
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special

from onmt_postens.files.words import VectorTable
from onmt_postens.selection.kernels import vmf_bandwidth as vmf
from tests.helpers import build_selector

ESTIMATES = {"rule_paper": vmf.printed_estimate, "rule_banerjee": vmf.banerjee_estimate}


def test_values_computed_at_40_digits(shared):
    with open(shared / "data" / "vmf_reference.tsv") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert len(rows) == 91
    for row in rows:
        q, kappa = int(row["q"]), float(row["kappa_in"])
        if row["kind"] in ESTIMATES:
            kappa = ESTIMATES[row["kind"]](q, float(row["rbar"]))
        found = {"kappa_in": kappa, "log_c": vmf.log_normaliser(q, kappa)}
        if row["kind"] != "log_c":
            found["kappa_out"] = vmf.smoothing_kappa(q, int(row["n"]), kappa)
        assert found == pytest.approx({key: float(row[key]) for key in found}, rel=1e-9, abs=0), row


@given(st.floats(0, 400), st.floats(1e-3, 1e5))
def test_bessel_logs_keep_the_recurrence_across_all_three_methods(order, x):
    """DLMF 10.29.1, which also holds where scipy's values overflow or vanish."""
    below, middle, above = (vmf.log_bessel(order + step, x) for step in range(3))
    assert below == pytest.approx(np.logaddexp(above, middle + math.log(2 * (order + 1) / x)), abs=1e-8)


@pytest.mark.parametrize(("q", "kappa"), [(1, 0.69), (2, 5), (9, 0), (299, 0.69), (299, 900)])
def test_the_kernel_integrates_to_one(q, kappa):
    log_ring = math.log(2) + q / 2 * math.log(math.pi) - math.lgamma(q / 2)
    constant = vmf.log_normaliser(q, kappa) + log_ring

    def ring(angle):
        return math.exp(constant + kappa * math.cos(angle) + (q - 1) * math.log(math.sin(angle)))

    assert integrate.quad(ring, 0, math.pi, points=[0.5, 1.5])[0] == pytest.approx(1)


def plain_rule(q, count, k):
    bracket = 2 * q * special.iv((q + 1) / 2, 2 * k) + (2 + q) * k * special.iv((q + 3) / 2, 2 * k)
    h = 4 * math.pi**0.5 * special.iv((q - 1) / 2, k) ** 2 / (k ** ((q + 1) / 2) * bracket * count)
    return h ** (-2 / (4 + q))


def over_vectors(method, vectors, **options):
    """The selection among candidates that are one word each."""
    words = [f"w{place}" for place in range(len(vectors))]
    return build_selector(method, embeddings=VectorTable(words, vectors), **options).select(words)


def unit_vectors(seed, count, dimension, pull):
    vectors = np.random.default_rng(seed).normal(size=(count, dimension)) + pull
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.mark.parametrize("rule", ["paper", "banerjee"])
def test_a_rule_by_name_is_its_formula(rule):
    units = unit_vectors(0, 10, 5, 1)
    r = np.linalg.norm(units.mean(axis=0))
    q, estimate = (1, r * (1 - r) / (1 - r**2)) if rule == "paper" else (4, r * (5 - r**2) / (1 - r**2))
    expected = over_vectors("PostVmfE", units, kappa=plain_rule(q, 10, estimate))
    assert over_vectors("PostVmfE", units, kappa=rule).scores == pytest.approx(expected.scores)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rule", ["paper", "banerjee"])
def test_the_rules_survive_identical_opposite_and_empty_candidates(rule):
    by_words = build_selector("PostVmfB", kappa=rule).select
    selections = [by_words(outputs) for outputs in (["a b c"] * 7, ["", ""], ["a"], ["a", "", "b"])]
    selections.append(over_vectors("PostVmfE", [[1.0, 0], [-1, 0]], kappa=rule))
    assert [(each.index, np.isfinite(each.scores).all()) for each in selections] == [(0, True)] * 5


def test_theorem_1():
    """The cosine's winner maximises the linearised density, and misses the true peak by at most Eq. 9."""
    missed = 0
    for seed in range(400):
        generator = np.random.default_rng(seed)
        count, dimension = generator.integers(3, 20), int(generator.integers(2, 12))
        kappa, units = (
            10 ** generator.uniform(-2, 1),
            unit_vectors(seed, count, dimension, generator.random()),
        )
        cosines, constant = units @ units.T, math.exp(vmf.log_normaliser(dimension - 1, kappa))
        density = constant * np.exp(kappa * cosines).mean(axis=1)
        linearised = constant * (1 + kappa * cosines).mean(axis=1)
        winner = over_vectors("PostCosE", units).index

        assert linearised[winner] == pytest.approx(linearised.max(), rel=1e-8)
        assert density[over_vectors("PostVmfE", units, kappa=kappa).index] == pytest.approx(density.max())
        mu, variance = cosines.mean(axis=1).max(), cosines.var(axis=1).max()
        assert density.max() - density[winner] <= constant * kappa**2 * math.exp(kappa) * (variance + mu**2)
        missed += density.argmax() != winner
    assert missed > 20  # Otherwise the bound was hardly put to the test.

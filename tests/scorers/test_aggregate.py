import numpy as np
import pytest
from scipy import stats

from onmt_postens.scorers import aggregate
from onmt_postens.scorers.aggregate import bootstrap_means, interval, paired_t_test


@pytest.mark.parametrize("count", [2, 5, 500])
def test_t_test_agrees_with_scipy(count):
    first, second = np.random.default_rng(count).random((2, count, 3))
    expected = stats.ttest_rel(first, second, alternative="greater").pvalue
    assert paired_t_test(first, second) == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
def test_t_test_without_variation():
    ones = np.ones((4, 1))
    assert np.isnan(paired_t_test(ones, ones)).all()
    assert np.isnan(paired_t_test(ones + 2e-16, ones)).all()
    assert np.isnan(paired_t_test(ones[:1], 0 * ones[:1])).all()
    assert (paired_t_test(2 * ones, ones), paired_t_test(ones, 2 * ones)) == (0, 1)


def test_interval_agrees_with_scipy_on_skewed_scores():
    values = np.random.default_rng(0).exponential(size=30)
    expected = stats.bootstrap([values], np.mean, n_resamples=20_000, method="percentile", random_state=1)
    assert interval(bootstrap_means(values, 20_000)) == pytest.approx(expected.confidence_interval, abs=0.02)


def test_resamples_depend_on_the_seed_alone(monkeypatch):
    values = np.random.default_rng(0).random((50, 2))
    whole = bootstrap_means(values, 101, seed=3)
    monkeypatch.setattr(aggregate, "DRAWS_AT_ONCE", 400)
    assert bootstrap_means(values[:, 1], 101, seed=3) == pytest.approx(whole[:, 1])
    assert bootstrap_means(values, 101, seed=4) != pytest.approx(whole)

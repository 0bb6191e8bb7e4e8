import numpy as np
import pytest
from scipy.spatial.distance import pdist

from onmt_postens.evaluation.layout import plane_layout


def unit_vectors(count, seed):
    vectors = np.random.default_rng(seed).normal(size=(count, 6))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.mark.parametrize("seed", range(10))
def test_three_different_candidates_keep_their_distances(seed):
    vectors = unit_vectors(3, seed)[[0, 1, 0, 2, 1]]
    assert pdist(plane_layout(vectors @ vectors.T)) == pytest.approx(pdist(vectors), abs=1e-7)


@pytest.mark.parametrize("seed", range(10))
def test_more_candidates_lie_on_their_first_two_principal_components(seed):
    vectors = unit_vectors(10, seed)
    left, sizes, _ = np.linalg.svd(vectors - vectors.mean(axis=0))
    components = left[:, :2] * sizes[:2]
    assert plane_layout(vectors @ vectors.T) == pytest.approx(components * np.sign(components[0]))


@pytest.mark.parametrize("cosines", [np.ones((0, 0)), np.ones((1, 1)), np.ones((4, 4)), np.zeros((3, 3))])
def test_candidates_that_do_not_differ_sit_at_the_centre(cosines):
    assert plane_layout(cosines).tolist() == [[0, 0]] * len(cosines)

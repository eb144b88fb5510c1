import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import reidkit as rk
from reidkit.ranking.metrics import ManhattanMetric
from tests import reference
from tests.helpers import make_clustered_features


@pytest.mark.usefixtures("vector_path")
@pytest.mark.parametrize(("identity_count", "k1", "k2"), [(40, 20, 6), (40, 7, 1), (3, 20, 6)])
@pytest.mark.parametrize("metric", [None, ManhattanMetric()])
def test_k_reciprocal_matches_the_dense_reference(identity_count, k1, k2, metric):
    X = np.random.default_rng(0).permutation(make_clustered_features(identity_count)[0])
    distances = cdist(X, X, "cityblock" if metric else "euclidean") ** 2
    actual = rk.rerank(X[:5], X[5:], "k-reciprocal", k1=k1, k2=k2, metric=metric)
    assert_allclose(actual, reference.k_reciprocal(distances, 5, k1, k2), atol=1e-9)


def test_one_to_one_improves_rank1_on_a_closed_set():
    rng, ids = np.random.default_rng(0), np.arange(150)
    G = rng.normal(size=(150, 12))
    Q = G + 0.75 * rng.normal(size=G.shape)
    original, reranked = rk.pairwise_distances(Q, G), rk.rerank(Q, G, "one-to-one")
    assert rk.evaluate(reranked, ids, ids).cmc[0] > rk.evaluate(original, ids, ids).cmc[0] + 0.03


@pytest.mark.parametrize("method", ["k-reciprocal", "one-to-one"])
@pytest.mark.parametrize(("queries", "gallery"), [(1, 1), (40, 3), (2, 40), (0, 4)])
def test_identical_rows_of_any_shape_give_finite_distances(method, queries, gallery):
    actual = rk.rerank(np.ones((queries, 3)), np.ones((gallery, 3)), method)
    assert actual.shape == (queries, gallery)
    assert (np.isfinite(actual) & (actual >= 0)).all()

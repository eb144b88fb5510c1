import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise

import reidkit as rk
from reidkit import _core
from tests import reference

pytestmark = pytest.mark.usefixtures("vector_path")
TOLERANCE = {np.float32: 2e-5, np.float64: 1e-12}
parametrize_dtype = pytest.mark.parametrize("dtype", TOLERANCE)
sizes, seeds = st.integers(1, 140), st.integers(0, 999)


@parametrize_dtype
@given(sizes, sizes, st.sampled_from([1, 2, 7, 16, 33, 1100]), seeds)
def test_kernels_match_scikit_learn(dtype, n, m, n_features, seed):
    rng = np.random.default_rng(seed)
    X, Y = rng.random((n, n_features), dtype), rng.random((m, n_features), dtype)
    X[0, 0] = Y[0, 0] = 0
    operands, gamma = (X.astype(float), Y.astype(float)), 1 / n_features
    for actual, expected in [
        (rk.kernels.rbf(X, Y, [gamma, 9 * gamma])[1], pairwise.rbf_kernel(*operands, 9 * gamma)),
        (rk.kernels.rbf(X, None, gamma), pairwise.rbf_kernel(operands[0], gamma=gamma)),
        (rk.kernels.chi2(X, Y, gamma), pairwise.chi2_kernel(*operands, gamma)),
        (rk.kernels.chi2(X, None, gamma), pairwise.chi2_kernel(operands[0], gamma=gamma)),
        (rk.kernels.linear(X, Y), pairwise.linear_kernel(*operands)),
        (rk.kernels.polynomial(X, Y), pairwise.polynomial_kernel(*operands)),
        (_core.pairwise(_core.Measure.MANHATTAN, X, Y, 2), cdist(*operands, "cityblock")),
    ]:
        assert actual.dtype == dtype
        assert_allclose(actual, expected, rtol=TOLERANCE[dtype], atol=TOLERANCE[dtype])


@parametrize_dtype
def test_exponential_is_accurate_over_its_range(dtype):
    x = np.append(np.linspace(0, 42, 999), [1e4, np.inf]).astype(dtype)[None]
    assert_allclose(
        _core.exponential_kernels(x, [1.0], 1)[0], np.exp(-x), rtol=4 * np.finfo(dtype).eps
    )


@parametrize_dtype
def test_distances_are_accurate_with_a_large_offset_duplicates_and_outliers(dtype):
    X = (np.random.default_rng(0).normal(size=(60, 50)) + 1e4).astype(dtype)
    X[1], X[0] = X[2], 1e7
    assert_allclose(rk.pairwise_distances(X, X.copy()), cdist(X, X, "sqeuclidean"), rtol=1e-3)


@parametrize_dtype
@pytest.mark.parametrize(
    ("n", "m", "n_features"),
    [(2100, 1030, 9), (300, 310, 200), (40, 30, 25000), (1030, 10, 6200), (10, 33000, 3)],
    ids=["tiles", "halves", "partial sums", "tiles and partial sums", "doubled tiles"],
)
def test_every_tiling_is_correct_and_independent_of_thread_count(dtype, n, m, n_features):
    rng = np.random.default_rng(0)
    X, Y = rng.random((n, n_features), dtype), rng.random((m, n_features), dtype)
    for other in (X, Y):
        actual = rk.pairwise_distances(X, other, n_jobs=3)
        assert_array_equal(actual, rk.pairwise_distances(X, other, n_jobs=1))
        second = None if other is X else other.astype(float)
        expected = pairwise.euclidean_distances(X.astype(float), second, squared=True)
        assert np.allclose(actual, expected, rtol=TOLERANCE[dtype], atol=TOLERANCE[dtype])
        assert other is Y or np.array_equal(actual, actual.T)


@given(sizes, sizes, st.integers(1, 9), seeds)
def test_scatter_matches_its_definition(n, m, classes, seed):
    rng = np.random.default_rng(seed)
    K, y = rng.normal(size=(n, m)), rng.choice(list("abcdefghi")[:classes], n)
    assert_allclose(rk.kernels.scatter(K, y), reference.scatter(K, y), atol=1e-11)


@parametrize_dtype
@pytest.mark.parametrize(("size", "extra"), [(1, 0), (9, 3), (65, 70), (300, 5), (1300, 300)])
def test_cholesky_factors_and_solves(dtype, size, extra):
    rng = np.random.default_rng(size)
    S, R = np.cov(rng.normal(size=(size, 3 * size))) + np.eye(size), rng.normal(size=(extra, size))
    stacked, L = np.vstack([S, R]).astype(dtype), np.linalg.cholesky(S)
    serial = stacked.copy()
    assert _core.cholesky(stacked, 3)
    assert _core.cholesky(serial, 1)
    assert_array_equal(stacked, serial)
    assert_allclose(np.tril(stacked[:size]), L, atol=TOLERANCE[dtype])
    assert_allclose(stacked[size:] @ L.T, R, atol=TOLERANCE[dtype])
    for last_pivot in (-1, np.nan):
        S[-1, -1] = last_pivot
        assert not _core.cholesky(S.astype(dtype), 2)


def test_held_out_embeddings_match_a_refit_of_each_fold():
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(20).repeat(rng.integers(1, 5, 20)))
    X, folds = rng.normal(size=(len(y), 30)), np.arange(20) % 4 - 1
    K = reference.rbf(X, X, 1.5)
    embedded = _core.held_out_embeddings(K, y, folds, 1e-7, 1)
    for fold in range(3):
        held_out = folds[y] == fold
        expected = K[held_out][:, ~held_out] @ reference.fisher(
            K[~held_out][:, ~held_out], y[~held_out], reg=1e-7
        )
        assert_allclose(
            cdist(embedded[held_out], embedded[held_out]), cdist(expected, expected), rtol=1e-5
        )

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import reidkit as rk
from tests import reference

pytestmark = pytest.mark.usefixtures("vector_path")


def _scale_first_column(rng, X):
    X[:, 0] *= 1e4
    return X


def _add_outliers(rng, X):
    X[rng.integers(len(X), size=3)] *= 1e9
    return X


def _maximize_quantization_error(rng, X):
    """Put each value almost halfway between two codes, so that all residuals are parallel."""
    X = np.rint(X) + 0.499 * np.sign(rng.normal(size=(len(X), 1)))
    X[:, 0] = 127
    return X * np.where(np.arange(len(X)) % 2, 1, -1)[:, None]


DISTRIBUTIONS = {
    "normal": lambda rng, X: X,
    "far from the origin": lambda rng, X: X + 1e5,
    "near duplicates": lambda rng, X: X[rng.integers(3, size=len(X)) % len(X)] + 1e-5 * X,
    "far clusters": lambda rng, X: X + 1e4 * rng.choice([-1, 1], (len(X), 1)),
    "ties": lambda rng, X: np.rint(X),
    "constant": lambda rng, X: np.ones_like(X),
    "tiny": lambda rng, X: X * 1e-25,
    "small": lambda rng, X: X * 1e-14,
    "huge": lambda rng, X: X * 1e17,
    "mixed scales": lambda rng, X: X * 10 ** rng.uniform(-4, 4, (len(X), 1)),
    "dominant column": _scale_first_column,
    "outliers": _add_outliers,
    "worst rounding": _maximize_quantization_error,
    "largest sums": lambda rng, X: rng.choice([-1, 1], (len(X), 1)) + 0.01 * X,
}


def assert_exact(actual, Q, G, k):
    distances, indices = reference.top_k(Q, G, k)
    # Two sums in double precision may order distances differently that agree to the last bits.
    selected_distances = np.square(Q[:, None].astype(float) - G[actual[1]]).sum(axis=2)
    assert_allclose(selected_distances, distances, rtol=1e-13)
    if (np.rint(G) == G).all() and np.abs(G).max() < 100:  # then all sums are exact
        assert_array_equal(actual[1], indices)
    assert all(len(set(row)) == len(row) for row in actual[1])
    assert_allclose(actual[0], distances, rtol=1e-6, atol=1e-37)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@settings(max_examples=12)
@given(
    st.sampled_from([1, 3, 20, 110]),
    st.sampled_from([1, 17, 300, 2500]),
    st.sampled_from([1, 5, 64, 131]),
    st.sampled_from([1, 10, 40]),
    st.sampled_from([np.float32, np.float64]),
    st.integers(0, 999),
)
def test_top_k_equals_brute_force(distribution, queries, gallery, n_features, k, dtype, seed):
    rng = np.random.default_rng(seed)
    X = DISTRIBUTIONS[distribution](rng, rng.normal(size=(queries + gallery, n_features))).astype(
        dtype
    )
    Q, G = X[:queries], X[queries:]
    assert_exact(rk.top_k(Q, G, k), Q, G, k)
    assert_exact(rk.Index(G, n_jobs=3).search(Q, k), Q, G, k)


def test_a_sharded_search_keeps_ties_in_order():
    G = np.random.default_rng(0).integers(2, size=(60000, 12)).astype(np.float32)
    assert_exact(rk.Index(G, n_jobs=3).search(G[:2], 25), G[:2], G, 25)


def test_float64_queries_are_not_rounded_to_a_float32_gallery():
    G = np.float32([[0], [1]])
    assert rk.Index(G).search([[0.5 + 1e-12]], 1)[1] == 1


def test_index_keeps_its_own_copy_and_pickles():
    G = np.eye(40)
    index = rk.Index(G)
    G[:] = 0
    assert pickle.loads(pickle.dumps(index)).search(np.eye(40)[[7]], 1)[1] == 7


def test_a_mapped_gallery_is_searched_in_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr("reidkit._utils.chunking.CHUNK_BYTES", 1000)
    G = np.rint(np.random.default_rng(0).normal(size=(500, 4)))
    np.save(tmp_path / "g.npy", G)
    assert_exact(rk.top_k(G[:20], np.load(tmp_path / "g.npy", mmap_mode="r"), 40), G[:20], G, 40)


@pytest.mark.parametrize("queries", [1, 5, 30])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_error_reports_the_nonfinite_gallery_row(queries, value):
    G = np.random.default_rng(0).normal(size=(900, 8)).astype(np.float32)
    G[613, 2] = value
    with pytest.raises(ValueError, match="G contains NaN or infinity in row 613"):
        rk.top_k(G[:queries], G, 3)
    with pytest.raises(ValueError, match="G contains NaN or infinity in row 613"):
        rk.pairwise_distances(G[:queries], G)


def test_empty_inputs_and_invalid_arguments():
    G = np.ones((4, 3))
    assert rk.top_k(G[:0], G, 2)[1].shape == (0, 2)
    assert rk.top_k(G, G[:0], 2)[1].shape == (4, 0)
    with pytest.raises(ValueError, match="positive integer"):
        rk.top_k(G, G, 0)
    with pytest.raises(ValueError, match="3 and 2 features"):
        rk.top_k(G, G[:, :2], 1)

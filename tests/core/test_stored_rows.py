import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import reidkit as rk
from reidkit.ranking.aggregation import average_distances
from reidkit.ranking.metrics import EuclideanMetric, ManhattanMetric
from reidkit.ranking.stored_rows import StoredRows, find_valid_rows

DISTRIBUTIONS = {
    "normal": lambda X: X,
    "signs": np.sign,
    "offset": lambda X: 1e4 + X,
    "collinear": lambda X: X[:, :1] * np.ones(X.shape[1]),
    "heavy tails": lambda X: X**7,
    "tiny": lambda X: 1e-22 * X,
    "huge": lambda X: 5e17 * X,
    "ties": lambda X: np.rint(X / 5),
}


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize(("dimension", "query_count"), [(3, 1), (70, 9), (256, 2)])
def test_search_of_selected_rows_equals_brute_force(
    vector_path, distribution, dimension, query_count
):
    rng = np.random.default_rng(0)
    X = DISTRIBUTIONS[distribution](rng.normal(size=(3000, dimension))).astype(np.float32)
    row_indices, queries = np.flatnonzero(rng.random(len(X)) < 0.7), X[:query_count]
    _, rows = StoredRows.from_embeddings(X).search(
        EuclideanMetric(), queries, np.arange(query_count), row_indices, 5
    )
    expected = cdist(queries, X[row_indices], "sqeuclidean").argsort(kind="stable")[:, :5]
    assert_array_equal(rows, row_indices[expected])


@pytest.mark.parametrize(
    ("metric", "name"), [(EuclideanMetric(), "euclidean"), (ManhattanMetric(), "cityblock")]
)
def test_query_sets_rank_by_mean_distance(metric, name, monkeypatch):
    monkeypatch.setattr("reidkit._utils.chunking.CHUNK_BYTES", 20_000)
    X = np.random.default_rng(0).normal(size=(300, 8)).astype(np.float32)
    distances, rows = StoredRows.from_embeddings(X).search(
        metric, X[:4], np.array([1, 0, 1, 1]), np.arange(300), 40
    )
    pairs = cdist(X[:4], X, name) ** 2
    expected = np.array([pairs[1], pairs[[0, 2, 3]].mean(axis=0)])
    assert_array_equal(rows, expected.argsort()[:, :40])
    assert_allclose(distances, np.sort(expected)[:, :40], atol=1e-4, rtol=1e-5)


def test_average_distances_handles_sets_of_different_sizes():
    distances = np.array([[1.0, 2, 3], [4, 5, 6], [7, 8, 10]])
    actual = average_distances(distances, np.array([1, 0, 1]), np.array([0, 1, 1]))
    assert_allclose(actual, [[4, 5.5], [4, 5.75]])


def test_stored_bytes_are_the_same_on_every_vector_path(vector_path):
    X = np.random.default_rng(0).normal(size=(50, 37)).astype(np.float32)
    actual = StoredRows.from_embeddings(X)
    rk.set_vector_path("baseline")
    assert_array_equal(actual.codes, StoredRows.from_embeddings(X).codes)
    for words in (actual.vectors, actual.codes):
        mixed = words[:, :-1] + np.arange(1, words.shape[1], dtype=np.uint32) * 0x9E3779B9
        mixed = (mixed ^ (mixed >> 16)) * 0x85EBCA6B
        assert_array_equal(words[:, -1], (mixed ^ (mixed >> 13)).sum(axis=1, dtype=np.uint32))


def test_every_flipped_bit_and_an_erased_row_fail_the_checksum(vector_path):
    (words,) = StoredRows.from_embeddings(np.ones((1, 21), np.float32)).vectors
    flips = np.packbits(np.eye(32 * len(words), dtype=bool), axis=1).view(np.uint32)
    assert not find_valid_rows(np.vstack([words ^ flips, 0 * words])).any()

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import reidkit as rk
from tests import reference

pytestmark = pytest.mark.usefixtures("vector_path")


@given(
    st.integers(1, 12),
    st.sampled_from([2, 15, 100, 4500]),
    st.sampled_from([2, 9, 60]),
    st.sampled_from([3, 10**6]),
    st.sampled_from([np.float32, np.float64, np.int64]),
    st.integers(0, 999),
)
def test_scores_match_the_sorting_reference(queries, gallery, identity_count, levels, dtype, seed):
    rng = np.random.default_rng(seed)
    D = rng.integers(levels, size=(queries, gallery)).astype(dtype)
    labels = [
        rng.integers(count, size=n) for count in (identity_count, 3) for n in (queries, gallery)
    ]
    labels[1][0], labels[3][0] = labels[0][0], labels[2][0] + 1
    scores, (ranks, precisions, penalties) = rk.evaluate(D, *labels), reference.scores(D, *labels)
    assert_array_equal(scores.ranks[scores.ranks > 0], ranks)
    assert_allclose(scores.cmc, (ranks[:, None] <= np.arange(1, gallery + 1)).mean(axis=0))
    assert_allclose([scores.map, scores.minp], [precisions.mean(), penalties.mean()])
    assert scores.unmatched == queries - len(ranks)


def test_a_worked_example_with_string_ids():
    scores = rk.evaluate([[1, 2, 3, 4], [1, 2, 3, 4]], ["007", "x"], ["7", "007", "b", "007"])
    assert (scores.map, scores.minp, scores.unmatched) == (0.5, 0.5, 1)
    assert scores.percentages()["rank1"] == 0
    assert scores.percentages()["rank20"] == 100


def test_ties_rank_the_true_match_last():
    assert rk.evaluate(np.zeros((5, 5)), range(5), range(5)).cmc.tolist() == [0, 0, 0, 0, 1]


def test_one_camera_counts_as_none_and_exclude_self_drops_the_diagonal():
    D, ids, cameras = [[0, 2, 1], [2, 0, 3], [1, 3, 0]], [5, 5, 6], ["c"] * 3
    assert rk.evaluate(D, ids, ids, cameras, cameras).ranks.tolist() == [1, 1, 1]
    assert rk.evaluate(D, ids, ids, cameras, cameras, exclude_self=True).ranks.tolist() == [2, 1, 0]


def test_empty_ids_and_cameras_match_nothing():
    assert rk.evaluate([[0, 1], [0, 1]], ["", "a"], ["", "a"]).ranks.tolist() == [0, 2]
    assert rk.evaluate([[0, 1, 2]], [1], [1, 2, 3], [""], ["", "x", "y"]).ranks.tolist() == [1]


def test_embeddings_are_scored_in_blocks(monkeypatch):
    monkeypatch.setattr("reidkit._utils.chunking.CHUNK_BYTES", 5000)
    X, ids = np.random.default_rng(0).normal(size=(90, 5)), np.arange(90) % 20
    expected = rk.evaluate(rk.pairwise_distances(X, X), ids, ids, exclude_self=True)
    assert_array_equal(
        rk.evaluate_embeddings(X, X, ids, ids, exclude_self=True).ranks, expected.ranks
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0, 1], [np.nan, 1]], [1, 2], [1, 2]), "NaN in row 1"),
        (([[0, 1]], [1], [1]), r"gallery_ids must have shape \(2,\)"),
        (([[0, 1]], [3], [1, 2]), "no query has a true match"),
        (([[0, 1]], [1], [1, 2], [0]), "must be given together"),
    ],
)
def test_invalid_input_raises_value_error(arguments, message):
    with pytest.raises(ValueError, match=message):
        rk.evaluate(*arguments)

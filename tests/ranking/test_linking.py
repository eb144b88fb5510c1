from itertools import combinations

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import coo_array

import reidkit as rk
from reidkit._utils.labels import encode_labels
from reidkit.models.linking import link_samples
from reidkit.ranking.aggregation import average_rows
from reidkit.ranking.linking import identities as linking
from reidkit.ranking.linking.agglomeration import merge_by_average_linkage
from reidkit.ranking.linking.neighbors import update_neighbors
from reidkit.ranking.linking.probabilities import estimate_genuine_probabilities
from reidkit.ranking.linking.scores import compute_pairwise_scores
from reidkit.ranking.linking.tracks import TrackSet
from reidkit.ranking.metrics import EuclideanMetric
from tests.helpers import make_track_features


def link_rows(X, cameras, tracks=None, timestamps=None):
    tracks = np.arange(len(X)) if tracks is None else tracks
    model = rk.ReIdentifier(learner="euclidean").fit(X)
    return model.link_tracks(X, tracks, cameras, timestamps)


def compute_f1(ids, identities):
    return compute_pairwise_scores(ids, identities)["f1"]


@pytest.mark.parametrize(
    ("identity_count", "camera_count", "fragment_count"),
    [(3, 2, 1), (5, 2, 2), (40, 1, 3), (6, 2, 40), (20, 30, 1), (300, 4, 1)],
)
def test_separable_identities_are_recovered(identity_count, camera_count, fragment_count):
    X, ids, cameras = make_track_features(identity_count, camera_count, fragment_count)
    assert compute_f1(ids, link_rows(X, cameras)) > 0.99


@pytest.mark.parametrize("identity_count", [6, 20, 100, 1000])
@pytest.mark.parametrize("camera_count", [1, 2, 5])
def test_people_seen_once_get_less_than_one_false_link_per_set(identity_count, camera_count):
    link_count = 0
    for seed in range(5):
        X, _, cameras = make_track_features(identity_count, camera_count, 1, 0, seed=seed)
        link_count += len(X) - len(set(link_rows(X, cameras)))
    assert link_count / 5 < 1


def test_a_third_of_the_people_cross():
    X, ids, cameras = make_track_features(150, 3, 1, 1 / 3)
    assert compute_f1(ids, link_rows(X, cameras)) > 0.98


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e3)])
def test_result_is_independent_of_units(scale, shift):
    X, _, cameras = make_track_features(60, 2, 2, noise=0.8)
    assert np.array_equal(link_rows(scale * X + shift, cameras), link_rows(X, cameras))


def test_large_camera_offsets_are_removed():
    X, ids, cameras = make_track_features(8, 2, 1)
    assert compute_f1(ids, link_rows(X + 10 * cameras[:, None], cameras)) == 1


@pytest.mark.parametrize("method", ["cosine", "l1", "kfda", "xqda", "nlml2"])
def test_every_kind_of_metric_links(method):
    X, ids, cameras = make_track_features(80, 2, 2, n_features=24, noise=0.2)
    is_train = ids < 60
    model = rk.ReIdentifier(learner=method, calibrate=False)
    model.fit(X[is_train], ids[is_train], cameras[is_train])
    identities = model.link_tracks(X[~is_train], np.arange(80), cameras[~is_train])
    assert compute_f1(ids[~is_train], identities) > 0.9


def test_result_is_independent_of_order_and_names():
    X, ids, cameras = make_track_features(80, 3, 2, 0.5, noise=0.7)
    timestamps = np.random.default_rng(0).integers(20, size=len(X))
    expected = link_rows(X, cameras, timestamps=timestamps)
    assert 0.3 < compute_f1(ids, expected) < 1
    order = np.random.default_rng(1).permutation(len(X))
    names = np.array(["z", "b", "k"])[cameras[order]], [f"t{index}" for index in range(len(X))]
    actual = link_rows(X[order], *names, timestamps[order])
    assert np.array_equal(actual, encode_labels(expected[order]))


@pytest.mark.parametrize("seed", range(5))
def test_overlapping_tracks_never_share_an_identity(seed):
    X, _, cameras = make_track_features(12, 2, 5, seed=seed)
    starts = np.random.default_rng(seed).integers(30, size=len(X))
    timestamps = np.column_stack([starts, starts + 4]).ravel()
    samples = (values.repeat(2, axis=0) for values in (X, cameras, np.arange(len(X))))
    identities = link_rows(*samples, timestamps)[::2]
    assert 12 < len(set(identities)) < len(X) / 2
    for a, b in combinations(range(len(X)), 2):
        if cameras[a] == cameras[b] and abs(starts[a] - starts[b]) <= 4:
            assert identities[a] != identities[b]


def test_simultaneous_tracks_in_different_cameras_and_unknown_times_are_linked():
    X, ids, cameras = make_track_features(10, 2, 2)
    timestamps = np.where(np.arange(len(X)) % 2, np.nan, 5.0)
    assert compute_f1(ids, link_rows(X, cameras, timestamps=timestamps)) == 1


def test_a_track_id_means_nothing_in_another_camera():
    X, ids, cameras = make_track_features(10, 2, 3)
    assert compute_f1(ids, link_rows(X, cameras, tracks=(ids + cameras) % 10)) == 1


@pytest.mark.parametrize("row_count", [1, 2, 3, 4, 50])
def test_identical_rows_give_no_evidence(row_count):
    identities = link_rows(np.ones((row_count, 3)), None)
    assert identities.tolist() == list(range(row_count))


def test_exact_duplicates_are_linked():
    X, ids, cameras = make_track_features(20, 1, 3, noise=0)
    assert compute_f1(ids, link_rows(X, cameras)) == 1


def test_memory_limit_on_neighbors_keeps_the_result(monkeypatch):
    monkeypatch.setattr(linking, "_MAX_TOTAL_NEIGHBORS", 30 * 400)
    X, ids, cameras = make_track_features(100, 2, 2)
    assert compute_f1(ids, link_rows(X, cameras)) > 0.99


def test_long_tracks_are_thinned_but_keep_their_time_range():
    X, _, _ = make_track_features(10, 1, 2)
    tracks, embedded_indices = np.arange(20).repeat(100), []
    timestamps = np.arange(2000.0)
    timestamps[100] = 99  # track 1 starts as track 0 ends

    def embed(indices, _):
        embedded_indices.extend(indices)
        return X[tracks[indices]]

    identities = link_samples(embed, EuclideanMetric(), 2000, tracks, None, timestamps)[::100]
    assert len(embedded_indices) == 20 * 16
    assert identities.tolist() == [0, 1, *np.arange(2, 11).repeat(2)]


def test_invalid_arguments_are_named_and_no_samples_give_no_identities():
    model = rk.ReIdentifier(learner="euclidean").fit(X := np.eye(5))
    assert model.link_tracks([], [], []).shape == (0,)
    for name in ("tracks", "cameras", "timestamps"):
        arguments = {"tracks": range(5), "cameras": None, name: [1, 2]}
        with pytest.raises(ValueError, match=rf"{name} must have shape \(5,\)"):
            model.link_tracks(X, **arguments)


@pytest.mark.parametrize("seed", range(5))
def test_average_linkage_equals_scipy(seed):
    rng = np.random.default_rng(seed)
    weights = np.triu(rng.random((40, 40)) * (rng.random((40, 40)) < 0.5), 1)
    tree = linkage(1 - weights[np.triu_indices(40, 1)], "average")
    actual = merge_by_average_linkage(coo_array(weights), 0.3, lambda _, first, __: first < 0)
    assert np.array_equal(encode_labels(actual), encode_labels(fcluster(tree, 0.7, "distance")))


@pytest.mark.parametrize("merge_count", [0, 3, 60, 150])
def test_updated_neighbors_equal_a_new_search(merge_count):
    rng = np.random.default_rng(0)
    rows, groups = rng.normal(size=(200, 5)), np.arange(200)
    groups[:merge_count] = rng.integers(merge_count, 200, merge_count)
    centroids = average_rows(rows, groups := encode_labels(groups))
    actual = update_neighbors(rk.top_k(rows, rows, 9), groups, centroids, EuclideanMetric(), 7)
    expected = rk.top_k(centroids, centroids, 7)
    np.testing.assert_allclose(actual[0], expected[0], atol=1e-12)
    assert np.array_equal(actual[1], expected[1])


def test_conflicts_equal_brute_force():
    rng = np.random.default_rng(0)
    starts, cameras = rng.integers(40, size=40).astype(float), rng.integers(2, size=40)
    starts[::7] = np.nan
    ends, clusters = starts + rng.integers(6, size=40), rng.integers(20, size=40)
    overlaps = (starts[:, None] <= ends) & (ends[:, None] >= starts) & (cameras[:, None] == cameras)
    np.fill_diagonal(overlaps, False)
    first, second = np.triu_indices(20, 1)
    masks = [np.isin(clusters, pair) for pair in zip(first, second, strict=True)]
    actual = TrackSet(np.empty((40, 1)), cameras, starts, ends).find_conflicts(
        clusters, first, second
    )
    assert actual.tolist() == [overlaps[mask][:, mask].any() for mask in masks]


def test_probabilities_match_a_known_mixture():
    """p-values below 0.1 are 3 parts genuine to 1 part impostor, and all others are impostors."""
    rng = np.random.default_rng(0)
    p_values = np.concatenate([0.1 * rng.random(3000), rng.random(10_000)])
    probabilities = estimate_genuine_probabilities(p_values)
    assert probabilities[:3000].mean() == pytest.approx(1 - 1.3 / 4, abs=0.02)  # counts all as null
    assert probabilities[p_values > 0.11].max() < 0.1


def test_pairwise_scores_by_hand():
    scores = compute_pairwise_scores([0, 0, 0, 1, 1], [0, 0, 1, 1, 2])
    assert scores == pytest.approx({"precision": 1 / 2, "recall": 1 / 4, "f1": 1 / 3})

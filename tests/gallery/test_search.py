import pickle
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import reidkit as rk
from tests.gallery.helpers import DIMENSION, get_keys, make_rows
from tests.helpers import make_clustered_features


@pytest.mark.parametrize("learner", ["auto", "xqda", rk.NLML(max_iter=2, pretrain_steps=2)])
def test_search_ranks_by_the_distance_of_the_model(tmp_path, learner):
    X, y, cameras = make_clustered_features(30)
    model = rk.ReIdentifier(learner=learner).fit(X[:40], y[:40])
    gallery, Q, G = rk.Gallery.create(tmp_path / "g", model), X[40:43], X[43:]
    for start in range(0, len(G), 7):  # each search must see the preceding addition
        rows = slice(start, start + 7)
        gallery.add(G[rows], y[43:][rows], cameras[43:][rows], keys=range(len(G))[rows])
        results = gallery.search(Q, 5)
    D = model.pairwise_distances(Q, G)
    assert get_keys(results) == D.argsort()[:, :5].astype(str).tolist()
    assert get_keys(gallery.search_embeddings(model.embed(Q), 5)) == get_keys(results)
    assert_allclose([match.distance for match in results[0]], np.sort(D[0])[:5], rtol=1e-3)

    multi_shot_keys = [D.mean(axis=0).argsort()[:5].astype(str).tolist(), get_keys(results)[1]]
    assert get_keys(gallery.search([list(Q), Q[1]], 5)) == multi_shot_keys
    embeddings = model.embed(Q)
    assert get_keys(gallery.search_embeddings([embeddings, embeddings[1]], 5)) == multi_shot_keys

    in_camera = np.where(cameras[43:], D, np.inf).argsort()[:, :3]
    assert get_keys(gallery.search(Q, 3, in_cameras=1)) == in_camera.astype(str).tolist()
    assert gallery.search(Q, 3, in_cameras=["absent"]) == [[], [], []]
    for matches in gallery.search(Q, 77, group_by="label"):
        probabilities = [match.probability for match in matches]
        assert probabilities == sorted(probabilities, reverse=True)
        assert 0 < sum(probabilities) < 1


@pytest.mark.parametrize("k", [1, 4, 50])
def test_grouped_search_is_exact_when_a_few_groups_fill_the_nearest_rows(gallery, k):
    labels = np.repeat(np.arange(8), [3000, 1500, 700, 5, 1, 1, 30, 2])
    X = (make_rows(len(labels)) + 3 * labels[:, None]).astype(np.float32)
    gallery.add(X, labels, keys=range(len(X)))
    queries = X[[0, 4000, -1]] + 0.1
    for distances, matches in zip(
        cdist(queries, X, "sqeuclidean"), gallery.search(queries, k, group_by="label"), strict=True
    ):
        nearest = [np.where(labels == label, distances, np.inf).argmin() for label in range(8)]
        expected = sorted(nearest, key=distances.__getitem__)[:k]
        assert [int(match.key) for match in matches] == expected
        assert_allclose([match.distance for match in matches], distances[expected], rtol=1e-5)


def test_track_is_a_camera_and_track_id_pair(gallery):
    X = np.arange(7)[:, None] * np.ones(DIMENSION)
    cameras, tracks = [1, 1, 2, 2, 1, 1, 1], [1, 1.0, 1, None, 2, None, None]
    gallery.add(X, cameras=cameras, tracks=tracks, keys=["a", "b", "c", "d", "e", "f", "g"])
    assert get_keys(gallery.search(X[:1], group_by="track")) == [list("acdefg")]
    assert gallery.summary()["tracks"] == 3


def test_time_filters_include_both_ends_and_accept_every_form(gallery):
    noon = datetime(2025, 1, 31, 12, tzinfo=UTC)
    times = [noon - timedelta(seconds=1), np.datetime64("2025-01-31T12:00"), noon.timestamp() + 1]
    X = np.arange(4)[:, None] * np.ones(DIMENSION)
    gallery.add(X, keys=list("abcd"), timestamps=[*times, None])
    for bound in (noon.astimezone(timezone(timedelta(hours=2))), times[1], "2025-01-31T12:00Z"):
        assert get_keys(gallery.search(X[:1], since=bound)) == [["b", "c"]]
        assert get_keys(gallery.search(X[:1], until=bound)) == [["a", "b"]]
    assert get_keys(gallery.search(X[:1], since=noon, exclude_keys="b")) == [["c"]]
    assert gallery.search(X[1:2])[0][0].timestamp == noon.timestamp()


def test_match_unpacks_into_five_fields_and_keeps_its_other_attributes(gallery):
    gallery.add(make_rows(1), "ann", "east", keys=["a"], tracks=3, timestamps=5)
    ((match,),) = gallery.search(make_rows(1))
    assert tuple(match) == ("a", "ann", "east", 0, None)
    for copy in (match, pickle.loads(pickle.dumps(match)), match._replace(label="bea")):
        assert (copy.track, copy.timestamp, copy._asdict()["track"]) == (3, 5, 3)
    assert repr(match).endswith("probability=None, track=3, timestamp=5.0)")


def test_empty_galleries_and_empty_batches(gallery):
    assert gallery.search(make_rows(2), group_by="label") == [[], []]
    for empty in ([], make_rows(0)):
        assert gallery.add(empty) == gallery.add_embeddings(empty, [], [], images=[]) == []
        assert gallery.search(empty) == gallery.search_embeddings(empty) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 0}, "k must be a positive integer"),
        ({"group_by": "camera"}, "group_by must be"),
        ({"since": "soon"}, "since must be POSIX seconds"),
        ({"since": 2, "until": 1}, "since must not be later than until"),
        ({"cameras": [1, 2, 3]}, r"cameras must have shape \(2,\)"),
        ({"false_accept_rate": 1}, "false_accept_rate must be between 0 and 1"),
        ({"embeddings": np.eye(3)}, f"must have the {DIMENSION} columns"),
        ({"embeddings": np.ones(DIMENSION)}, "wrap a single one in a list"),
        ({"embeddings": [np.empty((0, DIMENSION))]}, "query 0 is empty"),
        ({"embeddings": np.full((1, DIMENSION), 1e300)}, "NaN or infinity"),
    ],
)
def test_invalid_search_arguments_raise_value_error(gallery, arguments, message):
    with pytest.raises(ValueError, match=message):
        gallery.search_embeddings(**{"embeddings": make_rows(2)} | arguments)

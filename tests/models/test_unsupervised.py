"""Training without identities."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import reidkit as rk
from reidkit.learners.cameras import CameraCentring
from reidkit.learners.fusion.links import find_mutual_neighbors, merge_tracks, select_links


def make_site(identity_count, frame_count=3, crossing_count=None, seed=0):
    """Return a data set with one track of each identity in each of its cameras.

    Eight directions vary between cameras far more than between identities. The identities from
    `crossing_count` on appear in only one of the two cameras.
    """
    rng = np.random.default_rng(seed)
    ids, cameras = np.arange(identity_count).repeat(2), np.arange(2 * identity_count) % 2
    noise = rng.normal(size=(len(ids), 64)) * np.where(np.arange(64) < 8, 2.2, 0.6)
    offsets = np.random.default_rng(1).normal(size=(2, 64))
    centres = rng.normal(size=(identity_count, 64))[ids] + noise + offsets[cameras]
    is_seen = (ids < (identity_count if crossing_count is None else crossing_count)) | (
        cameras == ids % 2
    )
    indices = np.flatnonzero(is_seen).repeat(frame_count)
    features = centres[indices] + 0.1 * rng.normal(size=(len(indices), 64))
    track_ids = np.column_stack([rng.permutation(identity_count) for _ in range(2)]).ravel()
    return rk.Dataset(
        ids[indices],
        cameras[indices],
        features=features.astype(np.float32),
        tracks=track_ids[indices],
    )


def score_model(model):
    test = make_site(400, frame_count=1, seed=2)
    return model.score(test.features, test.ids, test.cameras)


@pytest.fixture(scope="module")
def untrained_score():
    return score_model(rk.Cosine().fit(np.eye(64)))


@pytest.mark.parametrize("frame_count", [1, 3])
def test_links_close_most_of_the_gap_to_identities(frame_count, untrained_score):
    data = make_site(200, frame_count)
    tracks = data.tracks if frame_count > 1 else None
    model = rk.ReIdentifier().fit(data.features, cameras=data.cameras, tracks=tracks)
    full_score = score_model(
        rk.ReIdentifier(calibrate=False).fit(data.features, data.ids, data.cameras)
    )
    assert full_score > untrained_score + 0.3
    assert score_model(model) - untrained_score > 0.75 * (full_score - untrained_score)
    assert 100 < model.choices_["links"] <= 200
    assert model.estimated_rank1_ is None


@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_linked_or_lost_where_nobody_crosses(seed, untrained_score):
    data = make_site(400, crossing_count=0, seed=seed + 3)
    model = rk.ReIdentifier().fit(data.features, cameras=data.cameras, tracks=data.tracks)
    assert model.choices_["links"] == 0
    assert score_model(model) >= untrained_score - 0.01


def test_fragmented_tracks_are_still_linked(untrained_score):
    data = make_site(200, frame_count=4)
    fragments = 2 * data.tracks + np.arange(len(data)) % 2
    model = rk.ReIdentifier().fit(data.features, cameras=data.cameras, tracks=fragments)
    assert model.choices_["links"] > 100
    assert score_model(model) > untrained_score + 0.2


def test_unlabelled_tracks_add_to_a_few_identities():
    data = make_site(200)
    data = replace(data, ids=np.where(data.ids < 6, data.ids.astype(str), ""))
    model, labelled_only = rk.train(data), rk.train(replace(data, tracks=None))
    assert model.choices_["linked_identities"] == model.choices_["links"] + 6
    assert score_model(model) > score_model(labelled_only) + 0.2


def test_model_without_identities_saves_and_runs_on_images(tmp_path):
    data = rk.make_pedestrians(12, n_shots=2, n_tracks=1)
    model = rk.ReIdentifier("elf6").fit(data.images, cameras=data.cameras, tracks=data.tracks)
    rk.save(model, tmp_path / "model.reid")
    assert_array_equal(
        rk.load(tmp_path / "model.reid").transform(data.images), model.transform(data.images)
    )


def test_long_tracks_are_thinned_before_extraction():
    network = mock.Mock(side_effect=lambda images: images.mean(axis=(1, 2)))
    images = np.random.default_rng(0).integers(256, size=(400, 4, 4, 3), dtype=np.uint8)
    model = rk.ReIdentifier(rk.Network(network, size=(4, 4)))
    model.fit(images, cameras=np.arange(400) // 200, tracks=np.arange(400) // 100)
    assert 4 * 8 <= sum(len(call.args[0]) for call in network.call_args_list) <= 4 * 8 + 2


@pytest.mark.parametrize(
    ("learner", "cameras"), [("kfda", [0, 1] * 4), ("auto", None), ("auto", [0] * 8)]
)
def test_fit_without_usable_labels_is_refused(learner, cameras):
    with pytest.raises(ValueError, match="training needs ids"):
        rk.ReIdentifier(learner=learner).fit(np.eye(8), cameras=cameras)


def test_track_ids_given_as_identities_are_refused():
    data = make_site(40)
    with pytest.raises(ValueError, match="--layout camera/track/image"):
        rk.train(replace(data, ids=data.tracks, tracks=None))


@pytest.mark.parametrize("supervision", ["tracks", "none"])
@pytest.mark.parametrize("has_tracks", [False, True])
def test_hidden_identities_cannot_reach_the_model(supervision, has_tracks, monkeypatch):
    data = make_site(200)
    data = replace(data, tracks=data.ids if has_tracks else None)
    spy = mock.create_autospec(rk.ReIdentifier.fit, side_effect=rk.ReIdentifier.fit)
    monkeypatch.setattr(rk.ReIdentifier, "fit", spy)
    rk.run_protocol(data, rk.Euclidean(), 1, supervision=supervision)
    (_, X, y, cameras, _), keywords = spy.call_args
    ids = data.ids[rk.top_k(X, data.features, 1)[1][:, 0]]
    assert y is None
    assert np.mean(ids[1:] == ids[:-1]) < 0.05
    assert abs(np.corrcoef(ids, np.arange(len(ids)))[0, 1]) < 0.15
    assert (keywords["tracks"] is None) == (supervision == "none")
    if supervision == "tracks":
        by_camera = [
            dict(zip(ids[cameras == c], keywords["tracks"][cameras == c], strict=True))
            for c in (0, 1)
        ]
        first, second = ([tracks[identity] for identity in np.unique(ids)] for tracks in by_camera)
        assert len({*first, *second}) == 200
        assert abs(np.corrcoef(first, second)[0, 1]) < 0.3


def test_mutual_neighbors_match_brute_force():
    rng = np.random.default_rng(0)
    X, cameras = rng.normal(size=(60, 5)), np.append(rng.integers(3, size=59), 3)
    D = rk.pairwise_distances(X, X) + np.diag(np.full(60, np.inf))

    def get_margin(a, b):
        distances = np.sort(D[a, (cameras == cameras[b]) & (np.arange(60) != a)])
        return distances[:10].mean() - D[a, b] if D[a, b] == distances[0] else np.nan

    expected = {(a, b): get_margin(a, b) + get_margin(b, a) for b in range(60) for a in range(b)}
    expected = {pair: score for pair, score in expected.items() if not np.isnan(score)}
    pairs, scores = find_mutual_neighbors(X, cameras)
    assert dict(zip(map(tuple, pairs.tolist()), scores, strict=True)) == pytest.approx(
        expected, abs=1e-5
    )


def test_false_discovery_rate_is_controlled():
    data = make_site(1500, frame_count=1, crossing_count=500)
    X = data.features - CameraCentring.estimate(data.features, data.cameras).offsets[data.cameras]
    left, right = data.ids[select_links(X, data.cameras).T]
    assert len(left) > 100
    assert np.mean(left != right) < 0.4


def test_merging_never_joins_one_camera_or_two_given_identities():
    cameras, ids = np.array([0, 1, 0, 2, 1, 2]), np.array([-1, -1, -1, 7, 8, 8])
    links = np.array([[0, 1], [1, 2], [1, 3], [3, 4], [2, 4]])
    groups, link_count = merge_tracks(links, cameras, ids)
    assert (groups.tolist(), link_count) == ([0, 0, 1, 0, 1, 1], 3)

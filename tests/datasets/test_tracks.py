import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import reidkit as rk
from reidkit.datasets.feature_files import write_features
from reidkit.datasets.tracks import select_track_samples


def test_tracks_and_timestamps_survive_subsetting_and_feature_files(tmp_path):
    data = rk.Dataset(
        np.full(4, ""),
        cameras=np.array([*"aabb"]),
        features=np.eye(4),
        tracks=np.array(["5", "5", "5", ""]),
        timestamps=np.array([0, 1.5, 60, np.nan]),
    )
    write_features(tmp_path / "f.npz", data[1:])
    loaded = rk.load_dataset(tmp_path / "f.npz")
    assert loaded.tracks.tolist() == ["5", "5", ""]
    assert_array_equal(loaded.timestamps, [1.5, 60, np.nan])
    assert (loaded.summary()["tracks"], loaded.summary()["end"]) == (2, "1970-01-01T00:01:00+00:00")


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 2)), max_size=60), st.integers(2, 6))
def test_selected_samples_are_evenly_spaced_and_include_both_ends(pairs, max_samples):
    cameras, tracks = np.array(pairs, int).reshape(-1, 2).T
    timestamps = np.random.default_rng(0).permutation(len(pairs))
    selected = select_track_samples(tracks, cameras, max_samples, timestamps)
    for pair in set(pairs):
        members = sorted((i for i, p in enumerate(pairs) if p == pair), key=timestamps.__getitem__)
        ranks = np.flatnonzero(np.isin(members, selected))
        expected = np.linspace(0, len(members) - 1, min(len(members), max_samples))
        assert ranks.shape == expected.shape
        assert np.abs(ranks - expected).max() <= 0.5 + 1e-9


def test_one_sample_per_track_is_the_middle_one_and_untracked_samples_are_kept():
    assert select_track_samples(np.array([*"aaaaa", "", ""]), None, 1).tolist() == [2, 5, 6]


def test_synthetic_tracks_are_numbered_per_camera_and_one_identity_never_overlaps():
    data = rk.make_pedestrians(12, n_shots=3, n_tracks=2, cross_camera_fraction=1 / 3)
    camera_counts = [len(set(data.cameras[data.ids == identity])) for identity in range(12)]
    assert sorted(camera_counts) == [1] * 8 + [2] * 4
    assert (len(data), data.summary()["tracks"]) == (96, 32)
    assert len(set(zip(data.cameras, data.tracks, data.ids, strict=True))) == 32
    assert set(data.tracks[data.cameras == 0]) == set(data.tracks[data.cameras == 1])
    for identity in range(12):
        times = data.timestamps[data.ids == identity].reshape(-1, 3)
        assert (np.diff(times[times[:, 0].argsort()].ravel()) > 0).all()

import shutil

import numpy as np
import pytest

import reidkit as rk
from tests.cli.helpers import get_cli_error, run_cli, run_cli_json
from tests.helpers import make_clustered_features, write_dataset_images


@pytest.fixture(autouse=True)
def _use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def gallery():
    """Two identities with two tracks of two entries each, one entry per day of January 1970."""
    X = np.arange(8)[:, None] * np.ones(4)
    np.savez("query.npz", features=X[:1])
    gallery = rk.Gallery.create("g", rk.Euclidean().fit(X, np.arange(8) // 4))
    labels, cameras = np.repeat(["ann", "bea"], 4), ["east", "east", "west", "west"] * 2
    times = 86400 * np.arange(8)
    gallery.add(X, labels, cameras, keys=range(8), tracks=np.arange(8) // 4, timestamps=times)
    return gallery


def search_keys(*options):
    (result,) = run_cli_json("search", "g", "query.npz", *options)
    return "".join(match["key"] for match in result["matches"])


def get_counts(summary):
    return summary["added"], summary["updated"], summary["unchanged"]


def test_search_groups_and_filters_by_time(gallery):
    assert search_keys("--group-by", "label") == "04"
    assert search_keys("--group-by", "track") == "0246"
    assert search_keys("--since", "1970-01-03", "--until", 4 * 86400) == "234"
    (result,) = run_cli_json("search", "g", "query.npz", "--since", "1970-01-06")
    assert (result["matches"][0]["track"], result["matches"][0]["timestamp"]) == (1, 5 * 86400)
    header, first_row = run_cli("search", "g", "query.npz").stdout.splitlines()[1:3]
    assert header.split()[:5] == ["rank", "label", "camera", "track", "time"]
    assert first_row.split()[:5] == ["1", "ann", "east", "0", "1970-01-01T00:00:00+00:00"]


def test_remove_by_camera_and_time(gallery):
    assert run_cli_json("remove", "g", "--camera", "east", "--before", "1970-01-06")["removed"] == 3
    assert run_cli_json("remove", "g", "--before", "1970-01-02")["removed"] == 0
    assert run_cli_json("remove", "g", "--camera", "west", "--label", "bea")["removed"] == 2
    assert gallery.keys() == ["2", "3", "5"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--label", "Bea"], "the label Bea"),
        (["--camera", "East"], "the camera East"),
        (["absent"], "the key absent"),
    ],
)
def test_remove_with_an_unknown_name_removes_nothing(gallery, options, message):
    error = get_cli_error("remove", "g", "--label", "ann", *options)
    assert (f"{message}; nothing was removed" in error, len(gallery)) == (True, 8)


@pytest.mark.parametrize(
    "arguments", [("search", "g", "x", "--since", "soon"), ("remove", "g", "--before", "")]
)
def test_invalid_time_is_a_usage_error(arguments):
    assert "POSIX seconds" in run_cli(*arguments, exit_code=2).stderr


def test_index_counts_added_updated_and_unchanged_entries():
    X, y, _ = make_clustered_features(4)
    rk.save(rk.Euclidean().fit(X, y), "m")
    for day, rows in (("monday", slice(8)), ("tuesday", slice(8, 16))):
        np.savez(day, features=X[rows], ids=y[rows], paths=[f"{i}.jpg" for i in range(8)])
        assert get_counts(run_cli_json("index", "m", f"{day}.npz", "-o", "g")) == (8, 0, 0)
    assert get_counts(run_cli_json("index", "m", "tuesday.npz", "-o", "g")) == (0, 0, 8)
    summary = run_cli_json("index", "m", "monday.npz", "-o", "g", "--camera", "door")
    assert (get_counts(summary), summary["images"]) == ((0, 8, 0), 16)
    assert rk.Gallery.open("g").cameras() == ["door"]


def test_unlabelled_index_keeps_cameras_and_can_be_reindexed(tmp_path, small_model, pedestrians):
    data = pedestrians[:8]
    directory = write_dataset_images(tmp_path / "crops", data)
    rk.save(small_model, "old")
    rk.save(rk.train(data, rk.ReIdentifier("elf6", "euclidean", calibrate=False)), "new")
    summary = run_cli_json("index", "old", directory, "-o", "g", "--unlabelled")
    assert (summary["unlabelled"], summary["cameras"]) == (8, 2)

    shutil.rmtree(directory / "cam0/p000")
    assert "p000/0.png (its source file is missing" in get_cli_error("reindex", "g", "new")
    assert run_cli_json("reindex", "g", "new", "--use-thumbnails")["images"] == 8
    assert run_cli_json("info", "g")["learner"] == "Euclidean"


def test_camera_option_does_not_merge_the_tracks_of_several_cameras(gallery):
    np.savez("tracks.npz", features=np.eye(4), cameras=[1, 1, 2, 2], tracks=[1, 2, 1, 2])
    arguments = "index", "g/model.reid", "tracks.npz", "-o", "g", "--unlabelled"
    assert "would merge the tracks" in get_cli_error(*arguments, "--camera", "door")
    assert run_cli_json(*arguments)["tracks"] == 8

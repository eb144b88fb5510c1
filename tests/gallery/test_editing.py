import shutil
import tempfile
from types import SimpleNamespace

import numpy as np
import pytest

import reidkit as rk
from reidkit.ranking.stored_rows import StoredRows
from tests.gallery.helpers import contains_bytes, get_keys, make_rows, read_files


@pytest.mark.parametrize("removed_fraction", [0.1, 0.9])  # the second also compacts
def test_removal_erases_every_version_of_an_entry(gallery, removed_fraction, monkeypatch, tmp_path):
    (temporary_directory := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    X, is_removed = make_rows(2000), np.random.default_rng(0).random(2000) < removed_fraction
    keys = np.array([f"{i}-{'private' if flag else 'kept'}" for i, flag in enumerate(is_removed)])
    gallery.add(X, np.where(is_removed, "former name", "other"), keys=keys)
    gallery.set_labels(keys[is_removed], "secret")
    reader = rk.Gallery.open(gallery.path)
    reader.search(X[:1])
    rows = StoredRows.from_embeddings(X[is_removed][::10])
    traces = [b"secret", b"private", *map(bytes, rows.vectors[:, :2]), *map(bytes, rows.codes)]
    content = b"".join(read_files(gallery.path).values())
    assert all(trace in content for trace in traces)

    assert gallery.remove(labels="secret") == is_removed.sum()
    remaining_content = b"".join(read_files(gallery.path).values())
    assert not any(trace in remaining_content for trace in [b"former name", *traces])
    assert (len(remaining_content) < len(content) / 4) == (removed_fraction > 0.5)
    assert not any(temporary_directory.iterdir())
    assert reader.keys() == keys[~is_removed].tolist()
    assert {matches[0].label for matches in reader.search(X[::7], 1)} == {"other"}


def test_compaction_is_postponed_until_the_disk_has_room(gallery, monkeypatch):
    gallery.add(make_rows(1100), [0] * 1099 + [1])
    (vectors_path,) = gallery.path.glob("vectors-*")
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
        assert (gallery.remove(labels=0), vectors_path.exists()) == (1099, True)
    gallery.add(make_rows(1, seed=1))
    assert (len(gallery), vectors_path.exists()) == (2, False)


def test_removal_erases_the_thumbnail_and_the_source_path(tmp_path, image_models, image_paths):
    gallery = rk.Gallery.create(tmp_path / "g", image_models[0])
    keys = gallery.add(image_paths)
    traces = gallery.thumbnail(keys[2])[-200:], keys[2].encode()
    assert all(contains_bytes(gallery.path, trace) for trace in traces)
    gallery.remove(keys[2])
    assert not any(contains_bytes(gallery.path, trace) for trace in traces)


@pytest.mark.parametrize(
    ("stored", "requested"),
    [
        (7.0, 7),
        (7, "7"),
        ("7", np.float32(7)),
        ("Zoe\u0308", "Zo\u00eb"),
        (b"ann", "ann"),
        ("ann", b"ann"),
    ],
)
def test_equivalent_labels_and_cameras_match(gallery, stored, requested):
    values = [stored, "007", np.nan]
    gallery.add(make_rows(3), values, values, keys=list("abc"))
    assert get_keys(gallery.search(make_rows(1), in_cameras=requested)) == [["a"]]
    assert gallery.remove(labels=requested, cameras=requested, strict=True) == 1
    assert gallery.keys() == ["b", "c"]


def test_key_is_matched_exactly_before_its_aliases(gallery):
    gallery.add(make_rows(4), keys=["7", "7.0", "8", "Zoe\u0308"])
    assert gallery.remove(["7.0", 8.0, "Zo\u00eb"]) == 3
    assert gallery.keys() == ["7"]


@pytest.mark.parametrize(
    ("arguments", "expected_keys"),
    [
        ({"cameras": "east"}, "cd"),
        ({"before": 2}, "bcd"),
        ({"labels": "ann", "cameras": "west"}, "abd"),
        ({"keys": "b", "labels": "ann", "before": 3}, "cd"),
        ({"labels": [], "cameras": "east"}, "abcd"),
        ({"labels": [None, np.nan, ""]}, "abcd"),
        ({"cameras": ""}, "abcd"),
    ],
)
def test_cameras_and_before_narrow_the_selection_or_select_alone(gallery, arguments, expected_keys):
    labels, cameras = ["ann", "bea", "ann", None], ["east", "east", "west", None]
    gallery.add(make_rows(4), labels, cameras, keys=list("abcd"), timestamps=[1, 2, 3, None])
    assert gallery.remove(**arguments) == 4 - len(expected_keys)
    assert gallery.keys() == list(expected_keys)


def test_invalid_edits_change_nothing(gallery):
    gallery.add(make_rows(2), ["ann", "bea"], keys=["a", "b"])
    entries = gallery.list_entries()
    for edit, message in [
        (gallery.remove, "which entries"),
        (lambda: gallery.remove(labels=["ann", "Bea"], strict=True), "the label Bea; nothing was"),
        (lambda: gallery.remove("a", cameras="east", strict=True), "the camera east"),
        (lambda: gallery.remove(before=np.nan), "before must be"),
        (lambda: gallery.set_labels(["a", "c"], "cy"), "the key c; nothing was relabelled"),
        (lambda: gallery.set_labels(["a", "b"], ["cy"]), "labels must have shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            edit()
    assert gallery.list_entries() == entries

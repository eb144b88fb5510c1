import hashlib
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import reidkit as rk
from reidkit.datasets.images import make_thumbnail
from reidkit.gallery.schema import FORMAT_VERSION
from tests.formats.make import make_inputs
from tests.gallery.helpers import (
    contains_bytes,
    get_keys,
    make_row_model,
    make_rows,
    read_files,
    write_format_1_gallery,
)

FORMATS_DIRECTORY = Path(__file__).parents[1] / "formats"
SAMPLE_NAMES = {1: "v1", 2: "gallery-v2"}


def read_version(path):
    with closing(sqlite3.connect(path / "entries.sqlite")) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_sample_of_every_format_is_read_unchanged_and_upgraded_by_a_write(tmp_path, version):
    sample = FORMATS_DIRECTORY / SAMPLE_NAMES[version] / "site.gallery"
    gallery, images = (
        rk.Gallery.open(shutil.copytree(sample, tmp_path / "g")),
        make_inputs("images"),
    )
    track, timestamp = (None, None) if version == 1 else (4, 1738324800.5)

    def assert_complete():
        assert [entry[:5] for entry in gallery.list_entries()[:3]] == [
            ("first", "007", "east", None, None),
            ("second", 7, "west", track, timestamp),
            ("third", None, None, None, None),
        ]
        ((match,),) = gallery.search(images[[1]], in_cameras="west")
        assert (match.key, match.distance) == ("second", pytest.approx(0, abs=1e-4))
        assert gallery.thumbnail("second").startswith(b"\xff\xd8")
        assert gallery.cameras() == ["east", "west"]

    assert_complete()
    assert (len(gallery), read_version(gallery.path)) == (3, version)
    assert read_files(gallery.path) == read_files(sample)
    gallery.add(images[3:4])
    assert_complete()
    assert (len(gallery), read_version(gallery.path)) == (4, FORMAT_VERSION)
    assert gallery.remove(labels=7, cameras="west") == 1


def test_labels_of_format_1_are_normalized_and_erased(tmp_path):
    X, labels = make_rows(5), [7.0, b"secret", "Zoe\u0308", "007", None]
    entries = [(None, label, 1.0, bytes(x), x, None) for label, x in zip(labels, X, strict=True)]
    gallery = rk.Gallery.open(write_format_1_gallery(tmp_path / "g", make_row_model(), entries))
    assert len(gallery.search(X[:1], in_cameras=1)[0]) == 5
    assert gallery.remove(labels=[7, "secret", "Zo\u00eb"]) == 3
    assert [entry.label for entry in gallery.list_entries()] == ["007", None]
    assert not any(contains_bytes(gallery.path, trace) for trace in (b"secret", bytes(X[0])))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int32])
def test_default_keys_of_format_1_are_found_again(tmp_path, dtype):
    X = (10 * make_rows(3)).astype(dtype)
    entries = [(None, "ann", None, x.tobytes(), x, None) for x in X]
    gallery = rk.Gallery.open(write_format_1_gallery(tmp_path / "g", make_row_model(), entries))
    keys = gallery.add(X)
    assert keys == [hashlib.sha256(x.tobytes()).hexdigest()[:32] for x in X]
    assert (keys.unchanged_count, len(gallery)) == (3, 3)


def test_format_1_is_reindexed_from_its_source_files(tmp_path, image_models, image_paths):
    entries = [
        (str(path), "ann", None, path.read_bytes(), embedding, make_thumbnail(path))
        for path, embedding in zip(image_paths, image_models[0].embed(image_paths), strict=True)
    ]
    gallery = rk.Gallery.open(write_format_1_gallery(tmp_path / "g", image_models[0], entries))
    gallery.reindex(image_models[1])
    assert get_keys(gallery.search(image_paths, 1)) == [[str(path)] for path in image_paths]


def test_commit_in_the_wal_of_format_1_is_seen_and_migrated(tmp_path):
    entries = [("a", "ann", None, b"", make_rows(1)[0], None)]
    gallery = rk.Gallery.open(write_format_1_gallery(tmp_path / "g", make_row_model(), entries))
    assert gallery.list_entries()[0].label == "ann"
    with closing(sqlite3.connect(gallery.path / "entries.sqlite")) as connection:
        with connection:
            connection.execute("UPDATE entries SET label = 'bea'")
        crashed_gallery = rk.Gallery.open(shutil.copytree(gallery.path, tmp_path / "crashed"))
    assert gallery.list_entries()[0].label == "bea"
    crashed_gallery.add(make_rows(1), keys=["b"])
    assert [entry.label for entry in crashed_gallery.list_entries()] == ["bea", None]
    assert not list(crashed_gallery.path.glob("entries.sqlite-*"))


def test_newer_format_is_refused(gallery):
    with closing(sqlite3.connect(gallery.path / "entries.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    for call in (lambda: rk.Gallery.open(gallery.path), lambda: gallery.add(make_rows(1))):
        with pytest.raises(ValueError, match="newer reidkit"):
            call()

"""Every write is atomic under a kill, and under a full disk, at every point where it syncs."""

import itertools
import os
import resource
import shutil
import signal
import sys

import pytest

import reidkit as rk
from reidkit.datasets.images import make_thumbnail
from tests.gallery.helpers import contains_bytes, make_rows, run_in_child, write_format_1_gallery

OPERATIONS = {
    "add": lambda gallery, paths, _: gallery.add(paths[2:], "secret"),
    "relabel": lambda gallery, paths, _: gallery.set_labels(paths[:2], "public"),
    "remove": lambda gallery, *_: gallery.remove(labels="secret", strict=True),
    "reindex": lambda gallery, _, model: gallery.reindex(model),
}
WRITE_ERROR_STATUS = 3


def read_state(path, queries):
    gallery = rk.Gallery.open(path)
    entries = gallery.list_entries()
    return entries, [gallery.thumbnail(entry.key) for entry in entries], gallery.search(queries)


def kill_at_sync(sync_index):
    counter = itertools.count()
    os.fsync = lambda _: next(counter) == sync_index and os.kill(os.getpid(), signal.SIGKILL)


def limit_file_size(step):
    """Make writes past a size fail, as on a full disk. The size grows with `step`."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (3**step - 1, resource.RLIM_INFINITY))


@pytest.fixture(params=["format 1", "format 2"])
def original_path(request, tmp_path, image_models, image_paths, monkeypatch):
    monkeypatch.setattr("reidkit.gallery.store._MIN_REMOVED_ROWS_TO_COMPACT", 2)
    path, labels, model = tmp_path / "original", ["secret", "secret", "public"], image_models[0]
    if request.param == "format 2":
        rk.Gallery.create(path, model).add(image_paths[:3], labels)
        return path
    entries = [
        (str(file), label, None, file.read_bytes(), model.embed([file])[0], make_thumbnail(file))
        for file, label in zip(image_paths, labels, strict=False)
    ]
    return write_format_1_gallery(path, model, entries)


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize("inject_failure", [kill_at_sync, limit_file_size])
def test_interrupted_write_is_atomic_and_the_next_write_cleans_up(
    tmp_path, original_path, image_models, image_paths, operation, inject_failure
):
    def write(path):
        OPERATIONS[operation](rk.Gallery.open(path), image_paths, image_models[1])

    def write_with_failure(path, step):
        inject_failure(step)
        try:
            write(path)
        except OSError:
            sys.exit(WRITE_ERROR_STATUS)

    write(completed_path := shutil.copytree(original_path, tmp_path / "completed"))
    queries = image_paths[:1]
    old_state, new_state = (read_state(path, queries) for path in (original_path, completed_path))
    assert old_state != new_state
    for step in itertools.count():
        path = shutil.copytree(original_path, tmp_path / str(step))
        status = run_in_child(write_with_failure, path, step)
        allowed_states = {
            0: [new_state],
            WRITE_ERROR_STATUS: [old_state],
            -signal.SIGKILL: [old_state, new_state],
        }
        state = read_state(path, queries)
        assert state in allowed_states[status]

        rk.Gallery.open(path).remove(keys=[])
        assert read_state(path, queries) == state
        assert len(list(path.iterdir())) == 7
        assert contains_bytes(path, b"secret") == any(entry.label == "secret" for entry in state[0])
        assert contains_bytes(path, bytes(image_paths[5])) == (len(state[0]) == 6)
        if status == 0:
            assert step > 0
            break


def test_create_succeeds_after_it_was_killed(tmp_path, image_models):
    def create_with_kill(path, sync_index):
        kill_at_sync(sync_index)
        rk.Gallery.create(path, image_models[0])

    for sync_index in itertools.count():
        status = run_in_child(create_with_kill, path := tmp_path / str(sync_index), sync_index)
        gallery = rk.Gallery.create(path, image_models[0], exist_ok=True)
        assert (gallery.remove(keys=[]), len(list(path.iterdir()))) == (0, 7)
        if status != -signal.SIGKILL:
            assert (status, sync_index > 0) == (0, True)
            break


def test_failed_create_leaves_no_directory(tmp_path, image_models):
    def create_on_full_disk():
        limit_file_size(5)
        with pytest.raises(OSError, match="too large"):
            rk.Gallery.create(tmp_path / "g", image_models[0])

    assert (run_in_child(create_on_full_disk), list(tmp_path.iterdir())) == (0, [])


def test_data_files_are_synced_before_the_manifest_is_replaced(gallery, monkeypatch):
    manifest_path, synced_inodes = gallery.path / "entries.sqlite", []
    old_manifest = manifest_path.read_bytes()

    def record_sync(descriptor):
        is_committed = manifest_path.read_bytes() != old_manifest
        synced_inodes.append((os.fstat(descriptor).st_ino, is_committed))

    monkeypatch.setattr(os, "fsync", record_sync)
    gallery.add(make_rows(1))
    expected = {
        (path.stat().st_ino, False) for path in [manifest_path, *gallery.path.glob("*.bin")]
    }
    assert set(synced_inodes) == {*expected, (gallery.path.stat().st_ino, True)}

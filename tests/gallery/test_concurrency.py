import os
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest

import reidkit as rk
from reidkit.gallery import additions, search
from reidkit.gallery.locking import lock_directory
from tests.gallery.helpers import (
    DIMENSION,
    fork_process,
    get_keys,
    make_row_model,
    make_rows,
    run_in_child,
    wait_for_exit,
    write_format_1_gallery,
)

UNPRIVILEGED_USER_ID = 65534


def make_numbered_rows(numbers):
    return np.array(numbers)[:, None] * np.ones(DIMENSION)


def write_numbered_entries(path, numbers):
    """Add each number in its own commit, between additions and removals of other entries."""
    gallery = rk.Gallery.open(path)
    for number in numbers:
        gallery.add(make_numbered_rows([number, -1 - number]), keys=[number, f"{number}-removed"])
        gallery.remove(f"{number}-removed")


def assert_numbered_entries(gallery, numbers):
    results = gallery.search(make_numbered_rows(numbers), 1)
    assert [match[:4] for (match,) in results] == [(str(n), None, None, 0) for n in numbers]


@contextmanager
def repeat_in_thread(function):
    stop_event = threading.Event()

    def repeat():
        while not stop_event.is_set():
            function()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(repeat)
        try:
            yield
        finally:
            stop_event.set()
        future.result()


def run_once_before(monkeypatch, module, name, action):
    """Call `action` at the start of the next call of `module.name`."""
    original = getattr(module, name)

    def run_action_first(*arguments):
        monkeypatch.setattr(module, name, original)
        action()
        return original(*arguments)

    monkeypatch.setattr(module, name, run_action_first)


@pytest.mark.parametrize("version", [1, 2])
def test_writers_forked_during_searches_lose_nothing(tmp_path, version, monkeypatch):
    monkeypatch.setattr("reidkit.gallery.store._MIN_REMOVED_ROWS_TO_COMPACT", 2)
    path, first_row = tmp_path / "g", make_numbered_rows([0])
    if version == 1:
        write_format_1_gallery(path, make_row_model(), [("0", None, None, b"", first_row[0], None)])
    else:
        rk.Gallery.create(path, make_row_model()).add(first_row, keys=[0])
    gallery = rk.Gallery.open(path)
    with repeat_in_thread(lambda: assert_numbered_entries(gallery, [0])):
        for start in (1, 21, 41):
            with (
                fork_process(write_numbered_entries, path, range(start, start + 10)) as first,
                fork_process(write_numbered_entries, path, range(start + 10, start + 20)) as second,
            ):
                assert wait_for_exit(first) == wait_for_exit(second) == 0
    assert len(gallery) == 61
    assert_numbered_entries(gallery, range(61))


def test_threads_share_one_gallery_object(gallery):
    def add_and_search(number):
        gallery.add(make_numbered_rows([number]), keys=[number])
        assert_numbered_entries(gallery, [number])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_and_search, range(40)))
    assert len(gallery) == 40


def test_search_does_not_wait_for_the_lock_and_a_child_does_not_inherit_it(gallery):
    gallery.add(make_numbered_rows([1]), keys=[1])
    with ExitStack() as processes:
        with lock_directory(gallery.path, exclusive=True):
            assert run_in_child(assert_numbered_entries, gallery, [1]) == 0
            writer = processes.enter_context(
                fork_process(write_numbered_entries, gallery.path, [2])
            )
            writer.join(0.2)
            assert len(gallery) == 1
        assert wait_for_exit(writer) == 0
    assert_numbered_entries(gallery, [1, 2])


def test_search_is_repeated_until_no_removal_overlaps_it(gallery, monkeypatch):
    gallery.add(make_numbered_rows(range(4)), keys=range(4))
    pending_keys, original = ["0", "1"], search.find_nearest_rows

    def remove_then_search(*arguments):
        if pending_keys:
            gallery.remove(pending_keys.pop())
        return original(*arguments)

    monkeypatch.setattr(search, "find_nearest_rows", remove_then_search)
    assert get_keys(gallery.search(make_numbered_rows([0]))) == [["2", "3"]]


def test_add_does_not_lose_a_concurrent_edit(gallery, monkeypatch):
    X = make_rows(2)
    gallery.add(X, "ann", keys=["a", "b"])

    def edit():
        gallery.remove("a")
        gallery.set_labels("b", "bea")

    run_once_before(monkeypatch, additions, "_make_rows", edit)
    gallery.add(X, keys=["a", "b"], tracks=1)
    assert sorted(entry[:4] for entry in gallery.list_entries()) == [
        ("a", None, None, 1),
        ("b", "bea", None, 1),
    ]
    assert get_keys(gallery.search(X, 1)) == [["a"], ["b"]]


def test_add_that_overlaps_a_reindex_uses_the_new_model(
    tmp_path, image_models, image_paths, monkeypatch
):
    gallery = rk.Gallery.create(tmp_path / "g", image_models[0])
    gallery.add(image_paths[:3])
    run_once_before(monkeypatch, additions, "_make_rows", lambda: gallery.reindex(image_models[1]))
    gallery.add(image_paths[3:])
    assert get_keys(gallery.search(image_paths, 1)) == [[str(path)] for path in image_paths]


def test_reindex_beside_a_writer_and_a_reader(tmp_path, image_models, image_paths):
    gallery = rk.Gallery.create(tmp_path / "g", image_models[0])
    gallery.add(image_paths[:1])

    def assert_found(paths):
        for path, (match,) in zip(paths, gallery.search(paths, 1), strict=True):
            assert (match.key, match.distance) == (str(path), pytest.approx(0, abs=1e-4))

    with (
        fork_process(lambda: [gallery.reindex(model) for model in image_models * 4]) as reindexer,
        repeat_in_thread(lambda: assert_found(image_paths[:1])),
    ):
        for path in image_paths:
            gallery.add([path])
        assert wait_for_exit(reindexer) == 0
    assert_found(image_paths)


@pytest.fixture
def public_directory():
    """A directory that another user can enter, unlike `tmp_path`."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


def drop_root_privileges():
    if os.geteuid() == 0:
        os.setuid(UNPRIVILEGED_USER_ID)


@pytest.mark.parametrize("version", [1, 2])
def test_read_only_gallery_is_searched_and_refuses_writes(public_directory, version):
    row = make_numbered_rows([5])
    entries = [("5", None, None, b"", row[0], b"jpeg")]
    path = write_format_1_gallery(public_directory / "g", make_row_model(), entries)
    if version == 2:
        rk.Gallery.open(path).remove(keys=[])
    assert_numbered_entries(rk.Gallery.open(path), [5])
    for file in [*path.iterdir(), path]:
        file.chmod(0o555)

    def read():
        drop_root_privileges()
        assert_numbered_entries(gallery := rk.Gallery.open(path), [5])
        assert gallery.thumbnail("5") == b"jpeg"
        with pytest.raises(OSError, match=r"Permission denied|readonly"):
            gallery.remove("5")

    assert run_in_child(read) == 0


def test_reader_without_write_permission_never_fails_beside_the_owner(
    public_directory, monkeypatch
):
    monkeypatch.setattr("reidkit.gallery.store._MIN_REMOVED_ROWS_TO_COMPACT", 2)
    (path := public_directory / "g").mkdir()
    path.chmod(0o755)
    gallery = rk.Gallery.create(path, make_row_model())
    write_numbered_entries(path, [0])
    assert_numbered_entries(gallery, [0])

    def read():
        drop_root_privileges()
        while "40" not in (reader := rk.Gallery.open(path)):
            assert_numbered_entries(reader, [0])

    with fork_process(read) as process:
        write_numbered_entries(path, range(1, 41))
        assert wait_for_exit(process) == 0

import fcntl
import os

import pytest

from reidkit._utils.atomic import sync_path, write_atomically
from tests.helpers import start_python_process


def write_text(path, text):
    with write_atomically(path, overwrite=True) as partial_path:
        partial_path.write_text(text)
        assert partial_path.stat().st_mode & 0o777 == 0o600


def test_new_file_is_private_and_replaced_file_keeps_its_mode(tmp_path):
    write_text(path := tmp_path / "file", "first")
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o640)
    write_text(path, "second")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("second", 0o640)


def test_partial_file_is_deleted_only_after_its_writer_is_killed(tmp_path):
    code = """
        import pathlib, sys, time
        from reidkit._utils.atomic import write_atomically
        with write_atomically(pathlib.Path(sys.argv[1]), False):
            print(flush=True)
            time.sleep(60)
    """
    with start_python_process(code, tmp_path / "killed") as writer:
        writer.stdout.readline()
        write_text(tmp_path / "file", "first")
        file_count = len(list(tmp_path.iterdir()))
        writer.kill()
    write_text(tmp_path / "file", "second")
    assert (file_count, list(tmp_path.iterdir())) == (2, [tmp_path / "file"])


def test_sync_uses_fullfsync_where_it_exists(tmp_path, monkeypatch):
    commands = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: commands.append(command))
    monkeypatch.setattr(os, "fsync", lambda _: pytest.fail("fsync was called"))
    sync_path(tmp_path)
    assert commands == [51]

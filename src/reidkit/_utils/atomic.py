"""Atomic, durable and private file output."""

import fcntl
import os
import re
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PARTIAL_FILE_PATTERN = re.compile(r"\.[0-9a-f]{32}\.partial")


def validate_output_path(path: Path, overwrite: bool) -> None:
    """Raise if `path` cannot be written. Call this before computing its content."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a directory")
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists; replace it with --force (overwrite=True in Python)")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"the directory {path.parent} does not exist")


@contextmanager
def write_atomically(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield the path of an empty file; on success, sync it to disk and rename it to `path`.

    A new file is readable by its owner only, and a replaced file keeps its permissions. The
    partial files of killed writers are deleted from the directory.
    """
    validate_output_path(path, overwrite)
    _delete_abandoned_files(path.parent)
    partial_path, descriptor = _create_partial_file(path.parent)
    try:
        yield partial_path
        with suppress(FileNotFoundError):
            copy_permissions(path.stat(), descriptor)
        sync_descriptor(descriptor)
        validate_output_path(path, overwrite)
        partial_path.replace(path)
        sync_path(path.parent)
    finally:
        partial_path.unlink(missing_ok=True)
        os.close(descriptor)


def _create_partial_file(directory: Path) -> tuple[Path, int]:
    """Return the path and descriptor of a new file, whose lock shows that its writer is alive."""
    while True:
        path = directory / f".{uuid.uuid4().hex}.partial"
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with suppress(OSError):  # where locks are unsupported, no file is deleted as abandoned
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        if path.exists():  # another writer can delete it before it is locked
            return path, descriptor
        os.close(descriptor)


def _delete_abandoned_files(directory: Path) -> None:
    for path in directory.glob(".*.partial"):
        if PARTIAL_FILE_PATTERN.fullmatch(path.name) and path.is_file():
            with suppress(OSError), path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                path.unlink()


def copy_permissions(source: os.stat_result, descriptor: int) -> None:
    """Give a file the owner, group and mode in `source`, as far as this process may."""
    mode = stat.S_IMODE(source.st_mode)
    try:
        os.fchown(descriptor, source.st_uid if os.geteuid() == 0 else -1, source.st_gid)
    except OSError:
        mode &= ~stat.S_IRWXG  # these bits would apply to a different group
    with suppress(PermissionError):  # FAT and some network file systems have no modes
        os.fchmod(descriptor, mode)


def sync_descriptor(descriptor: int) -> None:
    """Flush a file or directory to the storage medium."""
    if hasattr(fcntl, "F_FULLFSYNC"):  # on macOS, fsync does not flush the drive's cache
        with suppress(OSError):  # not every file system supports it
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync_descriptor(descriptor)
    finally:
        os.close(descriptor)

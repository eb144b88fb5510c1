"""The lock on a gallery's directory, and the mutex that makes forking safe."""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Held during every use of SQLite, and by `os.fork`. A child therefore inherits neither one of
# SQLite's mutexes in a locked state nor its record of the parent's file locks.
fork_mutex = threading.RLock()

_lock_descriptors: set[int] = set()


def _release_inherited_locks() -> None:
    """Close the child's copies, which would keep a directory locked if the parent were killed."""
    while _lock_descriptors:
        os.close(_lock_descriptors.pop())
    fork_mutex.release()


os.register_at_fork(
    before=fork_mutex.acquire,
    after_in_parent=fork_mutex.release,
    after_in_child=_release_inherited_locks,
)


def is_directory_at(descriptor: int, path: Path) -> bool:
    return os.path.samestat(os.fstat(descriptor), path.stat())


@contextmanager
def lock_directory(path: Path, *, exclusive: bool) -> Iterator[int]:
    """Wait for the lock among threads and processes, and yield the directory's descriptor.

    It requires only read permission, and the system releases it when its process is killed.
    """
    while True:
        with fork_mutex:
            descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
            _lock_descriptors.add(descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
            if is_directory_at(descriptor, path):  # it may have been replaced during the wait
                yield descriptor
                return
        finally:
            with fork_mutex:
                _lock_descriptors.discard(descriptor)
                os.close(descriptor)

"""Memory-mapped matrices, for data that exceeds memory or is shared with a cluster."""

import mmap
import os
import tempfile
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

SPILL_BYTES = 1 << 30

shared_directory: ContextVar[Path | None] = ContextVar("shared_directory", default=None)


def _get_base_memmap(array: Any) -> Any:
    """Return the memory map that `array` views, or None if there is none or it is copy-on-write."""
    while isinstance(array, np.ndarray) and not isinstance(array.base, mmap.mmap):
        array = array.base
    return array if isinstance(array, np.memmap) and array.mode != "c" else None


def is_mapped(array: np.ndarray) -> bool:
    return _get_base_memmap(array) is not None


def get_named_memmap(array: np.ndarray) -> np.memmap | None:
    """Return the memory map that `array` views, if it has a path that another process can open."""
    mapped = _get_base_memmap(array)
    return mapped if mapped is not None and mapped.filename else None


def release_mapped_pages(array: Any) -> None:
    """Drop a memory-mapped array's pages from this process. The file keeps the data."""
    if (mapped := _get_base_memmap(array)) is not None:
        mapped.base.madvise(mmap.MADV_DONTNEED)


def map_new_file(file: Any, shape: tuple[int, int], dtype: DTypeLike) -> np.memmap:
    """Preallocate and map an open file. Writing to a sparse map on a full disk raises SIGBUS."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    try:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
    except OSError as error:
        raise OSError(
            f"cannot allocate {size / 1e9:,.1f} GB of temporary disk space ({error.strerror}); "
            "free some, or set TMPDIR to a directory on a larger disk"
        ) from error
    return np.memmap(file, dtype, "r+", shape=shape)


def allocate_matrix(row_count: int, column_count: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """Return an uninitialized matrix, backed by a temporary file if large or on a cluster."""
    directory, size = shared_directory.get(), row_count * column_count * np.dtype(dtype).itemsize
    if size <= (SPILL_BYTES if directory is None else 0):
        return np.empty((row_count, column_count), dtype)
    open_named_file = partial(tempfile.NamedTemporaryFile, dir=directory, delete=False)
    with tempfile.TemporaryFile() if directory is None else open_named_file() as file:
        return map_new_file(file, (row_count, column_count), dtype)

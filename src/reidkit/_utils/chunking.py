"""Iteration over the rows of a matrix in bounded memory."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from reidkit._utils.memmap import allocate_matrix, is_mapped, release_mapped_pages

CHUNK_BYTES = 256 << 20


def make_batch_slices(count: int, batch_size: int) -> list[slice]:
    return [slice(start, min(start + batch_size, count)) for start in range(0, count, batch_size)]


def make_slices_from_edges(edges: np.ndarray) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(edges.tolist())]


def make_chunk_slices(count: int, row_bytes: int) -> list[slice]:
    """Split `count` rows into slices that each take about `CHUNK_BYTES`."""
    return make_batch_slices(count, max(CHUNK_BYTES // max(row_bytes, 1), 1))


def iter_row_chunks(matrix: np.ndarray, row_bytes: int = 0) -> Iterator[slice]:
    """Yield row slices of bounded size, where processing one row takes `row_bytes`."""
    for row_slice in make_chunk_slices(len(matrix), max(row_bytes, matrix[:1].nbytes)):
        yield row_slice
        release_mapped_pages(matrix)


def select_even_indices(count: int, max_count: int) -> np.ndarray:
    """Return at most `max_count` evenly spaced indices from 0 to `count` - 1."""
    return np.linspace(0, count - 1, min(count, max_count)).round().astype(int)


def take_rows(matrix: np.ndarray, row_indices: np.ndarray) -> np.ndarray:
    """Return `matrix[row_indices]`, without keeping a mapped file's pages resident."""
    if not is_mapped(matrix):
        return matrix[row_indices]
    result = allocate_matrix(len(row_indices), matrix.shape[1], matrix.dtype)
    # Small batches, because the operating system maps many pages around each row that is read.
    for batch in make_batch_slices(len(row_indices), 256):
        result[batch] = matrix[row_indices[batch]]
        release_mapped_pages(matrix)
        release_mapped_pages(result)
    return result

"""Exact search of checksummed rows in their on-disk form (see cpp/ranking/stored_rows.hpp)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reidkit import _core
from reidkit._utils.chunking import make_chunk_slices
from reidkit._utils.threads import get_thread_count
from reidkit.ranking.aggregation import average_rows, compute_centroids
from reidkit.ranking.metrics import EuclideanMetric, Metric, select_top_k
from reidkit.ranking.search import Neighbors, merge_neighbors


def set_checksums(words: np.ndarray) -> None:
    """Overwrite the last column of a uint32 matrix with the checksum of the other columns."""
    words[:, -1] = _core.compute_checksums(words[:, :-1], get_thread_count())


def find_valid_rows(words: np.ndarray) -> np.ndarray:
    """Return a boolean mask of the rows whose last word is the checksum of the others."""
    return _core.compute_checksums(words[:, :-1], get_thread_count()) == words[:, -1]


def verify_checksums(words: np.ndarray, row_indices: np.ndarray | range) -> None:
    """Raise ChecksumError for the first invalid row of `words`, named by `row_indices`."""
    if not (is_valid := find_valid_rows(words)).all():
        row = row_indices[int(is_valid.argmin())]
        raise _core.ChecksumError(f"row {row} does not match its checksum")


@dataclass(frozen=True, eq=False)
class StoredRows:
    """The vector rows and code rows of embeddings, as uint32 matrices that may be mapped."""

    vectors: np.ndarray
    codes: np.ndarray

    @classmethod
    def from_embeddings(cls, embeddings: np.ndarray) -> Self:
        """Encode a finite float32 matrix."""
        vectors = np.empty((len(embeddings), embeddings.shape[1] + 1), np.uint32)
        vectors[:, :-1].view(np.float32)[:] = embeddings
        set_checksums(vectors)
        return cls(vectors, _core.encode_rows(embeddings, get_thread_count()))

    def take(self, row_indices: np.ndarray) -> Self:
        """Copy rows together with their checksums, without verifying them."""
        return type(self)(self.vectors[row_indices], self.codes[row_indices])

    def read_embeddings(self, row_indices: np.ndarray) -> np.ndarray:
        words = self.vectors[row_indices]
        verify_checksums(words, row_indices)
        return words[:, :-1].view(np.float32)

    def read_digests(self, row_indices: np.ndarray) -> np.ndarray:
        """Return a uint32 for each row, which is equal for equal embeddings."""
        return self.codes[row_indices, -1]

    def search(
        self,
        metric: Metric,
        queries: np.ndarray,
        set_indices: np.ndarray,
        row_indices: np.ndarray,
        k: int,
    ) -> Neighbors:
        """Find the k rows among `row_indices` with the least mean distance to each query set.

        `set_indices` has the set of each row of `queries`. `row_indices` must be ascending, and
        k must be in [1, len(row_indices)]. Returns (distances, rows), each of shape (n_sets, k).
        """
        if not isinstance(metric, EuclideanMetric):
            return self._search_exhaustively(metric, queries, set_indices, row_indices, k)
        centroids, variances = compute_centroids(queries, set_indices)
        vectors = self.vectors.view(np.float32)
        distances, positions = _core.search_stored_rows(
            centroids, vectors, self.codes, row_indices, k, get_thread_count()
        )
        return distances + variances[:, None], row_indices[positions]

    def _search_exhaustively(
        self,
        metric: Metric,
        queries: np.ndarray,
        set_indices: np.ndarray,
        row_indices: np.ndarray,
        k: int,
    ) -> Neighbors:
        best: list[Neighbors] = []
        row_bytes = 8 * self.vectors[:1].nbytes + 64 * len(queries)
        for chunk in make_chunk_slices(len(row_indices), row_bytes):
            distances = metric.distances(queries, self.read_embeddings(row_indices[chunk]))
            values, positions = select_top_k(average_rows(distances, set_indices), k)
            best = [merge_neighbors([*best, (values, row_indices[chunk][positions])], k)]
        return best[0]

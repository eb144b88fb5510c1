"""Squared Euclidean distances and exact nearest neighbours."""

from functools import partial, reduce
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from reidkit import _core
from reidkit._utils.chunking import make_chunk_slices
from reidkit._utils.cluster import distribute_tasks, is_on_cluster
from reidkit._utils.memmap import is_mapped, release_mapped_pages
from reidkit._utils.pairwise import compute_squared_distances
from reidkit._utils.threads import get_thread_count, limit_threads
from reidkit._utils.validation import as_matrix, require_finite, require_same_feature_count

Neighbors = tuple[np.ndarray, np.ndarray]

_MIN_QUERIES_TO_QUANTIZE = 16  # with fewer, quantizing the gallery costs more than it saves


def pairwise_distances(Q: ArrayLike, G: ArrayLike, *, n_jobs: int | None = None) -> np.ndarray:
    """Compute the squared Euclidean distance from each row of Q to each row of G.

    Parameters
    ----------
    Q : array-like of shape (n_queries, n_features)
        The query vectors.
    G : array-like of shape (n_gallery, n_features)
        The gallery vectors.
    n_jobs : int, default=None
        The number of threads. None uses all cores, and negative values count back from that.

    Returns
    -------
    distances : ndarray of shape (n_queries, n_gallery)
        Never negative. The dtype is float32 if both inputs are, else float64.

    Examples
    --------
    >>> pairwise_distances([[0, 0]], [[3, 4], [1, 0]])
    array([[25.,  1.]])
    """
    with limit_threads(n_jobs):
        queries = as_matrix(Q, "Q")
        gallery = queries if G is Q else as_matrix(G, "G", check_finite=False)
        require_same_feature_count(queries, gallery)
        distances = compute_squared_distances(queries, gallery)
        # A non-finite row of G makes its whole column non-finite, so one row is enough to check.
        if not np.isfinite(distances[:1]).all():
            require_finite(gallery, "G")
        return distances


def validate_k(k: int, gallery_size: int) -> int:
    """Check that `k` is a positive integer, and return `min(k, gallery_size)`."""
    if not isinstance(k, Integral) or k < 1:
        raise ValueError(f"k must be a positive integer, got {k!r}")
    return min(int(k), gallery_size)


def merge_neighbors(parts: list[Neighbors], k: int) -> Neighbors:
    """Merge partial results, given in ascending order of their indices, into the k nearest."""
    distances, indices = (np.hstack(arrays) for arrays in zip(*parts, strict=True))
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, order, 1), np.take_along_axis(indices, order, 1)


def _build_core_index(gallery: np.ndarray, dtype: Any, *, quantize: bool) -> Any:
    index_class = _core.Index32 if dtype == np.float32 else _core.Index64
    return index_class(gallery, quantize, get_thread_count())


def _search_shard(queries: np.ndarray, k: int, gallery: np.ndarray, row_slice: slice) -> Neighbors:
    shard, dtype = gallery[row_slice], np.result_type(queries, gallery)
    index = _build_core_index(shard, dtype, quantize=len(queries) >= _MIN_QUERIES_TO_QUANTIZE)
    try:
        distances, indices = index.search(queries, min(k, len(shard)), get_thread_count())
    except ValueError:  # the core detects a non-finite row, but does not report its index
        require_finite(gallery, "G")
        raise
    release_mapped_pages(gallery)
    return distances, indices + row_slice.start


def top_k(Q: ArrayLike, G: ArrayLike, k: int, *, n_jobs: int | None = None) -> Neighbors:
    """Find the exact k nearest rows of G for each row of Q.

    The distance matrix is never stored, and a memory-mapped G is read in chunks.

    Parameters
    ----------
    Q : array-like of shape (n_queries, n_features)
        The query vectors.
    G : array-like of shape (n_gallery, n_features)
        The gallery vectors.
    k : int
        The number of neighbours per query, at least 1. It is reduced to n_gallery if larger.
    n_jobs : int, default=None
        The number of threads. None uses all cores, and negative values count back from that.

    Returns
    -------
    distances : ndarray of shape (n_queries, k)
        Squared Euclidean distances, in ascending order.
    indices : ndarray of shape (n_queries, k), dtype int64
        The corresponding gallery rows. Ties are ordered by index.

    Examples
    --------
    >>> top_k([[0, 0]], [[3, 4], [1, 0], [0, 1]], 2)
    (array([[1., 1.]]), array([[1, 2]]))
    """
    with limit_threads(n_jobs):
        queries, gallery = as_matrix(Q, "Q"), as_matrix(G, "G", check_finite=False)
        require_same_feature_count(queries, gallery)
        k, dtype = validate_k(k, len(gallery)), np.result_type(queries, gallery)
        if len(gallery) and (is_on_cluster() or is_mapped(gallery) or gallery.dtype != dtype):
            shards = make_chunk_slices(len(gallery), gallery[:1].nbytes)
            shard_results = distribute_tasks(partial(_search_shard, queries, k), shards, gallery)
            return reduce(lambda best, result: merge_neighbors([best, result], k), shard_results)
        return _search_shard(queries, k, gallery, slice(0, len(gallery)))


class Index:
    """A gallery that is preprocessed once, for repeated exact nearest-neighbour searches.

    Parameters
    ----------
    G : array-like of shape (n_gallery, n_features)
        The gallery vectors.
    copy : bool, default=True
        Whether to copy G. If False, G must not be modified while the index is in use.
    n_jobs : int, default=None
        The number of threads. None uses all cores, and negative values count back from that.

    Examples
    --------
    >>> Index([[3, 4], [1, 0]]).search([[0, 0]], k=1)
    (array([[1.]]), array([[1]]))
    """

    def __init__(self, G: ArrayLike, *, copy: bool = True, n_jobs: int | None = None) -> None:
        self.n_jobs = n_jobs
        with limit_threads(n_jobs):
            self._gallery = np.array(as_matrix(G, "G"), order="C", copy=copy or None)
            self._index = _build_core_index(self._gallery, self._gallery.dtype, quantize=True)

    def __len__(self) -> int:
        return len(self._gallery)

    def __reduce__(self) -> tuple[Any, ...]:
        return Index, (self._gallery,), {"n_jobs": self.n_jobs}

    def search(self, Q: ArrayLike, k: int) -> Neighbors:
        """Find the exact k nearest gallery rows for each row of Q.

        Parameters
        ----------
        Q : array-like of shape (n_queries, n_features)
            The query vectors.
        k : int
            The number of neighbours per query, at least 1. It is reduced to n_gallery if larger.

        Returns
        -------
        distances : ndarray of shape (n_queries, k)
            Squared Euclidean distances, in ascending order.
        indices : ndarray of shape (n_queries, k), dtype int64
            The corresponding gallery rows. Ties are ordered by index.
        """
        with limit_threads(self.n_jobs):
            queries = as_matrix(Q, "Q")
            require_same_feature_count(queries, self._gallery)
            if queries.itemsize > self._gallery.itemsize:  # rounding them could change the order
                return top_k(queries, self._gallery, k)
            return self._index.search(queries, validate_k(k, len(self)), get_thread_count())

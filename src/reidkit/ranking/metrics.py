"""Distances between embeddings. All ranking and scoring use a learner's `metric_`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from reidkit import _core
from reidkit._utils.chunking import make_batch_slices, make_chunk_slices
from reidkit._utils.pairwise import (
    compute_manhattan_distances,
    compute_products,
    compute_squared_distances,
    normalize_rows,
)
from reidkit._utils.threads import get_thread_count
from reidkit.ranking.search import Index, Neighbors, merge_neighbors, top_k, validate_k

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_GALLERY_BLOCK = 16384


def select_top_k(distances: np.ndarray, k: int) -> Neighbors:
    """Return the k smallest values of each row and their indices, with ties ordered by index."""
    k = min(k, distances.shape[1])
    kth_values = np.partition(distances, k - 1, axis=1)[:, k - 1 : k] if k else -np.inf
    rows, columns = np.nonzero(distances <= kth_values)
    order = np.lexsort((distances[rows, columns], rows))
    starts = np.searchsorted(rows, np.arange(len(distances)))
    indices = columns[order[starts[:, None] + np.arange(k)]]
    return np.take_along_axis(distances, indices, 1), indices


@dataclass(frozen=True)
class Metric:
    """A distance between embeddings. Subclasses must implement `distances`."""

    def distances(self, queries: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        """Return the distance matrix, of shape (n_queries, n_gallery)."""
        raise NotImplementedError

    def top_k(self, queries: np.ndarray, gallery: np.ndarray, k: int) -> Neighbors:
        """Return the distances and indices of each query's k nearest gallery rows."""
        k = validate_k(k, len(gallery))
        distances = np.empty((len(queries), k), np.result_type(queries, gallery))
        indices = np.empty((len(queries), k), np.int64)
        for chunk in make_chunk_slices(len(queries) if k else 0, 32 * _GALLERY_BLOCK):
            best: list[Neighbors] = []
            for block in make_batch_slices(len(gallery), _GALLERY_BLOCK):
                values, columns = select_top_k(self.distances(queries[chunk], gallery[block]), k)
                best = [merge_neighbors([*best, (values, columns + block.start)], k)]
            distances[chunk], indices[chunk] = best[0]
        return distances, indices

    def euclidean_part(self, embeddings: np.ndarray) -> np.ndarray:
        """Return the columns that a learner's `transform` returns."""
        return embeddings

    def build_index(self, gallery: np.ndarray) -> Callable[[np.ndarray, int], Neighbors]:
        """Return a function of (queries, k) that is optimized for repeated searches."""
        return lambda queries, k: self.top_k(queries, gallery, k)

    def compute_max_distances(self, rows: np.ndarray) -> np.ndarray:
        """Return each row's maximum distance to any row."""
        blocks = make_chunk_slices(len(rows), 32 * len(rows))
        return np.concatenate([self.distances(rows[block], rows).max(axis=1) for block in blocks])

    def compute_sparse_distances(self, rows: np.ndarray, pairs: "csr_array") -> np.ndarray:
        """Return the distance between rows i and j, for each stored entry (i, j) of `pairs`."""
        blocks = make_chunk_slices(len(rows), 32 * len(rows))
        return np.concatenate(
            [self.distances(rows[block], rows)[pairs[block].tocoo().coords] for block in blocks]
        )


@dataclass(frozen=True)
class EuclideanMetric(Metric):
    """The squared Euclidean distance."""

    def distances(self, queries: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        return compute_squared_distances(queries, gallery)

    def top_k(self, queries: np.ndarray, gallery: np.ndarray, k: int) -> Neighbors:
        return top_k(queries, gallery, k)

    def build_index(self, gallery: np.ndarray) -> Callable[[np.ndarray, int], Neighbors]:
        return Index(gallery, copy=False).search

    def compute_max_distances(self, rows: np.ndarray) -> np.ndarray:
        # The g farthest from x is the one nearest to (-x, 0) among the (g, sqrt(c - 2 |g|^2)).
        augmented = np.zeros((len(rows), rows.shape[1] + 1), rows.dtype)
        np.subtract(rows, rows.mean(axis=0), out=augmented[:, :-1])
        queries, norms = -augmented, np.vecdot(augmented, augmented)
        augmented[:, -1] = np.sqrt(2 * (norms.max() - norms))
        return 2 * (norms + norms.max()) - top_k(queries, augmented, 1)[0][:, 0]

    def compute_sparse_distances(self, rows: np.ndarray, pairs: "csr_array") -> np.ndarray:
        return _core.sparse_distances(rows, pairs, get_thread_count())


@dataclass(frozen=True)
class ManhattanMetric(Metric):
    """The squared Manhattan distance."""

    def distances(self, queries: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        return np.square(compute_manhattan_distances(queries, gallery))


@dataclass(frozen=True)
class IndefiniteMetric(Metric):
    """The first `positive_dimension_count` columns add to the distance; the rest subtract."""

    positive_dimension_count: int

    def euclidean_part(self, embeddings: np.ndarray) -> np.ndarray:
        return embeddings[:, : self.positive_dimension_count]

    def distances(self, queries: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        split = self.positive_dimension_count
        positive_part = compute_squared_distances(queries[:, :split], gallery[:, :split])
        return positive_part - compute_squared_distances(queries[:, split:], gallery[:, split:])


@dataclass(frozen=True)
class GatedMetric(Metric):
    """NLML's beta d_0 + sum_k w_k d_k, with w_k = s_k(x) s_k(y) / sum_l s_l(x) s_l(y).

    An embedding is the gates s, then the global network's output, then each local network's.
    """

    region_count: int
    beta: float

    def euclidean_part(self, embeddings: np.ndarray) -> np.ndarray:
        return np.split(embeddings[:, self.region_count :], self.region_count + 1, axis=1)[0]

    def distances(self, queries: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        if len(queries) == 0 or len(gallery) == 0:
            return np.empty((len(queries), len(gallery)), queries.dtype)
        split = partial(self._split_embeddings, origin=gallery[0])
        (q_gates, q_outputs, q_norms), (g_gates, g_outputs, g_norms) = (
            split(queries),
            split(gallery),
        )
        total = self.beta * compute_squared_distances(q_outputs[:, 0], g_outputs[:, 0])
        if self.region_count:
            # |f - g|^2 = (-2 f, |f|^2, 1) . (g, 1, |g|^2), so the gated sum is one product.
            left = np.dstack([-2 * q_outputs, q_norms, np.ones_like(q_norms)])[:, 1:]
            right = np.dstack([g_outputs, np.ones_like(g_norms), g_norms])[:, 1:]
            local = compute_products(
                (left * q_gates[..., None]).reshape(len(queries), -1),
                (right * g_gates[..., None]).reshape(len(gallery), -1),
            )
            total += np.maximum(local / compute_products(q_gates, g_gates), 0)
        return total

    def _split_embeddings(
        self, embeddings: np.ndarray, origin: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        outputs = embeddings[:, self.region_count :] - origin[self.region_count :]
        outputs = outputs.reshape(len(embeddings), self.region_count + 1, -1)
        return embeddings[:, : self.region_count], outputs, np.vecdot(outputs, outputs)


def resolve_metric(
    metric: Metric | str | None, queries: np.ndarray, gallery: np.ndarray
) -> tuple[Metric, np.ndarray, np.ndarray]:
    """Return the `Metric` for an argument `metric`, and the rows that it applies to."""
    if isinstance(metric, Metric):
        return metric, queries, gallery
    match metric.lower() if isinstance(metric, str) else metric:
        case None | "euclidean":
            return EuclideanMetric(), queries, gallery
        case "cosine":
            return EuclideanMetric(), normalize_rows(queries), normalize_rows(gallery)
        case "manhattan":
            return ManhattanMetric(), queries, gallery
    raise ValueError(
        f'metric must be "euclidean", "cosine", "manhattan" or a learner\'s metric_, got {metric!r}'
    )

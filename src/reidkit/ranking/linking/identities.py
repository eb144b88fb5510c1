"""Linking in passes, each of which merges the clusters of tracks that the previous one left."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from reidkit._utils.chunking import make_batch_slices
from reidkit._utils.labels import encode_labels
from reidkit._utils.pairwise import normalize_rows
from reidkit.ranking.linking.agglomeration import merge_by_average_linkage
from reidkit.ranking.linking.neighbors import update_neighbors
from reidkit.ranking.linking.probabilities import (
    NeighborPairs,
    estimate_genuine_probabilities,
    find_neighbor_pairs,
)
from reidkit.ranking.linking.tracks import TrackSet
from reidkit.ranking.metrics import EuclideanMetric, Metric
from reidkit.ranking.search import Neighbors


class _Pass(NamedTuple):
    neighbor_count: int  # an identity must have fewer than half as many clusters
    tail_shape: float  # less, for a heavier tail, where the power law is extrapolated further
    is_logistic: bool = False


_PASSES = (
    _Pass(256, 4),
    _Pass(64, 8),
    _Pass(32, 16),
    _Pass(16, 20),
    _Pass(12, 24),
    _Pass(6, 24, is_logistic=True),
)
_MAX_NEIGHBOR_FRACTION = 0.7  # the most distant rows are not in the lower tail
_MAX_TOTAL_NEIGHBORS = 3 << 20  # bounds the memory of a pass
_MIN_CLUSTER_COUNT = 4  # fewer have too few neighbours to fit a slope to
_MIN_PROBABILITY = 0.5  # minimizes the expected number of wrong pairs
_MAX_STANDARD_ERRORS = 1.9
_TIE_BREAK_WEIGHT = 1e-6
_BATCH_ROWS = 4096


def assign_identities(tracks: TrackSet, metric: Metric) -> np.ndarray:
    """Return the identity of each track, counting from 0 in order of first occurrence."""
    if len(tracks) < _MIN_CLUSTER_COUNT:
        return np.arange(len(tracks))
    # Sorting by content makes rounding and ties independent of the order of the input.
    sort_keys = tracks.start_times, tracks.embeddings.sum(axis=1), tracks.embeddings[:, 0]
    order = np.lexsort(sort_keys)
    tracks = replace(tracks[order], cameras=encode_labels(tracks.cameras[order]))
    if isinstance(metric, EuclideanMetric):
        _centre_cameras(tracks.embeddings, tracks.cameras)
        normalize_rows(tracks.embeddings, out=tracks.embeddings)

    clusters = parents = np.arange(len(tracks))
    neighbors: Neighbors | None = None
    for neighbor_count, tail_shape, is_logistic in _limit_passes(len(tracks)):
        if len(centroids := _average_groups(tracks.embeddings, clusters)) < _MIN_CLUSTER_COUNT:
            break
        tail_count = max(int(_MAX_NEIGHBOR_FRACTION * (len(centroids) - 1)), _MIN_CLUSTER_COUNT - 1)
        k = min(neighbor_count, tail_count) + 1
        if neighbors is None:
            neighbors = metric.top_k(centroids, centroids, k)
        else:
            neighbors = update_neighbors(neighbors, parents, centroids, metric, k)
        pairs = find_neighbor_pairs(neighbors, tail_shape, is_logistic)
        parents = _merge_clusters(tracks, clusters, centroids, pairs, metric)
        clusters = parents[clusters]
    return encode_labels(clusters[np.argsort(order)])


def _limit_passes(track_count: int) -> list[_Pass]:
    """Of the passes that exceed `_MAX_TOTAL_NEIGHBORS`, keep the last, with fewer neighbours."""
    max_count = max(_MAX_TOTAL_NEIGHBORS // track_count, _PASSES[-1].neighbor_count)
    skipped_count = sum(each.neighbor_count >= max_count for each in _PASSES[1:])
    return [
        each._replace(neighbor_count=min(each.neighbor_count, max_count))
        for each in _PASSES[skipped_count:]
    ]


def _average_groups(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the mean row of each group, in the dtype of `rows` and without copying them."""
    weights = (1 / np.bincount(groups)).astype(rows.dtype)[groups]
    return csr_array((weights, (groups, np.arange(len(rows))))) @ rows


def _sum_squares(rows: np.ndarray) -> np.ndarray:
    return np.vecdot(rows, rows).astype(np.float64)


def _centre_cameras(rows: np.ndarray, cameras: np.ndarray) -> None:
    """Subtract the mean and each camera's offset in place, by a one-way random-effects model."""
    rows -= rows.mean(axis=0, dtype=np.float64)
    counts, offsets = np.bincount(cameras), _average_groups(rows, cameras)
    if not 1 < len(counts) < len(rows):
        return
    between_sum = counts @ _sum_squares(offsets)
    within_variance = (_sum_squares(rows).sum() - between_sum) / (len(rows) - len(counts))
    excess_sum = between_sum - (len(counts) - 1) * within_variance
    offset_variance = excess_sum / (len(rows) - counts @ counts / len(rows))
    if offset_variance > 0:
        offsets *= (counts / (counts + max(within_variance, 0) / offset_variance))[:, None]
        for batch in make_batch_slices(len(rows), _BATCH_ROWS):
            rows[batch] -= offsets[cameras[batch]]


def _merge_clusters(
    tracks: TrackSet,
    clusters: np.ndarray,
    centroids: np.ndarray,
    pairs: NeighborPairs,
    metric: Metric,
) -> np.ndarray:
    """Return the new index of each cluster, after merging the `pairs` that are likely genuine."""
    if not len(pairs.first):
        return np.arange(len(centroids))

    # Fragments and crossings have unrelated frequencies, and the mean of several tracks is less
    # noisy than one track, so each kind of pair has its own estimate.
    has_camera = csr_array((np.ones(len(tracks), bool), (clusters, tracks.cameras)))
    shares_camera = (has_camera[pairs.first] * has_camera[pairs.second]).sum(axis=1) > 0
    is_merged = np.bincount(clusters) > 1
    kinds = shares_camera + 2 * (is_merged[pairs.first] & is_merged[pairs.second])
    probabilities = np.empty(len(kinds))
    for kind in np.unique(kinds):
        probabilities[kinds == kind] = estimate_genuine_probabilities(pairs.p_values[kinds == kind])
    weights = probabilities * (1 - _TIE_BREAK_WEIGHT * pairs.p_values)

    graph = csr_array((weights, (pairs.first, pairs.second)), (len(centroids),) * 2)
    graph.eliminate_zeros()
    rows, centroids = metric.euclidean_part(tracks.embeddings), metric.euclidean_part(centroids)
    graph.data[_find_distinct_pairs(graph, rows, centroids, clusters, has_camera.sum(axis=1))] = 0
    parents = merge_by_average_linkage(
        graph.tocoo(),
        _MIN_PROBABILITY,
        lambda merged, first, second: tracks.find_conflicts(merged[clusters], first, second),
    )
    return encode_labels(parents)


def _find_distinct_pairs(
    graph: csr_array,
    rows: np.ndarray,
    centroids: np.ndarray,
    clusters: np.ndarray,
    camera_counts: np.ndarray,
) -> np.ndarray:
    """Return a mask of the edges whose centroids differ by more than one identity's views do.

    This separates similar people who are both well observed. Each camera counts as one independent
    view, so the test applies to clusters that span several.
    """
    is_testable = camera_counts > 1
    if not (graph.nnz and is_testable.any()):
        return np.zeros(graph.nnz, bool)
    residual_sum = 0.0
    for batch in make_batch_slices(len(rows), _BATCH_ROWS):
        residuals = rows[batch] - centroids[clusters[batch]]
        residual_sum += _sum_squares(residuals)[is_testable[clusters[batch]]].sum()
    variance = residual_sum / (np.bincount(clusters)[is_testable] - 1).sum()
    first, second = graph.tocoo().coords
    squared_errors = variance * (1 / camera_counts[first] + 1 / camera_counts[second])
    distances = EuclideanMetric().compute_sparse_distances(np.ascontiguousarray(centroids), graph)
    is_distant = distances > _MAX_STANDARD_ERRORS**2 * squared_errors
    return is_distant & is_testable[first] & is_testable[second]

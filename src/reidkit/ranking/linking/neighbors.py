"""Exact nearest neighbours among centroids, without a full search after every pass of merges."""

import numpy as np

from reidkit.ranking.metrics import Metric
from reidkit.ranking.search import Neighbors, merge_neighbors


def update_neighbors(
    previous: Neighbors, new_indices: np.ndarray, rows: np.ndarray, metric: Metric, k: int
) -> Neighbors:
    """Return the distances and indices of the k nearest `rows` of each row, itself included.

    `previous` is such a result, with at least k columns, for earlier rows. Earlier row i has become
    `rows[new_indices[i]]`, which is unchanged unless several rows have merged into it.
    """
    is_merged = np.bincount(new_indices) > 1
    is_kept = ~is_merged[new_indices]
    old_distances, kept_rows = previous[0][is_kept], new_indices[is_kept]
    old_indices = new_indices[previous[1][is_kept]]
    parts = [(np.where(is_merged[old_indices], np.inf, old_distances), old_indices)]
    if len(merged_rows := np.flatnonzero(is_merged)):
        new_distances, positions = metric.top_k(rows[kept_rows], rows[merged_rows], k)
        parts.append((new_distances, merged_rows[positions]))

    distances, indices = (
        np.empty((len(rows), k), old_distances.dtype),
        np.empty((len(rows), k), int),
    )
    distances[kept_rows], indices[kept_rows] = merge_neighbors(parts, k)
    # An unchanged row that is not in a list is at least as distant as the list's last entry.
    is_incomplete = distances[kept_rows, -1] > old_distances[:, -1]
    if len(queries := np.concatenate([merged_rows, kept_rows[is_incomplete]])):
        distances[queries], indices[queries] = metric.top_k(rows[queries], rows, k)
    return distances, indices

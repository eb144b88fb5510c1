"""Distances between sets of samples, such as multi-shot queries, tracks and identities.

Set membership is a vector with the index of each sample's set. Every set must have a sample.
"""

import numpy as np


def average_rows(values: np.ndarray, set_indices: np.ndarray) -> np.ndarray:
    """Return the float64 mean of each set's rows of `values`, of shape (n_sets, ...)."""
    sizes = np.bincount(set_indices)
    sorted_values = values[np.argsort(set_indices, kind="stable")]
    sums = np.add.reduceat(sorted_values, np.cumsum(sizes) - sizes, dtype=np.float64)
    return (sums.T / sizes).T


def average_distances(
    distances: np.ndarray, query_sets: np.ndarray, gallery_sets: np.ndarray
) -> np.ndarray:
    """Return the mean distance between each query set and each gallery set."""
    return average_rows(average_rows(distances, query_sets).T, gallery_sets).T


def compute_centroids(rows: np.ndarray, set_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each set's centroid c and variance v.

    The mean squared Euclidean distance from the set's rows to any x is |c - x|^2 + v.
    """
    centroids = average_rows(rows, set_indices)
    deviations = rows - centroids[set_indices]
    return centroids, average_rows(np.vecdot(deviations, deviations), set_indices)


def find_first_group_members(ranked_groups: np.ndarray, k: int) -> np.ndarray:
    """Return the position of the first member of each of the first k groups in a ranked list."""
    return np.sort(np.unique(ranked_groups, return_index=True)[1])[:k]

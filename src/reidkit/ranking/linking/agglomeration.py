"""Average-linkage clustering of a sparse graph, with cannot-link constraints."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import coo_array

# From the cluster of each node, and two vectors of clusters, to a mask of the forbidden merges.
ConflictFinder = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def _find_mutual_best_edges(
    first: np.ndarray, second: np.ndarray, scores: np.ndarray, node_count: int
) -> np.ndarray:
    """Return the indices of the edges that are the best of both their nodes; the first of ties."""
    order = np.argsort(-scores, kind="stable")
    ranks, best_ranks = np.arange(len(order)), np.full(node_count, len(order))
    np.minimum.at(best_ranks, first[order], ranks)
    np.minimum.at(best_ranks, second[order], ranks)
    return order[(best_ranks[first[order]] == ranks) & (best_ranks[second[order]] == ranks)]


def merge_by_average_linkage(
    graph: coo_array, min_weight: float, find_conflicts: ConflictFinder
) -> np.ndarray:
    """Merge clusters while their mean edge weight exceeds `min_weight`. A missing edge weighs 0.

    `graph` is strictly upper triangular. Returns the least node of each node's cluster.

    Average linkage is reducible, so all mutually best pairs can merge at once.
    """
    node_count = graph.shape[0]
    clusters = np.arange(node_count)
    first, second = graph.coords
    weights = np.where(find_conflicts(clusters, first, second), -np.inf, graph.data)
    while True:
        sizes = np.bincount(clusters)
        means = weights / (sizes[first] * sizes[second])
        if not len(edges := np.flatnonzero(means > min_weight)):
            return clusters
        edges = edges[
            _find_mutual_best_edges(first[edges], second[edges], means[edges], node_count)
        ]
        is_conflict = find_conflicts(clusters, first[edges], second[edges])
        weights[edges[is_conflict]] = -np.inf  # which every sum with this edge inherits

        parents, merged_edges = np.arange(node_count), edges[~is_conflict]
        parents[second[merged_edges]] = first[merged_edges]
        clusters = parents[clusters]
        first, second = np.sort([parents[first], parents[second]], axis=0)
        is_kept = first != second
        graph = coo_array((weights[is_kept], (first[is_kept], second[is_kept])), graph.shape)
        graph = graph.tocsr().tocoo()  # sums the parallel edges
        (first, second), weights = graph.coords, graph.data

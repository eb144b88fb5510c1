"""Reference implementations, written directly from the formulas, for tests and benchmarks."""

import numpy as np
import scipy.linalg
from scipy.spatial.distance import cdist


def top_k(Q, G, k):
    distances = cdist(Q.astype(float), G.astype(float), "sqeuclidean")
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, order, 1), order


def scores(D, query_ids, gallery_ids, query_cameras, gallery_cameras):
    """Return (first true ranks, APs, INPs) of the queries that have a match."""
    statistics = []
    for row, identity, camera in zip(D, query_ids, query_cameras, strict=True):
        included = (gallery_ids != identity) | (gallery_cameras != camera)
        is_match = (gallery_ids == identity)[included]
        ranks = 1 + np.flatnonzero(is_match[np.lexsort((is_match, row[included]))])
        if len(ranks):
            statistics.append(
                (ranks[0], np.mean(np.arange(1, len(ranks) + 1) / ranks), len(ranks) / ranks[-1])
            )
    return np.reshape(statistics, (-1, 3)).T


def scatter(K, y):
    Z = (y[:, None] == y) / (y[:, None] == y).sum(axis=1)
    return K.T @ (Z - 1 / len(y)) @ K, K.T @ (np.eye(len(y)) - Z) @ K


def fisher(K, y, reg=0.0, ridge=0.0):
    """The leading c - 1 generalised eigenvectors, as columns."""
    P, Q = scatter(K, y)
    vectors = scipy.linalg.eigh(P, Q + reg * np.eye(len(K)) + ridge * K)[1]
    return vectors[:, ::-1][:, : len(set(y)) - 1]


def rbf(X, train, width):
    return np.exp(
        -cdist(X, train, "sqeuclidean") / (width**2 * cdist(train, train, "sqeuclidean").mean())
    )


def k_reciprocal(distances, n_queries, k1=20, k2=6, blend=0.3):
    """Dense, from the squared distances among the queries and the gallery together."""
    distances = distances / distances.max(axis=1, keepdims=True)
    order = np.argsort(distances, axis=1, kind="stable")

    def find_reciprocal_neighbors(i, k):
        neighbors = order[i, : k + 1]
        return neighbors[(order[neighbors, : k + 1] == i).any(axis=1)]

    V = np.zeros_like(distances)
    for i in range(len(V)):
        members = expanded = find_reciprocal_neighbors(i, k1)
        for candidate in members:
            candidate_neighbors = find_reciprocal_neighbors(candidate, round(k1 / 2))
            if 3 * len(np.intersect1d(candidate_neighbors, members)) > 2 * len(candidate_neighbors):
                expanded = np.union1d(expanded, candidate_neighbors)
        V[i, expanded] = np.exp(-distances[i, expanded]) / np.exp(-distances[i, expanded]).sum()
    if k2 > 1:
        V = np.array([V[neighbors].mean(axis=0) for neighbors in order[:, :k2]])
    inverted_index = [np.flatnonzero(column) for column in V.T]
    intersection = np.zeros((n_queries, len(V)), V.dtype)
    for i in range(n_queries):
        for j in np.flatnonzero(V[i]):
            intersection[i, inverted_index[j]] += np.minimum(V[i, j], V[inverted_index[j], j])
    return ((1 - blend) * (1 - intersection / (2 - intersection)) + blend * distances[:n_queries])[
        :, n_queries:
    ]

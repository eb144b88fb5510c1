"""Re-ranking: distances that depend jointly on all queries and gallery samples."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, diags_array

from reidkit import _core
from reidkit._utils.pairwise import compute_exponential_kernel
from reidkit._utils.threads import get_thread_count, limit_threads
from reidkit._utils.validation import as_matrix, require_same_feature_count
from reidkit.ranking.metrics import Metric, resolve_metric

METHODS = ("k-reciprocal", "one-to-one")
_SINKHORN_ITERATIONS = 100


def require_method(method: str) -> None:
    if method not in METHODS:
        raise ValueError(
            f"the re-ranking method must be one of {', '.join(METHODS)}, got {method!r}"
        )


def _build_neighbor_graph(neighbors: np.ndarray) -> csr_array:
    size, k = neighbors.shape
    entries = np.ones(size * k), neighbors.flatten(), np.arange(size + 1) * k
    return csr_array(entries, shape=(size, size))


def _build_reciprocal_graph(neighbors: np.ndarray) -> csr_array:
    graph = _build_neighbor_graph(neighbors)
    return graph * graph.T


def _rerank_k_reciprocal(
    queries: np.ndarray, gallery: np.ndarray, metric: Metric, k1: int, k2: int, blend: float
) -> np.ndarray:
    """Zhong, Zheng, Cao and Li, CVPR 2017, on sparse neighbour sets."""
    embeddings, query_count = np.vstack([queries, gallery]), len(queries)
    neighbors = metric.top_k(embeddings, embeddings, max(k1 + 1, k2))[1]
    max_distances = metric.compute_max_distances(embeddings)
    scale = 1 / np.where(max_distances > 0, max_distances, 1)

    # Expand each set by a member's own k1 / 2 reciprocal set, if over two thirds of it overlaps.
    reciprocal, half_reciprocal = (
        _build_reciprocal_graph(neighbors[:, : k1 + 1]),
        _build_reciprocal_graph(neighbors[:, : round(k1 / 2) + 1]),
    )
    expansion_mask = (reciprocal @ half_reciprocal.T) * reciprocal
    expansion_mask.data = 1.0 * (
        3 * expansion_mask.data > 2 * half_reciprocal.sum(axis=1)[expansion_mask.indices]
    )
    expansion_mask.eliminate_zeros()
    weights = reciprocal + expansion_mask @ half_reciprocal

    weights.data = np.exp(
        -metric.compute_sparse_distances(embeddings, weights)
        * scale.repeat(np.diff(weights.indptr))
    )
    weights = diags_array(1 / np.maximum(weights.sum(axis=1), 1e-300)) @ weights
    if k2 > 1:
        weights = _build_neighbor_graph(neighbors[:, :k2]) @ weights / min(k2, len(embeddings))

    distances = metric.distances(queries, gallery)
    distances *= blend * scale[:query_count, None]
    _core.add_jaccard(
        distances,
        weights[:query_count],
        weights[query_count:].T.tocsr(),
        1 - blend,
        get_thread_count(),
    )
    return distances


def _rerank_one_to_one(distances: np.ndarray, temperature: float) -> np.ndarray:
    """Sinkhorn scaling: each row sums to 1, and each column to at most `column_capacity`."""
    distances -= distances.min(axis=1, keepdims=True)
    scaled_temperature = temperature * float(distances.std(axis=1).mean()) or 1.0
    affinity = compute_exponential_kernel(distances, 1 / scaled_temperature)
    column_capacity = max(len(distances) / distances.shape[1], 1)
    column_scales = np.ones(distances.shape[1], affinity.dtype)
    for _ in range(_SINKHORN_ITERATIONS):
        column_sums = (1 / (affinity @ column_scales)) @ affinity
        column_scales = np.maximum(
            column_capacity / np.maximum(column_sums, column_capacity), 1e-20
        )
    # The negative log-probability of each match, in units of distance.
    distances += scaled_temperature * np.log(affinity @ column_scales)[:, None]
    distances -= scaled_temperature * np.log(column_scales)
    return np.maximum(distances, 0, out=distances)


def rerank(
    Q: ArrayLike,
    G: ArrayLike,
    method: str = "k-reciprocal",
    *,
    k1: int = 20,
    k2: int = 6,
    blend: float = 0.3,
    temperature: float = 0.1,
    metric: Metric | str | None = None,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Compute re-ranked distances between query and gallery embeddings.

    Parameters
    ----------
    Q : array-like of shape (n_queries, n_features)
        The query vectors.
    G : array-like of shape (n_gallery, n_features)
        The gallery vectors.
    method : {"k-reciprocal", "one-to-one"}, default="k-reciprocal"
        "k-reciprocal" suits galleries with several samples per identity. "one-to-one" suits closed
        sets, in which each query has its own match in the gallery.
    k1 : int, default=20
        The size of the reciprocal neighbourhoods of "k-reciprocal".
    k2 : int, default=6
        The number of neighbours that "k-reciprocal" averages in query expansion.
    blend : float, default=0.3
        The weight of the original distance in "k-reciprocal", from 0 to 1.
    temperature : float, default=0.1
        The softmax temperature of "one-to-one", relative to the distances' standard deviation.
    metric : {"euclidean", "cosine", "manhattan"} or Metric, default=None
        A squared distance by name, or a fitted learner's `metric_`. None is "euclidean".
    n_jobs : int, default=None
        The number of threads. None uses all cores, and negative values count back from that.

    Returns
    -------
    distances : ndarray of shape (n_queries, n_gallery)
        The re-ranked distances.

    Examples
    --------
    >>> rerank([[0.0], [0.4]], [[0.3], [1.0]], "one-to-one").argmin(axis=1)
    array([0, 1])
    """
    require_method(method)
    if min(k1, k2) < 1 or not 0 <= blend <= 1 or not temperature > 0:
        raise ValueError(
            "k1, k2 and temperature must be positive, and blend between 0 and 1, "
            f"got {k1=}, {k2=}, {temperature=}, {blend=}"
        )
    with limit_threads(n_jobs):
        queries, gallery = as_matrix(Q, "Q"), as_matrix(G, "G")
        require_same_feature_count(queries, gallery)
        metric, queries, gallery = resolve_metric(metric, queries, gallery)
        if len(queries) == 0 or len(gallery) == 0:
            return metric.distances(queries, gallery)
        if method == "one-to-one":
            return _rerank_one_to_one(metric.distances(queries, gallery), temperature)
        return _rerank_k_reciprocal(queries, gallery, metric, k1, k2, blend)

"""CMC, mAP and mINP."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from reidkit import _core
from reidkit._utils.chunking import make_chunk_slices
from reidkit._utils.labels import as_labels, encode_label_pair, get_junk_mask, get_known_cameras
from reidkit._utils.threads import get_thread_count, limit_threads
from reidkit._utils.validation import as_matrix, require_same_feature_count
from reidkit.ranking.metrics import Metric, resolve_metric

REPORTED_RANKS = (1, 5, 10, 15, 20)


@dataclass(frozen=True, eq=False)
class Scores:
    """Ranking accuracy, averaged over the queries that have a true match.

    Attributes
    ----------
    cmc : ndarray of shape (n_gallery,)
        `cmc[r]` is the fraction of queries with a true match at rank r + 1 or better.
    map : float
        Mean average precision, from 0 to 1.
    minp : float
        Mean inverse negative penalty, from 0 to 1.
    unmatched : int
        The number of queries without a true match.
    ranks : ndarray of shape (n_queries,), dtype int64
        The 1-based rank of each query's first true match, or 0 if it has none.
    """

    cmc: np.ndarray = field(repr=False)
    map: float
    minp: float
    unmatched: int
    ranks: np.ndarray = field(repr=False)

    def rank(self, k: int) -> float:
        """Return the CMC at rank `k`.

        Parameters
        ----------
        k : int
            The 1-based rank. It may exceed the gallery size.

        Returns
        -------
        accuracy : float
            The fraction of queries with a true match at rank `k` or better.
        """
        if k < 1:
            raise ValueError(f"k must be at least 1, got {k}")
        return float(self.cmc[min(k, len(self.cmc)) - 1])

    def percentages(self) -> dict[str, float]:
        """Return rank1, rank5, rank10, rank15, rank20, map and minp, as percentages."""
        ranks = {f"rank{k}": 100 * self.rank(k) for k in REPORTED_RANKS}
        return {**ranks, "map": 100 * self.map, "minp": 100 * self.minp}


class GroundTruth:
    """The identities and cameras of the queries and the gallery, as integer codes."""

    def __init__(
        self,
        shape: tuple[int, ...],
        query_ids: ArrayLike,
        gallery_ids: ArrayLike,
        query_cameras: ArrayLike | None = None,
        gallery_cameras: ArrayLike | None = None,
        exclude_self: bool = False,
    ) -> None:
        query_count, gallery_size = shape
        if exclude_self and query_count > gallery_size:
            raise ValueError(
                "exclude_self requires every query to be in the gallery, "
                f"got {query_count} queries and {gallery_size} gallery samples"
            )
        if (query_cameras is None) != (gallery_cameras is None):
            raise ValueError("query_cameras and gallery_cameras must be given together")
        query_ids = as_labels(query_ids, query_count, "query_ids")
        gallery_ids = as_labels(gallery_ids, gallery_size, "gallery_ids")
        self.query_ids, self.gallery_ids = encode_label_pair(query_ids, gallery_ids)
        self.is_junk = get_junk_mask(gallery_ids)
        # A sample with an unknown camera gets a unique negative code. With exclude_self, query i
        # and gallery sample i share theirs.
        self.query_cameras = -1 - np.arange(query_count)
        self.gallery_cameras = -1 - np.arange(gallery_size) - (0 if exclude_self else query_count)
        if query_cameras is not None and gallery_cameras is not None:
            query_labels = as_labels(query_cameras, query_count, "query_cameras")
            gallery_labels = as_labels(gallery_cameras, gallery_size, "gallery_cameras")
            all_labels = np.concatenate([query_labels, gallery_labels])
            if get_known_cameras(all_labels, len(all_labels)) is not None:
                codes = encode_label_pair(query_labels, gallery_labels)
                np.copyto(self.query_cameras, codes[0], where=query_labels.astype(str) != "")
                np.copyto(self.gallery_cameras, codes[1], where=gallery_labels.astype(str) != "")

    def compute_rank_statistics(
        self, distances: np.ndarray, row_slice: slice = slice(None)
    ) -> np.ndarray:
        """Return (first true rank or 0, AP, INP) for each query in `row_slice`."""
        has_junk = self.is_junk.any()
        return _core.rank_statistics(
            distances.compress(~self.is_junk, axis=1) if has_junk else distances,
            self.query_ids[row_slice],
            self.query_cameras[row_slice],
            self.gallery_ids[~self.is_junk],
            self.gallery_cameras[~self.is_junk],
            get_thread_count(),
        )

    def get_exclusion_mask(self, query: int) -> np.ndarray:
        """Return a mask of the gallery samples that are excluded from this query's ranking."""
        same_identity = self.gallery_ids == self.query_ids[query]
        return self.is_junk | same_identity & (self.gallery_cameras == self.query_cameras[query])

    def compute_scores(self, compute_distances: Callable[[slice], np.ndarray]) -> Scores:
        """Score the queries in chunks; `compute_distances` returns the rows of one chunk."""
        gallery_size = len(self.gallery_ids)
        statistics = np.empty((len(self.query_ids), 3))
        for row_slice in make_chunk_slices(len(statistics), 8 * gallery_size):
            statistics[row_slice] = self.compute_rank_statistics(
                compute_distances(row_slice), row_slice
            )
        ranks = statistics[:, 0].astype(np.int64)
        matched = ranks > 0
        if not matched.any():
            raise ValueError(
                "no query has a true match in the gallery (same-camera matches are excluded)"
            )
        cmc = np.bincount(ranks, minlength=gallery_size + 1)[1:].cumsum() / matched.sum()
        mean_ap, mean_inp = statistics[matched, 1:].mean(axis=0).tolist()
        return Scores(cmc, mean_ap, mean_inp, int((~matched).sum()), ranks)


def evaluate(
    D: ArrayLike,
    query_ids: ArrayLike,
    gallery_ids: ArrayLike,
    query_cameras: ArrayLike | None = None,
    gallery_cameras: ArrayLike | None = None,
    *,
    exclude_self: bool = False,
    n_jobs: int | None = None,
) -> Scores:
    """Compute CMC, mAP and mINP from a distance matrix.

    Parameters
    ----------
    D : array-like of shape (n_queries, n_gallery)
        The distance from each query to each gallery sample.
    query_ids : array-like of shape (n_queries,)
        The identity of each query, as integers or strings. An empty identity matches nothing.
    gallery_ids : array-like of shape (n_gallery,)
        The identity of each gallery sample. Those with the junk id -1 are ignored.
    query_cameras : array-like of shape (n_queries,), default=None
        The camera of each query. Gallery samples with a query's identity and camera are excluded
        from its ranking, unless all samples have the same camera.
    gallery_cameras : array-like of shape (n_gallery,), default=None
        The camera of each gallery sample. Required if and only if `query_cameras` is given.
    exclude_self : bool, default=False
        Whether to exclude gallery sample i from the ranking of query i.
    n_jobs : int, default=None
        The number of threads. None uses all cores, and negative values count back from that.

    Returns
    -------
    scores : Scores
        CMC, mAP and mINP. Impostors rank before true matches at equal distance.

    Examples
    --------
    >>> evaluate([[0.2, 0.1, 0.9]], ["ann"], ["ann", "bob", "cy"]).cmc
    array([0., 1., 1.])
    """
    distances = as_matrix(D, "D", check_finite=False)
    ground_truth = GroundTruth(
        distances.shape, query_ids, gallery_ids, query_cameras, gallery_cameras, exclude_self
    )
    with limit_threads(n_jobs):
        try:
            return ground_truth.compute_scores(lambda row_slice: distances[row_slice])
        except ValueError:
            if len(nan_rows := np.flatnonzero(np.isnan(distances).any(axis=1))):
                raise ValueError(f"D contains NaN in row {nan_rows[0]}") from None
            raise


def evaluate_embeddings(
    Q: ArrayLike,
    G: ArrayLike,
    query_ids: ArrayLike,
    gallery_ids: ArrayLike,
    query_cameras: ArrayLike | None = None,
    gallery_cameras: ArrayLike | None = None,
    *,
    exclude_self: bool = False,
    metric: Metric | str | None = None,
    n_jobs: int | None = None,
) -> Scores:
    """Compute CMC, mAP and mINP from embeddings, without storing the distance matrix.

    Parameters
    ----------
    Q : array-like of shape (n_queries, n_features)
        The query vectors.
    G : array-like of shape (n_gallery, n_features)
        The gallery vectors.
    query_ids : array-like of shape (n_queries,)
        The identity of each query, as integers or strings. An empty identity matches nothing.
    gallery_ids : array-like of shape (n_gallery,)
        The identity of each gallery sample. Those with the junk id -1 are ignored.
    query_cameras : array-like of shape (n_queries,), default=None
        The camera of each query. Gallery samples with a query's identity and camera are excluded
        from its ranking, unless all samples have the same camera.
    gallery_cameras : array-like of shape (n_gallery,), default=None
        The camera of each gallery sample. Required if and only if `query_cameras` is given.
    exclude_self : bool, default=False
        Whether to exclude gallery sample i from the ranking of query i.
    metric : {"euclidean", "cosine", "manhattan"} or Metric, default=None
        A squared distance by name, or a fitted learner's `metric_`. None is "euclidean".
    n_jobs : int, default=None
        The number of threads. None uses all cores, and negative values count back from that.

    Returns
    -------
    scores : Scores
        CMC, mAP and mINP. Impostors rank before true matches at equal distance.
    """
    with limit_threads(n_jobs):
        queries, gallery = as_matrix(Q, "Q"), as_matrix(G, "G")
        require_same_feature_count(queries, gallery)
        metric, queries, gallery = resolve_metric(metric, queries, gallery)
        shape = len(queries), len(gallery)
        ground_truth = GroundTruth(
            shape, query_ids, gallery_ids, query_cameras, gallery_cameras, exclude_self
        )
        return ground_truth.compute_scores(
            lambda row_slice: metric.distances(queries[row_slice], gallery)
        )

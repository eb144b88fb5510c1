"""Embedding, ranking and scoring, as every learner and `ReIdentifier` offer them."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from reidkit._utils.labels import as_labels
from reidkit._utils.progress import report_progress
from reidkit._utils.threads import limit_threads
from reidkit.datasets.samples import Samples
from reidkit.ranking.metrics import Metric
from reidkit.ranking.scores import Scores, evaluate_embeddings
from reidkit.ranking.search import Neighbors

EMBED_BATCH_SIZE = 2048  # each batch makes one pass over the model's arrays


class Matcher(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A subclass implements the first three methods, and fits `metric_`."""

    metric_: Metric
    n_jobs: int | None

    # With metadata routing enabled, `cameras` is routed without an explicit request.
    __metadata_request__fit: ClassVar = {"cameras": True}
    __metadata_request__transform: ClassVar = {"cameras": True}
    __metadata_request__score: ClassVar = {"cameras": True, "sample_weight": True}

    def _validate_samples(self, X: Any) -> Samples:
        raise NotImplementedError

    def _embed_batch(self, batch: Samples, cameras: np.ndarray | None) -> np.ndarray:
        raise NotImplementedError

    def count_embedding_dimensions(self) -> int:
        """Return the number of columns of `embed`, which can exceed that of `transform`."""
        raise NotImplementedError

    def embed(self, X: Any, cameras: ArrayLike | None = None) -> np.ndarray:
        """Compute the rows between which `metric_` is the learned distance.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or images for a `ReIdentifier`
            The samples.
        cameras : array-like of shape (n_samples,), default=None
            The camera of each sample.

        Returns
        -------
        embeddings : ndarray of shape (n_samples, n_dimensions)
        """
        check_is_fitted(self)
        with limit_threads(self.n_jobs):
            samples = self._validate_samples(X)
            cameras = None if cameras is None else as_labels(cameras, len(samples), "cameras")
            if len(samples) == 0:
                dtype = np.float32 if samples.has_images else samples.source.dtype
                return np.empty((0, self.count_embedding_dimensions()), dtype)
            with report_progress("Embedding", len(samples)) as advance:
                for row_slice, batch in samples.iter_batches(EMBED_BATCH_SIZE):
                    batch_cameras = None if cameras is None else cameras[row_slice]
                    embedded = self._embed_batch(batch, batch_cameras)
                    if row_slice.start == 0:
                        embeddings = np.empty((len(samples), embedded.shape[1]), embedded.dtype)
                    embeddings[row_slice] = embedded
                    advance(len(batch))
        return embeddings

    def transform(self, X: Any, cameras: ArrayLike | None = None) -> np.ndarray:
        """Compute the rows between which the squared Euclidean distance is the learned distance.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or images for a `ReIdentifier`
            The samples.
        cameras : array-like of shape (n_samples,), default=None
            The camera of each sample.

        Returns
        -------
        embeddings : ndarray of shape (n_samples, n_components)
        """
        embeddings = self.embed(X, cameras)
        return self.metric_.euclidean_part(embeddings)

    def fit_transform(
        self, X: Any, y: Any = None, cameras: ArrayLike | None = None, **fit_params: Any
    ) -> np.ndarray:
        """Equivalent to `fit(X, y, cameras, **fit_params).transform(X, cameras)`."""
        return self.fit(X, y, cameras=cameras, **fit_params).transform(X, cameras)

    def pairwise_distances(
        self,
        X_query: Any,
        X_gallery: Any,
        *,
        query_cameras: ArrayLike | None = None,
        gallery_cameras: ArrayLike | None = None,
    ) -> np.ndarray:
        """Compute the learned squared distance from each query to each gallery sample.

        Parameters
        ----------
        X_query : array-like of shape (n_queries, n_features), or images for a `ReIdentifier`
            The queries.
        X_gallery : array-like of shape (n_gallery, n_features), or images for a `ReIdentifier`
            The gallery.
        query_cameras : array-like of shape (n_queries,), default=None
            The camera of each query.
        gallery_cameras : array-like of shape (n_gallery,), default=None
            The camera of each gallery sample.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_gallery)
        """
        queries = self.embed(X_query, query_cameras)
        gallery = self.embed(X_gallery, gallery_cameras)
        with limit_threads(self.n_jobs):
            return self.metric_.distances(queries, gallery)

    def top_k(
        self,
        X_query: Any,
        X_gallery: Any,
        k: int,
        *,
        query_cameras: ArrayLike | None = None,
        gallery_cameras: ArrayLike | None = None,
    ) -> Neighbors:
        """Find each query's nearest gallery samples, in bounded memory.

        Parameters
        ----------
        X_query : array-like of shape (n_queries, n_features), or images for a `ReIdentifier`
            The queries.
        X_gallery : array-like of shape (n_gallery, n_features), or images for a `ReIdentifier`
            The gallery.
        k : int
            The number of neighbors. A smaller gallery is returned whole.
        query_cameras : array-like of shape (n_queries,), default=None
            The camera of each query.
        gallery_cameras : array-like of shape (n_gallery,), default=None
            The camera of each gallery sample.

        Returns
        -------
        distances : ndarray of shape (n_queries, k)
            The learned squared distances, in ascending order.
        indices : ndarray of shape (n_queries, k)
            Indices into the gallery.
        """
        queries = self.embed(X_query, query_cameras)
        gallery = self.embed(X_gallery, gallery_cameras)
        with limit_threads(self.n_jobs):
            return self.metric_.top_k(queries, gallery, k)

    def score(
        self,
        X: Any,
        y: ArrayLike,
        cameras: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """Compute rank-1, with each sample as a query against all the others.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or images for a `ReIdentifier`
            The samples.
        y : array-like of shape (n_samples,)
            The identity of each sample.
        cameras : array-like of shape (n_samples,), default=None
            The camera of each sample. True matches from the query's camera are excluded.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each query.

        Returns
        -------
        rank1 : float
            A fraction from 0 to 1.
        """
        ranks = self.score_leave_one_out(self.embed(X, cameras), y, cameras).ranks
        weights = np.ones(len(ranks)) if sample_weight is None else np.asarray(sample_weight)
        return float(weights[ranks == 1].sum() / weights[ranks > 0].sum())

    def score_leave_one_out(
        self, embeddings: np.ndarray, y: ArrayLike, cameras: ArrayLike | None
    ) -> Scores:
        """Score each row of `embeddings`, from `embed`, as a query against all the others."""
        return evaluate_embeddings(
            *(embeddings, embeddings, y, y, cameras, cameras),
            exclude_self=True,
            metric=self.metric_,
            n_jobs=self.n_jobs,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

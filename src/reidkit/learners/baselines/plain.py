"""Distances that learn nothing, with the interface of a learner."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from reidkit.learners.base import InputLayout, MetricLearner
from reidkit.learners.embedders import Identity, make_cosine_embedder
from reidkit.learners.labels import TrainingLabels
from reidkit.learners.parameters import validate_column_ranges
from reidkit.ranking.metrics import ManhattanMetric


class Euclidean(MetricLearner):
    """The squared Euclidean distance between the features. `fit` needs no labels.

    Parameters
    ----------
    n_jobs : int, default=None
        The number of threads. None uses all cores available to the process.
    """

    requires_labels = False
    is_isometry_invariant = True

    def __init__(self, *, n_jobs: int | None = None) -> None:
        self.n_jobs = n_jobs

    def _fit(self, X: np.ndarray, labels: TrainingLabels, rng: np.random.RandomState) -> None:
        self.embedder_ = Identity()


class Manhattan(Euclidean):
    """The squared L1 distance. `fit` needs no labels, and `transform` changes nothing.

    Parameters
    ----------
    n_jobs : int, default=None
        The number of threads. None uses all cores available to the process.
    """

    is_isometry_invariant = False

    def _fit(self, X: np.ndarray, labels: TrainingLabels, rng: np.random.RandomState) -> None:
        self.embedder_, self.metric_ = Identity(), ManhattanMetric()


class Cosine(MetricLearner):
    """The squared distance between rows of unit length, 2 - 2 cos. `fit` needs no labels.

    In a `ReIdentifier` with a network, it uses the network's own embedding alone, not centred.

    Parameters
    ----------
    embeddings : sequence of slices, ranges or (start, stop) pairs, default=None
        The column ranges to compare; the distance is their mean. None is one range of all columns.
    n_jobs : int, default=None
        The number of threads. None uses all cores available to the process.

    Examples
    --------
    >>> Cosine().fit([[1.0, 0.0]]).pairwise_distances([[3.0, 0.0]], [[5.0, 0.0], [0.0, 2.0]])
    array([[0., 2.]])
    """

    requires_labels = False

    def __init__(
        self, *, embeddings: Sequence[Any] | None = None, n_jobs: int | None = None
    ) -> None:
        self.embeddings = embeddings
        self.n_jobs = n_jobs

    def set_feature_layout(self, layout: InputLayout) -> Self:
        return self.set_params(embeddings=self.embeddings or layout.embeddings or None)

    def _fit(self, X: np.ndarray, labels: TrainingLabels, rng: np.random.RandomState) -> None:
        self.embedder_ = make_cosine_embedder(validate_column_ranges(self.embeddings, X.shape[1]))

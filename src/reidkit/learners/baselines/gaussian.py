"""Metrics from the covariances of pairs' differences: Mahalanobis, KISSME and XQDA."""

from typing import Any, ClassVar

import numpy as np
from scipy.linalg import pinvh

from reidkit._utils.chunking import iter_row_chunks
from reidkit._utils.labels import encode_labels
from reidkit._utils.linalg import (
    compute_eigh_descending,
    compute_gram,
    compute_principal_axes,
    factor_and_solve,
    fix_signs,
    solve_lower_triangular,
)
from reidkit._utils.pairwise import compute_products
from reidkit.learners.base import MetricLearner
from reidkit.learners.baselines.tuning import PCAMetricLearner
from reidkit.learners.embedders import LinearEmbedder
from reidkit.learners.labels import TrainingLabels
from reidkit.learners.parameters import AUTO, NON_NEGATIVE, NONE, POSITIVE, POSITIVE_INT
from reidkit.learners.selection.search import ParamGrid, get_candidate_values
from reidkit.ranking.metrics import IndefiniteMetric


def _compute_pair_scatter(Z: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the sum of (x - z)(x - z)^T over the pairs within each group, and the pair count."""
    group_labels = TrainingLabels(encode_labels(groups))
    indicators, sizes = group_labels.make_indicator_matrix(), group_labels.samples_per_identity
    deviations = (Z - indicators.T @ (indicators @ Z)) * np.sqrt(sizes[group_labels.ids, None])
    return compute_gram(deviations.T), int((sizes * (sizes - 1)).sum()) // 2


def compute_difference_covariances(
    Z: np.ndarray, labels: TrainingLabels
) -> tuple[np.ndarray, np.ndarray]:
    """Return the covariances of the genuine and of the impostor differences across views."""
    groupings = np.zeros(len(Z), int), labels.views, labels.ids, labels.ids * len(Z) + labels.views
    scatters, counts = zip(*(_compute_pair_scatter(Z, groups) for groups in groupings), strict=True)
    genuine, genuine_count = scatters[2] - scatters[3], counts[2] - counts[3]
    impostor, impostor_count = (
        scatters[0] - scatters[1] - genuine,
        counts[0] - counts[1] - genuine_count,
    )
    return genuine / max(genuine_count, 1), impostor / max(impostor_count, 1)


def _factor_indefinite(matrix: np.ndarray) -> tuple[np.ndarray, int]:
    """Return (R, p), with p >= 1, such that matrix = R^T diag(1 for the first p, then -1) R."""
    eigenvalues, eigenvectors = compute_eigh_descending(matrix)
    eigenvalues[0] = max(eigenvalues[0], 0)
    return np.sqrt(np.abs(eigenvalues))[:, None] * fix_signs(eigenvectors), max(
        int((eigenvalues > 0).sum()), 1
    )


class Mahalanobis(PCAMetricLearner):
    """The inverse covariance of the differences of genuine pairs, after PCA.

    Each parameter that is "auto" is selected by cross-validation on the training identities.

    Parameters
    ----------
    n_pca : int or "auto", default="auto"
        The number of principal components to use.
    reg : float or "auto", default="auto"
        Added to the diagonal of the covariance, relative to the components' mean variance.
    random_state : int, RandomState instance or None, default=0
        Seeds the folds.
    n_jobs : int, default=None
        The number of threads. None uses all cores available to the process.

    Attributes
    ----------
    n_pca_ : int
        The value of `n_pca` in use.
    reg_ : float
        The value of `reg` in use.
    n_components_ : int
        The length of a row of `transform`.
    n_features_in_ : int
        The number of columns of X.
    metric_ : Metric
        The distance between rows of `embed`.
    choices_ : dict
        The hyperparameters in use.
    """

    _constraints: ClassVar = {**PCAMetricLearner._constraints, "reg": [NON_NEGATIVE, AUTO]}
    _choice_attributes: ClassVar = {"n_pca": "n_pca_", "reg": "reg_"}

    def __init__(
        self,
        n_pca: int | str = "auto",
        reg: float | str = "auto",
        *,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_pca = n_pca
        self.reg = reg
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _get_param_grid(self) -> ParamGrid:
        return {
            **super()._get_param_grid(),
            "reg": get_candidate_values(self.reg, 0.1, 0.001, 0.01, 0.3, 1.0, 3.0),
        }

    def _solve_projection(self, Z: np.ndarray, labels: TrainingLabels, **params: Any) -> np.ndarray:
        genuine, _ = compute_difference_covariances(Z, labels)
        return factor_and_solve(genuine, np.eye(len(genuine)), params["reg"])[1].T


class KISSME(Mahalanobis):
    """The KISS metric (Koestinger et al., 2012), after PCA.

    It is the inverse covariance of genuine differences minus that of impostor differences, clipped
    to be positive semi-definite.

    Each parameter that is "auto" is selected by cross-validation on the training identities.

    Parameters
    ----------
    n_pca : int or "auto", default="auto"
        The number of principal components to use.
    reg : float or "auto", default="auto"
        Added to the diagonal of each covariance, relative to the components' mean variance.
    random_state : int, RandomState instance or None, default=0
        Seeds the folds.
    n_jobs : int, default=None
        The number of threads. None uses all cores available to the process.

    Attributes
    ----------
    n_pca_ : int
        The value of `n_pca` in use.
    reg_ : float
        The value of `reg` in use.
    n_components_ : int
        The length of a row of `transform`.
    n_features_in_ : int
        The number of columns of X.
    metric_ : Metric
        The distance between rows of `embed`.
    choices_ : dict
        The hyperparameters in use.
    """

    def _solve_projection(self, Z: np.ndarray, labels: TrainingLabels, **params: Any) -> np.ndarray:
        genuine, impostor = (
            compute_gram(factor_and_solve(covariance, np.eye(Z.shape[1]), params["reg"])[1])
            for covariance in compute_difference_covariances(Z, labels)
        )
        factor, positive_count = _factor_indefinite(genuine - impostor)
        return factor[:positive_count]


class XQDA(MetricLearner):
    """Cross-view quadratic discriminant analysis (Liao et al., 2015).

    Its metric can be indefinite. `pairwise_distances` and `top_k` are exact and can be negative;
    `transform` keeps the positive part. It trains on the pairs across cameras, or on all pairs if
    cameras are unknown.

    Parameters
    ----------
    reg : float, default=0.001
        Added to the diagonal of the covariance of genuine differences. It is absolute: the default
        suits rows of about unit length.
    n_components : int, default=None
        The maximum dimension of the subspace. None keeps every direction in which the ratio of the
        impostor to the genuine covariance exceeds 1.
    n_jobs : int, default=None
        The number of threads. None uses all cores available to the process.

    Attributes
    ----------
    n_dimensions_ : int
        The dimension of the subspace, including its negative part.
    n_components_ : int
        The length of a row of `transform`.
    n_features_in_ : int
        The number of columns of X.
    metric_ : Metric
        The distance between rows of `embed`.
    choices_ : dict
        The hyperparameters in use.
    """

    is_isometry_invariant = True
    _constraints: ClassVar = {"reg": [POSITIVE], "n_components": [POSITIVE_INT, NONE]}
    _choice_attributes: ClassVar = {"n_dimensions": "n_dimensions_"}

    def __init__(
        self, reg: float = 0.001, n_components: int | None = None, *, n_jobs: int | None = None
    ) -> None:
        self.reg = reg
        self.n_components = n_components
        self.n_jobs = n_jobs

    def _fit(self, X: np.ndarray, labels: TrainingLabels, rng: np.random.RandomState) -> None:
        mean, axes, _ = compute_principal_axes(X)
        Z = np.vstack(
            [LinearEmbedder(mean, axes)(X[row_slice]) for row_slice in iter_row_chunks(X)]
        )
        genuine, impostor = compute_difference_covariances(Z.astype(float), labels)
        genuine[np.diag_indices(len(genuine))] += self.reg
        ratio = solve_lower_triangular(*factor_and_solve(genuine, impostor)).T  # C_I^-1 C_E
        left_vectors, singular_values, _ = np.linalg.svd(ratio)
        self.n_dimensions_ = min(
            max(int((singular_values > 1).sum()), 1), self.n_components or len(ratio)
        )
        basis = left_vectors[:, : self.n_dimensions_]
        factor, positive_count = _factor_indefinite(
            pinvh(basis.T @ genuine @ basis) - pinvh(basis.T @ impostor @ basis)
        )
        self.embedder_ = LinearEmbedder(
            mean, compute_products((factor @ basis.T).astype(X.dtype), axes.T)
        )
        self.metric_ = IndefiniteMetric(positive_count)

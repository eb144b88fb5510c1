"""Large margin nearest neighbour."""

from typing import Any, ClassVar

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from reidkit._utils.pairwise import compute_squared_distances
from reidkit.learners.baselines.graph_fisher import require_pair_memory
from reidkit.learners.baselines.tuning import PCAMetricLearner
from reidkit.learners.labels import TrainingLabels
from reidkit.learners.parameters import AUTO, POSITIVE_INT
from reidkit.learners.selection.search import ParamGrid, get_candidate_values


def find_target_neighbors(Z: np.ndarray, labels: TrainingLabels, n_neighbors: int) -> np.ndarray:
    """Return each sample's nearest neighbors of its identity in other views, padded with -1."""
    is_candidate = (labels.ids[:, None] == labels.ids) & (labels.views[:, None] != labels.views)
    order = np.argsort(
        np.where(is_candidate, compute_squared_distances(Z, Z), np.inf), axis=1, kind="stable"
    )
    order = order[:, : min(n_neighbors, is_candidate.sum(axis=1).max())]
    return np.where(np.take_along_axis(is_candidate, order, axis=1), order, -1)


def compute_lmnn_loss(
    L: np.ndarray, Z: np.ndarray, ids: np.ndarray, targets: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the loss and its gradient with respect to L.

    Each sample i and target j contribute d(i, j) + sum_l max(0, 1 + d(i, j) - d(i, l)), where l
    ranges over the impostors of i.
    """
    embeddings = Z @ L.T
    distances = compute_squared_distances(embeddings, embeddings)
    margin_radii = np.where(
        targets >= 0, 1 + np.take_along_axis(distances, targets, axis=1), -np.inf
    )
    is_within_margin = distances < margin_radii.max(axis=1, keepdims=True)
    anchors, impostors = np.nonzero(is_within_margin & (ids[:, None] != ids))
    is_active = distances[anchors, impostors, None] < margin_radii[anchors]

    # The loss is linear in the distances, with these weights, plus 1 for each active hinge.
    target_weights = 1 + np.column_stack(
        [np.bincount(anchors, column, len(Z)) for column in is_active.T]
    )
    sample_indices, target_ranks = np.nonzero(targets >= 0)
    pairs = (
        np.append(sample_indices, anchors),
        np.append(targets[sample_indices, target_ranks], impostors),
    )
    weights = np.append(target_weights[sample_indices, target_ranks], -is_active.sum(axis=1))
    graph = csr_array((weights, pairs), shape=distances.shape)
    degrees = graph.sum(axis=0) + graph.sum(axis=1)
    embedding_gradient = degrees[:, None] * embeddings - graph @ embeddings - graph.T @ embeddings
    return float(weights @ distances[pairs] + is_active.sum()), 2 * embedding_gradient.T @ Z


class LMNN(PCAMetricLearner):
    """Large margin nearest neighbour (Weinberger and Saul, 2009), after PCA, by L-BFGS.

    Each parameter that is "auto" is selected by cross-validation on the training identities.

    Parameters
    ----------
    n_pca : int or "auto", default="auto"
        The number of principal components to use.
    n_neighbors : int or "auto", default="auto"
        The number of target neighbors of each sample.
    n_steps : int or "auto", default="auto"
        The maximum number of L-BFGS iterations. Early stopping is the only regularizer.
    random_state : int, RandomState instance or None, default=0
        Seeds the folds.
    n_jobs : int, default=None
        The number of threads. None uses all cores available to the process.

    Attributes
    ----------
    n_pca_ : int
        The value of `n_pca` in use.
    n_neighbors_ : int
        The value of `n_neighbors` in use.
    n_steps_ : int
        The value of `n_steps` in use.
    n_components_ : int
        The length of a row of `transform`.
    n_features_in_ : int
        The number of columns of X.
    metric_ : Metric
        The distance between rows of `embed`.
    choices_ : dict
        The hyperparameters in use.
    """

    _n_pca_candidates: ClassVar = (70, 35, 150)
    _constraints: ClassVar = {
        **PCAMetricLearner._constraints,
        "n_neighbors": [POSITIVE_INT, AUTO],
        "n_steps": [POSITIVE_INT, AUTO],
    }
    _choice_attributes: ClassVar = {
        "n_steps": "n_steps_",
        "n_pca": "n_pca_",
        "n_neighbors": "n_neighbors_",
    }

    def __init__(
        self,
        n_pca: int | str = "auto",
        n_neighbors: int | str = "auto",
        n_steps: int | str = "auto",
        *,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_pca = n_pca
        self.n_neighbors = n_neighbors
        self.n_steps = n_steps
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _get_param_grid(self) -> ParamGrid:
        return {
            "n_steps": get_candidate_values(self.n_steps, 15, 5, 40),
            **super()._get_param_grid(),
            "n_neighbors": get_candidate_values(self.n_neighbors, 3, 1),
        }

    def _solve_projection(self, Z: np.ndarray, labels: TrainingLabels, **params: Any) -> np.ndarray:
        require_pair_memory(len(Z))
        targets, n_features = find_target_neighbors(Z, labels, params["n_neighbors"]), Z.shape[1]

        def evaluate_objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = compute_lmnn_loss(
                parameters.reshape(n_features, n_features), Z, labels.ids, targets
            )
            return loss, gradient.ravel()

        # The initial impostor distances average four times the margin.
        initial_parameters = np.eye(n_features).ravel() * (2 / n_features) ** 0.5
        result = minimize(
            evaluate_objective,
            initial_parameters,
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": params["n_steps"]},
        )
        return result.x.reshape(n_features, n_features)

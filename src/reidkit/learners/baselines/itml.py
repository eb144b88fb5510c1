"""Information-theoretic metric learning."""

from typing import Any, ClassVar

import numpy as np

from reidkit._utils.linalg import compute_pivoted_cholesky
from reidkit.learners.baselines.tuning import PCAMetricLearner
from reidkit.learners.labels import TrainingLabels
from reidkit.learners.parameters import AUTO, POSITIVE, POSITIVE_INT
from reidkit.learners.selection.search import ParamGrid, get_candidate_values

_MAX_GENUINE_PAIRS = 1000
_IMPOSTORS_PER_GENUINE_PAIR = 4


def _draw_constraint_pairs(labels: TrainingLabels) -> tuple[np.ndarray, np.ndarray]:
    """Return shuffled pairs across views, and their signs: 1 if genuine and -1 if impostor."""
    rng = np.random.default_rng(0)  # a fixed seed gives every candidate the same pairs
    order = np.lexsort((labels.views, labels.ids))
    adjacent_pairs = np.vstack(
        [np.column_stack([order[:-offset], order[offset:]]) for offset in (1, 2, 3, 5, 8)]
    )

    def select_pairs(pairs: np.ndarray, is_genuine: bool, max_pairs: int) -> np.ndarray:
        ids, views = labels.ids[pairs], labels.views[pairs]
        is_eligible = ((ids[:, 0] == ids[:, 1]) == is_genuine) & (views[:, 0] != views[:, 1])
        return rng.permutation(pairs[is_eligible])[:max_pairs]

    genuine_pairs = select_pairs(adjacent_pairs, True, _MAX_GENUINE_PAIRS)
    impostor_count = _IMPOSTORS_PER_GENUINE_PAIR * len(genuine_pairs)
    impostor_pairs = select_pairs(
        rng.integers(len(labels), size=(8 * impostor_count, 2)), False, impostor_count
    )
    pairs = rng.permutation(np.vstack([genuine_pairs, impostor_pairs]))
    return pairs, np.where(labels.ids[pairs[:, 0]] == labels.ids[pairs[:, 1]], 1.0, -1.0)


def run_bregman_projections(
    differences: np.ndarray, signs: np.ndarray, bounds: np.ndarray, gamma: float, max_sweeps: int
) -> np.ndarray:
    """Return the M that minimizes LogDet(M, I) + gamma LogDet(slack, bounds).

    The constraints are sign * (v^T M v - slack) <= 0, for each row v of `differences`.
    """
    from reidkit.learners.baselines._itml_sweep import run_sweep

    metric, slack, duals = np.eye(differences.shape[1]), bounds.copy(), np.zeros(len(signs))
    for _ in range(max_sweeps):
        if run_sweep(metric, differences, signs, slack, duals, gamma) <= 1e-6 * duals.sum():
            break
    return metric


class ITML(PCAMetricLearner):
    """Information-theoretic metric learning (Davis et al., 2007), after PCA.

    It constrains up to 1,000 genuine pairs to be below the 5th percentile of the pairs' distances,
    and four times as many impostor pairs to be above the 95th.

    Each parameter that is "auto" is selected by cross-validation on the training identities.

    Parameters
    ----------
    n_pca : int or "auto", default="auto"
        The number of principal components to use.
    gamma : float or "auto", default="auto"
        The weight of the slack penalty. Lower values stay closer to the Euclidean distance.
    max_sweeps : int, default=20
        The maximum number of passes over the constraints.
    random_state : int, RandomState instance or None, default=0
        Seeds the folds.
    n_jobs : int, default=None
        The number of threads. None uses all cores available to the process.

    Attributes
    ----------
    n_pca_ : int
        The value of `n_pca` in use.
    gamma_ : float
        The value of `gamma` in use.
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
        "gamma": [POSITIVE, AUTO],
        "max_sweeps": [POSITIVE_INT],
    }
    _choice_attributes: ClassVar = {"gamma": "gamma_", "n_pca": "n_pca_"}

    def __init__(
        self,
        n_pca: int | str = "auto",
        gamma: float | str = "auto",
        max_sweeps: int = 20,
        *,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_pca = n_pca
        self.gamma = gamma
        self.max_sweeps = max_sweeps
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _get_param_grid(self) -> ParamGrid:
        return {
            "gamma": get_candidate_values(self.gamma, 1.0, 0.01, 0.1, 10.0),
            **super()._get_param_grid(),
        }

    def _solve_projection(self, Z: np.ndarray, labels: TrainingLabels, **params: Any) -> np.ndarray:
        pairs, signs = _draw_constraint_pairs(labels)
        differences = Z[pairs[:, 0]] - Z[pairs[:, 1]]
        squared_distances = np.vecdot(differences, differences)
        is_distinct = squared_distances > 1e-12  # duplicates have distance 0 in every metric
        genuine_bound, impostor_bound = (
            np.percentile(squared_distances[is_distinct], [5, 95]) if is_distinct.any() else (1, 1)
        )
        differences, signs = differences[is_distinct], signs[is_distinct]
        bounds, gamma = np.where(signs > 0, genuine_bound, impostor_bound), params["gamma"]
        return compute_pivoted_cholesky(
            run_bregman_projections(differences, signs, bounds, gamma, self.max_sweeps)
        )

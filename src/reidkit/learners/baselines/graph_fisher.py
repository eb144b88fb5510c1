"""Fisher analysis with weighted pairs (LFDA, kLFDA, MFA), and in the null space (KNFST)."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from reidkit._utils.linalg import compute_pivoted_cholesky
from reidkit._utils.memory import require_memory
from reidkit._utils.pairwise import compute_products, compute_squared_distances
from reidkit.learners.base import MetricLearner
from reidkit.learners.baselines.tuning import PCAMetricLearner, TunedLearner
from reidkit.learners.kernel.embedder import KernelEmbedder
from reidkit.learners.kernel.fitting import fit_kernel_embedder, resolve_landmark_count
from reidkit.learners.kernel.solvers import Regularizer, solve_scatter
from reidkit.learners.kernel.specs import CompositeKernel, KernelSpec, ProjectionSpec
from reidkit.learners.kernel.training_set import TrainingSet
from reidkit.learners.labels import TrainingLabels
from reidkit.learners.parameters import AUTO, NONE, POSITIVE, POSITIVE_INT
from reidkit.learners.selection.search import ParamGrid, get_candidate_values

PairWeights = tuple[np.ndarray, np.ndarray]  # for the between- and within-identity scatter


def compute_laplacian(weights: np.ndarray) -> np.ndarray:
    """Return L such that Z^T L Z is half the sum of weights[i, j] (z_i - z_j)(z_i - z_j)^T."""
    return np.diag(weights.sum(axis=1)) - weights


def require_pair_memory(sample_count: int) -> None:
    job = f"weighting all pairs of {sample_count:,} samples"
    require_memory(80.0 * sample_count**2, job, "use KFDA, or fewer samples")


def _find_kth_smallest(distances: np.ndarray, mask: np.ndarray, k: int) -> np.ndarray:
    """Return each row's kth smallest entry in `mask`: the largest if fewer than k, 0 if none."""
    sorted_distances = np.sort(np.where(mask, distances, np.inf), axis=1)
    counts = np.minimum(mask.sum(axis=1), k)
    return np.where(counts > 0, sorted_distances[np.arange(len(sorted_distances)), counts - 1], 0)


def compute_local_weights(
    distances: np.ndarray, labels: TrainingLabels, n_neighbors: int
) -> PairWeights:
    """Return Sugiyama's weights. A sample's local scale is its distance to a genuine neighbor."""
    is_genuine, sample_count = labels.ids[:, None] == labels.ids, len(labels)
    local_scales = np.sqrt(
        _find_kth_smallest(distances, is_genuine & ~np.eye(sample_count, dtype=bool), n_neighbors)
    )
    affinity = is_genuine * np.exp(
        -distances / np.maximum(np.outer(local_scales, local_scales), 1e-30)
    )
    within = affinity / labels.samples_per_identity[labels.ids]
    return np.where(is_genuine, affinity / sample_count - within, 1 / sample_count), within


def compute_marginal_weights(
    distances: np.ndarray, labels: TrainingLabels, n_neighbors: int, n_penalty_neighbors: int
) -> PairWeights:
    """Return the adjacency matrices of Yan et al.'s penalty graph and intrinsic graph."""
    is_genuine = labels.ids[:, None] == labels.ids

    def build_neighbor_graph(mask: np.ndarray, k: int) -> np.ndarray:
        adjacency = mask & (distances <= _find_kth_smallest(distances, mask, k)[:, None])
        return (adjacency | adjacency.T).astype(float)

    return build_neighbor_graph(~is_genuine, n_penalty_neighbors), build_neighbor_graph(
        is_genuine & ~np.eye(len(is_genuine), dtype=bool), n_neighbors
    )


def _solve_weighted_fisher(
    features: np.ndarray, weights: PairWeights, reg: float, max_components: int
) -> np.ndarray:
    """Return one component per row. `reg` is relative to the within scatter's mean diagonal."""
    columns = np.ascontiguousarray((features - features.mean(axis=0)).T)
    between, within = (
        compute_products(compute_products(columns, compute_laplacian(w)), columns) for w in weights
    )
    return solve_scatter(
        compute_pivoted_cholesky(between),
        within,
        reg * (within.trace() / len(within) or 1),
        max_components,
    )


class LFDA(PCAMetricLearner):
    """Local Fisher discriminant analysis (Sugiyama, 2007), after PCA.

    Each parameter that is "auto" is selected by cross-validation on the training identities.

    Parameters
    ----------
    n_pca : int or "auto", default="auto"
        The number of principal components to use.
    n_neighbors : int or "auto", default="auto"
        A sample's local scale is its distance to this nearest neighbor of the same identity.
    reg : float or "auto", default="auto"
        Added to the diagonal of the within-identity scatter, relative to the mean of that diagonal.
    n_components : int or "auto", default="auto"
        The maximum number of components.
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

    _constraints: ClassVar = {
        **PCAMetricLearner._constraints,
        "n_neighbors": [POSITIVE_INT, AUTO],
        "reg": [POSITIVE, AUTO],
        "n_components": [POSITIVE_INT, AUTO],
    }
    _choice_attributes: ClassVar = {"n_pca": "n_pca_", "reg": "reg_", "n_neighbors": "n_neighbors_"}

    def __init__(
        self,
        n_pca: int | str = "auto",
        n_neighbors: int | str = "auto",
        reg: float | str = "auto",
        n_components: int | str = "auto",
        *,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_pca = n_pca
        self.n_neighbors = n_neighbors
        self.reg = reg
        self.n_components = n_components
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _get_param_grid(self) -> ParamGrid:
        return {
            "n_components": get_candidate_values(self.n_components, 50, 5, 10, 25, 100, 250),
            **super()._get_param_grid(),
            "reg": get_candidate_values(self.reg, 0.3, 0.001, 0.03, 1.0, 3.0),
            "n_neighbors": get_candidate_values(self.n_neighbors, 7, 2),
        }

    def _solve_projection(self, Z: np.ndarray, labels: TrainingLabels, **params: Any) -> np.ndarray:
        require_pair_memory(len(Z))
        weights = compute_local_weights(
            compute_squared_distances(Z, Z), labels, params["n_neighbors"]
        )
        return _solve_weighted_fisher(Z, weights, params["reg"], params["n_components"])


class KLFDA(TunedLearner):
    """Kernel local Fisher discriminant analysis (Xiong et al., 2014), with an RBF kernel.

    Each parameter that is "auto" is selected by cross-validation on the training identities.

    Parameters
    ----------
    width : float or "auto", default="auto"
        k(x, y) = exp(-|x - y|^2 / (width^2 mu)), where mu is the mean squared training distance.
    n_neighbors : int or "auto", default="auto"
        A sample's local scale is its distance to this nearest neighbor of the same identity.
    reg : float or "auto", default="auto"
        Added to the diagonal of the within-identity scatter, relative to the mean of that diagonal.
    n_components : int, default=None
        The maximum number of components. None is the number of identities minus 1.
    random_state : int, RandomState instance or None, default=0
        Seeds the folds.
    n_jobs : int, default=None
        The number of threads. None uses all cores available to the process.

    Attributes
    ----------
    width_ : float
        The value of `width` in use.
    n_neighbors_ : int
        The value of `n_neighbors` in use.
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

    _constraints: ClassVar = {
        "width": [POSITIVE, AUTO],
        "n_neighbors": [POSITIVE_INT, AUTO],
        "reg": [POSITIVE, AUTO],
        "n_components": [POSITIVE_INT, NONE],
    }
    _choice_attributes: ClassVar = {"reg": "reg_", "width": "width_", "n_neighbors": "n_neighbors_"}

    def __init__(
        self,
        width: float | str = "auto",
        n_neighbors: int | str = "auto",
        reg: float | str = "auto",
        n_components: int | None = None,
        *,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.width = width
        self.n_neighbors = n_neighbors
        self.reg = reg
        self.n_components = n_components
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _get_param_grid(self) -> ParamGrid:
        return {
            "reg": get_candidate_values(self.reg, 0.01, 1e-4, 0.1, 1.0),
            "width": get_candidate_values(self.width, 2.0, 0.5, 1.0, 4.0),
            "n_neighbors": get_candidate_values(self.n_neighbors, 7, 2),
        }

    def _compute_pair_weights(
        self, distances: np.ndarray, labels: TrainingLabels, **params: int
    ) -> PairWeights:
        return compute_local_weights(distances, labels, **params)

    def _make_solver(self, X: np.ndarray, labels: TrainingLabels) -> Callable[..., Any]:
        require_pair_memory(len(X))
        data = TrainingSet.from_matrix(X, labels)
        distances = data.get_pairwise(None).astype(float)

        def solve(width: float, reg: float, **params: int) -> KernelEmbedder:
            kernel = CompositeKernel(
                ProjectionSpec((KernelSpec(width),)), "rbf", lambda _: distances
            )
            values = kernel.compute_values(lambda _: distances)
            weights = self._compute_pair_weights(distances, labels, **params)
            max_components = self.n_components or labels.identity_count - 1
            solutions = _solve_weighted_fisher(values, weights, reg, max_components)
            return KernelEmbedder(
                data.basis, [kernel.make_projection(solutions, values.mean(axis=0))]
            )

        return solve


class MFA(KLFDA):
    """Kernel marginal Fisher analysis (Yan et al., 2007), with an RBF kernel.

    Each parameter that is "auto" is selected by cross-validation on the training identities.

    Parameters
    ----------
    width : float or "auto", default="auto"
        k(x, y) = exp(-|x - y|^2 / (width^2 mu)), where mu is the mean squared training distance.
    n_neighbors : int or "auto", default="auto"
        The number of nearest samples of the same identity whose distance is minimized.
    reg : float or "auto", default="auto"
        Added to the diagonal of the within-identity scatter, relative to the mean of that diagonal.
    n_components : int, default=None
        The maximum number of components. None is the number of identities minus 1.
    n_penalty_neighbors : int or "auto", default="auto"
        The number of nearest samples of other identities whose distance is maximized. Its key in
        `choices_` is "n_rivals".
    random_state : int, RandomState instance or None, default=0
        Seeds the folds.
    n_jobs : int, default=None
        The number of threads. None uses all cores available to the process.

    Attributes
    ----------
    width_ : float
        The value of `width` in use.
    n_neighbors_ : int
        The value of `n_neighbors` in use.
    reg_ : float
        The value of `reg` in use.
    n_penalty_neighbors_ : int
        The value of `n_penalty_neighbors` in use.
    n_components_ : int
        The length of a row of `transform`.
    n_features_in_ : int
        The number of columns of X.
    metric_ : Metric
        The distance between rows of `embed`.
    choices_ : dict
        The hyperparameters in use.
    """

    _constraints: ClassVar = {**KLFDA._constraints, "n_penalty_neighbors": [POSITIVE_INT, AUTO]}
    _choice_attributes: ClassVar = {
        "reg": "reg_",
        "width": "width_",
        "n_neighbors": "n_neighbors_",
        "n_rivals": "n_penalty_neighbors_",
    }

    def __init__(
        self,
        width: float | str = "auto",
        n_neighbors: int | str = "auto",
        reg: float | str = "auto",
        n_components: int | None = None,
        n_penalty_neighbors: int | str = "auto",
        *,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            width, n_neighbors, reg, n_components, random_state=random_state, n_jobs=n_jobs
        )
        self.n_penalty_neighbors = n_penalty_neighbors

    def _get_param_grid(self) -> ParamGrid:
        return {
            **super()._get_param_grid(),
            "n_penalty_neighbors": get_candidate_values(self.n_penalty_neighbors, 12, 4, 40),
        }

    def _compute_pair_weights(
        self, distances: np.ndarray, labels: TrainingLabels, **params: int
    ) -> PairWeights:
        return compute_marginal_weights(distances, labels, **params)


class KNFST(MetricLearner):
    """The kernel null Foley-Sammon transform (Zhang, Xiang and Gong, 2016), with an RBF kernel.

    It projects onto the null space of the within-identity scatter, in which each training identity
    is a single point. The directions are orthonormal in the kernel's feature space.

    Parameters
    ----------
    width : float, default=1.0
        k(x, y) = exp(-|x - y|^2 / (width^2 mu)), where mu is the mean squared training distance.
        The authors use 1.
    n_jobs : int, default=None
        The number of threads. None uses all cores available to the process.

    Attributes
    ----------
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
    _constraints: ClassVar = {"width": [POSITIVE]}
    _RIDGE = 1e-9

    def __init__(self, width: float = 1.0, *, n_jobs: int | None = None) -> None:
        self.width = width
        self.n_jobs = n_jobs

    def _fit(self, X: np.ndarray, labels: TrainingLabels, rng: np.random.RandomState) -> None:
        # As the ridge tends to 0, A^T (Q + ridge K) A = I leaves Q A = 0 and A^T K A = I / ridge.
        spec = ProjectionSpec(
            (KernelSpec(self.width),), Regularizer(ridge=self._RIDGE), scale=self._RIDGE**0.5
        )
        n_landmarks = resolve_landmark_count("auto", X, projection_count=1)
        self.embedder_ = fit_kernel_embedder(
            TrainingSet.from_matrix(X, labels), [spec], n_landmarks, rng
        )

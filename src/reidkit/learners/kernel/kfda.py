"""Kernel Fisher discriminant analysis."""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from reidkit.learners.base import MetricLearner
from reidkit.learners.kernel.embedder import PAIRWISE_FUNCTIONS
from reidkit.learners.kernel.fitting import resolve_landmark_count
from reidkit.learners.kernel.solvers import Regularizer
from reidkit.learners.kernel.training_set import TrainingSet
from reidkit.learners.kernel.tuning import (
    FoldEmbedder,
    KernelHyperparameters,
    compute_fold_distances,
    estimate_output_variances,
    get_passthrough_candidates,
)
from reidkit.learners.labels import TrainingLabels
from reidkit.learners.parameters import (
    AUTO,
    BOOLEAN,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    POSITIVE_INT,
    is_auto,
    make_choice_constraint,
)
from reidkit.learners.selection.folds import make_folds
from reidkit.learners.selection.search import (
    ParamGrid,
    Params,
    get_candidate_values,
    get_default_params,
    has_free_params,
    run_coordinate_search,
    score_distances,
)

# Relative to the kernel's variance. The smallest is for features whose scales differ widely.
_RIDGES = (0.03, 1e-5, 0.003, 0.1, 0.3, 1.0, 10.0, 100.0)
_REGS = (1e-7, 1e-5, 1e-3, 1e-1)


class KFDA(MetricLearner):
    """The Mahalanobis metric that kernel Fisher discriminant analysis induces.

    Each parameter that is "auto" is selected by cross-validation on the training identities. The
    paper's setting is `width=1, reg=1e-7, ridge=0, n_components=None, cosine=False`.

    Parameters
    ----------
    kernel : {"rbf", "chi2", "linear", "poly"}, default="rbf"
        The kernel. "poly" is cubic.
    width : float or "auto", default="auto"
        k(x, y) = exp(-|x - y|^2 / (width^2 mu)), where mu is the mean squared training distance.
    reg : float or "auto", default="auto"
        The within-identity scatter Q is regularized to Q + reg I + ridge K.
    ridge : float or "auto", default="auto"
        The coefficient of the kernel matrix K in that sum.
    n_components : int, None or "auto", default="auto"
        The number of components. None keeps all. "auto" may also append the scaled features (up to
        4,096), if that scores better on validation identities.
    cosine : bool or "auto", default="auto"
        Whether to scale the components to unit length.
    n_landmarks : int, None or "auto", default="auto"
        The number of samples against which kernels are evaluated. None uses all. "auto" uses all of
        up to 16,384 if memory allows, and otherwise 4,096.
    random_state : int, RandomState instance or None, default=0
        Seeds the folds and the landmarks.
    n_jobs : int, default=None
        The number of threads. None uses all cores available to the process.

    Attributes
    ----------
    width_, reg_, ridge_ : float
        The values in use.
    cosine_ : bool
        The value in use.
    n_components_ : int
        The length of an embedding.
    n_landmarks_ : int or None
        The number of landmarks; None for an exact fit.
    passthrough_weight_ : float
        The weight of the appended features, relative to the components.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> KFDA(n_components=2).fit(X, y).transform(X).shape
    (178, 2)
    """

    _constraints: ClassVar = {
        "kernel": [make_choice_constraint(*PAIRWISE_FUNCTIONS)],
        "width": [POSITIVE, AUTO],
        "reg": [NON_NEGATIVE, AUTO],
        "ridge": [NON_NEGATIVE, AUTO],
        "n_components": [POSITIVE_INT, NONE, AUTO],
        "cosine": [BOOLEAN, AUTO],
        "n_landmarks": [POSITIVE_INT, NONE, AUTO],
    }
    _choice_attributes: ClassVar = {
        "n_landmarks": "n_landmarks_",
        "width": "width_",
        "cosine": "cosine_",
        "shortcut": "passthrough_weight_",
        "reg": "reg_",
        "ridge": "ridge_",
    }

    def __init__(
        self,
        kernel: str = "rbf",
        width: float | str = "auto",
        reg: float | str = "auto",
        ridge: float | str = "auto",
        n_components: int | str | None = "auto",
        cosine: bool | str = "auto",
        n_landmarks: int | str | None = "auto",
        *,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.width = width
        self.reg = reg
        self.ridge = ridge
        self.n_components = n_components
        self.cosine = cosine
        self.n_landmarks = n_landmarks
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def is_isometry_invariant(self) -> bool:
        return self.kernel == "rbf" and not is_auto(self.n_components)

    def _fit(self, X: np.ndarray, labels: TrainingLabels, rng: np.random.RandomState) -> None:
        self.n_landmarks_ = resolve_landmark_count(self.n_landmarks, X, projection_count=1)
        data = TrainingSet.from_matrix(X, labels, kernel_name=self.kernel)
        params, scales = self._select_hyperparameters(data, rng)
        self.embedder_ = params.fit_embedder(data, scales / scales[0], self.n_landmarks_, rng)
        self.width_, self.cosine_ = params.width, params.cosine
        self.reg_, self.ridge_ = params.regularizer.reg, self.embedder_.projections[0].ridge
        self.passthrough_weight_ = params.passthrough_weight

    def _select_hyperparameters(
        self, data: TrainingSet, rng: np.random.RandomState
    ) -> tuple[KernelHyperparameters, np.ndarray]:
        """Return the hyperparameters, and the scales of the projection and the passthrough."""
        param_grid = self._get_param_grid(data.n_features)
        defaults = KernelHyperparameters(**get_default_params(param_grid)), np.ones(1)
        if not has_free_params(param_grid):
            return defaults
        subsample = data.draw_selection_subsample(rng)
        if not (folds := make_folds(subsample.labels, 5, rng, n_repeats=2)):
            return defaults
        fold_embedder = FoldEmbedder(
            self.kernel, folds, lambda _: [subsample.get_pairwise(None)], subsample.basis.vectors
        )

        def score_values(values: Params) -> np.ndarray:
            params = KernelHyperparameters(**values)
            weights = params.compute_output_weights(part_count=0)
            return score_distances(
                folds, compute_fold_distances(fold_embedder.embed_folds(params), weights)
            )

        params = KernelHyperparameters(**run_coordinate_search(param_grid, score_values))
        variances = estimate_output_variances(fold_embedder.embed_folds(params))
        scales = np.sqrt(params.compute_output_weights(part_count=0) / variances)
        if is_auto(self.n_components):
            identity_ratio = data.labels.identity_count / subsample.labels.identity_count
            params = params.rescale_component_fraction(identity_ratio)
        return params, scales

    def _get_param_grid(self, n_features: int) -> ParamGrid:
        selects_size = is_auto(self.n_components)
        widths = [2.0] if self.kernel == "linear" else [2.0, 0.25, 0.5, 1.0, 4.0, 10.0]
        return {
            "regularizer": self._get_regularizer_candidates(),
            "width": get_candidate_values(self.width, *widths),
            "cosine": get_candidate_values(self.cosine, False, True),
            "component_fraction": [1.0, 0.6, 0.35, 0.2, 0.1] if selects_size else [1.0],
            "max_components": [None if selects_size else self.n_components],
            "passthrough_weight": get_passthrough_candidates(n_features) if selects_size else [0.0],
        }

    def _get_regularizer_candidates(self) -> list[Regularizer]:
        reg: Any = self.reg
        ridge: Any = self.ridge
        if is_auto(reg) and is_auto(ridge):
            return [*(Regularizer(0, r, is_relative=True) for r in _RIDGES), Regularizer(_REGS[0])]
        if is_auto(reg):
            return [Regularizer(r, ridge) for r in ((0, *_REGS) if ridge else _REGS)]
        if is_auto(ridge):
            ridges = (*_RIDGES, 0) if reg else _RIDGES
            return [Regularizer(reg, r, is_relative=True) for r in ridges]
        return [Regularizer(reg, ridge)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.kernel == "chi2"
        return tags

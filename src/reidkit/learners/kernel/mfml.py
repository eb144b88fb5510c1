"""Multiple kernel Fisher metric learning."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from reidkit._utils.linalg import compute_gram
from reidkit._utils.pairwise import compute_squared_distances
from reidkit._utils.threads import map_in_threads
from reidkit.learners.base import InputLayout, MetricLearner
from reidkit.learners.kernel.cross_validation import Preserve, compute_held_out_embeddings
from reidkit.learners.kernel.embedder import KernelTerm, compute_gamma, sum_kernel_terms
from reidkit.learners.kernel.fitting import fit_kernel_embedder, resolve_landmark_count
from reidkit.learners.kernel.solvers import Regularizer
from reidkit.learners.kernel.specs import KernelSpec, ProjectionSpec
from reidkit.learners.kernel.training_set import TrainingSet
from reidkit.learners.labels import TrainingLabels
from reidkit.learners.parameters import (
    AUTO,
    NONE,
    POSITIVE,
    POSITIVE_INT,
    make_choice_constraint,
    validate_column_ranges,
)
from reidkit.learners.selection.folds import Fold, make_folds
from reidkit.learners.selection.search import (
    compute_identity_scores,
    compute_rank1_score,
    select_best_candidate,
)

WIDTHS = np.geomspace(0.1, 10, 20)
TAUS = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)
KERNEL_COUNTS = (1, 2, 3, 4, 6, 9, 13, 19, 39)
_FOLD_COUNT = 10


def compute_proportional_weights(scores: np.ndarray, kernel_count: int) -> np.ndarray:
    """Equation 14: weight the `kernel_count` best kernels by their margin over the next best."""
    order = np.argsort(-scores, kind="stable")
    weights = np.zeros(len(scores))
    margins = scores[order[:kernel_count]] - scores[order[kernel_count]]
    weights[order[:kernel_count]] = margins if margins.any() else 1
    return weights / weights.sum()


class _KernelSelector:
    """Cross-validation of combinations of the base kernels, on three independent fold sets."""

    def __init__(self, data: TrainingSet, fold_sets: list[list[Fold]], reg: float) -> None:
        # The folds that rank the kernels would overestimate the best, so they do not combine them.
        self._ranking_folds, self._refinement_folds, self._combination_folds = fold_sets
        self._regularizer = Regularizer(reg)
        self._distances: dict[int | None, np.ndarray] = {
            index: data.get_pairwise(index).astype(float)
            for index in range(len(data.feature_blocks))
        }
        self._terms = [
            KernelTerm(compute_gamma("rbf", distances, 1) / width**2, block_index)
            for block_index, distances in self._distances.items()
            for width in WIDTHS
        ]

    def score_kernels(self) -> np.ndarray:
        """Return each kernel's rank-1. The better half is scored twice, to reduce the noise."""
        one_hot = np.eye(len(self._terms))
        statistics = self._validate_combinations(one_hot, self._ranking_folds)
        order = np.argsort([-compute_rank1_score(each) for each in statistics], kind="stable")
        better_half = order[: len(order) // 2]
        refinements = self._validate_combinations(one_hot[better_half], self._refinement_folds)
        for kernel_index, refinement in zip(better_half, refinements, strict=True):
            statistics[kernel_index] += refinement
        return np.array([compute_rank1_score(each) for each in statistics])

    def select_kernel_count(self, scores: np.ndarray) -> int:
        counts = [count for count in KERNEL_COUNTS if count < len(scores)]
        weights = np.array([compute_proportional_weights(scores, count) for count in counts])
        statistics = self._validate_combinations(weights, self._combination_folds)
        identity_scores = [compute_identity_scores(each) for each in statistics]
        return counts[select_best_candidate(identity_scores, standard_error_margin=0)]

    def select_tau(self, kernel_indices: np.ndarray) -> float:
        first, second = map(self._combine_kernels, np.eye(len(self._terms))[kernel_indices])
        mean, difference = (first + second) / 2, first - second

        def validate_taus(fold: Fold) -> list[np.ndarray]:
            square = compute_gram(difference[:, fold.train_indices])
            return [self._validate_kernel(mean + tau * square, [fold])[0] for tau in TAUS]

        statistics = zip(*map_in_threads(validate_taus, self._combination_folds), strict=True)
        return TAUS[select_best_candidate([compute_identity_scores(each) for each in statistics])]

    def _combine_kernels(self, weights: np.ndarray) -> np.ndarray:
        weighted = zip(self._terms, weights.tolist(), strict=True)
        terms = [replace(term, weight=weight) for term, weight in weighted if weight]
        return sum_kernel_terms("rbf", terms, self._distances.__getitem__)

    def _validate_kernel(self, kernel: np.ndarray, folds: list[Fold]) -> list[np.ndarray]:
        """Return the rank statistics of each fold."""
        by_fold = compute_held_out_embeddings(kernel, folds, self._regularizer, Preserve.DISTANCES)
        return [
            fold.compute_rank_statistics(compute_squared_distances(embeddings, embeddings))
            for fold, embeddings in zip(folds, by_fold, strict=True)
        ]

    def _validate_combinations(
        self, weights: np.ndarray, folds: list[Fold]
    ) -> list[list[np.ndarray]]:
        return map_in_threads(
            lambda row: self._validate_kernel(self._combine_kernels(row), folds), weights
        )


class MFML(MetricLearner):
    """KFDA on a learned combination of RBF kernels: NP-MFML or SM-MFML.

    Twenty widths from 0.1 to 10 are each scored by rank-1 in a 10-fold cross-validation over the
    training identities, and the better half in a second one. A third selects N, or tau.

    Parameters
    ----------
    combine : {"np", "sm"}, default="np"
        "np" weights the N best kernels by their margin over the next. "sm" combines the best two as
        (K1 + K2) / 2 + tau (K1 - K2)^2.
    blocks : sequence of slices, ranges or (start, stop) pairs, default=None
        Column ranges that each get twenty kernels. None is one range of all columns.
    reg : float, default=1e-7
        Added to the diagonal of the within-identity scatter.
    n_components : int, default=None
        The number of components. None keeps all.
    n_landmarks : int, None or "auto", default="auto"
        The number of samples against which kernels are evaluated. None uses all. "auto" uses all of
        up to 16,384 if memory allows, and otherwise 4,096.
    random_state : int, RandomState instance or None, default=0
        Seeds the folds and the landmarks.
    n_jobs : int, default=None
        The number of threads. None uses all cores available to the process.

    Attributes
    ----------
    widths_, cv_scores_, weights_ : ndarray of shape (20 * n_blocks,)
        The width, validation rank-1 and weight of each kernel. With too little data to
        cross-validate, the scores are NaN and the widths nearest to 2 are used.
    n_kernels_ : int
        The selected N; 2 for "sm".
    tau_ : float or None
        The selected tau; None for "np".

    Examples
    --------
    >>> import reidkit as rk
    >>> data = rk.make_pedestrians(30)
    >>> model = MFML().fit(rk.ELF6().fit_transform(data.images), data.ids, cameras=data.cameras)
    >>> model.weights_.shape, round(float(model.weights_.sum()), 6)
    ((20,), 1.0)
    """

    _constraints: ClassVar = {
        "combine": [make_choice_constraint("np", "sm")],
        "reg": [POSITIVE],
        "n_components": [POSITIVE_INT, NONE],
        "n_landmarks": [POSITIVE_INT, NONE, AUTO],
    }
    _choice_attributes: ClassVar = {
        "n_landmarks": "n_landmarks_",
        "n_kernels": "n_kernels_",
        "tau": "tau_",
    }

    def __init__(
        self,
        combine: str = "np",
        blocks: Sequence[Any] | None = None,
        *,
        reg: float = 1e-7,
        n_components: int | None = None,
        n_landmarks: int | str | None = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.combine = combine
        self.blocks = blocks
        self.reg = reg
        self.n_components = n_components
        self.n_landmarks = n_landmarks
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def is_isometry_invariant(self) -> bool:
        return self.blocks is None

    def set_feature_layout(self, layout: InputLayout) -> Self:
        return self.set_params(blocks=layout.blocks) if self.blocks is None else self

    def _fit(self, X: np.ndarray, labels: TrainingLabels, rng: np.random.RandomState) -> None:
        blocks = validate_column_ranges(self.blocks, X.shape[1])
        self.n_landmarks_ = resolve_landmark_count(self.n_landmarks, X, len(blocks))
        self.widths_ = np.tile(WIDTHS, len(blocks))
        data = TrainingSet.from_matrix(X, labels, feature_blocks=blocks)
        self._select_kernels(data, rng)
        kernels = tuple(
            KernelSpec(self.widths_[index], index // len(WIDTHS), self.weights_[index])
            for index in np.flatnonzero(self.weights_).tolist()
        )
        spec = ProjectionSpec(kernels, Regularizer(self.reg), self.n_components, tau=self.tau_ or 0)
        self.embedder_ = fit_kernel_embedder(data, [spec], self.n_landmarks_, rng)

    def _select_kernels(self, data: TrainingSet, rng: np.random.RandomState) -> None:
        """Set `cv_scores_`, `weights_`, `n_kernels_` and `tau_`."""
        subsample, kernel_count = data.draw_selection_subsample(rng), len(self.widths_)
        fold_sets = [make_folds(subsample.labels, _FOLD_COUNT, rng) for _ in range(3)]
        selector = _KernelSelector(subsample, fold_sets, self.reg) if all(fold_sets) else None
        self.cv_scores_ = selector.score_kernels() if selector else np.full(kernel_count, np.nan)
        scores = self.cv_scores_ if selector else -np.abs(np.log(self.widths_ / 2))
        self.n_kernels_, self.tau_ = 2, None
        if self.combine == "sm":
            best_two = np.argsort(-scores, kind="stable")[:2]
            self.weights_ = np.isin(np.arange(kernel_count), best_two) / 2
            tau = selector.select_tau(best_two) if selector else TAUS[0]
            # (K1 - K2)^2 is a sum over the basis, so it grows with the size of the basis.
            self.tau_ = tau * (len(subsample) / (self.n_landmarks_ or len(data)))
        else:
            self.n_kernels_ = selector.select_kernel_count(scores) if selector else 2
            self.weights_ = compute_proportional_weights(scores, self.n_kernels_)

"""Base classes of baselines that select their "auto" parameters by refitting on folds."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from reidkit._utils.chunking import iter_row_chunks
from reidkit._utils.linalg import compute_principal_axes
from reidkit._utils.pairwise import compute_squared_distances
from reidkit._utils.threads import map_in_threads
from reidkit.learners.base import MetricLearner
from reidkit.learners.embedders import LinearEmbedder
from reidkit.learners.labels import TrainingLabels
from reidkit.learners.parameters import AUTO, POSITIVE_INT
from reidkit.learners.selection.folds import Fold, make_folds
from reidkit.learners.selection.search import (
    ParamGrid,
    Params,
    compute_identity_scores,
    get_candidate_values,
    get_default_params,
    has_free_params,
    run_coordinate_search,
)

_SELECTION_SAMPLES = 1000  # below the kernel learners' limit: every fold is refitted


class TunedLearner(MetricLearner):
    """Stores the selected value of each parameter of `_get_param_grid` as `<name>_`."""

    is_isometry_invariant = True

    def _get_param_grid(self) -> ParamGrid:
        raise NotImplementedError

    def _make_solver(self, X: np.ndarray, labels: TrainingLabels) -> Callable[..., Any]:
        """Precompute what no parameter affects; return a function from params to an embedder."""
        raise NotImplementedError

    def _fit(self, X: np.ndarray, labels: TrainingLabels, rng: np.random.RandomState) -> None:
        params = self._select_params(X, labels, rng)
        for name, value in params.items():
            setattr(self, f"{name}_", value)
        self.embedder_ = self._make_solver(X, labels)(**params)

    def _select_params(
        self, X: np.ndarray, labels: TrainingLabels, rng: np.random.RandomState
    ) -> Params:
        param_grid, sample_indices = (
            self._get_param_grid(),
            labels.draw_subsample(_SELECTION_SAMPLES, rng),
        )
        folds = make_folds(labels[sample_indices], 4, rng, n_repeats=2)
        if not folds or not has_free_params(param_grid):
            return get_default_params(param_grid)
        features = X[sample_indices]
        if features.shape[1] > len(sample_indices):  # PCA preserves all distances
            features = LinearEmbedder(*compute_principal_axes(features)[:2])(features)
        solvers = map_in_threads(
            lambda fold: self._make_solver(features[fold.train_indices], fold.training_labels),
            folds,
        )

        def score_params(params: Params) -> np.ndarray:
            def compute_statistics(task: tuple[Fold, Callable[..., Any]]) -> np.ndarray:
                fold, solve = task
                embeddings = solve(**params)(features[fold.validation_indices])
                return fold.compute_rank_statistics(
                    compute_squared_distances(embeddings, embeddings)
                )

            return compute_identity_scores(
                map_in_threads(compute_statistics, zip(folds, solvers, strict=True))
            )

        return run_coordinate_search(param_grid, score_params)


class PCAMetricLearner(TunedLearner):
    """A linear metric on the leading principal components, scaled to unit mean variance."""

    n_pca: int | str
    _n_pca_candidates: ClassVar[tuple[int, ...]] = (70, 20, 35, 50, 100, 150, 250)
    _constraints: ClassVar = {"n_pca": [POSITIVE_INT, AUTO]}

    def _get_param_grid(self) -> ParamGrid:
        return {
            "n_pca": get_candidate_values(
                self.n_pca, *(min(count, self.n_features_in_) for count in self._n_pca_candidates)
            )
        }

    def _solve_projection(self, Z: np.ndarray, labels: TrainingLabels, **params: Any) -> np.ndarray:
        """Return a matrix of shape (n_components, n_pca) that projects the components Z."""
        raise NotImplementedError

    def _make_solver(self, X: np.ndarray, labels: TrainingLabels) -> Callable[..., Any]:
        mean, axes, variances = compute_principal_axes(X, max(self._get_param_grid()["n_pca"]))
        components = np.vstack(
            [LinearEmbedder(mean, axes)(X[row_slice]) for row_slice in iter_row_chunks(X)]
        )

        def solve(n_pca: int, **params: Any) -> LinearEmbedder:
            scale = variances[:n_pca].mean() ** -0.5
            Z = scale * components[:, :n_pca].astype(float)
            projection = self._solve_projection(Z, labels, **params)
            return LinearEmbedder(mean, (scale * projection @ axes[:n_pca]).astype(X.dtype))

        return solve

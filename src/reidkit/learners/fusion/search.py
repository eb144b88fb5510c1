"""Selection of a fused model's hyperparameters by cross-validation."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reidkit._utils.threads import map_in_threads
from reidkit.learners.cameras import can_centre_cameras
from reidkit.learners.fusion.params import FusionParams
from reidkit.learners.fusion.preprocessing import PreprocessingConfig
from reidkit.learners.fusion.training import FusionTrainer
from reidkit.learners.fusion.whitening import EmbeddingStatistics
from reidkit.learners.kernel.solvers import Regularizer
from reidkit.learners.kernel.training_set import TrainingSet
from reidkit.learners.kernel.tuning import (
    FoldEmbedder,
    FoldEmbeddings,
    KernelHyperparameters,
    compute_fold_distances,
    estimate_output_variances,
)
from reidkit.learners.selection.folds import Fold, can_split_by_identity
from reidkit.learners.selection.search import (
    ParamGrid,
    Params,
    get_default_params,
    run_coordinate_search,
    score_distances,
    score_extrapolated_distances,
    select_best_candidate,
)

_SHRINKAGES = (2.0, 0.5, 8.0, 0.03, 1e-5, 1e3)
_FISHER_WEIGHTS = (0.0, 0.1, 0.25, 0.5, 0.75, 0.9, 1.0)
_SIZE_DEPENDENT_PARAMS = ("width", "regularizer", "cosine")
_MIN_COMPONENTS = 16  # fewer can suffice for a fold's small gallery, but not for a real one
_MIN_GAIN = 0.002  # in identity score, beyond noise; below it, the unlearned embedding is kept


class _SourceWeight(NamedTuple):
    """The key of one source's weight in the parameter grid."""

    source_index: int


class FusionSearch:
    """Scores hyperparameters on `folds` of `subsample`, and caches the solved folds."""

    def __init__(self, trainer: FusionTrainer, subsample: TrainingSet, folds: list[Fold]) -> None:
        self._trainer, self._layout = trainer, trainer.layout
        self._subsample, self._folds = subsample, folds
        self._fold_embedder = FoldEmbedder("rbf", folds, trainer.preprocessor.compute_distances)
        self._inputs: dict[bool, np.ndarray] = {}
        self._statistics: dict[tuple[bool, bool], list[EmbeddingStatistics]] = {}

    def select_params(self, identity_count: int) -> FusionParams:
        """Return the hyperparameters for a model that is fitted on `identity_count` identities."""
        params = self.get_default_params(identity_count)
        if not self._folds:  # nothing shows that learning would improve an embedding
            is_cosine = self._layout.has_declared_embeddings
            return params.to_unlearned(is_cosine) if self._layout.embeddings else params
        params = self._search_fisher_branch(params)
        if self._layout.embeddings:
            params = self._compare_with_unlearned(self._search_embedding_branch(params))
        kernel = params.kernel.rescale_component_fraction(
            identity_count / self._subsample.labels.identity_count
        )
        max_components = self._trainer.max_projection_components
        return replace(params, kernel=replace(kernel, max_components=max_components))

    def get_default_params(self, identity_count: int) -> FusionParams:
        layout, param_grid = self._layout, self._get_input_grid() | self._get_output_grid()
        return FusionParams(
            _make_kernel_params(get_default_params(param_grid)),
            fisher_weight=layout.get_fisher_weight(identity_count) if layout.embeddings else 1.0,
            shrinkage=_SHRINKAGES[0],
            normalize_embedding=layout.normalizes_by_default,
        )

    def estimate_output_variances(self, params: FusionParams) -> np.ndarray | None:
        """Return the variance of each output on validation identities; None without folds."""
        return estimate_output_variances(self._embed_folds(params)) if self._folds else None

    def _search_fisher_branch(self, params: FusionParams) -> FusionParams:
        # The user's own rows may not suit the embedding branch at all, so it has no say here.
        is_declared = self._layout.has_declared_embeddings
        fisher_weight = max(params.fisher_weight, 0.5) if is_declared else 1.0
        # A good network leaves so few validation errors that a small margin would select noise.
        margin = 2.0 if is_declared else 1.0

        def search(param_grid: ParamGrid, fixed_values: Params) -> Params:
            def score_values(values: Params) -> np.ndarray:
                kernel = _make_kernel_params(fixed_values | values)
                return self._score(replace(params, kernel=kernel, fisher_weight=fisher_weight))

            return run_coordinate_search(
                self._fix_size_dependent_params(param_grid),
                score_values,
                n_rounds=1,
                standard_error_margin=margin,
            )

        # Each candidate of the first grid needs new solves, so the parts are left out of those.
        input_values = search(
            self._get_input_grid(),
            get_default_params(self._get_output_grid()) | {"part_weight": 0.0},
        )
        output_values = search(self._get_output_grid(), input_values)
        return replace(params, kernel=_make_kernel_params(input_values | output_values))

    def _search_embedding_branch(self, params: FusionParams) -> FusionParams:
        normalize = params.normalize_embedding
        can_vary_normalization = not self._layout.has_declared_embeddings
        # Folds of samples validate on training identities, which the Fisher branch has memorized.
        fisher_weights = _FISHER_WEIGHTS if can_split_by_identity(self._subsample.labels) else ()
        param_grid: ParamGrid = {
            "normalize_embedding": [normalize] + [not normalize] * can_vary_normalization,
            "shrinkage": _SHRINKAGES,
            "fisher_weight": [params.fisher_weight, *fisher_weights],
        }
        best_values = run_coordinate_search(
            param_grid,
            lambda values: self._score(replace(params, **values)),
            standard_error_margin=1.0,
        )
        return replace(params, **best_values)

    def _compare_with_unlearned(self, params: FusionParams) -> FusionParams:
        normalizations = [True] if self._layout.has_declared_embeddings else [False, True]
        candidates = [params.to_unlearned(normalize) for normalize in normalizations]
        scores = [self._score_for_large_gallery(candidate) for candidate in candidates]
        best_index = select_best_candidate(scores)
        learned_scores = self._score_for_large_gallery(params) - _MIN_GAIN
        has_gain = select_best_candidate([scores[best_index], learned_scores]) == 1
        return params if has_gain else candidates[best_index]

    def _get_input_grid(self) -> ParamGrid:
        layout, has_parts = self._layout, self._trainer.preprocessor.part_count > 1
        has_mirror = (layout.mirror != np.arange(len(layout.mirror))).any()
        has_cameras = can_centre_cameras(self._subsample.labels.camera_names)
        factors = [1.0, 0.25, 2.5] if len(layout.sources) > 1 else [1.0]
        return {
            **({} if has_parts else _make_ridge_grid(0.01, 1e-5, 0.1, 0.5, 5.0)),
            "width": [2.5, 1.2, 0.6] if has_parts else [2.5, 10.0, 1.2, 0.6, 0.3],
            "mirror_invariant": [True, False] if has_mirror else [False],
            "centre_cameras": [True, False] if has_cameras else [False],
            **{
                _SourceWeight(index): [weight * factor for factor in factors]
                for index, weight in enumerate(layout.source_weights)
            },
        }

    def _get_output_grid(self) -> ParamGrid:
        has_parts = self._trainer.preprocessor.part_count > 1
        min_fraction = _MIN_COMPONENTS / self._subsample.labels.identity_count
        is_declared = self._layout.has_declared_embeddings
        exponents = [1.0, 0.5] if is_declared else [0.5, 1.0, 0.0]
        return {
            # The parts regularize each other, so they need a smaller ridge than one KFDA does.
            **(_make_ridge_grid(0.01, 0.1, 0.5) if has_parts else {}),
            "component_fraction": [1.0, *(f for f in (0.6, 0.35, 0.2) if f >= min_fraction)],
            "cosine": [True, False] if is_declared else [False, True],
            "part_norm_exponent": exponents if has_parts else [1.0],
            "part_weight": [2.0, 0.25, 1.0, 4.0, 12.0] if has_parts else [0.0],
        }

    def _fix_size_dependent_params(self, param_grid: ParamGrid) -> ParamGrid:
        """Keep the defaults of the parameters that folds cannot predict for a large fused model.

        The folds solve small problems exactly, and it is solved on landmarks of reduced parts.
        """
        if self._trainer.n_landmarks is None or self._trainer.preprocessor.part_count == 1:
            return param_grid
        return {
            name: candidates[:1] if name in _SIZE_DEPENDENT_PARAMS else candidates
            for name, candidates in param_grid.items()
        }

    def _score(self, params: FusionParams) -> np.ndarray:
        return score_distances(self._folds, self._compute_distances(params))

    def _score_for_large_gallery(self, params: FusionParams) -> np.ndarray:
        return score_extrapolated_distances(self._folds, self._compute_distances(params))

    def _compute_distances(self, params: FusionParams) -> list[np.ndarray]:
        embeddings = self._embed_folds(params)
        return compute_fold_distances(embeddings, params.compute_output_weights(len(embeddings)))

    def _embed_folds(self, params: FusionParams) -> FoldEmbeddings:
        embeddings = self._fold_embedder.embed_folds(params.kernel) if params.fisher_weight else []
        if params.fisher_weight < 1:
            embeddings.append(self._whiten_folds(params))
        return embeddings

    def _whiten_folds(self, params: FusionParams) -> list[np.ndarray]:
        normalize, labels = params.normalize_embedding, self._subsample.labels
        if normalize not in self._inputs:
            embedder = self._trainer.fit_embedding_input(self._subsample, normalize)
            self._inputs[normalize] = replace(
                self._subsample, feature_transform=embedder
            ).read_features()
        inputs = self._inputs[normalize]
        if params.shrinkage is None:
            return [inputs[fold.validation_indices] for fold in self._folds]
        if (key := (normalize, params.centre_cameras)) not in self._statistics:
            self._statistics[key] = map_in_threads(
                lambda fold: EmbeddingStatistics.estimate(
                    inputs[fold.train_indices], fold.training_labels, params.centre_cameras
                ),
                self._folds,
            )
        return [
            statistics.make_whitener(params.shrinkage, normalize)(
                inputs[fold.validation_indices], labels.get_camera_names(fold.validation_indices)
            )
            for fold, statistics in zip(self._folds, self._statistics[key], strict=True)
        ]


def _make_ridge_grid(*ridges: float) -> ParamGrid:
    return {"regularizer": [Regularizer(0, ridge, is_relative=True) for ridge in ridges]}


def _make_kernel_params(values: Params) -> KernelHyperparameters:
    values = dict(values)
    source_weights = tuple(
        values.pop(key) for key in list(values) if isinstance(key, _SourceWeight)
    )
    preprocessing = PreprocessingConfig(
        values.pop("mirror_invariant"), values.pop("centre_cameras"), source_weights
    )
    return KernelHyperparameters(**values, preprocessing=preprocessing)

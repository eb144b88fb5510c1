"""The hyperparameters of a kernel Fisher model, and their cross-validation.

The model's outputs are one projection of all columns, optionally one of each block of columns, and
optionally a passthrough of the features. Its distance is the weighted sum of theirs.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np

from reidkit._utils.pairwise import compute_squared_distances
from reidkit._utils.threads import map_in_threads
from reidkit.learners.kernel.cross_validation import Preserve, compute_held_out_embeddings
from reidkit.learners.kernel.embedder import (
    KernelEmbedder,
    compute_gamma,
    compute_kernel,
    divide_by_norms,
)
from reidkit.learners.kernel.fitting import fit_kernel_embedder
from reidkit.learners.kernel.solvers import Regularizer
from reidkit.learners.kernel.specs import KernelSpec, ProjectionSpec
from reidkit.learners.kernel.training_set import TrainingSet
from reidkit.learners.selection.folds import Fold

_MAX_PASSTHROUGH_FEATURES = 4096  # more would inflate every embedding

FoldEmbeddings = list[list[np.ndarray]]  # for each output, the validation embeddings of each fold


@dataclass(frozen=True)
class KernelHyperparameters:
    """Weights are relative to the projection of all columns, which has the weight 1."""

    width: float
    regularizer: Regularizer
    component_fraction: float = 1.0  # of the n_identities - 1 components
    max_components: int | None = None
    cosine: bool = False
    passthrough_weight: float = 0.0
    part_weight: float = 0.0  # of the projections of all blocks together
    part_norm_exponent: float = 1.0
    preprocessing: Any = None

    def get_component_count(self, identity_count: int) -> int | None:
        """Return the number of leading components to keep, or None for all."""
        count = max(round(self.component_fraction * (identity_count - 1)), 1)
        count = min(count, self.max_components or count)
        return count if count < identity_count - 1 else None

    def rescale_component_fraction(self, identity_ratio: float) -> "KernelHyperparameters":
        """Adapt to `identity_ratio` times the identities. Useful components grow as its root."""
        return replace(self, component_fraction=self.component_fraction / identity_ratio**0.5)

    def count_parts(self, data: TrainingSet) -> int:
        return len(data.feature_blocks) if self.part_weight else 0

    def compute_output_weights(self, part_count: int) -> np.ndarray:
        """Return the weight of each output. They sum to 1."""
        weights = [1.0] + [self.part_weight / max(part_count, 1)] * part_count
        weights += [self.passthrough_weight] * bool(self.passthrough_weight)
        return np.array(weights) / sum(weights)

    def fit_embedder(
        self,
        data: TrainingSet,
        output_scales: np.ndarray,
        n_landmarks: int | None,
        rng: np.random.RandomState,
    ) -> KernelEmbedder:
        n_components = self.get_component_count(data.labels.identity_count)
        specs = [
            ProjectionSpec(
                (KernelSpec(self.width, block_index),),
                self.regularizer,
                n_components,
                norm_exponent=self.cosine if block_index is None else self.part_norm_exponent,
                scale=float(output_scales[output_index]),
            )
            for output_index, block_index in enumerate([None, *range(self.count_parts(data))])
        ]
        passthrough_scale = float(output_scales[-1]) if self.passthrough_weight else 0.0
        return fit_kernel_embedder(data, specs, n_landmarks, rng, passthrough_scale)


def get_passthrough_candidates(n_features: int) -> list[float]:
    """A Fisher metric has fewer dimensions than identities, so the input itself can be better."""
    return [0.0, 0.3, 1.0, 3.0, 30.0] if n_features <= _MAX_PASSTHROUGH_FEATURES else [0.0]


def estimate_output_variances(embeddings: FoldEmbeddings) -> np.ndarray:
    """Return each output's total variance, averaged over the folds; 1 for a constant output."""
    variances = np.array(
        [np.mean([matrix.var(axis=0).sum() for matrix in by_fold]) for by_fold in embeddings], float
    )
    return np.where(variances > 0, variances, 1)


def concatenate_outputs(outputs: Sequence[np.ndarray], scales: np.ndarray) -> np.ndarray:
    return np.hstack([scale * each for scale, each in zip(scales.tolist(), outputs, strict=True)])


def compute_fold_distances(embeddings: FoldEmbeddings, weights: np.ndarray) -> list[np.ndarray]:
    """Return each fold's distance matrix, with each output's variance scaled to its weight."""
    scales = np.sqrt(weights / estimate_output_variances(embeddings))

    def compute_distances(outputs: Sequence[np.ndarray]) -> np.ndarray:
        matrix = concatenate_outputs(outputs, scales)
        return compute_squared_distances(matrix, matrix)

    return map_in_threads(compute_distances, zip(*embeddings, strict=True))


class FoldEmbedder:
    """Embeds fixed folds under any hyperparameters, and caches the solved folds.

    `compute_pairwise` maps `KernelHyperparameters.preprocessing` to the square matrix of the
    kernel's pairwise function on each block. `features` are the samples, for a passthrough.
    """

    def __init__(
        self,
        kernel_name: str,
        folds: list[Fold],
        compute_pairwise: Callable[[Any], list[np.ndarray]],
        features: np.ndarray | None = None,
    ) -> None:
        self._kernel_name, self._folds, self._features = kernel_name, folds, features
        self._compute_pairwise = lru_cache(2)(compute_pairwise)
        self._solutions: dict[Hashable, FoldEmbeddings] = {}

    def embed_folds(self, params: KernelHyperparameters) -> FoldEmbeddings:
        """Return the unscaled outputs."""
        counts = [params.get_component_count(f.training_labels.identity_count) for f in self._folds]
        embeddings = []
        for output_index, by_fold in enumerate(self._solve_folds(params, ordered=any(counts))):
            truncated = [matrix[:, :count] for matrix, count in zip(by_fold, counts, strict=True)]
            exponent = params.part_norm_exponent if output_index else params.cosine
            embeddings.append([divide_by_norms(matrix, exponent) for matrix in truncated])
        if params.passthrough_weight and self._features is not None:
            embeddings.append([self._features[fold.validation_indices] for fold in self._folds])
        return embeddings

    def _solve_folds(self, params: KernelHyperparameters, ordered: bool) -> FoldEmbeddings:
        """Return all components of each projection; in order of their eigenvalues if `ordered`."""
        key = params.width, params.regularizer, params.preprocessing, bool(params.part_weight)
        # Only the ridge solver is faster without the order, and an ordered solution serves both.
        ordered |= not params.regularizer.is_ridge_only or (key, True) in self._solutions
        if (key, ordered) not in self._solutions:
            by_block = self._compute_pairwise(params.preprocessing)
            inputs = [reduce(np.add, by_block), *(by_block if params.part_weight else [])]
            solve = partial(self._solve_projection, params, ordered)
            self._solutions[key, ordered] = map_in_threads(solve, inputs)
        return self._solutions[key, ordered]

    def _solve_projection(
        self, params: KernelHyperparameters, ordered: bool, pairwise: np.ndarray
    ) -> list[np.ndarray]:
        gamma = compute_gamma(self._kernel_name, pairwise, params.width)
        kernel = compute_kernel(
            self._kernel_name,
            pairwise if params.regularizer.is_stable_in_float32 else pairwise.astype(float),
            gamma,
        )
        preserve = Preserve.COMPONENTS if ordered else Preserve.INNER_PRODUCTS
        by_fold = compute_held_out_embeddings(kernel, self._folds, params.regularizer, preserve)
        return [matrix.astype(np.float32) for matrix in by_fold]

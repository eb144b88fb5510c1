"""Mirror folding and source weighting of the Fisher branch's input."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from reidkit._utils.chunking import make_slices_from_edges
from reidkit._utils.linalg import compute_gram
from reidkit._utils.threads import map_in_threads
from reidkit.learners.cameras import make_offset_matrix
from reidkit.learners.fusion.params import FusionLayout
from reidkit.learners.kernel.embedder import FeatureTransform
from reidkit.learners.kernel.training_set import TrainingSet

_SHARED = -1  # the part index of the columns that every part has


@dataclass(frozen=True)
class PreprocessingConfig:
    mirror_invariant: bool
    centre_cameras: bool
    source_weights: tuple[float, ...]


class FusionPreprocessor:
    """Groups columns into one block per part, and scales each source to unit variance.

    Each pair of mirror columns is split into its sum and its difference; mirror invariance drops
    the latter. Gram matrices of `subsample` give its distances under any `PreprocessingConfig`.
    """

    def __init__(self, subsample: TrainingSet, layout: FusionLayout) -> None:
        self._cameras, self._mirror = subsample.labels.camera_names, layout.mirror
        self._column_sources = np.full(subsample.n_features, -1)
        for source_index, columns in enumerate(layout.sources):
            self._column_sources[columns] = source_index
        is_shared = np.zeros(subsample.n_features, bool)
        for columns in layout.embeddings if layout.has_declared_embeddings else []:
            is_shared[columns] = True
        self._column_parts = np.full(subsample.n_features, _SHARED)
        self._column_parts[~is_shared] = np.unique(layout.parts[~is_shared], return_inverse=True)[1]
        self.part_count = max(int(self._column_parts.max()) + 1, 1)

        features = subsample.read_features()
        features -= features.mean(axis=0)
        keys = list(product(range(_SHARED, self.part_count), range(len(layout.sources))))
        grams = map_in_threads(lambda key: self._compute_grams(features, *key), keys)
        self._grams = {key: each for key, each in zip(keys, grams, strict=True) if each}
        variances = np.zeros(len(layout.sources))
        for (_, source_index), matrices in self._grams.items():
            variances[source_index] += sum(map(np.trace, matrices)) / len(features)
        self._inverse_variances = 1 / np.where(variances > 0, variances, 1)
        self._sample_count = len(features)

    def compute_distances(self, config: PreprocessingConfig) -> list[np.ndarray]:
        """Return the subsample's square matrix of squared distances in each part."""
        weights = self._inverse_variances * config.source_weights

        def compute_part_distances(part_index: int) -> np.ndarray:
            gram = np.zeros((self._sample_count, self._sample_count), np.float32)
            for (owner, source_index), matrices in self._grams.items():
                if owner in (part_index, _SHARED):
                    weight = weights[source_index] / (self.part_count if owner == _SHARED else 1)
                    for matrix in matrices[:1] if config.mirror_invariant else matrices:
                        gram += np.float32(weight) * matrix
            if config.centre_cameras and self._cameras is not None:
                names, offset_matrix = make_offset_matrix(self._cameras)
                membership = (self._cameras.astype(str)[:, None] == names).astype(np.float32)
                gram -= membership @ (offset_matrix @ gram)
                gram -= (gram @ offset_matrix.T) @ membership.T
            squared_norms = gram.diagonal()
            return np.maximum(squared_norms[:, None] + squared_norms - 2 * gram, 0)

        return map_in_threads(compute_part_distances, range(self.part_count))

    def transform(self, data: TrainingSet, config: PreprocessingConfig) -> TrainingSet:
        """Return `data` with the distances of `compute_distances`, before camera centring."""
        all_columns = np.arange(len(self._mirror))
        mirror = self._mirror if config.mirror_invariant else all_columns
        is_used = (mirror >= all_columns) & (self._column_sources >= 0)
        by_part = [
            all_columns[is_used & np.isin(self._column_parts, [part_index, _SHARED])]
            for part_index in range(self.part_count)
        ]
        columns = np.concatenate(by_part)
        weights = (self._inverse_variances * config.source_weights)[self._column_sources[columns]]
        weights[self._column_parts[columns] == _SHARED] /= self.part_count
        scales = np.sqrt(weights / np.where(mirror[columns] == columns, 4, 2)).astype(data.X.dtype)
        return replace(
            data,
            feature_blocks=make_slices_from_edges(np.cumsum([0, *map(len, by_part)])),
            feature_transform=FeatureTransform(columns, mirror[columns], scales),
        )

    def clear_cache(self) -> None:
        """Free the Gram matrices. Only `transform` works afterwards."""
        self._grams.clear()

    def _compute_grams(
        self, features: np.ndarray, part_index: int, source_index: int
    ) -> list[np.ndarray]:
        """Return the Gram matrix of the mirror sums, then any of the mirror differences."""
        in_block = (self._column_parts == part_index) & (self._column_sources == source_index)
        if not len(columns := np.flatnonzero(in_block)):
            return []
        grams = [compute_gram(features.take(columns[self._mirror[columns] == columns], axis=1))]
        if len(paired_columns := columns[self._mirror[columns] > columns]):
            left = features.take(paired_columns, axis=1)
            right = features.take(self._mirror[paired_columns], axis=1)
            grams = [grams[0] + compute_gram(left + right) / 2, compute_gram(left - right) / 2]
        return [gram.astype(np.float32, copy=False) for gram in grams]

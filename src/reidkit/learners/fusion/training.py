"""Fitting a fused model with given hyperparameters, within a bounded size."""

from dataclasses import dataclass, replace

import numpy as np

from reidkit._utils.chunking import make_chunk_slices, select_even_indices
from reidkit._utils.memmap import allocate_matrix
from reidkit.learners.cameras import CameraCentring
from reidkit.learners.compression import (
    fit_block_projection,
    fit_completed_projection,
    fit_equalizing_projection,
    fit_output_projection,
    select_pca_samples,
)
from reidkit.learners.embedders import (
    ChainedEmbedder,
    ColumnSelector,
    ConcatenatedEmbedder,
    Embedder,
    RowNormalizer,
    make_cosine_embedder,
)
from reidkit.learners.fusion.params import FusionLayout, FusionParams
from reidkit.learners.fusion.preprocessing import FusionPreprocessor, PreprocessingConfig
from reidkit.learners.fusion.whitening import EmbeddingStatistics
from reidkit.learners.kernel.embedder import KernelEmbedder
from reidkit.learners.kernel.training_set import TrainingSet
from reidkit.learners.kernel.tuning import concatenate_outputs, estimate_output_variances
from reidkit.learners.labels import TrainingLabels

DEFAULT_COMPONENTS = 512
_MAX_BASIS_FEATURES = 1792  # of the kernels' input, over all parts
_MAX_PROJECTION_VALUES = 10_000_000  # of the matrices that reduce the input to that size
_MAX_STATISTICS_SAMPLES = 16384  # for the camera offsets and the within-identity covariance


@dataclass(frozen=True, eq=False)
class ReducedInput:
    """The label-independent first stage of a fused model, and the training samples after it.

    Its output has the blocks of the Fisher branch first, and the embedding last.
    """

    embedder: Embedder
    features: np.ndarray
    fisher_blocks: list[slice]
    embedding_columns: slice

    @property
    def fisher_columns(self) -> slice:
        return slice(0, self.embedding_columns.start)


@dataclass(frozen=True, eq=False)
class FusionTrainer:
    layout: FusionLayout
    preprocessor: FusionPreprocessor
    max_components: int | None  # of the embedding
    n_landmarks: int | None

    @property
    def max_projection_components(self) -> int | None:
        """The limit on the components of each Fisher projection, which are compressed together."""
        if self.max_components is None:
            return None
        limit = max(self.max_components, DEFAULT_COMPONENTS)
        return limit // 2 if self.preprocessor.part_count > 1 else limit

    def fit(
        self,
        data: TrainingSet,
        params: FusionParams,
        output_variances: np.ndarray | None,
        rng: np.random.RandomState,
    ) -> Embedder:
        """`output_variances` are those on new identities; None uses the training samples'."""
        if params.is_unlearned:
            return self.fit_embedding_input(data, params.normalize_embedding)
        reduced = self.reduce_input(data, params)
        branches = self.fit_branches(reduced, data.labels, params, output_variances, rng)
        return ChainedEmbedder([reduced.embedder, branches])

    def fit_embedding_input(self, data: TrainingSet, normalize: bool) -> Embedder:
        """Return the unlearned embedding, projected only if it exceeds `max_components`."""
        ranges, size = self.layout.embeddings, self.layout.embedding_size
        embedder: Embedder = make_cosine_embedder(ranges) if normalize else ColumnSelector(*ranges)
        if self.max_components is None or size <= self.max_components:
            return embedder
        n_components = min(self.max_components, max(_MAX_PROJECTION_VALUES // (2 * size), 1))
        features = replace(data, feature_transform=embedder).read_features(
            select_pca_samples(len(data))
        )
        steps = [embedder, fit_completed_projection(features, n_components)]
        return ChainedEmbedder([*steps, RowNormalizer()] if normalize else steps)

    def reduce_input(self, data: TrainingSet, params: FusionParams) -> ReducedInput:
        """Fit and apply the input stage of the branches that have a weight in `params`."""
        embedders, blocks = [], list[slice]()
        if params.fisher_weight > 0:
            embedder, blocks = self._fit_fisher_input(data, params.kernel.preprocessing)
            embedders.append(embedder)
        if params.fisher_weight < 1 and self.layout.embeddings:
            embedders.append(self.fit_embedding_input(data, params.normalize_embedding))
        embedder = ConcatenatedEmbedder(embedders, [1.0] * len(embedders))
        features = allocate_matrix(len(data), embedder(data.X[:1]).shape[1], data.X.dtype)
        for chunk in make_chunk_slices(len(data), data.X[0].nbytes):
            features[chunk] = replace(data, feature_transform=embedder).read_features(chunk)
        embedding_columns = slice(blocks[-1].stop if blocks else 0, features.shape[1])
        return ReducedInput(embedder, features, blocks, embedding_columns)

    def fit_branches(
        self,
        reduced: ReducedInput,
        labels: TrainingLabels,
        params: FusionParams,
        output_variances: np.ndarray | None,
        rng: np.random.RandomState,
        fisher_indices: np.ndarray | None = None,
    ) -> Embedder:
        """Return the map from `reduced.features` to embeddings.

        `fisher_indices` are the samples that the Fisher branch is fitted on; None is all.
        """
        indices = select_pca_samples(len(labels))
        features, cameras = reduced.features[indices], labels.get_camera_names(indices)
        fisher, whitener, outputs = None, None, []
        if params.fisher_weight > 0:
            fisher = self._fit_fisher_branch(reduced, labels, params, rng, fisher_indices)
            outputs += fisher.compute_outputs(features, cameras)
        if params.fisher_weight < 1:
            whitener = self._fit_embedding_branch(reduced, labels, params)
            outputs.append(whitener(features, cameras))
        weights = params.compute_output_weights(len(outputs))
        variances = estimate_output_variances([[output] for output in outputs])
        scales = np.sqrt(weights / (variances if output_variances is None else output_variances))
        embedder = _concatenate_branches(fisher, whitener, scales)
        embeddings = concatenate_outputs(outputs, np.sqrt(weights / variances))
        if self.max_components is None or embeddings.shape[1] <= self.max_components:
            return embedder
        projection = fit_output_projection(embeddings.astype(features.dtype), self.max_components)
        return ChainedEmbedder([embedder, projection])

    def _fit_fisher_input(
        self, data: TrainingSet, config: PreprocessingConfig
    ) -> tuple[Embedder, list[slice]]:
        """Return the map from X to each part's principal components, and its output's blocks."""
        data = self.preprocessor.transform(data, config)
        assert data.feature_transform is not None
        max_components = min(
            _MAX_BASIS_FEATURES // len(data.feature_blocks),
            _MAX_PROJECTION_VALUES // data.n_features,
        )
        features = data.read_features(select_pca_samples(len(data)))
        projection, blocks = fit_block_projection(
            features, data.feature_blocks, max(max_components, 1)
        )
        return ChainedEmbedder([data.feature_transform, projection]), blocks

    def _fit_fisher_branch(
        self,
        reduced: ReducedInput,
        labels: TrainingLabels,
        params: FusionParams,
        rng: np.random.RandomState,
        sample_indices: np.ndarray | None,
    ) -> KernelEmbedder:
        data = TrainingSet.from_matrix(
            reduced.features, labels, feature_blocks=reduced.fisher_blocks
        )
        steps: list[Embedder] = [ColumnSelector(reduced.fisher_columns)]
        if params.centre_cameras:
            indices = select_even_indices(len(data), _MAX_STATISTICS_SAMPLES)
            features = reduced.features[indices, reduced.fisher_columns]
            steps.append(CameraCentring.estimate(features, labels.get_camera_names(indices)))
        data = replace(data, feature_transform=ChainedEmbedder(steps))
        data = data if sample_indices is None else data[sample_indices]
        unit_scales = np.ones(1 + params.kernel.count_parts(data))
        return params.kernel.fit_embedder(data, unit_scales, self.n_landmarks, rng)

    def _fit_embedding_branch(
        self, reduced: ReducedInput, labels: TrainingLabels, params: FusionParams
    ) -> Embedder:
        assert params.shrinkage is not None
        indices = labels.draw_subsample(_MAX_STATISTICS_SAMPLES, np.random.RandomState(0))
        embedder: Embedder = ColumnSelector(reduced.embedding_columns)
        if not self.layout.embeddings:  # the descriptors themselves serve as the embedding
            features = reduced.features[select_pca_samples(len(labels))]
            embedder = fit_equalizing_projection(features, DEFAULT_COMPONENTS)
        statistics = EmbeddingStatistics.estimate(
            embedder(reduced.features[indices]), labels[indices], params.centre_cameras
        )
        whitener = statistics.make_whitener(params.shrinkage, params.normalize_embedding)
        return ChainedEmbedder([embedder, whitener])


def _concatenate_branches(
    fisher: KernelEmbedder | None, whitener: Embedder | None, scales: np.ndarray
) -> Embedder:
    """`scales` has an entry for each Fisher projection, then one for the whitened embedding."""
    branches: list[tuple[Embedder, float]] = []
    if fisher is not None:
        branches.append((fisher.rescale(scales[: len(fisher.projections)]), 1.0))
    if whitener is not None:
        branches.append((whitener, float(scales[-1])))
    return ConcatenatedEmbedder(*map(list, zip(*branches, strict=True)))

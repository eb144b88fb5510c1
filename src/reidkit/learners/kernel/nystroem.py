"""Fisher projections on a basis of landmarks (Nystroem), from scatter sums over shards."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from reidkit._utils.chunking import make_chunk_slices
from reidkit._utils.cluster import distribute_tasks
from reidkit._utils.linalg import compute_gram, compute_pivoted_cholesky
from reidkit._utils.progress import report_progress
from reidkit.learners.kernel.embedder import FisherProjection, KernelBasis
from reidkit.learners.kernel.solvers import solve_scatter
from reidkit.learners.kernel.specs import CompositeKernel, ProjectionSpec
from reidkit.learners.kernel.training_set import TrainingSet

_SHARD_IDENTITIES, _SHARD_SAMPLES = 2048, 16384


@dataclass
class _ScatterSums:
    """Scatter of kernel rows about a fixed origin. Those of disjoint identities add up."""

    within: np.ndarray
    between_factor: np.ndarray  # F, where the between-identity scatter is F^T F
    row_sum: np.ndarray

    def add(self, other: "_ScatterSums") -> None:
        self.within += other.within
        self.row_sum += other.row_sum
        self.between_factor = np.vstack([self.between_factor, other.between_factor])
        if len(self.between_factor) > 2 * len(self.within):
            self.between_factor = compute_pivoted_cholesky(compute_gram(self.between_factor.T))


def fit_nystroem_projections(
    data: TrainingSet, specs: list[ProjectionSpec], basis: KernelBasis
) -> list[FisherProjection]:
    basis_size, get_pairwise = len(basis.vectors), basis.compute_pairwise(basis.vectors)
    kernels = [CompositeKernel(spec, data.kernel_name, get_pairwise) for spec in specs]
    origins, regularizers, totals = [], [], []
    for kernel in kernels:
        values = kernel.compute_values(get_pairwise)
        origins.append(values.mean(axis=0))
        regularizers.append(kernel.spec.regularizer.to_absolute(values))
        values *= regularizers[-1].ridge
        totals.append(_ScatterSums(values, np.empty((0, basis_size)), np.zeros(basis_size)))
    del get_pairwise  # frees one square matrix for each block

    shards, sum_shard = _split_into_shards(data), partial(_sum_shard, basis, kernels, origins)
    with report_progress("Summing scatter", len(shards)) as advance:
        for shard_sums in distribute_tasks(sum_shard, shards, data.X):
            for total in totals:
                total.add(shard_sums.pop(0))
            advance(1)

    projections = []
    for kernel, origin, regularizer in zip(kernels, origins, regularizers, strict=True):
        total = totals.pop(0)
        mean = total.row_sum / len(data)
        between = compute_gram(total.between_factor.T) - np.outer(total.row_sum, mean)
        max_components = min(data.labels.identity_count - 1, kernel.spec.n_components or basis_size)
        solutions = solve_scatter(
            compute_pivoted_cholesky(between), total.within, regularizer.reg, max_components
        )
        projections.append(kernel.make_projection(solutions, origin + mean, regularizer.ridge))
    return projections


def _split_into_shards(data: TrainingSet) -> list[TrainingSet]:
    """Split `data` without separating the samples of an identity.

    The shards have `X=None`, since Dask workers receive the matrix by reference.
    """
    labels = data.labels
    last_samples = np.cumsum(labels.samples_per_identity) - 1
    identity_shards = (
        np.arange(labels.identity_count) // _SHARD_IDENTITIES + last_samples // _SHARD_SAMPLES
    )
    order = np.argsort(identity_shards[labels.ids], kind="stable")
    edges = np.flatnonzero(np.diff(identity_shards[labels.ids[order]])) + 1
    return [replace(data[indices], X=None) for indices in np.split(order, edges)]


def _sum_shard(
    basis: KernelBasis,
    kernels: list[CompositeKernel],
    origins: list[np.ndarray],
    X: np.ndarray,
    shard: TrainingSet,
) -> list[_ScatterSums]:
    shard, size = replace(shard, X=X), len(basis.vectors)
    indicators = shard.labels.make_indicator_matrix().tocsc()
    shard_sums = [
        _ScatterSums(np.zeros((size, size)), np.zeros((indicators.shape[0], size)), np.zeros(size))
        for _ in kernels
    ]
    row_bytes = 4 * shard.n_features + 4 * size * (len(basis.feature_blocks) + 4)
    for chunk in make_chunk_slices(len(shard), row_bytes):
        get_pairwise = basis.compute_pairwise(shard.read_features(chunk))
        for kernel, origin, sums in zip(kernels, origins, shard_sums, strict=True):
            values = kernel.compute_values(get_pairwise)
            values -= origin
            sums.within += compute_gram(values.T)
            sums.between_factor += indicators[:, chunk] @ values
            sums.row_sum += values.sum(axis=0)
    for sums in shard_sums:
        sums.within -= compute_gram(sums.between_factor.T)
    return shard_sums

"""Fitting a kernel Fisher model: exactly if that is feasible, and otherwise on landmarks."""

from functools import partial
from typing import Any

import numpy as np

from reidkit._utils import memory
from reidkit._utils.progress import iter_with_progress, log_notice
from reidkit._utils.threads import map_in_threads
from reidkit.learners.kernel.embedder import FisherProjection, KernelEmbedder, PairwiseLookup
from reidkit.learners.kernel.nystroem import fit_nystroem_projections
from reidkit.learners.kernel.solvers import solve_kernel
from reidkit.learners.kernel.specs import CompositeKernel, ProjectionSpec
from reidkit.learners.kernel.training_set import TrainingSet
from reidkit.learners.parameters import is_auto

MAX_EXACT_SAMPLES = 16384  # beyond this the O(n^3) solve is too slow, whatever the memory
_DEFAULT_LANDMARKS = 4096
_MIN_LANDMARKS = 256
_MAX_PARALLEL_SAMPLES = 2048  # up to here, all blocks are solved at once


def fit_kernel_embedder(
    data: TrainingSet,
    specs: list[ProjectionSpec],
    n_landmarks: int | None,
    rng: np.random.RandomState,
    passthrough_weight: float = 0.0,
) -> KernelEmbedder:
    """Fit one projection for each of `specs`. With `n_landmarks` None, the fit is exact."""
    if n_landmarks is None or n_landmarks >= len(data):
        basis, projections = data.basis, _fit_exact_projections(data, specs)
    else:
        basis = data.make_basis(np.sort(rng.permutation(len(data))[:n_landmarks]))
        projections = fit_nystroem_projections(data, specs, basis)
    return KernelEmbedder(basis, projections, data.feature_transform, passthrough_weight)


def _fit_exact_projections(
    data: TrainingSet, specs: list[ProjectionSpec]
) -> list[FisherProjection]:
    if len(specs) == 1 or len(data) <= _MAX_PARALLEL_SAMPLES:
        return map_in_threads(partial(_fit_projection, data, data.get_pairwise), specs)

    # One block at a time, to hold two n x n matrices instead of one for each block. Each spec must
    # use one block, or all columns.
    basis, projections = data.basis, {}
    total = np.zeros((len(data), len(data)), basis.vectors.dtype)
    for block_index in iter_with_progress([*range(len(basis.feature_blocks)), None], "Solving"):
        pairwise = total
        if block_index is not None:
            pairwise = basis.compute_block_pairwise(basis.vectors, block_index)
            total += pairwise
        for spec in specs:
            if spec.kernels[0].block_index == block_index:
                projections[spec] = _fit_projection(data, {block_index: pairwise}.__getitem__, spec)
    return [projections[spec] for spec in specs]


def _fit_projection(
    data: TrainingSet, get_pairwise: PairwiseLookup, spec: ProjectionSpec
) -> FisherProjection:
    dtype = data.X.dtype if spec.regularizer.is_stable_in_float32 else np.float64
    kernel = CompositeKernel(spec, data.kernel_name, get_pairwise, dtype)
    values = kernel.compute_values(get_pairwise)
    mean_values, regularizer = (
        values.mean(axis=0, dtype=float),
        spec.regularizer.to_absolute(values),
    )
    solutions = solve_kernel(values, data.labels, regularizer)
    return kernel.make_projection(solutions, mean_values, regularizer.ridge)


def resolve_landmark_count(
    n_landmarks: Any, X: np.ndarray, projection_count: int, *, is_compact: bool = False
) -> int | None:
    """Return the number of landmarks, or None for an exact fit. Raise if it exceeds the memory.

    With `is_compact`, "auto" never gives a basis larger than the default number of landmarks.
    """
    sample_count = len(X)

    def estimate_bytes(basis_size: int, matrix_count: int) -> float:
        return basis_size * X[0].nbytes + 8.0 * matrix_count * basis_size**2

    exact_bytes = estimate_bytes(sample_count, 6)
    estimate_nystroem_bytes = partial(estimate_bytes, matrix_count=6 + 5 * projection_count)
    if is_auto(n_landmarks):
        available_bytes = memory.available_bytes()
        max_exact_samples = min(MAX_EXACT_SAMPLES, _DEFAULT_LANDMARKS if is_compact else np.inf)
        if sample_count <= max_exact_samples and exact_bytes <= available_bytes:
            return None
        n_landmarks = min(_DEFAULT_LANDMARKS, sample_count // 2)
        while (
            n_landmarks > _MIN_LANDMARKS and estimate_nystroem_bytes(n_landmarks) > available_bytes
        ):
            n_landmarks //= 2
        log_notice(
            f"{sample_count:,} samples exceed the limit of an exact fit: "
            f"using {n_landmarks:,} landmarks"
        )
    if n_landmarks is None or n_landmarks >= sample_count:
        job = f"an exact fit on {sample_count:,} samples"
        memory.require_memory(exact_bytes, job, 'use n_landmarks="auto"')
        return None
    job = f"a fit on {n_landmarks:,} landmarks"
    memory.require_memory(estimate_nystroem_bytes(n_landmarks), job, "lower n_landmarks")
    return n_landmarks

"""Solvers of the Fisher eigenproblem P a = lambda S a.

Solutions are rows, in descending order of lambda, scaled so that A S A^T = I. For a kernel matrix
K, S = Q + reg I + ridge K.
"""

from dataclasses import dataclass

import numpy as np

from reidkit import _core
from reidkit._utils.linalg import (
    compute_eigh_descending,
    compute_gram,
    factor_and_solve,
    fix_signs,
    solve_lower_triangular,
)
from reidkit._utils.pairwise import compute_products
from reidkit._utils.threads import get_thread_count
from reidkit.learners.labels import TrainingLabels

_RANK_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Regularizer:
    """A relative ridge is in units of the kernel's variance, so one value suits every width."""

    reg: float = 0.0
    ridge: float = 0.0
    is_relative: bool = False

    @property
    def is_ridge_only(self) -> bool:
        return self.reg == 0 and self.ridge > 0

    @property
    def is_stable_in_float32(self) -> bool:
        return self.is_ridge_only and self.is_relative and self.ridge > 1e-3

    def to_absolute(self, kernel: np.ndarray) -> "Regularizer":
        if not self.is_relative:
            return self
        variance = float(kernel.diagonal().mean(dtype=float) - kernel.mean(dtype=float))
        return Regularizer(self.reg, self.ridge * (variance if variance > 0 else 1))


def solve_scatter(
    between: np.ndarray, within: np.ndarray, reg: float, max_components: int
) -> np.ndarray:
    """Solve for P = between^T between and S = within + reg I.

    With S = L L^T, they are the leading right singular vectors of between L^-T, times L^-1.
    """
    lower, whitened = factor_and_solve(within, between, reg)
    count = min(max_components, *whitened.shape)
    values, vectors = compute_eigh_descending(compute_gram(whitened))
    if values[count - 1] > _RANK_TOLERANCE * values[0] > 0:
        directions = compute_products(vectors[:count] / np.sqrt(values[:count, None]), whitened.T)
    else:  # squaring has lost the small singular values to rounding
        _, singular_values, directions = np.linalg.svd(whitened, full_matrices=False)
        rank = (singular_values > _RANK_TOLERANCE * singular_values[0]).sum()
        directions = directions[: np.clip(rank, 1, count)]
    return fix_signs(solve_lower_triangular(lower, directions))


def solve_kernel(
    kernel: np.ndarray, labels: TrainingLabels, regularizer: Regularizer
) -> np.ndarray:
    """Return all solutions for a training kernel matrix, which may be overwritten."""
    regularizer = regularizer.to_absolute(kernel)
    if regularizer.is_ridge_only:
        return _solve_ridge(kernel, labels, regularizer.ridge)
    between, within = _core.scatter(kernel, labels.ids, get_thread_count())
    if regularizer.ridge:
        within += regularizer.ridge * kernel
    return solve_scatter(between, within, regularizer.reg, labels.identity_count - 1)


def _solve_ridge(kernel: np.ndarray, labels: TrainingLabels, ridge: float) -> np.ndarray:
    """With H = (K + ridge I)^-1, A = H Y T diag(r (1 - r))^-1/2, and Q is never formed."""
    targets = labels.make_indicator_matrix().toarray()
    targets -= targets.mean(axis=1)[:, None]
    lower, whitened = factor_centred_kernel(kernel, targets, ridge)
    axes = compute_ridge_axes(ridge * compute_gram(whitened.astype(float)), labels, ordered=True)
    directions = compute_products(axes, whitened.T).astype(lower.dtype)
    solutions = solve_lower_triangular(lower, directions).astype(float)
    return fix_signs(solutions - solutions.mean(axis=1)[:, None])


def factor_centred_kernel(
    kernel: np.ndarray, rows: np.ndarray, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """Centre `kernel` in place, then `factor_and_solve` with it. Each of `rows` must sum to zero.

    Centring removes the dominant eigenvalue, which makes the matrix well-conditioned in float32.
    """
    means = kernel.mean(axis=1, dtype=float)
    # A small constant remains, or the matrix would be singular along the constant vector.
    constant = (kernel.diagonal().mean(dtype=float) - means.mean()) / len(kernel)
    shift = (means - (means.mean() + constant) / 2).astype(kernel.dtype)
    kernel -= shift
    kernel -= shift[:, None]
    return factor_and_solve(kernel, rows, ridge)


def compute_ridge_axes(residuals: np.ndarray, labels: TrainingLabels, ordered: bool) -> np.ndarray:
    """Return T diag(r (1 - r))^-1/2 as rows, for the eigenpairs (r, T) of ridge Y^T H Y.

    `residuals` is that matrix. Unless `ordered`, a Cholesky factor gives the same distances faster.
    """
    null_vector = np.sqrt(labels.samples_per_identity / len(labels))  # the eigenvector of r = 0
    projector, identity = np.outer(null_vector, null_vector), np.eye(labels.identity_count)
    if not ordered:
        variances = residuals - compute_gram(residuals) + projector
        return factor_and_solve(variances, identity - projector, _RANK_TOLERANCE / 1000)[1].T
    values, vectors = compute_eigh_descending(identity - residuals - projector)  # 1 - r
    rank = np.clip((values > _RANK_TOLERANCE).sum(), 1, labels.identity_count - 1)
    values = np.clip(values[:rank], _RANK_TOLERANCE, 1 - np.finfo(float).eps)
    return vectors[:rank] / np.sqrt(values * (1 - values))[:, None]

"""Dense linear algebra for the learners."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from reidkit import _core
from reidkit._utils.chunking import select_even_indices, take_rows
from reidkit._utils.pairwise import compute_products
from reidkit._utils.threads import get_thread_count

_MAX_PCA_SAMPLES = 4096


def compute_gram(rows: np.ndarray) -> np.ndarray:
    """rows @ rows.T"""
    return compute_products(rows, rows)


def factor_and_solve(
    matrix: np.ndarray, rows: np.ndarray, ridge: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return (L, rows @ L^-T), where L L^T = matrix + ridge I. L's upper triangle is undefined.

    If the matrix is numerically singular, diagonal jitter grows until the factorization succeeds.
    """
    size = len(matrix)
    stacked = np.empty((size + len(rows), size), matrix.dtype)
    jitter, initial_jitter = (
        0.0,
        np.finfo(matrix.dtype).eps * (float(np.abs(matrix.diagonal()).max()) or 1),
    )
    while np.isfinite(jitter):
        stacked[:size], stacked[size:] = matrix, rows
        stacked[np.diag_indices(size)] += ridge + jitter
        if _core.cholesky(stacked, get_thread_count()):
            return stacked[:size], stacked[size:]
        jitter = 100 * (jitter or initial_jitter)
    raise ValueError("the Cholesky factorization overflowed; scale the features down")


def solve_lower_triangular(lower: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """rows @ L^-1"""
    return solve_triangular(lower.T, rows.T, check_finite=False).T


def compute_pivoted_cholesky(matrix: np.ndarray) -> np.ndarray:
    """Return F, of shape (rank, n), with F^T F = matrix, which is positive semi-definite."""
    upper, pivots, rank, _ = lapack.dpstrf(matrix)
    if rank == 0:
        return np.zeros((1, len(matrix)))
    return np.triu(upper[:rank])[:, np.argsort(pivots)]


def compute_eigh_descending(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues in descending order, and their eigenvectors as rows."""
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1], np.ascontiguousarray(vectors.T[::-1])


def fix_signs(rows: np.ndarray) -> np.ndarray:
    """Make the largest-magnitude entry of each row positive, for reproducible eigenvectors."""
    largest = np.take_along_axis(rows, np.abs(rows).argmax(axis=1)[:, None], axis=1)
    return np.ascontiguousarray(np.where(largest < 0, -rows, rows))


def compute_singular_axes(
    rows: np.ndarray, max_components: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the leading right singular vectors as rows, and the squared singular values.

    It decomposes the smaller of the two Gram matrices, which on descriptors is some fifty times
    faster than an SVD. Axes whose singular value is zero are omitted, except for the first.
    """
    is_wide = rows.shape[1] > len(rows)
    gram = compute_gram(rows if is_wide else rows.T.astype(float))
    values, vectors = compute_eigh_descending(gram.astype(float))
    tolerance = 1e-7 if is_wide and rows.dtype == np.float32 else 1e-13
    count = min(max(int((values > tolerance * values[0]).sum()), 1), max_components or len(values))
    values, vectors = np.maximum(values[:count], 1e-30), vectors[:count]
    if is_wide:
        vectors = (vectors / np.sqrt(values)[:, None]).astype(rows.dtype) @ rows
    return fix_signs(vectors.astype(rows.dtype, copy=False)), values


def compute_principal_axes(
    X: np.ndarray, max_components: int | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return (mean, axes as rows, variances) of at most 4,096 evenly spaced rows."""
    rows = take_rows(X, select_even_indices(len(X), _MAX_PCA_SAMPLES))
    mean = rows.mean(axis=0, dtype=np.float64).astype(X.dtype)
    rows -= mean
    axes, values = compute_singular_axes(rows, max_components)
    return mean, axes, values / len(rows)

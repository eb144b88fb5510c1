"""Validation of matrix arguments."""

import numpy as np
from numpy.typing import ArrayLike

from reidkit import _core
from reidkit._utils.chunking import iter_row_chunks
from reidkit._utils.threads import get_thread_count


def as_matrix(values: ArrayLike, name: str, *, check_finite: bool = True) -> np.ndarray:
    """Convert `values` to a float32 or float64 matrix, without a copy if it is one."""
    matrix = np.asarray(values)
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"{name} must contain real numbers, got dtype {matrix.dtype}")
    if matrix.ndim != 2:
        raise ValueError(f"{name} must have shape (n_samples, n_features), got {matrix.shape}")
    if matrix.dtype not in (np.float32, np.float64):
        fits_float32 = matrix.dtype.kind == "f" and matrix.itemsize <= 4
        matrix = matrix.astype(np.float32 if fits_float32 else np.float64)
    if check_finite:
        require_finite(matrix, name)
    return matrix


def require_finite(matrix: np.ndarray, name: str) -> None:
    for row_slice in iter_row_chunks(matrix):
        row = _core.first_nonfinite_row(matrix[row_slice], get_thread_count())
        if row >= 0:
            raise ValueError(f"{name} contains NaN or infinity in row {row_slice.start + row}")


def require_same_feature_count(first: np.ndarray, second: np.ndarray) -> None:
    if first.shape[1] != second.shape[1]:
        raise ValueError(
            "both matrices must have the same number of features, "
            f"got {first.shape[1]} and {second.shape[1]} features"
        )

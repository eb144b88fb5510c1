"""The core's pairwise measures, for matrices that have already been validated."""

import numpy as np

from reidkit import _core
from reidkit._utils.threads import get_thread_count


def compute_products(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """X @ Y.T"""
    return _core.pairwise(_core.Measure.PRODUCT, X, Y, get_thread_count())


def compute_squared_distances(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    return _core.pairwise(_core.Measure.SQUARED_DISTANCE, X, Y, get_thread_count())


def compute_manhattan_distances(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    return _core.pairwise(_core.Measure.MANHATTAN, X, Y, get_thread_count())


def compute_chi_squared_distances(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    if min(X.min(initial=0), Y.min(initial=0)) < 0:
        raise ValueError(
            "Negative values in data: the chi-squared kernel requires non-negative features. "
            "Create the descriptors with normalize=False."
        )
    return _core.pairwise(_core.Measure.CHI_SQUARED, X, Y, get_thread_count())


def compute_exponential_kernel(distances: np.ndarray, gamma: float) -> np.ndarray:
    """exp(-gamma * distances)"""
    return _core.exponential_kernels(distances, [gamma], get_thread_count())[0]


def normalize_rows(matrix: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Scale each row to unit L2 norm. A zero row stays zero."""
    norms = np.sqrt(np.vecdot(matrix, matrix))[:, None]
    return np.multiply(matrix, 1 / np.where(norms > 0, norms, 1), out=out)

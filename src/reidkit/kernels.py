"""Kernel matrices and their scatter.

A kernel matrix is float32 if both inputs are, else float64.

>>> rbf(np.eye(3), None, [0.5, 1.0]).shape
(2, 3, 3)
"""

import numpy as np
from numpy.typing import ArrayLike

from reidkit import _core
from reidkit._utils.labels import as_labels, encode_labels
from reidkit._utils.pairwise import (
    compute_chi_squared_distances,
    compute_products,
    compute_squared_distances,
)
from reidkit._utils.threads import get_thread_count, limit_threads
from reidkit._utils.validation import as_matrix, require_same_feature_count

__all__ = ["chi2", "linear", "polynomial", "rbf", "scatter"]


def _validate_operands(X: ArrayLike, Y: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    first = as_matrix(X, "X")
    second = first if Y is None or Y is X else as_matrix(Y, "Y")
    require_same_feature_count(first, second)
    return first, second


def _compute_exponential_kernels(distances: np.ndarray, gammas: ArrayLike) -> np.ndarray:
    stack = _core.exponential_kernels(distances, np.ravel(gammas).tolist(), get_thread_count())
    return stack.reshape(np.shape(gammas) + distances.shape)


def rbf(
    X: ArrayLike, Y: ArrayLike | None, gammas: ArrayLike, *, n_jobs: int | None = None
) -> np.ndarray:
    """Compute the RBF kernel exp(-gamma |x - y|^2).

    Parameters
    ----------
    X : array-like of shape (n_samples_X, n_features)
        The first samples.
    Y : array-like of shape (n_samples_Y, n_features) or None
        The second samples. None uses X.
    gammas : float or array-like of shape (n_gammas,)
        Non-negative coefficients. The distances are computed once for all of them.
    n_jobs : int, default=None
        The number of threads. None uses all cores, and negative values count back from that.

    Returns
    -------
    K : ndarray of shape (n_gammas, n_samples_X, n_samples_Y)
        One kernel matrix per gamma. The first axis is absent if `gammas` is a scalar.
    """
    with limit_threads(n_jobs):
        return _compute_exponential_kernels(
            compute_squared_distances(*_validate_operands(X, Y)), gammas
        )


def chi2(
    X: ArrayLike, Y: ArrayLike | None, gammas: ArrayLike, *, n_jobs: int | None = None
) -> np.ndarray:
    """Compute the chi-squared kernel exp(-gamma sum (x - y)^2 / (x + y)).

    X and Y must be non-negative.

    Parameters
    ----------
    X : array-like of shape (n_samples_X, n_features)
        The first samples.
    Y : array-like of shape (n_samples_Y, n_features) or None
        The second samples. None uses X.
    gammas : float or array-like of shape (n_gammas,)
        Non-negative coefficients. The distances are computed once for all of them.
    n_jobs : int, default=None
        The number of threads. None uses all cores, and negative values count back from that.

    Returns
    -------
    K : ndarray of shape (n_gammas, n_samples_X, n_samples_Y)
        One kernel matrix per gamma. The first axis is absent if `gammas` is a scalar.
    """
    with limit_threads(n_jobs):
        return _compute_exponential_kernels(
            compute_chi_squared_distances(*_validate_operands(X, Y)), gammas
        )


def linear(X: ArrayLike, Y: ArrayLike | None = None, *, n_jobs: int | None = None) -> np.ndarray:
    """Compute the linear kernel x . y.

    Parameters
    ----------
    X : array-like of shape (n_samples_X, n_features)
        The first samples.
    Y : array-like of shape (n_samples_Y, n_features) or None, default=None
        The second samples. None uses X.
    n_jobs : int, default=None
        The number of threads. None uses all cores, and negative values count back from that.

    Returns
    -------
    K : ndarray of shape (n_samples_X, n_samples_Y)
        The kernel matrix.
    """
    with limit_threads(n_jobs):
        return compute_products(*_validate_operands(X, Y))


def polynomial(
    X: ArrayLike,
    Y: ArrayLike | None = None,
    degree: int = 3,
    gamma: float | None = None,
    coef0: float = 1.0,
    *,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Compute the polynomial kernel (gamma x . y + coef0)^degree.

    Parameters
    ----------
    X : array-like of shape (n_samples_X, n_features)
        The first samples.
    Y : array-like of shape (n_samples_Y, n_features) or None, default=None
        The second samples. None uses X.
    degree : int, default=3
        The exponent, at least 1.
    gamma : float, default=None
        The coefficient of the product. None uses 1 / n_features.
    coef0 : float, default=1.0
        The constant term.
    n_jobs : int, default=None
        The number of threads. None uses all cores, and negative values count back from that.

    Returns
    -------
    K : ndarray of shape (n_samples_X, n_samples_Y)
        The kernel matrix.
    """
    products = linear(X, Y, n_jobs=n_jobs)
    gamma = 1 / max(np.shape(X)[1], 1) if gamma is None else gamma
    return _core.polynomial_kernel(products, gamma, coef0, degree, get_thread_count(n_jobs))


def scatter(
    K: ArrayLike, y: ArrayLike, *, n_jobs: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the between-class and within-class scatter of the rows of K.

    Parameters
    ----------
    K : array-like of shape (n_samples, n_columns)
        A kernel matrix, with one row per sample.
    y : array-like of shape (n_samples,)
        The class of each sample, as integers or strings.
    n_jobs : int, default=None
        The number of threads. None uses all cores, and negative values count back from that.

    Returns
    -------
    P : ndarray of shape (n_columns, n_columns), dtype float64
        The between-class scatter.
    Q : ndarray of shape (n_columns, n_columns), dtype float64
        The within-class scatter.
    """
    with limit_threads(n_jobs):
        kernel = as_matrix(K, "K")
        classes = encode_labels(as_labels(y, len(kernel), "y"))
        means, within = _core.scatter(kernel, classes, get_thread_count())
        between = means.T
        return compute_products(between, between), within

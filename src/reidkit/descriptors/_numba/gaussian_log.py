"""The log-Euclidean embedding of Gaussians, one per SIMD lane, without an eigendecomposition.

Householder reflections reduce the matrix to tridiagonal form T. The rational approximation
log x = c - sum w / (x + s) then needs only the inverses of T + s I. Symmetric matrices are stored
as their lower triangles.
"""

import math

import numpy as np

from reidkit._utils.jit import jit_internal
from reidkit.descriptors._numba.simd import SimdArray, allocate_like, allocate_row_like

# (s, w), fitted on [1e-6, 8], which contains the eigenvalues of every patch of an 8-bit image.
PATCH_TERMS = np.array(
    [
        (2.63440702e-07, 7.29948635e-07),
        (1.92955600e-06, 3.04972686e-06),
        (8.18883062e-06, 1.11482661e-05),
        (3.09000922e-05, 4.03679583e-05),
        (1.13091609e-04, 1.46068420e-04),
        (4.10486559e-04, 5.28522562e-04),
        (1.48660554e-03, 1.91254104e-03),
        (5.38138720e-03, 6.92323793e-03),
        (1.94890669e-02, 2.50931762e-02),
        (7.07391118e-02, 9.13661972e-02),
        (2.58898904e-01, 3.38226180e-01),
        (9.76940466e-01, 1.33000581e00),
        (4.14603152e00, 6.55293948e00),
        (3.03673651e01, 8.41427181e01),
    ],
    np.float32,
)


def _make_trapezoid_terms(min_shift: float, max_shift: float, step: float) -> np.ndarray:
    """Return (s, w) of the trapezoid rule in log s for log x = int 1/(1 + s) - 1/(x + s) ds."""
    shifts = np.exp(np.arange(math.log(min_shift), math.log(max_shift), step))
    terms = np.column_stack([shifts, step * shifts])
    # Each end term also approximates the geometric tail beyond it, to second order.
    ratio = math.exp(-step)
    terms[0] *= 1 / (1 + ratio), 1 / (1 - ratio)
    terms[-1] *= 1 + ratio, (1 + ratio) ** 2 / (1 - ratio)
    return terms


# Accurate to 1e-5 on [1e-8, 1e3]: strips of constant images have smaller eigenvalues than patches.
STRIP_TERMS = _make_trapezoid_terms(1e-10, 1e5, 1.3)

_SUBNORMAL_GUARD = 1e-25  # keeps long products out of the slow subnormal range


@jit_internal
def _make_reflector(reflectors: SimdArray, start: int, n: int) -> float:
    """Replace x, in row `start`, by v with (I - v v^T) x = -norm e. Return the signed norm."""
    leading = reflectors[start, start]
    leading += math.copysign(1e-15, leading)  # in constant patches x is zero, and has no direction
    squared_norm = leading * leading
    for i in range(start + 1, n):
        squared_norm += reflectors[start, i] * reflectors[start, i]
    norm = math.copysign(math.sqrt(squared_norm), leading)
    reflectors[start, start] = leading + norm
    scale = 1.0 / math.sqrt(squared_norm + norm * leading)
    for i in range(start, n):
        reflectors[start, i] *= scale
    return norm


@jit_internal
def _reflect_trailing_block(matrix: SimdArray, reflectors: SimdArray, start: int, n: int) -> None:
    """Set X[start:, start:] to H X H = X - v q^T - q v^T, with q = X v - (v^T X v / 2) v."""
    q = allocate_row_like(matrix)
    for i in range(start, n):
        v = reflectors[start, i]
        product = matrix[i, i] * v
        for j in range(start, i):
            product += matrix[i, j] * reflectors[start, j]
            q[j] += matrix[i, j] * v
        q[i] = product
    half_quadratic_form = q[start] * reflectors[start, start]
    for i in range(start + 1, n):
        half_quadratic_form += q[i] * reflectors[start, i]
    half_quadratic_form *= 0.5
    for i in range(start, n):
        v = reflectors[start, i]
        q[i] = q_i = q[i] - half_quadratic_form * v
        for j in range(start, i + 1):
            matrix[i, j] = matrix[i, j] - v * q[j] - q_i * reflectors[start, j]


@jit_internal
def _reflect_leading_columns(matrix: SimdArray, reflectors: SimdArray, start: int, n: int) -> None:
    """Apply the reflection to X[start:, :start], which completes H X H."""
    for j in range(start):
        product = matrix[start, j] * reflectors[start, start]
        for i in range(start + 1, n):
            product += matrix[i, j] * reflectors[start, i]
        for i in range(start, n):
            matrix[i, j] -= product * reflectors[start, i]


@jit_internal
def _compute_tridiagonal_log(
    diagonal: SimdArray, off_diagonal: SimdArray, n: int, terms: np.ndarray, out: SimdArray
) -> None:
    """Set `out` to -sum w (T + s I)^-1, which is log T up to a multiple of the identity."""
    inverse_pivots, factors, column = (
        allocate_row_like(out),
        allocate_row_like(out),
        allocate_row_like(out),
    )
    for i in range(n):
        for j in range(i + 1):
            out[i, j] = 0.0
    for term in range(len(terms)):
        shift, weight = terms[term, 0], -terms[term, 1]
        pivot = diagonal[0] + shift
        for i in range(n - 1):
            inverse_pivots[i] = 1.0 / pivot
            factors[i] = -off_diagonal[i] * inverse_pivots[i]
            pivot = diagonal[i + 1] + shift + factors[i] * off_diagonal[i]
        column[n - 1] = weight / pivot
        out[n - 1, n - 1] += column[n - 1]
        for j in range(n - 2, -1, -1):
            factor = factors[j]
            for i in range(j + 1, n):
                column[i] = entry = column[i] * factor + _SUBNORMAL_GUARD
                out[i, j] += entry
            column[j] = weight * inverse_pivots[j] + factor * column[j + 1]
            out[j, j] += column[j]


@jit_internal
def compute_gaussian_log(matrix: SimdArray, mean: SimdArray, size: int, terms: np.ndarray) -> None:
    """Replace a covariance S by the traceless log of A = [[S + m m^T, m], [m^T, 1]].

    Forming A would lose its small eigenvalues to rounding. A is S, padded, plus u u^T with
    u = (m, 1), so the first reflection maps u onto an axis, where |u|^2 adds to a single entry.
    """
    n = size + 1
    reflectors, diagonal, off_diagonal = (
        allocate_like(matrix),
        allocate_row_like(matrix),
        allocate_row_like(matrix),
    )
    for i in range(size):
        reflectors[0, i] = mean[i]
        matrix[size, i] = 0.0
    reflectors[0, size] = 1.0
    matrix[size, size] = 0.0

    for start in range(n - 1):
        norm = _make_reflector(reflectors, start, n)
        _reflect_trailing_block(matrix, reflectors, start, n)
        if start == 0:
            matrix[0, 0] += norm * norm
        else:
            off_diagonal[start - 1] = -norm
        diagonal[start] = matrix[start, start]
        for i in range(start + 1, n):
            reflectors[start + 1, i] = matrix[i, start]
    diagonal[size], off_diagonal[size - 1] = matrix[size, size], matrix[size, size - 1]

    _compute_tridiagonal_log(diagonal, off_diagonal, n, terms, matrix)

    trace = matrix[0, 0]
    for i in range(1, n):
        trace += matrix[i, i]
    for i in range(n):
        matrix[i, i] -= trace * (1.0 / n)
    for start in range(n - 2, -1, -1):
        _reflect_trailing_block(matrix, reflectors, start, n)
        _reflect_leading_columns(matrix, reflectors, start, n)

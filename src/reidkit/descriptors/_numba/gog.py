"""The Gaussian of Gaussians descriptor (Matsukawa et al., CVPR 2016), compiled.

Patches are 5 x 5 pixels, with stride 2, in row-major order. An image has 8 bands of patches, and
each of its 7 strips consists of two adjacent bands.
"""

import math
from functools import lru_cache

import numpy as np

from reidkit._utils.jit import jit_entry_point, jit_internal
from reidkit.descriptors._numba.gaussian_log import PATCH_TERMS, STRIP_TERMS, compute_gaussian_log
from reidkit.descriptors._numba.gog_pixels import (
    FEATURE_COUNT,
    SHARED_FEATURE_COUNT,
    compute_pixel_features,
)
from reidkit.descriptors._numba.simd import (
    LANES_32,
    LANES_64,
    SimdArray,
    allocate_aligned,
    allocate_like,
    allocate_row_like,
    allocate_simd_array,
    load,
    reduce_sum,
    round_up,
    store,
)
from reidkit.descriptors.columns import BANDS, GOG_COLOR_CHANNELS, STRIPS

_COLOR_SPACE_COUNT = len(GOG_COLOR_CHANNELS)
_TAP_COUNT = 25
_MAX_PATCH_VECTOR_SIZE = 45  # of the color spaces with three channels
_OFF_DIAGONAL_WEIGHT = 1.4142  # the square root of 2, rounded as in the authors' code


@lru_cache
def _make_patch_tables(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask of each patch's taps inside the image, and the patch weights of a band."""
    row_count, column_count = height // 2, width // 2
    r, c = np.divmod(np.arange(row_count * column_count + LANES_32), column_count)
    dr, dc = np.mgrid[-2:3, -2:3].reshape(2, _TAP_COUNT, 1)
    y, x = 2 * np.minimum(r, row_count - 1) + dr, 2 * c + dc
    tap_mask = (y >= 0) & (y < height) & (x >= 0) & (x < width)

    band_size = row_count // BANDS * column_count
    weights = np.zeros(round_up(band_size, LANES_32), np.float32)
    weights[:band_size] = np.exp(
        -((c[:band_size] - column_count / 2 + 1) ** 2) / (2 * (column_count / 4) ** 2)
    )
    return tap_mask.astype(np.float32), weights / weights.sum()


@jit_internal
def _split_by_parity(features: np.ndarray, width: int, planes: np.ndarray) -> None:
    """Deinterleave rows and columns, so that a tap of consecutive patches is one SIMD load."""
    column_count = width // 2
    for feature in range(FEATURE_COUNT):
        for r in range(features.shape[1] // width):
            source, start = features[feature, r * width :], (r // 2 + 1) * column_count + 1
            even = planes[feature, 2 * (r % 2), start:]
            odd = planes[feature, 2 * (r % 2) + 1, start:]
            for c in range(column_count):
                even[c], odd[c] = source[2 * c], source[2 * c + 1]


@jit_internal
def _add_feature(
    planes: np.ndarray,
    feature: int,
    patch: int,
    column_count: int,
    tap_mask: SimdArray,
    variable: int,
    taps: SimdArray,
    mean: SimdArray,
    scatter: SimdArray,
) -> None:
    """Store `feature` at index `variable` of the patches' `mean` and `scatter` matrix."""
    for tap in range(_TAP_COUNT):
        dr, dc = divmod(tap, 5)
        index = (feature, 2 * (dr % 2) + dc % 2, patch + dr // 2 * column_count + dc // 2)
        taps[variable, tap] = load(planes, index) * tap_mask[tap]
    accumulator = taps[variable, 0]
    for tap in range(1, _TAP_COUNT):
        accumulator += taps[variable, tap]
    mean[variable] = centre = accumulator / tap_mask[_TAP_COUNT]
    for tap in range(_TAP_COUNT):
        taps[variable, tap] -= centre * tap_mask[tap]
    for other_variable in range(variable + 1):
        products = taps[variable, 0] * taps[other_variable, 0]
        for tap in range(1, _TAP_COUNT):
            products += taps[variable, tap] * taps[other_variable, tap]
        scatter[variable, other_variable] = products


@jit_internal
def _regularize(matrix: SimdArray, size: int, min_trace: float) -> None:
    trace = matrix[0, 0]
    for i in range(1, size):
        trace += matrix[i, i]
    for i in range(size):
        matrix[i, i] += 0.001 * np.maximum(trace, min_trace)


@jit_internal
def _store_upper_triangle(matrix: SimdArray, n: int, out: np.ndarray, column: int) -> None:
    """Write the upper triangle, row by row, to the columns of `out` that start at `column`."""
    entry = 0
    for j in range(n):
        for i in range(j, n):
            store(out, (entry, column), matrix[i, j] * (1.0 if i == j else _OFF_DIAGONAL_WEIGHT))
            entry += 1


@jit_internal
def _compute_patch_vectors(
    planes: np.ndarray,
    masks: np.ndarray,
    patch: int,
    column_count: int,
    out: np.ndarray,
    column: int,
) -> None:
    """Flatten the Gaussians of one SIMD vector of patches, in each color space."""
    tap_mask = allocate_simd_array(np.float32, (26,))
    taps = allocate_simd_array(np.float32, (8, 25))
    scatter = allocate_simd_array(np.float32, (9, 9))
    matrix, mean = allocate_like(scatter), allocate_row_like(scatter)
    tap_mask[_TAP_COUNT] = 0.0  # the last element counts the valid taps
    for tap in range(_TAP_COUNT):
        tap_mask[tap] = load(masks, (tap, patch))
        tap_mask[_TAP_COUNT] += tap_mask[tap]
    inverse_dof = 1.0 / (tap_mask[_TAP_COUNT] - 1.0)

    feature = 0
    for space in range(_COLOR_SPACE_COUNT):
        size = SHARED_FEATURE_COUNT + GOG_COLOR_CHANNELS[space]
        for variable in range(min(feature, SHARED_FEATURE_COUNT), size):
            _add_feature(
                planes, feature, patch, column_count, tap_mask, variable, taps, mean, scatter
            )
            feature += 1
        for i in range(size):
            for j in range(i + 1):
                matrix[i, j] = scatter[i, j] * inverse_dof
        _regularize(matrix, size, 0.01)
        compute_gaussian_log(matrix, mean, size, PATCH_TERMS)
        _store_upper_triangle(matrix, size + 1, out[space], column)


@jit_internal
def _compute_band_moments(
    vectors: np.ndarray, size: int, weights: np.ndarray, moments: np.ndarray, band: int
) -> None:
    """Store the weighted covariance of a band's patch vectors, and their mean in row `size`."""
    patch_count = len(weights)
    for i in range(size):
        accumulator = load(vectors, (i, 0)) * load(weights, (0,))
        for p in range(LANES_32, patch_count, LANES_32):
            accumulator += load(vectors, (i, p)) * load(weights, (p,))
        moments[size, i, band] = mean = reduce_sum(accumulator)
        for p in range(0, patch_count, LANES_32):
            store(vectors, (i, p), (load(vectors, (i, p)) - mean) * math.sqrt(load(weights, (p,))))
        for j in range(i + 1):
            accumulator = load(vectors, (i, 0)) * load(vectors, (j, 0))
            for p in range(LANES_32, patch_count, LANES_32):
                accumulator += load(vectors, (i, p)) * load(vectors, (j, p))
            moments[i, j, band] = reduce_sum(accumulator)


@jit_internal
def _compute_strip_vectors(moments: np.ndarray, size: int, out: np.ndarray) -> None:
    """Merge adjacent bands into strips, one per lane, and flatten the strips' Gaussians."""
    matrix = allocate_simd_array(np.float64, (46, 46))
    mean, half_difference = allocate_row_like(matrix), allocate_row_like(matrix)
    for i in range(size):
        upper, lower = load(moments, (size, i, 0)), load(moments, (size, i, 1))
        mean[i], half_difference[i] = 0.5 * (upper + lower), 0.5 * (upper - lower)
        for j in range(i + 1):
            covariance_sum = load(moments, (i, j, 0)) + load(moments, (i, j, 1))
            matrix[i, j] = 0.5 * covariance_sum + half_difference[i] * half_difference[j]
    _regularize(matrix, size, 1e-12)  # min_trace affects only the unused lanes
    compute_gaussian_log(matrix, mean, size, STRIP_TERMS)
    _store_upper_triangle(matrix, size + 1, out, 0)


@jit_internal
def _get_flattened_size(size: int) -> int:
    """Return the length of a flattened Gaussian over `size` variables."""
    return (size + 1) * (size + 2) // 2


@jit_entry_point
def _compute_gog_batch(
    images: np.ndarray, masks: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    height, width = images.shape[1:3]
    column_count, patch_count = width // 2, height * width // 4
    features = np.empty((FEATURE_COUNT, height * width), np.float32)
    planes = np.zeros((FEATURE_COUNT, 4, patch_count + 2 * column_count + 2 + LANES_32), np.float32)
    vectors = allocate_aligned((_COLOR_SPACE_COUNT, _MAX_PATCH_VECTOR_SIZE, len(weights)))
    moments = np.zeros(
        (_COLOR_SPACE_COUNT, _MAX_PATCH_VECTOR_SIZE + 1, _MAX_PATCH_VECTOR_SIZE, LANES_64 + 1)
    )
    strips = np.empty((_get_flattened_size(_MAX_PATCH_VECTOR_SIZE), LANES_64))

    for n in range(len(images)):
        compute_pixel_features(images[n], features)
        _split_by_parity(features, width, planes)
        for band in range(BANDS):
            for p in range(0, len(weights), LANES_32):
                _compute_patch_vectors(
                    planes, masks, band * patch_count // BANDS + p, column_count, vectors, p
                )
            for space in range(_COLOR_SPACE_COUNT):
                size = _get_flattened_size(SHARED_FEATURE_COUNT + GOG_COLOR_CHANNELS[space])
                _compute_band_moments(vectors[space], size, weights, moments[space], band)
        output_index = 0
        for space in range(_COLOR_SPACE_COUNT):
            size = _get_flattened_size(SHARED_FEATURE_COUNT + GOG_COLOR_CHANNELS[space])
            _compute_strip_vectors(moments[space], size, strips)
            for entry in range(_get_flattened_size(size)):
                for strip in range(STRIPS):
                    out[n, output_index] = strips[entry, strip]
                    output_index += 1


def compute_gog(images: np.ndarray, out: np.ndarray) -> None:
    """Write the descriptor of each image to its row of `out`."""
    _compute_gog_batch(images, *_make_patch_tables(*images.shape[1:3]), out)

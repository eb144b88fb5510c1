"""An approximation of LOMO's Retinex step, fitted to the authors' routine but not bit-exact."""

import numpy as np

from reidkit._utils.jit import jit_entry_point, jit_internal
from reidkit.descriptors._numba.simd import LANES_64, load, round_up, store

_BIN_COUNT = 4096  # of a histogram that narrows the search for a quantile
_BINS_PER_UNIT = 512
_LOG2 = np.log2(np.maximum(np.arange(1591), 1))


def _compute_blur_coefficients(sigma: float) -> tuple[float, float, float, float]:
    """Return the coefficients of Young and van Vliet's third-order recursive Gaussian."""
    q = 0.98711 * sigma - 0.96330
    e = 1.57825 + 2.44413 * q + 1.4281 * q**2 + 0.422205 * q**3
    a1 = (2.44413 * q + 2.85619 * q**2 + 1.26661 * q**3) / e
    a2 = -(1.4281 * q**2 + 1.26661 * q**3) / e
    a3 = 0.422205 * q**3 / e
    return 1 - (a1 + a2 + a3), a1, a2, a3


_BLUR_COEFFICIENTS = (_compute_blur_coefficients(5), _compute_blur_coefficients(20))


@jit_internal
def _blur_columns(source: np.ndarray, coefficients: tuple, out: np.ndarray) -> None:
    a0, a1, a2, a3 = coefficients
    length = len(source)
    for column in range(0, source.shape[1], LANES_64):
        y1 = y2 = y3 = first = load(source, (0, column))
        for i in range(length):
            y1, y2, y3 = a0 * load(source, (i, column)) + a3 * y3 + a2 * y2 + a1 * y1, y1, y2
            store(out, (i, column), y1)
        y2 = y3 = y1
        for i in range(length - 1, -1, -1):
            # The authors' blur is shifted by three pixels.
            forward = load(out, (i - 3, column)) if i >= 3 else first
            y1, y2, y3 = a0 * forward + a3 * y3 + a2 * y2 + a1 * y1, y1, y2
            store(out, (i, column), y1)


@jit_internal
def _compute_log(x: float) -> float:
    """Return ln(x) for x >= 1, to rounding error. Unlike `np.log`, this vectorizes."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52  # leaves a mantissa between 2^-1/2 and 2^1/2
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    series = 0.0
    for power in range(19, 0, -2):
        series = series * (s * s) + 2 / power
    return s * series + np.int32(exponent) * 0.6931471805599453


@jit_internal
def _quantize(value: float) -> np.uint32:
    return min(np.uint32(value * _BINS_PER_UNIT), np.uint32(_BIN_COUNT - 1))


@jit_internal
def _select_order_statistic(
    values: np.ndarray, bins: np.ndarray, counts: np.ndarray, rank: int
) -> float:
    bin_index = 0
    while rank >= counts[bin_index]:
        rank -= counts[bin_index]
        bin_index += 1
    bin_values, value_count = np.empty(counts[bin_index]), 0
    for start in range(0, len(bins), 64):
        chunk, match_count = bins[start : start + 64], 0
        for i in range(len(chunk)):  # vectorized precheck: most chunks have no match
            match_count += chunk[i] == np.uint16(bin_index)
        for i in range(len(chunk) if match_count else 0):
            if chunk[i] == bin_index:
                bin_values[value_count] = values[start + i]
                value_count += 1
    bin_values.sort()
    return bin_values[rank]


@jit_internal
def _compute_clipping_range(values: np.ndarray) -> tuple[float, float]:
    bins, counts = np.empty(len(values), np.uint16), np.zeros(_BIN_COUNT, np.int32)
    for i in range(len(values)):
        bins[i] = _quantize(values[i])
    for i in range(len(values)):
        counts[bins[i]] += 1
    k = len(values) // 40
    return (
        _select_order_statistic(values, bins, counts, k),
        _select_order_statistic(values, bins, counts, len(values) - 1 - k),
    )


@jit_internal
def _restore_color(samples: np.ndarray, contrast: np.ndarray, out: np.ndarray) -> None:
    low, high = _compute_clipping_range(contrast)
    gain = 255 / (high - low) if high - low >= 1e-6 else 0.0
    for i in range(len(samples)):
        contrast[i] = min(max(gain * (contrast[i] - low) - 10, 0.0), 255.0)
    for pixel in range(len(samples) // 3):
        rgb, scaled = samples[3 * pixel :], contrast[3 * pixel :]
        brightness = np.uint32(rgb[0] + rgb[1] + rgb[2] + 30)
        for c in range(3):
            scaled[c] *= _LOG2[np.uint32(brightness + 3 * rgb[c] + 30)] - _LOG2[brightness]
    for i in range(len(samples)):
        out[i] = max(np.int32(samples[i]), np.int32(min(contrast[i] + 1e-9, 255.0)))


@jit_entry_point
def apply_retinex(images: np.ndarray) -> np.ndarray:
    image_count, height, width = images.shape[:3]
    out = np.empty_like(images)
    transposed = np.zeros((2, width, round_up(3 * height, LANES_64)))  # one image column per row
    blurred = np.zeros((2, height, round_up(3 * width, LANES_64)))
    contrast = np.empty((height, 3 * width))
    for n in range(image_count):
        image = images[n]
        samples = image.reshape(height, 3 * width)
        for x in range(width):
            for y in range(height):
                for c in range(3):
                    transposed[0, x, 3 * y + c] = image[y, x, c] + 10
        for scale in range(2):
            _blur_columns(transposed[0], _BLUR_COEFFICIENTS[scale], transposed[1])
            for y in range(height):
                for x in range(width):
                    for c in range(3):
                        blurred[scale, y, 3 * x + c] = transposed[1, x, 3 * y + c]
            _blur_columns(blurred[scale], _BLUR_COEFFICIENTS[scale], blurred[scale])
        for y in range(height):
            for i in range(3 * width):
                value, fine, coarse = samples[y, i] + 10, blurred[0, y, i], blurred[1, y, i]
                contrast[y, i] = _compute_log((fine + value) * (coarse + value) / (fine * coarse))
        _restore_color(samples.reshape(-1), contrast.reshape(-1), out[n].reshape(-1))
    return out

"""The Local Maximal Occurrence descriptor (Liao et al., CVPR 2015), compiled.

Pixels of real images fall exactly on bin edges, so quantization uses the authors' float64
operations.
"""

import numpy as np

from reidkit._utils.jit import jit_entry_point, jit_internal
from reidkit.descriptors._numba.color import compute_hue_saturation
from reidkit.descriptors.columns import LOMO_COLOR_CODES, LOMO_RADII, LOMO_TEXTURE_CODES

_CELL_SIZE = 5  # a window is 2 x 2 cells
_PADDING = max(LOMO_RADII)
_UINT8_TO_UNIT = np.arange(256) / 255
_LOG_COUNT = np.log1p(np.arange(4 * _CELL_SIZE**2 + 1))


@jit_internal
def _compute_color_bins(image: np.ndarray) -> np.ndarray:
    """Return the hue, saturation and value bins, as three planes."""
    samples = image.reshape(-1)
    count = len(samples) // 3
    rgb, bins = np.empty((3, count)), np.empty((3, count), np.uint8)
    for i in range(count):
        for c in range(3):
            rgb[c, i] = _UINT8_TO_UNIT[samples[3 * i + c]]
    for i in range(count):
        r, g, b = rgb[0, i], rgb[1, i], rgb[2, i]
        hue, saturation = compute_hue_saturation(r, g, b)
        bins[0, i] = np.int32(min(8 * hue, 7.0))
        bins[1, i] = np.int32(min(8 * saturation, 7.0))
        bins[2, i] = np.int32(min(8 * max(r, g, b), 7.0))
    return bins.reshape(3, image.shape[0], image.shape[1])


@jit_internal
def _downsample_bins(bins: np.ndarray) -> np.ndarray:
    downsampled = np.empty((3, bins.shape[1] // 2, bins.shape[2] // 2), np.uint8)
    for c in range(3):
        for y in range(downsampled.shape[1]):
            top, bottom = bins[c, 2 * y], bins[c, 2 * y + 1]
            for x in range(downsampled.shape[2]):
                downsampled[c, y, x] = (
                    top[2 * x] + top[2 * x + 1] + bottom[2 * x] + bottom[2 * x + 1]
                ) >> 2
    return downsampled


@jit_internal
def _compute_color_codes(bins: np.ndarray) -> np.ndarray:
    planes = bins.reshape(3, -1)
    codes = np.empty(planes.shape[1], np.uint16)
    for i in range(len(codes)):
        codes[i] = planes[0, i] + 8 * planes[1, i] + 64 * planes[2, i]
    return codes.reshape(bins.shape[1:])


@jit_internal
def _convert_to_gray(image: np.ndarray) -> np.ndarray:
    samples = image.reshape(-1)
    gray = np.empty(len(samples) // 3)
    for i in range(len(gray)):
        r, g, b = samples[3 * i], samples[3 * i + 1], samples[3 * i + 2]
        # MATLAB's rounded luma, exactly, in fixed point
        gray[i] = _UINT8_TO_UNIT[
            np.uint8((1283920435 * r + 2521330806 * g + 489716055 * b + 2**31) >> 32)
        ]
    return gray.reshape(image.shape[:2])


@jit_internal
def _downsample_gray(gray: np.ndarray) -> np.ndarray:
    downsampled = np.empty((gray.shape[0] // 2, gray.shape[1] // 2))
    for y in range(downsampled.shape[0]):
        top, bottom = gray[2 * y], gray[2 * y + 1]
        for x in range(downsampled.shape[1]):
            downsampled[y, x] = (
                top[2 * x] + bottom[2 * x] + top[2 * x + 1] + bottom[2 * x + 1]
            ) / 4
    return downsampled


@jit_internal
def _pad_edges(gray: np.ndarray) -> np.ndarray:
    """Pad by `_PADDING` replicated edge pixels, plus one extra row at the bottom."""
    height, width = gray.shape
    padded_gray = np.empty((height + 2 * _PADDING + 1, width + 2 * _PADDING))
    for y in range(len(padded_gray)):
        source, target = gray[min(max(y - _PADDING, 0), height - 1)], padded_gray[y]
        for x in range(_PADDING):
            target[x], target[width + _PADDING + x] = source[0], source[width - 1]
        for x in range(width):
            target[_PADDING + x] = source[x]
    return padded_gray


@jit_internal
def _compute_ternary_digit(neighbor: float, centre: float) -> int:
    return (neighbor < 0.7 * centre) + 2 * (neighbor > 1.3 * centre)


@jit_internal
def _compute_texture_codes(padded_gray: np.ndarray, radius: int) -> np.ndarray:
    """Return SILTP codes. The loop includes the padding, so each row ends in unused entries."""
    height, stride = len(padded_gray) - 2 * _PADDING - 1, padded_gray.shape[1]
    flat, origin = padded_gray.reshape(-1), _PADDING * stride + _PADDING
    centre, right, left = flat[origin:], flat[origin + radius :], flat[origin - radius :]
    up, down = flat[origin - radius * stride :], flat[origin + radius * stride :]
    codes = np.empty(height * stride, np.uint16)
    for i in range(len(codes)):
        z = centre[i]
        codes[i] = (
            _compute_ternary_digit(right[i], z)
            + 3 * _compute_ternary_digit(up[i], z)
            + 9 * _compute_ternary_digit(left[i], z)
            + 27 * _compute_ternary_digit(down[i], z)
        )
    return codes.reshape(height, stride)


@jit_internal
def _compute_max_counts(codes: np.ndarray, width: int, n_codes: int, out: np.ndarray) -> int:
    """Write each code's maximum window count in each strip. Return the number of values."""
    cell_rows, cell_columns = len(codes) // _CELL_SIZE, width // _CELL_SIZE
    stride = -(-n_codes // 64) * 64
    cells = np.zeros((cell_rows, cell_columns, stride), np.uint8)
    for row in range(cell_rows):
        for y in range(_CELL_SIZE * row, _CELL_SIZE * row + _CELL_SIZE):
            for dx in range(_CELL_SIZE):
                for column in range(cell_columns):  # innermost: increments are then independent
                    cells[row, column, codes[np.uintp(y), np.uintp(_CELL_SIZE * column + dx)]] += 1
    max_counts = np.empty(stride, np.uint8)
    for strip in range(cell_rows - 1):
        max_counts[:] = 0
        for column in range(cell_columns - 1):
            a, b = cells[strip, column], cells[strip, column + 1]
            c, d = cells[strip + 1, column], cells[strip + 1, column + 1]
            for code in range(stride):
                max_counts[code] = max(
                    max_counts[code], np.uint8(a[code] + b[code] + c[code] + d[code])
                )
        target = out[strip * n_codes :]
        for code in range(n_codes):
            target[code] = max_counts[code]
    return (cell_rows - 1) * n_codes


@jit_internal
def _write_normalized_block(counts: np.ndarray, out: np.ndarray) -> None:
    """Write ln(1 + count), scaled to unit L2 norm."""
    partial_sums = np.zeros(4)
    for i in range(len(counts)):
        partial_sums[i % 4] += _LOG_COUNT[counts[i]] ** 2
    table = np.empty(len(_LOG_COUNT), np.float32)
    for count in range(len(table)):
        table[count] = _LOG_COUNT[count] / np.sqrt(partial_sums.sum())
    for i in range(len(counts)):
        out[i] = table[counts[i]]


@jit_entry_point
def compute_lomo(
    images: np.ndarray,
    color_images: np.ndarray,
    level_counts: tuple[int, int, int],
    out: np.ndarray,
) -> None:
    """Write to `out` the texture features of `images` and color features of `color_images`."""
    counts, block_sizes = np.empty((3, out.shape[1]), np.uint8), np.empty(3, np.intp)
    for n in range(len(images)):
        bins, gray = _compute_color_bins(color_images[n]), _convert_to_gray(images[n])
        block_sizes[:] = 0
        for level in range(level_counts[0]):
            padded_gray = _pad_edges(gray)
            for block in range(3):
                if level < level_counts[block]:
                    codes = (
                        _compute_texture_codes(padded_gray, LOMO_RADII[block - 1])
                        if block
                        else _compute_color_codes(bins)
                    )
                    n_codes = LOMO_TEXTURE_CODES if block else LOMO_COLOR_CODES
                    remaining = counts[block, block_sizes[block] :]
                    block_sizes[block] += _compute_max_counts(
                        codes, gray.shape[1], n_codes, remaining
                    )
            bins, gray = _downsample_bins(bins), _downsample_gray(gray)
        for block in range(3):
            _write_normalized_block(
                counts[block, : block_sizes[block]], out[n, block_sizes[:block].sum() :]
            )

"""ELF6, compiled: histograms of 8 color channels and 21 texture filters in 6 stripes."""

import numpy as np

from reidkit._utils.jit import jit_entry_point, jit_internal
from reidkit.descriptors._numba.color import compute_hue_saturation
from reidkit.descriptors._numba.simd import LANES_32, allocate_simd_array, load, round_up, store
from reidkit.descriptors.columns import ELF_BINS, ELF_CHANNELS, ELF_STRIPES

_FILTER_RADIUS = 7  # the filters are 15 x 15
_COLOR_CHANNEL_COUNT = 8
_TEXTURE_RANGE = 0.1  # the bins cover filter responses in [-0.1, 0.1]
_GABOR_PARAMETERS = [(0.3, 4, 2), (0.3, 8, 2), (0.4, 4, 1), (0.4, 8, 1)]
_SCHMID_PARAMETERS = [
    (s, t) for s, max_t in [(2, 1), (4, 2), (6, 3), (8, 3), (10, 4)] for t in range(1, max_t + 1)
]


def _make_filter_quadrants() -> np.ndarray:
    """Return one quadrant of each filter, which determines it: all are even in x and in y."""
    y, x = np.mgrid[-_FILTER_RADIUS : _FILTER_RADIUS + 1, -_FILTER_RADIUS : _FILTER_RADIUS + 1]
    r = np.hypot(x, y)
    gabor = [
        np.exp(-(u**2 + (aspect * v) ** 2) / (2 * variance)) * np.cos(2 * np.pi * u / wavelength)
        for u, v in [(x, y), (y, x)]
        for aspect, wavelength, variance in _GABOR_PARAMETERS
    ]
    schmid = [
        np.cos(np.pi * t * r / s) * np.exp(-(r**2) / (2 * s**2)) for s, t in _SCHMID_PARAMETERS
    ]
    filters = np.array(gabor + schmid)
    filters -= filters.mean(axis=(1, 2), keepdims=True)
    filters /= np.abs(filters).sum(axis=(1, 2), keepdims=True)
    quadrants = filters[:, _FILTER_RADIUS:, _FILTER_RADIUS:]
    quadrants[:, 0] /= 2  # the sum over four quadrants counts the taps on the axes twice
    quadrants[:, :, 0] /= 2
    return quadrants.reshape(len(filters), -1).astype(np.float32)


_FILTERS = _make_filter_quadrants()


@jit_internal
def _compute_luma(r: float, g: float, b: float) -> float:
    return (299 * r + 587 * g + 114 * b) / 255000


@jit_internal
def _quantize(fraction: float) -> np.int32:
    return np.int32(min(max(fraction * ELF_BINS, 0), ELF_BINS - 1))


@jit_internal
def _compute_color_bins(image: np.ndarray, bins: np.ndarray) -> None:
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            r, g, b = float(image[y, x, 0]), float(image[y, x, 1]), float(image[y, x, 2])
            hue, saturation = compute_hue_saturation(r, g, b)
            luma = _compute_luma(r, g, b)
            chroma_blue = 0.5 + (886 * b - 299 * r - 587 * g) / (255 * 1772)
            chroma_red = 0.5 + (701 * r - 587 * g - 114 * b) / (255 * 1402)
            channels = (r / 255, g / 255, b / 255, hue, saturation, luma, chroma_blue, chroma_red)
            for channel in range(_COLOR_CHANNEL_COUNT):
                bins[y, channel, x] = _quantize(channels[channel])


@jit_internal
def _filter_row(padded_luma: np.ndarray, y: int, responses: np.ndarray) -> None:
    folded = allocate_simd_array(np.float32, (64,))
    for x in range(_FILTER_RADIUS, _FILTER_RADIUS + responses.shape[1], LANES_32):
        # The filters sum to zero. Subtracting the centre gives exactly 0 in a constant region.
        centre = 2.0 * load(padded_luma, (y, x))
        for dy in range(_FILTER_RADIUS + 1):
            for dx in range(_FILTER_RADIUS + 1):
                above = load(padded_luma, (y - dy, x - dx)) + load(padded_luma, (y - dy, x + dx))
                below = load(padded_luma, (y + dy, x - dx)) + load(padded_luma, (y + dy, x + dx))
                folded[dy * (_FILTER_RADIUS + 1) + dx] = (above - centre) + (below - centre)
        for filter_index in range(len(_FILTERS)):
            even_sum, odd_sum = (
                folded[0] * _FILTERS[filter_index, 0],
                folded[1] * _FILTERS[filter_index, 1],
            )
            for tap in range(2, _FILTERS.shape[1], 2):
                even_sum += folded[tap] * _FILTERS[filter_index, tap]
                odd_sum += folded[tap + 1] * _FILTERS[filter_index, tap + 1]
            store(responses, (filter_index, x - _FILTER_RADIUS), even_sum + odd_sum)


@jit_internal
def _compute_texture_bins(image: np.ndarray, bins: np.ndarray) -> None:
    height, width = image.shape[:2]
    responses = np.empty((len(_FILTERS), bins.shape[2]), np.float32)
    padded_luma = np.empty(
        (height + 2 * _FILTER_RADIUS, bins.shape[2] + 2 * _FILTER_RADIUS), np.float32
    )
    for y in range(padded_luma.shape[0]):
        for x in range(padded_luma.shape[1]):
            row, column = (
                min(max(y - _FILTER_RADIUS, 0), height - 1),
                min(max(x - _FILTER_RADIUS, 0), width - 1),
            )
            padded_luma[y, x] = _compute_luma(
                image[row, column, 0], image[row, column, 1], image[row, column, 2]
            )
    for y in range(height):
        _filter_row(padded_luma, y + _FILTER_RADIUS, responses)
        source, target = responses.reshape(-1), bins[y, _COLOR_CHANNEL_COUNT:].reshape(-1)
        for i in range(len(source)):
            target[i] = _quantize(source[i] * (0.5 / _TEXTURE_RANGE) + 0.5)


@jit_entry_point
def compute_elf6(images: np.ndarray, out: np.ndarray) -> None:
    """Write the descriptor of each image to its row of `out`."""
    height, width = images.shape[1:3]
    bins = np.empty((height, ELF_CHANNELS, round_up(width, LANES_32)), np.uint8)
    for n in range(len(images)):
        _compute_color_bins(images[n], bins)
        _compute_texture_bins(images[n], bins)
        counts = np.zeros((ELF_STRIPES, ELF_CHANNELS, ELF_BINS), np.int32)
        for y in range(height):
            row_histograms = counts[y * ELF_STRIPES // height]
            for x in range(width):
                for channel in range(ELF_CHANNELS):
                    row_histograms[channel, bins[y, channel, x]] += 1
        histograms = out[n].reshape(ELF_STRIPES, -1)
        for s in range(ELF_STRIPES):
            stripe_counts, pixel_count = counts[s].reshape(-1), counts[s, 0].sum()
            for i in range(len(stripe_counts)):
                histograms[s, i] = stripe_counts[i] / pixel_count

"""GOG, LOMO and ELF6 of one image, in vectorized NumPy. The benchmarks use them too."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import correlate


def _convert_to_hsv(rgb):
    r, g, b = np.moveaxis(rgb, 2, 0)
    value = np.maximum(np.maximum(r, g), b)
    chroma = value - np.minimum(np.minimum(r, g), b)
    nonzero_chroma = np.where(chroma > 0, chroma, 1)
    hue = (
        np.where(
            b == value,
            4 + (r - g) / nonzero_chroma,
            np.where(g == value, 2 + (b - r) / nonzero_chroma, (g - b) / nonzero_chroma),
        )
        / 6
    )
    return np.dstack(
        [(hue + (hue < 0)) * (chroma > 0), chroma / np.where(value > 0, value, 1), value]
    )


def _convert_to_lab(rgb):
    to_xyz = [
        [0.433949981682423, 0.376209746382220, 0.189840271935357],
        [0.212672851405623, 0.715152155287818, 0.072174993306560],
        [0.017756578696701, 0.109467984792211, 0.872775436511088],
    ]
    xyz = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4) @ np.transpose(
        to_xyz
    )
    x, y, z = np.moveaxis(
        np.where(xyz > (6 / 29) ** 3, np.cbrt(xyz), 841 / 108 * xyz + 4 / 29), 2, 0
    )
    return np.dstack([116 * y - 16, 500 * (x - y) + 50, 200 * (y - z) + 50]) / 100


def _flatten_gaussian(mean, covariance, min_trace):
    size = mean.shape[-1]
    u = np.concatenate([mean, np.ones_like(mean[..., :1])], axis=-1)
    A = u[..., :, None] * u[..., None, :]
    trace = np.maximum(np.trace(covariance, axis1=-2, axis2=-1), min_trace)
    A[..., :size, :size] += covariance + 0.001 * trace[..., None, None] * np.eye(size)
    values, vectors = np.linalg.eigh(A)
    logs = np.log(values) - np.log(values).mean(axis=-1, keepdims=True)
    i, j = np.triu_indices(size + 1)
    return ((vectors * logs[..., None, :]) @ vectors.swapaxes(-1, -2))[..., i, j] * np.where(
        i == j, 1, 1.4142
    )


def _extract_patches(planes):
    windows = sliding_window_view(np.pad(planes, ((2, 2), (2, 2), (0, 0))), (5, 5), (0, 1))[
        ::2, ::2
    ]
    return windows.reshape(*windows.shape[:3], 25)


def gog(image):
    height, width = image.shape[:2]
    gray = np.pad((219 * (image @ np.array([299, 587, 114])) + 127500) // 255000 / 235, 1)
    gx, gy = gray[1:-1, 2:] - gray[1:-1, :-2], gray[:-2, 1:-1] - gray[2:, 1:-1]
    orientation = (np.arctan2(gx, gy) + np.pi) / (np.pi / 2)
    bin_distances = np.abs((orientation[..., None] - np.arange(4) + 2) % 4 - 2)
    position = np.broadcast_to(np.arange(1, height + 1)[:, None] / height, gx.shape)
    shared = np.dstack([position, np.maximum(1 - bin_distances, 0) * np.hypot(gx, gy)[..., None]])
    rgb, chromaticity = (
        image / 255,
        image[..., :2] / np.maximum(image.sum(axis=2, keepdims=True), 1),
    )
    tap_mask = _extract_patches(np.ones((height, width, 1)))
    tap_count, band_height = tap_mask.sum(axis=-1), height // 16
    weights = np.tile(
        np.exp(-((np.arange(width // 2) - width / 4 + 1) ** 2) / (width**2 / 32)), 2 * band_height
    )
    weights /= weights.sum()

    blocks = []
    for colors in (rgb, _convert_to_lab(rgb), _convert_to_hsv(rgb), chromaticity):
        pixels = _extract_patches(np.dstack([shared, colors]))
        mean = pixels.sum(axis=-1) / tap_count
        centred = (pixels - mean[..., None]) * tap_mask
        vectors = _flatten_gaussian(
            mean, centred @ centred.swapaxes(-1, -2) / (tap_count[..., None] - 1), 0.01
        )
        strips = np.array(
            [
                vectors[s * band_height : (s + 2) * band_height].reshape(len(weights), -1)
                for s in range(7)
            ]
        )
        centred = strips - (weights @ strips)[:, None]
        blocks.append(
            _flatten_gaussian(
                weights @ strips, centred.swapaxes(1, 2) * weights @ centred, 0
            ).T.ravel()
        )
    return np.concatenate(blocks)


@cache
def _make_blur_matrix(size, sigma):
    q = 0.98711 * sigma - 0.96330
    a = np.array(
        [
            2.44413 * q + 2.85619 * q**2 + 1.26661 * q**3,
            -1.4281 * q**2 - 1.26661 * q**3,
            0.422205 * q**3,
        ]
    )
    a /= 1.57825 + 2.44413 * q + 1.4281 * q**2 + 0.422205 * q**3
    forward = [np.eye(size)[0]] * 3
    for unit in np.eye(size):
        forward.append((1 - a.sum()) * unit + a @ forward[:-4:-1])
    backward = [forward[-1]] * 3
    for i in reversed(range(size)):
        backward.append((1 - a.sum()) * forward[i] + a @ backward[:-4:-1])
    return np.array(backward[:2:-1])


def apply_retinex(image):
    X = np.moveaxis(image, 2, 0) + 10.0
    fine, coarse = (
        _make_blur_matrix(X.shape[1], s) @ X @ _make_blur_matrix(X.shape[2], s).T for s in (5, 20)
    )
    m = np.log((1 + X / fine) * (1 + X / coarse))
    ranks = [m.size // 40, m.size - 1 - m.size // 40]
    low, high = np.partition(m, ranks, axis=None)[ranks]
    if high - low < 1e-6:
        return image
    restored = np.clip(255 * (m - low) / (high - low) - 10, 0, 255) * np.log2(
        1 + 3 * X / X.sum(axis=0)
    )
    return np.maximum(image, np.moveaxis(np.minimum(restored + 1e-9, 255), 0, 2).astype(np.uint8))


def _sum_2x2_blocks(plane):
    even = plane[: len(plane) // 2 * 2, : plane.shape[1] // 2 * 2]
    return even[::2, ::2] + even[1::2, ::2] + even[::2, 1::2] + even[1::2, 1::2]


def _compute_max_counts(codes, n_codes):
    row_count, column_count = len(codes) // 5, codes.shape[1] // 5
    cell = np.arange(5 * row_count)[:, None] // 5 * column_count + np.arange(5 * column_count) // 5
    histogram_indices = (cell * n_codes + codes[: 5 * row_count, : 5 * column_count]).ravel()
    cells = (
        np.bincount(histogram_indices, minlength=row_count * column_count * n_codes)
        .astype(np.uint8)
        .reshape(row_count, column_count, -1)
    )
    return (cells[:-1, :-1] + cells[1:, :-1] + cells[:-1, 1:] + cells[1:, 1:]).max(axis=1).ravel()


def _compute_siltp(gray, p):
    padded = np.pad(gray, p, "edge")
    neighbors = (
        padded[p:-p, 2 * p :],
        padded[: -2 * p, p:-p],
        padded[p:-p, : -2 * p],
        padded[2 * p :, p:-p],
    )
    low, high = 0.7 * gray, 1.3 * gray
    return sum(3**i * ((n < low) + np.uint8(2) * (n > high)) for i, n in enumerate(neighbors))


def lomo(image, with_retinex=True):
    bins = np.minimum(
        8 * _convert_to_hsv((apply_retinex(image) if with_retinex else image) / 255), 7
    ).astype(int)
    gray = np.rint(image @ [0.298936021293775, 0.587043074451121, 0.114020904255103]) / 255
    blocks = [], [], []
    for _ in range(3):
        if min(gray.shape) >= 10:
            blocks[0].append(_compute_max_counts(bins @ [1, 8, 64], 512))
            blocks[1].append(_compute_max_counts(_compute_siltp(gray, 3), 81))
            if gray.shape[1] >= 11:
                blocks[2].append(_compute_max_counts(_compute_siltp(gray, 5), 81))
        bins, gray = _sum_2x2_blocks(bins) // 4, _sum_2x2_blocks(gray) / 4
    logs = [np.log1p(np.concatenate(block), dtype=np.float32) for block in blocks]
    return np.concatenate([block / np.linalg.norm(block) for block in logs])


def elf6(image):
    rgb = image / 255
    luma = rgb @ [0.299, 0.587, 0.114]
    chroma = 0.5 + (rgb[..., 2] - luma) / 1.772, 0.5 + (rgb[..., 0] - luma) / 1.402
    y, x = np.mgrid[-7:8, -7:8]
    r = np.hypot(x, y)
    filters = [
        np.exp(-(u**2 + g**2 * v**2) / (2 * s)) * np.cos(2 * np.pi * u / wavelength)
        for u, v in [(x, y), (y, x)]
        for g, wavelength, s in [(0.3, 4, 2), (0.3, 8, 2), (0.4, 4, 1), (0.4, 8, 1)]
    ]
    for s, max_t in [(2, 1), (4, 2), (6, 3), (8, 3), (10, 4)]:
        filters += [
            np.cos(np.pi * t * r / s) * np.exp(-(r**2) / (2 * s**2)) for t in range(1, max_t + 1)
        ]
    filters = [(f - f.mean()) / np.abs(f - f.mean()).sum() for f in filters]
    textures = [0.5 + 5 * correlate(luma, f, mode="nearest") for f in filters]
    bins = np.clip(
        16 * np.dstack([rgb, _convert_to_hsv(rgb)[..., :2], luma, *chroma, *textures]), 0, 15
    ).astype(int)
    stripes = np.arange(len(image))[:, None, None] * 6 // len(image)
    counts = np.bincount(
        ((stripes * 29 + np.arange(29)) * 16 + bins).ravel(), minlength=2784
    ).reshape(-1, 16)
    return (counts / counts.sum(axis=1, keepdims=True)).ravel()

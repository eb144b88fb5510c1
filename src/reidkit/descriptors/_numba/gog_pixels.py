"""GOG's sixteen pixel features: position, four gradient bins, and RGB, Lab, HSV and nRnG."""

import numpy as np

from reidkit._utils.jit import jit_internal
from reidkit.descriptors._numba.color import compute_hue_saturation

SHARED_FEATURE_COUNT = 5
FEATURE_COUNT = 16

_levels = np.arange(256) / 255
_SRGB_TO_LINEAR = np.where(_levels <= 0.04045, _levels / 12.92, ((_levels + 0.055) / 1.055) ** 2.4)
_TO_XYZ = np.array(  # sRGB, already divided by the white point
    [
        [0.433949981682423, 0.376209746382220, 0.189840271935357],
        [0.212672851405623, 0.715152155287818, 0.072174993306560],
        [0.017756578696701, 0.109467984792211, 0.872775436511088],
    ]
)

# Indexed by the absolute gray-level differences (parallel, perpendicular) to an orientation bin:
# the part of the gradient magnitude that is assigned to that bin.
_parallel, _perpendicular = np.ogrid[:220, :220]
_angles = np.arctan2(_parallel, _perpendicular) / (np.pi / 2)
_BIN_MAGNITUDES = (_angles * np.hypot(_parallel, _perpendicular) / 235).astype(np.float32)


@jit_internal
def _apply_lab_curve(t: float) -> float:
    """Return CIE's cube root, which is linear near 0. Unlike `np.cbrt`, this vectorizes."""
    root = np.sqrt(np.sqrt(np.float32(t)))
    estimate = np.float64(root * np.sqrt(np.sqrt(root)))  # t^(5/16)
    for _ in range(2):  # Halley's method
        cube = estimate * estimate * estimate
        estimate *= (cube + 2 * t) / (2 * cube + t)
    return estimate if t > (6 / 29) ** 3 else 841 / 108 * t + 4 / 29


@jit_internal
def _compute_gradient_features(image: np.ndarray, out: np.ndarray) -> None:
    height, width = image.shape[:2]
    gray = np.zeros((height + 2, width + 2), np.int32)  # zero padding, as in the authors' code
    for r in range(height):
        for c in range(width):
            luma = 299 * image[r, c, 0] + 587 * image[r, c, 1] + 114 * image[r, c, 2]
            gray[r + 1, c + 1] = np.uint32(219 * luma + 127500) // np.uint32(255000)
    for r in range(height):
        for c in range(width):
            dx, dy = gray[r + 1, c + 2] - gray[r + 1, c], gray[r, c + 1] - gray[r + 2, c + 1]
            horizontal, vertical = (
                _BIN_MAGNITUDES[abs(dx), abs(dy)],
                _BIN_MAGNITUDES[abs(dy), abs(dx)],
            )
            pixel = r * width + c
            out[0, pixel] = (r + 1) / height
            out[1, pixel] = vertical * np.float32(dy <= 0)
            out[2, pixel] = horizontal * np.float32(dx <= 0)
            out[3, pixel] = vertical * np.float32(dy > 0)
            out[4, pixel] = horizontal * np.float32(dx > 0)


@jit_internal
def _compute_lab_features(pixels: np.ndarray, out: np.ndarray) -> None:
    pixel_count = len(pixels)
    xyz = np.empty((3, pixel_count))
    for i in range(pixel_count):
        r, g, b = (
            _SRGB_TO_LINEAR[pixels[i, 0]],
            _SRGB_TO_LINEAR[pixels[i, 1]],
            _SRGB_TO_LINEAR[pixels[i, 2]],
        )
        for axis in range(3):
            xyz[axis, i] = _TO_XYZ[axis, 0] * r + _TO_XYZ[axis, 1] * g + _TO_XYZ[axis, 2] * b
    for axis in range(3):
        for i in range(pixel_count):
            xyz[axis, i] = _apply_lab_curve(xyz[axis, i])
    for i in range(pixel_count):
        out[0, i] = 1.16 * xyz[1, i] - 0.16
        out[1, i] = 5 * (xyz[0, i] - xyz[1, i]) + 0.5
        out[2, i] = 2 * (xyz[1, i] - xyz[2, i]) + 0.5


@jit_internal
def compute_pixel_features(image: np.ndarray, out: np.ndarray) -> None:
    """Fill `out`, of shape (FEATURE_COUNT, height * width)."""
    pixels = image.reshape(-1, 3)
    _compute_gradient_features(image, out)
    rgb, hsv, chromaticity = out[5:8], out[11:14], out[14:16]
    for i in range(len(pixels)):
        for channel in range(3):
            rgb[channel, i] = pixels[i, channel] * (1 / 255)
    _compute_lab_features(pixels, out[8:11])
    for i in range(len(pixels)):
        r, g, b = rgb[0, i], rgb[1, i], rgb[2, i]
        r_level, g_level, b_level = np.rint(255 * r), np.rint(255 * g), np.rint(255 * b)
        hsv[0, i], hsv[1, i] = compute_hue_saturation(r_level, g_level, b_level)
        hsv[2, i] = max(r, g, b)
    for i in range(len(pixels)):
        brightness = max(rgb[0, i] + rgb[1, i] + rgb[2, i], np.float32(1 / 255))
        chromaticity[0, i], chromaticity[1, i] = rgb[0, i] / brightness, rgb[1, i] / brightness

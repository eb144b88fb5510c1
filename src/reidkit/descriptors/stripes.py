"""The weights that pool a feature map into horizontal stripes."""

import numpy as np

from reidkit.descriptors.columns import BANDS, STRIPS

_COLUMN_SIGMA = 0.25  # as a fraction of the width


def make_column_weights(width: int) -> np.ndarray:
    """Return Gaussian weights of shape (width,) that peak at the centre, where the person is."""
    offsets = (np.arange(width, dtype=np.float32) + 0.5) / width - 0.5
    return np.exp(-0.5 * (offsets / _COLUMN_SIGMA) ** 2)


def make_stripe_matrix(height: int, stripe_count: int) -> np.ndarray:
    """Return the (stripe_count, height) matrix that averages the rows that each stripe overlaps."""
    stripes, rows = np.ogrid[:stripe_count, :height]
    overlaps = ((rows + 1) * stripe_count > stripes * height) & (
        rows * stripe_count < (stripes + 1) * height
    )
    return (overlaps / overlaps.sum(axis=1, keepdims=True)).astype(np.float32)


def make_overlapping_stripe_matrix(height: int) -> np.ndarray:
    """Return the (STRIPS, height) matrix that averages two adjacent bands, weighted by area."""
    stripes, rows = np.ogrid[:STRIPS, :height]
    tops = np.maximum(stripes / BANDS, rows / height)
    bottoms = np.minimum((stripes + 2) / BANDS, (rows + 1) / height)
    return (np.maximum(bottoms - tops, 0) * BANDS / 2).astype(np.float32)

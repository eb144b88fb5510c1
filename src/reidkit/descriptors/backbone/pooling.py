"""Foreground-weighted stripe pooling of feature maps, independent of the inference runtime."""

from typing import Protocol

import numpy as np
from scipy.special import expit

from reidkit.descriptors.columns import FeatureLayout, make_stripe_layout
from reidkit.descriptors.stripes import make_column_weights, make_stripe_matrix


class FeatureMapRuntime(Protocol):
    def compute_feature_maps(self, pixels: np.ndarray) -> list[np.ndarray]:
        """Return float32 maps of shape (n_images, height, width, channels), the deepest last."""


def _standardize(values: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    """Apply layer normalization without learned parameters."""
    centred = values - values.mean(axis, keepdims=True)
    return centred / np.sqrt(np.square(centred).mean(axis, keepdims=True) + 1e-5)


def _make_interpolation_matrix(source_size: int, target_size: int) -> np.ndarray:
    """Return the (target_size, source_size) matrix of linear resampling at pixel centres."""
    positions = (np.arange(target_size) + 0.5) * source_size / target_size - 0.5
    distances = np.abs(positions.clip(0, source_size - 1)[:, None] - np.arange(source_size))
    return np.maximum(1 - distances, 0).astype(np.float32)


def _estimate_foreground(feature_map: np.ndarray) -> np.ndarray:
    """Weight each cell by its centrality and by its similarity to the centre versus the sides."""
    column_weights = make_column_weights(feature_map.shape[2])
    contrast = np.einsum("nrcd,c->nd", feature_map, column_weights - column_weights.mean())
    similarity = np.einsum("nrcd,nd->nrc", feature_map, contrast)
    return column_weights * expit(2 * _standardize(similarity, axis=(1, 2)))


def pool_foreground_stripes(feature_maps: list[np.ndarray], stripe_count: int) -> list[np.ndarray]:
    """Return the weighted means of each map, with shape (n_images, stripe_count, channels)."""
    feature_maps = [_standardize(feature_map, axis=3) for feature_map in feature_maps]
    foreground = _estimate_foreground(feature_maps[-1])
    pooled_maps = []
    for feature_map in feature_maps:
        height, width = feature_map.shape[1:3]
        weights = (
            _make_interpolation_matrix(foreground.shape[1], height)
            @ foreground
            @ _make_interpolation_matrix(foreground.shape[2], width).T
        )
        stripes = make_stripe_matrix(height, stripe_count)
        row_sums = np.einsum("nrc,nrcd->nrd", weights, feature_map)
        pooled_maps.append(stripes @ row_sums / (stripes @ weights.sum(axis=2, keepdims=True)))
    return pooled_maps


class ForegroundPooling:
    """Descriptors of images of one `size`, pooled from the feature maps of `runtime`."""

    def __init__(
        self, runtime: FeatureMapRuntime, size: tuple[int, int], stripe_count: int
    ) -> None:
        self._runtime = runtime
        self._stripe_count = stripe_count
        feature_maps = runtime.compute_feature_maps(np.zeros((1, *size, 3), np.uint8))
        self.layout = FeatureLayout.join(
            [make_stripe_layout(stripe_count, feature_map.shape[3]) for feature_map in feature_maps]
        )

    def compute_descriptors(self, pixels: np.ndarray) -> np.ndarray:
        feature_maps = self._runtime.compute_feature_maps(pixels)
        pooled_maps = pool_foreground_stripes(feature_maps, self._stripe_count)
        return np.hstack([pooled.reshape(len(pixels), -1) for pooled in pooled_maps])

"""The interface of all descriptors."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from reidkit._utils.threads import limit_threads
from reidkit.datasets.images import as_image_sequence
from reidkit.datasets.samples import ImageSamples, as_samples
from reidkit.descriptors.columns import FeatureLayout
from reidkit.descriptors.feature_union import FeatureExtractor

_MAX_SIDE = 1024


def validate_size(size: Any, min_side: int) -> tuple[int, int]:
    is_pair = np.shape(size) == (2,) and all(isinstance(side, Integral) for side in size)
    if not is_pair or min(size) < min_side or max(size) > _MAX_SIDE:
        raise ValueError(
            f"size must be (height, width), each from {min_side} to {_MAX_SIDE}, got {size!r}"
        )
    return int(size[0]), int(size[1])


class Descriptor(TransformerMixin, BaseEstimator):
    """A transformer from images to feature rows.

    A subclass implements `get_layout` and `_compute_descriptors`. `fit` and `transform` take
    images, or the raw rows that `extract` made of them.
    """

    fusion_weight = 1.0  # the initial value in the search for its weight among other descriptors
    mean_: np.ndarray
    normalize: bool
    n_jobs: int | None
    size: Any

    def get_layout(self) -> FeatureLayout:
        """Return the meaning of each output column."""
        raise NotImplementedError

    def get_input_size(self) -> tuple[int, int] | None:
        """Return the (height, width) of its input, or None if it takes paths instead of pixels."""
        return None if self.size is None else (self.size[0], self.size[1])

    def get_weights_digest(self) -> str | None:
        """Return a digest of the pretrained weights that determine its output, if it has any."""
        return None

    def _compute_descriptors(self, pixels: np.ndarray, out: np.ndarray) -> None:
        """Fill `out` from a contiguous uint8 batch of shape (n_images, *size, 3)."""
        raise NotImplementedError

    def extract(self, images: Any) -> np.ndarray:
        """Compute the raw descriptors.

        Parameters
        ----------
        images : uint8 array of shape (n_images, height, width, 3), or sequence
            RGB images; a sequence holds arrays, PIL images or paths.

        Returns
        -------
        raw_features : float32 ndarray of shape (n_images, n_features)
        """
        with limit_threads(self.n_jobs):
            samples = ImageSamples.from_source(as_image_sequence(images))
            return FeatureExtractor([self]).extract(samples)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Compute the mean descriptor.

        Parameters
        ----------
        X : images, or array-like of shape (n_samples, n_features)
            Images, or the raw rows that `extract` made of them.
        y : ignored

        Returns
        -------
        self
        """
        with limit_threads(self.n_jobs):
            extractor = FeatureExtractor([self])
            extractor.fit(extractor.extract(as_samples(X)))
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Compute the descriptors, centred and with unit-length blocks if `normalize` is set.

        Parameters
        ----------
        X : images, or array-like of shape (n_samples, n_features)
            Images, or the raw rows that `extract` made of them.

        Returns
        -------
        features : float32 ndarray of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        with limit_threads(self.n_jobs):
            return FeatureExtractor([self]).transform(as_samples(X))

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Equivalent to `fit(X).transform(X)`, with one extraction."""
        with limit_threads(self.n_jobs):
            return FeatureExtractor([self]).fit_transform(as_samples(X))

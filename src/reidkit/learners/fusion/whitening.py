"""Whitening of a ready-made embedding by its within-identity covariance.

Unlike a Fisher projection, which has fewer dimensions than there are identities, it keeps every
direction of the embedding.
"""

from dataclasses import dataclass

import numpy as np

from reidkit._utils.linalg import compute_principal_axes
from reidkit._utils.pairwise import compute_products
from reidkit.learners.cameras import CameraCentring
from reidkit.learners.embedders import ChainedEmbedder, Embedder, RowNormalizer
from reidkit.learners.labels import TrainingLabels


@dataclass(frozen=True, eq=False)
class WhiteningEmbedder:
    """Subtracts `mean`, and multiplies the component along each of `axes` by its gain."""

    mean: np.ndarray
    axes: np.ndarray  # (n_axes, n_features), orthonormal
    gains: np.ndarray  # (n_axes,)

    def __call__(self, X: np.ndarray, cameras: np.ndarray | None = None) -> np.ndarray:
        centred = X - self.mean
        corrections = compute_products(centred, self.axes) * (self.gains - 1)
        return centred + compute_products(corrections, self.axes.T)


@dataclass(frozen=True, eq=False)
class EmbeddingStatistics:
    """The camera offsets, mean and within-identity covariance C of an embedding."""

    centring: CameraCentring
    mean: np.ndarray
    axes: np.ndarray  # the eigenvectors of C
    eigenvalues: np.ndarray  # scaled to a mean of 1 over all directions

    @classmethod
    def estimate(
        cls, X: np.ndarray, labels: TrainingLabels, centre_cameras: bool
    ) -> "EmbeddingStatistics":
        centring = CameraCentring.estimate(X, labels.camera_names if centre_cameras else None)
        X, indicators = centring(X, labels.camera_names), labels.make_indicator_matrix()
        residuals = (X - indicators.T @ (indicators @ X)).astype(X.dtype)
        is_repeated = labels.samples_per_identity[labels.ids] > 1
        _, axes, variances = compute_principal_axes(residuals[is_repeated | ~is_repeated.any()])
        # Duplicate samples leave only rounding errors, which must not be scaled up to a covariance.
        noise_floor = np.finfo(X.dtype).eps * float(X.var(axis=0).sum()) + 1e-25
        eigenvalues = variances * X.shape[1] / max(variances.sum(), noise_floor)
        return cls(centring, X.mean(axis=0), axes, eigenvalues)

    def make_whitener(self, shrinkage: float, normalize: bool) -> Embedder:
        """Return the centring, the product with (I + C / shrinkage)^-1/2, and any normalization."""
        gains = ((1 + self.eigenvalues / shrinkage) ** -0.5).astype(self.axes.dtype)
        steps: list[Embedder] = [self.centring, WhiteningEmbedder(self.mean, self.axes, gains)]
        return ChainedEmbedder([*steps, RowNormalizer()] if normalize else steps)

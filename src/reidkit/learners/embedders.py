"""Fitted maps from features to embeddings."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from reidkit._utils.pairwise import compute_products, normalize_rows


class Embedder(Protocol):
    """A fitted map. Implementations are frozen dataclasses, which model files store."""

    def __call__(self, X: np.ndarray, cameras: np.ndarray | None = None) -> np.ndarray:
        """Map X, of shape (n_samples, n_features), to a matrix with one embedding per row."""


@dataclass(frozen=True, eq=False)
class LinearEmbedder:
    mean: np.ndarray  # (n_features,)
    projection: np.ndarray  # (n_components, n_features)

    def __call__(self, X: np.ndarray, cameras: np.ndarray | None = None) -> np.ndarray:
        return compute_products(X - self.mean, self.projection)


@dataclass(frozen=True, eq=False)
class Identity:
    def __call__(self, X: np.ndarray, cameras: np.ndarray | None = None) -> np.ndarray:
        return X


@dataclass(frozen=True, eq=False)
class ColumnSelector:
    columns: slice

    def __call__(self, X: np.ndarray, cameras: np.ndarray | None = None) -> np.ndarray:
        return X[:, self.columns]


@dataclass(frozen=True, eq=False)
class RowNormalizer:
    """Scales each row to unit length."""

    def __call__(self, X: np.ndarray, cameras: np.ndarray | None = None) -> np.ndarray:
        return normalize_rows(X)


@dataclass(frozen=True, eq=False)
class ChainedEmbedder:
    """Applies `steps` in order."""

    steps: list[Embedder]

    def __call__(self, X: np.ndarray, cameras: np.ndarray | None = None) -> np.ndarray:
        for step in self.steps:
            X = step(X, cameras)
        return X


@dataclass(frozen=True, eq=False)
class ConcatenatedEmbedder:
    """Concatenates the outputs of `branches`, each multiplied by its entry of `scales`."""

    branches: list[Embedder]
    scales: list[float]

    def __call__(self, X: np.ndarray, cameras: np.ndarray | None = None) -> np.ndarray:
        scaled_branches = zip(self.branches, self.scales, strict=True)
        return np.hstack([scale * branch(X, cameras) for branch, scale in scaled_branches])


def make_cosine_embedder(column_ranges: list[slice]) -> ConcatenatedEmbedder:
    """Return the embedder whose squared distance is the mean of 2 - 2 cos over `column_ranges`."""
    return ConcatenatedEmbedder(
        [ChainedEmbedder([ColumnSelector(columns), RowNormalizer()]) for columns in column_ranges],
        [len(column_ranges) ** -0.5] * len(column_ranges),
    )

"""The samples that a kernel model is fitted on."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from reidkit._utils.chunking import make_batch_slices
from reidkit._utils.memmap import release_mapped_pages
from reidkit._utils.threads import map_in_threads
from reidkit.learners.embedders import Embedder
from reidkit.learners.kernel.embedder import KernelBasis, PairwiseLookup
from reidkit.learners.labels import TrainingLabels
from reidkit.learners.selection.folds import SELECTION_SAMPLES

_READ_BATCH_SIZE = 128


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The rows `row_indices` of X, which are read and transformed on demand."""

    X: Any
    row_indices: np.ndarray
    labels: TrainingLabels  # of those rows
    kernel_name: str = "rbf"
    feature_blocks: list[slice] = field(default_factory=lambda: [slice(None)])
    feature_transform: Embedder | None = None

    @classmethod
    def from_matrix(cls, X: np.ndarray, labels: TrainingLabels, **fields: Any) -> "TrainingSet":
        return cls(X, np.arange(len(X)), labels, **fields)

    def __len__(self) -> int:
        return len(self.row_indices)

    def __getitem__(self, indices: np.ndarray) -> "TrainingSet":
        if np.array_equal(self.row_indices[indices], self.row_indices):
            return self  # keeps the cached properties
        return replace(self, row_indices=self.row_indices[indices], labels=self.labels[indices])

    @cached_property
    def n_features(self) -> int:
        transform = self.feature_transform
        return self.X.shape[1] if transform is None else transform(self.X[:1]).shape[1]

    @cached_property
    def basis(self) -> KernelBasis:
        return self.make_basis(slice(None))

    @cached_property
    def get_pairwise(self) -> PairwiseLookup:
        """The kernel's pairwise function between all samples."""
        return self.basis.compute_pairwise(self.basis.vectors)

    def make_basis(self, indices: np.ndarray | slice) -> KernelBasis:
        return KernelBasis(self.kernel_name, self.read_features(indices), self.feature_blocks)

    def draw_selection_subsample(self, rng: np.random.RandomState) -> "TrainingSet":
        return self[self.labels.draw_subsample(SELECTION_SAMPLES, rng)]

    def read_features(self, indices: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return a new matrix with the transformed samples `indices`."""
        row_indices, cameras = self.row_indices[indices], self.labels.get_camera_names(indices)
        out = np.empty((len(row_indices), self.n_features), self.X.dtype)

        def read_batch(batch: slice) -> None:
            if self.feature_transform is None:  # mode="raise" would buffer the output
                self.X.take(row_indices[batch], axis=0, out=out[batch], mode="clip")
            else:
                batch_cameras = None if cameras is None else cameras[batch]
                out[batch] = self.feature_transform(self.X[row_indices[batch]], batch_cameras)
            release_mapped_pages(self.X)

        map_in_threads(read_batch, make_batch_slices(len(row_indices), _READ_BATCH_SIZE))
        return out

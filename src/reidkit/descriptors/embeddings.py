"""Precomputed embeddings as a descriptor."""

import os
from dataclasses import replace
from functools import lru_cache
from pathlib import Path, PurePosixPath

import numpy as np

from reidkit.datasets.feature_files import read_features
from reidkit.datasets.files import make_absolute_path
from reidkit.datasets.images import is_path
from reidkit.descriptors.base import Descriptor
from reidkit.descriptors.columns import FeatureLayout


@lru_cache(maxsize=4)
def _read_table(path: Path, _mtime_ns: int) -> tuple[np.ndarray, dict[tuple[str, ...], int]]:
    data = read_features(path, unlabelled=True)
    if data.paths is None or data.features is None:
        raise ValueError(f"{path} must contain an array 'paths' with the image path of each row")
    row_indices = {
        PurePosixPath(name.replace("\\", "/")).parts: i for i, name in enumerate(data.paths)
    }
    if len(row_indices) < len(data):
        raise ValueError(f"{path} has duplicate entries in 'paths'")
    return data.features, row_indices


class Embeddings(Descriptor):
    """Precomputed embeddings, looked up by image path.

    The file is read on demand and is not saved with a model, so it must also contain the images
    that are searched later.

    Parameters
    ----------
    path : str or path-like
        An .npz file with the arrays `features`, of shape (n_images, n_features), and `paths`, of
        shape (n_images,). Each entry of `paths` is an image's absolute path or a suffix of it.
    normalize : bool, default=False
        Whether `transform` subtracts the training mean and scales each row to unit L2 norm.
    n_jobs : int, default=None
        The number of threads. None uses all available cores; negative values count back from that.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        The mean raw descriptor of the training images.
    """

    size = None

    def __init__(
        self, path: str | os.PathLike[str], *, normalize: bool = False, n_jobs: int | None = None
    ) -> None:
        self.path = path
        self.normalize = normalize
        self.n_jobs = n_jobs

    def _get_table(self) -> tuple[np.ndarray, dict[tuple[str, ...], int]]:
        path = make_absolute_path(self.path)
        return _read_table(path, path.stat().st_mtime_ns)

    def get_layout(self) -> FeatureLayout:
        layout = FeatureLayout.from_positions(np.full(self._get_table()[0].shape[1], np.nan))
        return layout if self.normalize else replace(layout, blocks=[], embeddings=layout.blocks)

    def _compute_descriptors(self, pixels: np.ndarray, out: np.ndarray) -> None:
        features, row_indices = self._get_table()
        for row, image in zip(out, pixels, strict=True):
            if not is_path(image):
                raise ValueError(f"images must be given as paths to be looked up in {self.path}")
            parts = make_absolute_path(image).parts
            suffixes = [parts[i:] for i in range(len(parts)) if parts[i:] in row_indices]
            if not suffixes:
                raise ValueError(f"{self.path} has no row for {image}")
            row[:] = features[row_indices[suffixes[0]]]

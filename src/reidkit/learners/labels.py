"""The identity and camera of each training sample."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from sklearn.utils import _safe_indexing

from reidkit._utils.chunking import take_rows
from reidkit._utils.labels import as_labels, encode_labels, get_junk_mask, get_known_cameras
from reidkit.datasets.tracks import encode_tracks

_MIN_SUBSAMPLE_IDENTITIES = 100


def drop_junk_samples(sample_count: int, y: ArrayLike | None, *columns: Any) -> tuple[Any, ...]:
    """Return `y` and the other per-sample arguments of `fit`, without the samples of id -1."""
    if y is None or not (is_junk := get_junk_mask(as_labels(y, sample_count, "y"))).any():
        return y, *columns
    return take_samples(np.flatnonzero(~is_junk), sample_count, y, *columns)


def take_samples(indices: np.ndarray, sample_count: int, *columns: Any) -> tuple[Any, ...]:
    """Return the entries `indices` of each per-sample argument of `fit`. None stays None."""

    def select_rows(values: Any) -> Any:
        if len(values) != sample_count:  # a 1 x N array of labels, or else an error
            return as_labels(values, sample_count, "each per-sample argument")[indices]
        if isinstance(values, np.ndarray) and values.ndim == 2:
            return take_rows(values, indices)
        return _safe_indexing(values, indices)

    return tuple(None if values is None else select_rows(values) for values in columns)


@dataclass(frozen=True, eq=False)
class TrainingLabels:
    """`ids` are consecutive codes from 0. `camera_names` is "" where a camera is unknown.

    A sample without a given identity has a code of its own. Subsets keep only those two fields.
    """

    ids: np.ndarray
    camera_names: np.ndarray | None = None
    tracks: np.ndarray | None = None  # consecutive codes of (camera, track id)
    unlabelled_mask: np.ndarray | None = None  # None if every sample has a given identity

    @classmethod
    def from_inputs(
        cls,
        y: ArrayLike | None,
        cameras: ArrayLike | None,
        sample_count: int,
        tracks: ArrayLike | None = None,
    ) -> "TrainingLabels":
        """Encode the arguments of `fit`."""
        ids = np.full(sample_count, "") if y is None else as_labels(y, sample_count, "y")
        camera_names = get_known_cameras(cameras, sample_count)
        if tracks is not None:
            tracks = encode_tracks(as_labels(tracks, sample_count, "tracks"), camera_names)
        unlabelled_mask = ids == "" if ids.dtype.kind == "U" else None
        return cls(encode_labels(ids), camera_names, tracks, unlabelled_mask)

    @property
    def is_labelled(self) -> np.ndarray:
        return np.ones(len(self), bool) if self.unlabelled_mask is None else ~self.unlabelled_mask

    @property
    def needs_linking(self) -> bool:
        """Whether there are unlabelled tracks, or cameras and no identities at all."""
        if self.tracks is not None:
            return not self.is_labelled.all()
        return self.camera_names is not None and not self.is_labelled.any()

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, sample_indices: np.ndarray) -> "TrainingLabels":
        return TrainingLabels(
            encode_labels(self.ids[sample_indices]), self.get_camera_names(sample_indices)
        )

    def get_camera_names(self, sample_indices: np.ndarray | slice) -> np.ndarray | None:
        return None if self.camera_names is None else self.camera_names[sample_indices]

    def require_pairs(self) -> None:
        """Raise ValueError unless there is at least one genuine pair and one impostor pair."""
        if self.identity_count < 2:
            raise ValueError(
                f"y must contain at least 2 identities, got {self.identity_count} class "
                f"in {len(self)} samples"
            )
        if self.samples_per_identity.max() < 2:
            raise ValueError(
                f"y must contain an identity with at least 2 samples, got {len(self)} distinct ids"
            )

    @cached_property
    def samples_per_identity(self) -> np.ndarray:
        return np.bincount(self.ids)

    @property
    def identity_count(self) -> int:
        return len(self.samples_per_identity)

    @cached_property
    def views(self) -> np.ndarray:
        """A code for each sample. Only pairs from different views are scored.

        A view is a camera. If cameras are unknown, or fewer than half of the repeated identities
        appear in two, each sample is its own view.
        """
        if self.camera_names is not None:
            cameras = encode_labels(self.camera_names)
            multi_camera_count = (self._count_groups_per_identity(cameras) > 1).sum()
            if 2 * multi_camera_count >= (self.samples_per_identity > 1).sum():
                return cameras
        return np.arange(len(self))

    @cached_property
    def multi_view_identities(self) -> np.ndarray:
        return np.flatnonzero(self._count_groups_per_identity(self.views) > 1)

    def _count_groups_per_identity(self, groups: np.ndarray) -> np.ndarray:
        return np.bincount(np.unique(self.ids * len(self) + groups) // len(self))

    def make_indicator_matrix(self) -> csr_array:
        """Return Y^T, of shape (identity_count, n_samples), with unit-length rows."""
        values = self.samples_per_identity[self.ids] ** -0.5
        return csr_array((values, (self.ids, np.arange(len(self)))))

    def get_sample_indices(self, identities: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(self.ids, identities))

    def draw_subsample(self, max_samples: int, rng: np.random.RandomState) -> np.ndarray:
        """Return the sample indices of random identities, preferring multi-view ones."""
        if len(self) <= max_samples:
            return np.arange(len(self))
        # Cap the samples of each identity, so that frequent identities leave room for others.
        sizes = self.samples_per_identity
        size_cap = max(max_samples // min(self.identity_count, _MIN_SUBSAMPLE_IDENTITIES), 2)
        order = rng.permutation(len(self))
        order = order[np.argsort(self.ids[order], kind="stable")]
        index_within_identity = np.arange(len(self)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        candidates = order[index_within_identity < size_cap]
        priority = rng.permutation(self.identity_count)
        priority[self.multi_view_identities] -= self.identity_count
        by_priority = np.argsort(priority[self.ids[candidates]], kind="stable")
        return np.sort(candidates[by_priority][:max_samples])

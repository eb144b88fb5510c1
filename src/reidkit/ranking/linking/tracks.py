"""The input of linking: the mean embedding, the camera and the time range of each track."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class TrackSet:
    embeddings: np.ndarray  # (n_tracks, n_dimensions)
    cameras: np.ndarray  # consecutive codes from 0
    start_times: np.ndarray  # NaN if unknown
    end_times: np.ndarray

    def __len__(self) -> int:
        return len(self.cameras)

    def __getitem__(self, indices: np.ndarray) -> Self:
        return type(self)(*(values[indices] for values in vars(self).values()))

    def find_conflicts(
        self, clusters: np.ndarray, first: np.ndarray, second: np.ndarray
    ) -> np.ndarray:
        """Return whether clusters `first[i]` and `second[i]` overlap in time in any camera.

        `clusters` has the cluster of each track. A time range includes both of its ends.
        """
        timed_tracks = np.flatnonzero(~np.isnan(self.start_times))
        timed_tracks = timed_tracks[np.argsort(clusters[timed_tracks])]
        sorted_clusters, requested = clusters[timed_tracks], np.concatenate([first, second])
        stops = np.searchsorted(sorted_clusters, requested, "right")
        sizes = stops - np.searchsorted(sorted_clusters, requested)
        members = timed_tracks[np.arange(sizes.sum()) + np.repeat(stops - sizes.cumsum(), sizes)]
        pair_indices = np.repeat(np.tile(np.arange(len(first)), 2), sizes)

        # If any two ranges overlap, so do two that are adjacent in the order of start times.
        groups = pair_indices * len(self) + self.cameras[members]
        order = np.lexsort((self.start_times[members], groups))
        members, groups = members[order], groups[order]
        is_overlap = self.start_times[members[1:]] <= self.end_times[members[:-1]]
        is_overlap &= groups[1:] == groups[:-1]
        return np.bincount(groups[1:][is_overlap] // len(self), minlength=len(first)) > 0

"""The choice of the samples that a `ReIdentifier` trains on, before any is extracted."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from reidkit._utils.labels import as_labels, get_junk_mask, get_known_cameras
from reidkit.datasets.timestamps import as_timestamps
from reidkit.datasets.tracks import encode_tracks, select_track_samples

_MAX_TRACK_SAMPLES = 8  # further frames of a track are near-duplicates of these
_MIN_UNLABELLED_FRACTION = 0.2  # below it, cross-validation gains more than links would


def select_training_samples(
    sample_count: int,
    y: ArrayLike | None,
    cameras: ArrayLike | None,
    tracks: ArrayLike | None,
    timestamps: Any,
    can_link_tracks: bool,
) -> np.ndarray:
    """Return the indices left without junk, surplus frames, and unlabelled tracks of no use."""
    ids = np.full(sample_count, "") if y is None else as_labels(y, sample_count, "y")
    indices = np.flatnonzero(~get_junk_mask(ids))
    if tracks is None or len(indices) == 0:
        return indices
    codes = encode_tracks(
        as_labels(tracks, sample_count, "tracks"), get_known_cameras(cameras, sample_count)
    )
    times = None if timestamps is None else as_timestamps(timestamps, sample_count)[indices]
    # Grouping by identity too keeps a track's labelled frames, however few they are.
    indices = indices[select_track_samples(codes[indices], ids[indices], _MAX_TRACK_SAMPLES, times)]
    is_labelled = ids[indices].astype(str) != ""
    uses_unlabelled = can_link_tracks and 1 - is_labelled.mean() >= _MIN_UNLABELLED_FRACTION
    return indices if uses_unlabelled or not is_labelled.any() else indices[is_labelled]

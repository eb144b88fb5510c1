"""Grouping and subsampling by track, which is the pair (camera, track id)."""

import numpy as np

from reidkit._utils.labels import encode_labels


def encode_tracks(tracks: np.ndarray, cameras: np.ndarray | None = None) -> np.ndarray:
    """Return a code from 0 for each (camera, track id), in order of first occurrence.

    Each sample whose track id is "" gets a unique code. Unknown cameras count as one camera.
    """
    codes = encode_labels(tracks)
    if cameras is None:
        return codes
    return encode_labels(np.unique(cameras, return_inverse=True)[1] * len(codes) + codes)


def count_tracks(tracks: np.ndarray, cameras: np.ndarray | None = None) -> int:
    return len(np.unique(encode_tracks(tracks, cameras)[tracks.astype(str) != ""]))


def select_track_samples(
    tracks: np.ndarray,
    cameras: np.ndarray | None,
    max_samples: int,
    timestamps: np.ndarray | None = None,
) -> np.ndarray:
    """Return the sorted indices of at most `max_samples` evenly spaced samples of each track.

    A track's samples are ordered by `timestamps`, and otherwise by index. The first and the last
    are included, unless `max_samples` is 1, which selects the middle one.
    """
    if max_samples < 1:
        raise ValueError(f"max_samples must be at least 1, got {max_samples}")
    codes = encode_tracks(tracks, cameras)
    order = np.lexsort((codes,) if timestamps is None else (timestamps, codes))
    sizes = np.bincount(codes)
    counts = np.minimum(sizes, max_samples)
    track_indices = np.repeat(np.arange(len(sizes)), counts)
    steps = np.arange(counts.sum()) - (counts.cumsum() - counts)[track_indices]
    fractions = steps / np.maximum(counts - 1, 1)[track_indices] if max_samples > 1 else 0.5
    offsets = np.rint(fractions * (sizes - 1)[track_indices]).astype(int)
    return np.sort(order[(sizes.cumsum() - sizes)[track_indices] + offsets])

"""Linking the tracks of samples, which are embedded on demand."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from reidkit._utils.chunking import make_batch_slices
from reidkit._utils.labels import as_labels
from reidkit.datasets.timestamps import as_timestamps
from reidkit.datasets.tracks import encode_tracks, select_track_samples
from reidkit.ranking.aggregation import average_rows
from reidkit.ranking.linking.identities import assign_identities
from reidkit.ranking.linking.tracks import TrackSet
from reidkit.ranking.metrics import Metric

_MAX_TRACK_SAMPLES = 16
_BATCH_TRACKS = 1024

# From the indices of samples, and their cameras if known, to their embeddings.
EmbedFunction = Callable[[np.ndarray, np.ndarray | None], np.ndarray]


def link_samples(
    embed: EmbedFunction,
    metric: Metric,
    sample_count: int,
    tracks: ArrayLike,
    cameras: ArrayLike | None,
    timestamps: ArrayLike | None,
) -> np.ndarray:
    """Return the identity of each sample, counting from 0 in order of first occurrence."""
    cameras = None if cameras is None else as_labels(cameras, sample_count, "cameras")
    codes = encode_tracks(as_labels(tracks, sample_count, "tracks"), cameras)
    seconds = np.full(sample_count, np.nan)
    if timestamps is not None:
        seconds = as_timestamps(timestamps, sample_count)
    if sample_count == 0:
        return codes

    track_count = codes.max() + 1
    track_cameras = np.zeros(track_count, int)
    if cameras is not None:
        track_cameras[codes] = np.unique(cameras, return_inverse=True)[1]
    start_times, end_times = np.full((2, track_count), np.nan)
    np.fmin.at(start_times, codes, seconds)
    np.fmax.at(end_times, codes, seconds)

    selected_indices = select_track_samples(codes, None, _MAX_TRACK_SAMPLES, seconds)
    selected_codes = codes[selected_indices]
    for batch in make_batch_slices(track_count, _BATCH_TRACKS):
        indices = selected_indices[(batch.start <= selected_codes) & (selected_codes < batch.stop)]
        embeddings = embed(indices, None if cameras is None else cameras[indices])
        if batch.start == 0:
            means = np.empty((track_count, embeddings.shape[1]), embeddings.dtype)
        means[batch] = average_rows(embeddings, codes[indices] - batch.start)
    return assign_identities(TrackSet(means, track_cameras, start_times, end_times), metric)[codes]

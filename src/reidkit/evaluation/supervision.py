"""The labels that a trial's training may see."""

from typing import NamedTuple

import numpy as np

from reidkit.datasets.dataset import Dataset
from reidkit.datasets.tracks import encode_tracks
from reidkit.learners.labels import take_samples

SUPERVISION_LEVELS = ("identities", "tracks", "none")


class TrainingInputs(NamedTuple):
    """Indices into a data set, and the visible labels of those samples."""

    indices: np.ndarray
    ids: np.ndarray | None
    cameras: np.ndarray | None
    tracks: np.ndarray | None
    timestamps: np.ndarray | None


def hide_labels(
    data: Dataset, indices: np.ndarray, supervision: str, rng: np.random.Generator
) -> TrainingInputs:
    """Return the samples `indices` with only the labels that `supervision` allows.

    Where identities are hidden, the samples are shuffled and the tracks are renumbered, since the
    order and the track ids of a public data set follow its identities.
    """
    if supervision not in SUPERVISION_LEVELS:
        raise ValueError(f"supervision must be one of {SUPERVISION_LEVELS}, got {supervision!r}")
    if supervision != "identities":
        indices = rng.permutation(indices)
    ids, cameras, tracks, timestamps = take_samples(
        indices, len(data), data.ids, data.cameras, data.tracks, data.timestamps
    )
    if supervision == "identities":
        return TrainingInputs(indices, ids, cameras, tracks, timestamps)
    if supervision == "none":
        return TrainingInputs(indices, None, cameras, None, None)
    # Codes follow the order of first occurrence, which is now random.
    return TrainingInputs(
        indices,
        None,
        cameras,
        encode_tracks(ids if tracks is None else tracks, cameras),
        timestamps,
    )

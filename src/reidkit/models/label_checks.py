"""Detection of track ids that were given as identities."""

import numpy as np

from reidkit._utils.chunking import take_rows
from reidkit._utils.pairwise import compute_squared_distances, normalize_rows
from reidkit.datasets.tracks import encode_tracks, select_track_samples
from reidkit.learners.labels import TrainingLabels

_MAX_IDENTITIES = 100
_SAMPLES_PER_VIEW = 2
_MIN_COMPARISONS = 8
_MAX_TRACK_PERCENTILE = 0.15  # of a genuine distance among impostors; 0.5 is chance
_MIN_UNRELATED_PERCENTILE = 0.35


def require_ids_across_cameras(features: np.ndarray, labels: TrainingLabels) -> None:
    """Raise ValueError if an id's samples are alike in one camera, but unrelated across cameras."""
    if labels.camera_names is None:
        return
    views = encode_tracks(labels.ids, labels.camera_names)
    if np.bincount(views).max() < _SAMPLES_PER_VIEW:
        return
    identities = labels.multi_view_identities[:_MAX_IDENTITIES]
    indices = select_track_samples(labels.ids, labels.camera_names, _SAMPLES_PER_VIEW)
    indices = indices[np.isin(labels.ids[indices], identities)][: 8 * _MAX_IDENTITIES]
    if len(indices) == 0:
        return
    ids, cameras = labels.ids[indices], labels.camera_names[indices]
    rows = take_rows(features, indices)
    for camera in np.unique(cameras):
        rows[cameras == camera] -= rows[cameras == camera].mean(axis=0)
    rows = normalize_rows(rows, out=rows)
    within, across = _compute_genuine_percentiles(
        compute_squared_distances(rows, rows), ids, cameras
    )
    if min(len(within), len(across)) < _MIN_COMPARISONS or within.mean() > _MAX_TRACK_PERCENTILE:
        return
    standard_error = (12 * len(across)) ** -0.5  # of the mean of uniform percentiles
    if across.mean() > max(0.5 - 2.5 * standard_error, _MIN_UNRELATED_PERCENTILE):
        raise ValueError(
            f"the {len(across)} ids that were compared across cameras match no better than chance, "
            "so they look like a tracker's ids, which hold only within a camera. Use "
            "--layout camera/track/image, or in Python pass them as tracks= instead of y"
        )


def _compute_genuine_percentiles(
    distances: np.ndarray, ids: np.ndarray, cameras: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each identity's mean share of closer impostors, within cameras and across them."""
    is_genuine, is_same_camera = ids[:, None] == ids, cameras[:, None] == cameras
    rows, columns = np.nonzero(is_genuine & ~np.eye(len(ids), dtype=bool))
    is_impostor = ~is_genuine[rows] & is_same_camera[columns]
    is_closer = is_impostor & (distances[rows] < distances[rows, columns][:, None])
    percentiles = (is_closer.sum(axis=1) + 0.5) / (is_impostor.sum(axis=1) + 1)
    is_within = is_same_camera[rows, columns]

    def average_by_identity(mask: np.ndarray) -> np.ndarray:
        codes = np.unique(ids[rows[mask]], return_inverse=True)[1]
        return np.bincount(codes, percentiles[mask]) / np.bincount(codes)

    return average_by_identity(is_within), average_by_identity(~is_within)

"""Links between the tracks of different cameras, at a controlled false discovery rate.

Mutual nearest neighbors exist whether or not anybody crosses cameras. Those within a camera are
impostor pairs, so their scores are the null distribution that the others are tested against.
"""

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from reidkit._utils.labels import encode_labels
from reidkit.ranking.search import top_k

_FALSE_DISCOVERY_RATE = 0.3
_MIN_LINKS = 15  # fewer are likely to be chance discoveries
_HUB_NEIGHBORS = 10


def find_mutual_neighbors(
    embeddings: np.ndarray, cameras: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mutual nearest neighbors within and between cameras, and their scores.

    `cameras` are codes from 0. A score is the mean distance from each of the two to its nearest
    rows in the other's camera, minus their own distance, so that a hub scores low.
    """
    row_count, camera_count = len(embeddings), cameras.max() + 1
    nearest = np.full((row_count, camera_count), -1)
    margins = np.zeros((row_count, camera_count), np.float32)
    for camera in range(camera_count):
        members = np.flatnonzero(cameras == camera)
        distances, indices = top_k(embeddings, embeddings[members], _HUB_NEIGHBORS + 1)
        is_other = members[indices] != np.arange(row_count)[:, None]
        is_counted = is_other & (is_other.cumsum(axis=1) <= _HUB_NEIGHBORS)
        rows = np.flatnonzero(is_counted.any(axis=1))
        first = is_counted[rows].argmax(axis=1)
        nearest[rows, camera] = members[indices[rows, first]]
        mean_distances = distances[rows].mean(axis=1, where=is_counted[rows])
        margins[rows, camera] = mean_distances - distances[rows, first]
    left, right_cameras = np.nonzero(nearest > np.arange(row_count)[:, None])
    right = nearest[left, right_cameras]
    scores = margins[left, right_cameras] + margins[right, cameras[left]]
    is_mutual = nearest[right, cameras[left]] == left
    return np.column_stack([left, right])[is_mutual], scores[is_mutual]


def select_links(embeddings: np.ndarray, cameras: np.ndarray) -> np.ndarray:
    """Return the accepted pairs of tracks, of shape (n_links, 2), the most certain first."""
    pairs, scores = find_mutual_neighbors(embeddings, cameras)
    is_null = cameras[pairs[:, 0]] == cameras[pairs[:, 1]]
    order = np.argsort(-scores[~is_null], kind="stable")
    null_scores = np.sort(scores[is_null])
    exceeding_counts = len(null_scores) - np.searchsorted(null_scores, scores[~is_null][order])
    p_values = (1 + exceeding_counts) / (1 + len(null_scores))
    # The Benjamini-Hochberg procedure, with Storey's estimate of the number of impostor pairs.
    impostor_count = min(2 * (1 + (p_values > 0.5).sum()), len(order))
    is_significant = p_values * impostor_count <= _FALSE_DISCOVERY_RATE * np.arange(
        1, len(order) + 1
    )
    link_count = np.flatnonzero(is_significant).max(initial=-1) + 1
    return pairs[~is_null][order[: link_count if link_count >= _MIN_LINKS else 0]]


def merge_tracks(links: np.ndarray, cameras: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, int]:
    """Return a group for each track, and the number of `links` that were used.

    Tracks with the same non-negative `ids` start in one group. A link is skipped if it would join
    two given identities, or two tracks of one camera.
    """
    groups = DisjointSet(range(len(ids)))
    first_tracks: dict[int, int] = {}
    for track in np.flatnonzero(ids >= 0).tolist():
        groups.merge(first_tracks.setdefault(ids[track], track), track)
    link_count = 0
    for left, right in links.tolist():
        first, second = list(groups.subset(left)), list(groups.subset(right))
        are_both_given = ids[first].max() >= 0 and ids[second].max() >= 0
        if not are_both_given and set(cameras[first]).isdisjoint(cameras[second]):
            link_count += groups.merge(left, right)
    return encode_labels(np.array([groups[track] for track in range(len(ids))])), link_count

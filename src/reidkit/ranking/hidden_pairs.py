"""Separation of genuine pairs from impostor pairs, where no label tells them apart."""

import numpy as np
from scipy.special import expit

_TAIL_SHARE = 0.05  # of the pairs, among which genuine ones are looked for
_MIN_SAME_CAMERA_SHARE = 0.1  # of the pairs; fewer do not reach far enough into the tail
_MAX_CROSS_CAMERA_EXCESS = 2  # over the same-camera tail, that is still taken as impostors
_BIN_COUNT, _ITERATIONS = 64, 20
# In units of the impostors' mean depth. They keep the genuine component out of the impostor tail.
_MIN_GENUINE_DEPTH, _MIN_GENUINE_DEVIATION = 3.0, 2.0


def remove_hidden_pairs(scores: np.ndarray, is_same_camera: np.ndarray) -> tuple[np.ndarray, int]:
    """Return a vector of pairs' scores as if all were impostors, and the number that were not."""
    scores, hidden = scores.copy(), _find_excess_pairs(scores)
    scores[hidden] = scores.mean()
    # One identity's tracks are mostly in different cameras, so those within one bound the tail.
    same, cross = scores[is_same_camera], np.flatnonzero(~is_same_camera)
    if len(cross) and len(same) >= _MIN_SAME_CAMERA_SHARE * len(scores):
        tail = cross[_find_tail(scores[cross])[0]]
        ranks = (np.arange(len(tail)) + 0.5) * len(same) / len(cross) / _MAX_CROSS_CAMERA_EXCESS
        scores[tail] = np.maximum(scores[tail], np.sort(same)[ranks.astype(int)])
    return scores, len(hidden)


def _find_tail(scores: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the indices of the lowest scores, in ascending order, and the cutoff above them."""
    rank = int(_TAIL_SHARE * len(scores))
    cutoff = np.partition(scores, rank)[rank]
    indices = np.flatnonzero(scores < cutoff)
    return indices[np.argsort(scores[indices], kind="stable")], cutoff


def _find_excess_pairs(scores: np.ndarray) -> np.ndarray:
    """Return the indices of the lowest `scores` that are in excess of an exponential tail.

    At each score, only the estimated share of genuine pairs is returned, so that the remaining
    pairs still have the impostors' tail.
    """
    indices, cutoff = _find_tail(scores)
    if len(indices) == 0:
        return indices
    depths = cutoff - scores[indices]
    counts, edges = np.histogram(depths, _BIN_COUNT, (0, depths[0]))
    bin_depths = (edges[:-1] + edges[1:]) / 2
    genuine_shares = _fit_mixture(bin_depths, counts, np.median(depths) / np.log(2))
    genuine_counts = np.rint(np.interp(depths, bin_depths, genuine_shares).cumsum())
    return indices[np.diff(genuine_counts, prepend=0) > 0]


def _fit_mixture(depths: np.ndarray, counts: np.ndarray, initial_scale: float) -> np.ndarray:
    """Fit exponential impostors and normal genuine pairs by EM. Return the latter's shares."""
    shares = np.where(depths > _MIN_GENUINE_DEPTH * initial_scale, 0.5, 0.01)
    for _ in range(_ITERATIONS):
        genuine, impostor = counts * shares + 1e-12, counts * (1 - shares)
        genuine_total, impostor_total = genuine.sum(), impostor.sum()
        scale = impostor @ depths / impostor_total
        mean = max(genuine @ depths / genuine_total, _MIN_GENUINE_DEPTH * scale)
        squares = (depths - mean) ** 2
        variance = max(genuine @ squares / genuine_total, (_MIN_GENUINE_DEVIATION * scale) ** 2)
        log_genuine = np.log(genuine_total / np.sqrt(2 * np.pi * variance)) - squares / variance / 2
        shares = expit(log_genuine - np.log(impostor_total / scale) + depths / scale)
    return shares

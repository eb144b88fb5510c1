"""The probability that two nearest neighbours are one identity, estimated without labels.

The lower tail of a distance distribution follows a power law. Its exponent is fitted to the more
distant neighbours, which are impostors, and predicts how many impostor pairs lie within any
smaller distance. Pairs in excess of that prediction are genuine.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import logit

from reidkit.ranking.search import Neighbors

_MIN_RELATIVE_DISTANCE = 1e-6  # duplicates have no log distance
_MIN_TAIL_SLOPE = 1e-3  # so that rounding errors among equidistant rows are not significant
_PRIOR_IMPOSTOR_COUNT = 0.4  # at distance 0, so that no single pair is certain


@dataclass(frozen=True, eq=False)
class NeighborPairs:
    """Pairs of rows that are closer than their impostors, sorted by (first, second)."""

    first: np.ndarray
    second: np.ndarray  # greater than `first`
    p_values: np.ndarray  # the fraction of such impostor pairs that are at least as close


def _compute_log_distances(neighbors: Neighbors) -> Neighbors:
    """Return the log distances and the indices of each row's nearest other rows."""
    distances, indices = neighbors
    is_other = indices != np.arange(len(indices))[:, None]
    is_other[is_other.all(axis=1), -1] = False  # duplicates have displaced the row itself
    min_distance = max(_MIN_RELATIVE_DISTANCE * float(distances[:, -1].mean()), 1e-300)
    log_distances = np.log(np.maximum(distances[is_other], min_distance, dtype=np.float64))
    return log_distances.reshape(len(indices), -1), indices[is_other].reshape(len(indices), -1)


def find_neighbor_pairs(
    neighbors: Neighbors, tail_shape: float, is_logistic: bool
) -> NeighborPairs:
    """Test the nearer of each row's `neighbors`, which include itself, against the distant half.

    The power law's exponent varies between rows. It is taken as gamma distributed, with the shape
    `tail_shape`, which makes the log distance ratio of an impostor pair Lomax distributed. With
    `is_logistic`, the law describes the odds of a distance and not its probability. That differs
    only if the neighbours are a large fraction of the rows, and is then less conservative.
    """
    log_distances, indices = _compute_log_distances(neighbors)
    row_count, neighbor_count = indices.shape
    impostor_distances = log_distances[:, neighbor_count // 2 :]
    fractions = (np.arange(neighbor_count // 2, neighbor_count) + 0.5) / (row_count - 1)
    log_levels = logit(fractions) if is_logistic else np.log(fractions)
    slope = np.polyfit(log_levels, impostor_distances.mean(axis=0), 1)[0]
    spacing_count = row_count * (len(fractions) - 1) / 2  # each pair occurs about twice
    shape = 1 / (1 / tail_shape + 1 / spacing_count)  # adds the sampling variance of `slope`

    # Dividing by the local impostor distance corrects for appearances that many people share.
    log_radii = impostor_distances.mean(axis=1)
    log_ratios = (log_radii[:, None] + log_radii[indices]) / 2 - log_distances
    sources, columns = np.nonzero(log_ratios > 0)
    targets = indices[sources, columns]
    pair_codes = np.minimum(sources, targets) * row_count + np.maximum(sources, targets)
    pair_codes, positions = np.unique(pair_codes, return_index=True)
    scores = log_ratios[sources, columns][positions] / max(slope, _MIN_TAIL_SLOPE)
    p_values = (1 + scores / shape) ** -shape
    if is_logistic:
        odds = np.exp(log_levels.mean())
        p_values *= (1 + odds) / (1 + odds * p_values)
    first, second = np.divmod(pair_codes, row_count)
    return NeighborPairs(first, second, p_values)


def estimate_genuine_probabilities(p_values: np.ndarray) -> np.ndarray:
    """Return 1 minus the local false discovery rate, by Grenander's monotone density estimate."""
    values, value_indices, counts = np.unique(p_values, return_inverse=True, return_counts=True)
    impostor_counts = np.diff(len(p_values) * values, prepend=-_PRIOR_IMPOSTOR_COUNT)
    false_discovery_rates = isotonic_regression(impostor_counts / counts, weights=counts).x
    return np.maximum(1 - false_discovery_rates[value_indices], 0)

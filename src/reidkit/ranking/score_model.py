"""The distributions of impostor and genuine scores, from searching a cohort with its own entries.

The scores of a search's impostors are modelled as a Poisson process. If L(s) of them are expected
below s, then 1 - exp(-L(s)) of impostor queries have a match below s: a Gumbel distribution.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri

from reidkit.ranking.cohort import MIN_IDENTITIES, Cohort, EntryCodes, SearchSize
from reidkit.ranking.hidden_pairs import remove_hidden_pairs

COMPETITOR_COUNT = 16  # the nearest distinct entries, which share a query's probability

_GUMBEL_DEVIATION = math.pi / math.sqrt(6)  # at a scale of 1
_MIN_SCALE = 1e-4  # below it, scores differ only by rounding
_TREND_DOUBLINGS = 3  # of the search size, over which the location's trend is fitted and continued
_MAX_EXPONENT = 30.0
# The prior on genuine scores, in units of the score of a distance of 0.
_PRIOR_MEAN, _PRIOR_DEVIATION = 0.2, 0.13
_SITE_DEVIATION = 0.1  # without the variation between sites and models
_PRIOR_WEIGHT = 5  # in identities
_ENTRY_DEVIATION_SHARE = math.sqrt(0.5)  # half of the genuine variance is within an identity
_MAX_RANK1 = 0.99
_MIN_DISTANCE_RATIO = 0.001


class Accuracy(NamedTuple):
    """Rank-1 with one entry for each of `gallery_size` identities."""

    rank1: float
    gallery_size: int


class GenuineScores(NamedTuple):
    """A normal distribution, whose lower tail is exponential beyond one deviation."""

    mean: float
    deviation: float

    def compute_log_density(self, scores: np.ndarray) -> np.ndarray:
        values = (scores - self.mean) / self.deviation
        exponents = np.where(values > -1, -(values**2) / 2, values + 0.5)
        return exponents - math.log(math.sqrt(2 * math.pi) * self.deviation)

    def estimate_minimum(self, entry_count: float) -> Self:
        """Return the distribution of the lowest score among an identity's entries."""
        order_statistic = ndtri((entry_count - 0.375) / (entry_count + 0.25))  # Blom's formula
        shift = _ENTRY_DEVIATION_SHARE * self.deviation * order_statistic
        return self._replace(mean=self.mean - shift)


class ImpostorMinima(NamedTuple):
    """log L(s) = (s - location) / scale, for each of several search sizes."""

    log_sizes: np.ndarray  # ascending
    locations: np.ndarray
    scales: np.ndarray

    def interpolate(self, size: float) -> tuple[float, float]:
        """Return (location, scale). Beyond `log_sizes`, L is proportional to `size`."""
        log_size = min(max(math.log(size), self.log_sizes[0]), self.log_sizes[-1])
        location, scale = (float(np.interp(log_size, self.log_sizes, y)) for y in self[1:])
        return location - scale * (math.log(size) - log_size), scale


@dataclass(frozen=True, eq=False)
class ScoreModel:
    minima: ImpostorMinima
    genuine: GenuineScores
    hidden_share: float  # of the pairs between groups, that are genuine
    min_score: float  # that of a distance of 0; -inf if distances can be negative

    @classmethod
    def fit(cls, cohort: Cohort, accuracy: Accuracy | None) -> Self | None:
        """Return None if the cohort has too few identities, or if they are equidistant.

        `accuracy` is the model's on the cohort's site, if that is known.
        """
        if cohort.identity_count < MIN_IDENTITIES:
            return None
        (scores, zero_score), is_genuine = cohort.score_probes(), cohort.genuine_mask
        impostor_scores, hidden_count = np.where(is_genuine, np.inf, scores), 0
        is_labelled = cohort.codes.is_labelled
        is_uncertain = ~is_genuine & ~(is_labelled[: len(scores), None] & is_labelled)
        if is_uncertain.any():
            impostor_scores[is_uncertain], hidden_count = remove_hidden_pairs(
                scores[is_uncertain], cohort.same_camera_mask[is_uncertain]
            )
        if (minima := _fit_minima(cohort, impostor_scores)).scales.min() < _MIN_SCALE:
            return None
        if accuracy is None:
            prior = GenuineScores(_PRIOR_MEAN * zero_score, -_PRIOR_DEVIATION * zero_score)
        else:
            prior = _solve_genuine_scores(minima, accuracy, -_SITE_DEVIATION * zero_score)
        min_score = zero_score if cohort.probe_distances.min() >= 0 else -np.inf
        genuine = _fit_genuine_scores(cohort, scores, prior)
        return cls(minima, genuine, hidden_count / scores.size, min_score)

    def compute_threshold(self, false_accept_rate: float, size: SearchSize) -> float:
        """Return the score at or below which that share of impostor queries has a match."""
        location, scale = self.minima.interpolate(size.total)
        return location + scale * math.log(-math.log1p(-false_accept_rate))

    def compute_probabilities(
        self, scores: np.ndarray, codes: EntryCodes, is_competitor: np.ndarray, size: SearchSize
    ) -> np.ndarray:
        """Return the probability that each candidate has the identity of its row's query.

        A priori, the query's identity is as likely to be in the gallery as not. The arrays have
        shape (n_queries, n_candidates). Each group gets one probability: from its lowest score
        among the competitors, or else from its first candidate.
        """
        queries = np.arange(len(scores))[:, None]
        best = _find_best_members(np.where(is_competitor, scores, np.inf), codes.groups)
        group_scores = scores[queries, best]
        genuine = self.genuine.estimate_minimum(size.per_group + self.hidden_share * size.total)
        odds = self._compute_odds(group_scores, genuine, size)

        # Labelled groups exclude each other. An unlabelled group may share an identity with any.
        is_exclusive = is_competitor & codes.is_labelled
        is_counted = is_exclusive & (best == np.arange(scores.shape[1]))
        total_odds = odds.sum(axis=1, where=is_counted, keepdims=True)
        other_odds = codes.is_labelled * (total_odds - odds * is_exclusive[queries, best])
        # The query's identity may also be among the entries whose odds are not counted.
        last_scores = scores.max(axis=1, where=is_competitor, initial=-np.inf, keepdims=True)
        has_only_labels = (is_exclusive == is_competitor).all(axis=1, keepdims=True)
        uncounted_scores = np.where(has_only_labels, last_scores, group_scores)
        uncounted_odds = ndtr((genuine.mean - uncounted_scores) / genuine.deviation)
        return odds / (1 + odds + other_odds + uncounted_odds)

    def _compute_odds(
        self, scores: np.ndarray, genuine: GenuineScores, size: SearchSize
    ) -> np.ndarray:
        """Return the genuine density over the derivative of L. It never rises with the score."""
        location, scale = self.minima.interpolate(size.total)
        # Unlike an exponential tail, the density of impostors vanishes as the distance nears 0.
        typical_distance = max(1 - location / self.min_score, _MIN_DISTANCE_RATIO) ** 2
        distances = np.maximum(1 - scores / self.min_score, 0) ** 2
        taper = np.clip(distances / typical_distance, _MIN_DISTANCE_RATIO, 1)
        if scale > genuine.deviation:
            scores = np.maximum(scores, genuine.mean - genuine.deviation)
        log_odds = genuine.compute_log_density(scores) - (scores - location) / scale
        return scale * np.exp(np.minimum(log_odds, _MAX_EXPONENT)) / taper


def _find_best_members(scores: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return, for each element, the first column of its row with its group's lowest score."""
    rows, order = np.arange(len(scores))[:, None], np.lexsort((scores, groups))
    sorted_groups, is_first = groups[rows, order], np.ones(scores.shape, bool)
    is_first[:, 1:] = sorted_groups[:, 1:] != sorted_groups[:, :-1]
    first_positions = np.maximum.accumulate(is_first * np.arange(scores.shape[1]), axis=1)
    best = np.empty_like(order)
    best[rows, order] = order[rows, first_positions]
    return best


def _compute_block_minima(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return `numpy.minimum.reduceat(values, starts)`, which is slow for many short blocks."""
    minima, lengths = values[starts], np.diff(starts, append=len(values))
    for offset in range(1, lengths.max()):
        blocks = np.flatnonzero(lengths > offset)
        minima[blocks] = np.minimum(minima[blocks], values[starts[blocks] + offset])
    return minima


def _fit_minima(cohort: Cohort, impostor_scores: np.ndarray) -> ImpostorMinima:
    """Fit by moments to each probe's minima over all other identities, half of them, and so on."""
    entry_counts, other_count = np.bincount(cohort.identities), cohort.identity_count - 1
    order, starts = np.argsort(cohort.identities), entry_counts.cumsum() - entry_counts
    minima = _compute_block_minima(impostor_scores.T[order], starts).T
    minima = minima[minima < np.inf].reshape(len(minima), other_count).T.copy()
    full_size, parameters = other_count * cohort.discount_entries(entry_counts).mean(), []
    block_count = 1 << other_count.bit_length() - 1
    minima = _compute_block_minima(minima, np.arange(block_count) * other_count // block_count)
    while len(minima):
        scale = minima.std(ddof=1) / _GUMBEL_DEVIATION
        location = minima.mean() + np.euler_gamma * scale
        parameters.append(np.array([math.log(full_size / len(minima)), location, scale]))
        minima = np.minimum(minima[:-1:2], minima[1::2])
    # The scale includes the variation between queries, so the location falls more slowly than it.
    trend = (parameters[-1] - parameters[-1 - _TREND_DOUBLINGS]) * [1, 1, 0]
    return ImpostorMinima(*np.transpose([*parameters, parameters[-1] + trend]))


def _solve_genuine_scores(
    minima: ImpostorMinima, accuracy: Accuracy, deviation: float
) -> GenuineScores:
    """Return the distribution that is below the lowest impostor score as often as `accuracy`."""
    location, scale = minima.interpolate(accuracy.gallery_size)
    probit = ndtri(np.clip(accuracy.rank1, 1 - _MAX_RANK1, _MAX_RANK1))
    margin = probit * math.hypot(deviation, scale * _GUMBEL_DEVIATION)
    return GenuineScores(location - np.euler_gamma * scale - margin, deviation)


def _fit_genuine_scores(cohort: Cohort, scores: np.ndarray, prior: GenuineScores) -> GenuineScores:
    """Update `prior` with the cohort's genuine pairs across cameras."""
    cameras = cohort.codes.cameras
    is_known = (cameras[: len(scores), None] != 0) & (cameras != 0)
    is_scored = cohort.genuine_mask & ~cohort.same_camera_mask & is_known & cohort.distinct_mask
    identity_count = len(np.unique(cohort.identities[is_scored.any(axis=0)]))
    if identity_count == 0:
        return prior
    weight, genuine = identity_count / (identity_count + _PRIOR_WEIGHT), scores[is_scored]
    mean = weight * genuine.mean() + (1 - weight) * prior.mean
    variance = weight * np.mean((genuine - mean) ** 2) + (1 - weight) * prior.deviation**2
    return GenuineScores(float(mean), math.sqrt(variance))

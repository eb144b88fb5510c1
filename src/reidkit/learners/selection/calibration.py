"""Match probabilities, thresholds and an estimate of rank-1, from validation identities.

The models of the folds have fewer training identities than the final one, so their distances are
first extrapolated to its training size.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit, ndtr, ndtri
from sklearn.linear_model import LogisticRegression

from reidkit._utils.progress import log_notice
from reidkit.learners.selection.folds import Fold
from reidkit.ranking.cohort import NEAR_DUPLICATE_RATIO
from reidkit.ranking.score_model import Accuracy

_MIN_TAIL_PAIRS = 40  # below the lowest quantile that is estimated directly
_MAX_REGRESSION_PAIRS = 20000  # of each class
_MAX_GENUINE_PER_QUERY = 32
_MIN_DISTINCT_PAIR_SHARE = 0.25  # of genuine pairs; with fewer, identities are tracks
_TAIL_SHARE = 0.02  # of impostor distances, whose mean depth measures their spread


def validate_false_accept_rate(false_accept_rate: float) -> None:
    if not 0 < false_accept_rate < 1:
        raise ValueError(f"false_accept_rate must be between 0 and 1, got {false_accept_rate}")


@dataclass(frozen=True, eq=False)
class Calibration:
    rank1: float | None  # expected, with one image of each of `gallery_size` identities
    gallery_size: int
    slope: float  # the log-likelihood ratio is slope * distance + intercept
    intercept: float
    probits: np.ndarray  # of the impostor distribution at `quantiles`, ascending
    quantiles: np.ndarray
    camera_names: list[str] | None  # of the training samples; None if they were not recorded

    @property
    def accuracy(self) -> Accuracy | None:
        return None if self.rank1 is None else Accuracy(self.rank1, self.gallery_size)

    def compute_match_probabilities(self, distances: ArrayLike, prior: float) -> np.ndarray:
        if not 0 < prior < 1:
            raise ValueError(f"prior must be between 0 and 1, got {prior}")
        return expit(self.slope * np.asarray(distances, float) + self.intercept + logit(prior))

    def compute_threshold(self, false_accept_rate: float, gallery_size: float) -> float:
        validate_false_accept_rate(false_accept_rate)
        if gallery_size < 1:
            raise ValueError(f"gallery_size must be at least 1, got {gallery_size}")
        probit = ndtri(-np.expm1(np.log1p(-false_accept_rate) / gallery_size))
        # Below the lowest quantile, extrapolate with the slope of the lowest third of the curve.
        tail = slice(len(self.probits) // 3)
        tail_slope = np.polyfit(self.probits[tail], self.quantiles[tail], 1)[0]
        extrapolation = tail_slope * min(probit - self.probits[0], 0)
        return float(np.interp(probit, self.probits, self.quantiles) + extrapolation)


def fit_calibration(folds: list[Fold], distances: list[np.ndarray]) -> Calibration | None:
    """Calibrate on the square validation distance matrix of each of `make_calibration_folds`."""
    if not folds:
        return None
    full_folds: dict[bytes, tuple[Fold, np.ndarray]] = {}  # by validation set
    log_growth = []  # of the impostor mean and spread, when the training identities double
    for fold, matrix in zip(folds, distances, strict=True):
        full_fold = full_folds.setdefault(fold.validation_indices.tobytes(), (fold, matrix))
        if len(fold.train_indices) < len(full_fold[0].train_indices):
            full, half = _split_pairs(*full_fold)[1], _split_pairs(fold, matrix)[1]
            statistics = np.array([_summarize_impostors(full), _summarize_impostors(half)])
            if statistics.min() > 0:
                log_growth.append(np.log(statistics[0] / statistics[1]))

    pairs = [_split_pairs(*full_fold) for full_fold in full_folds.values()]
    genuine, impostor = map(np.concatenate, zip(*pairs, strict=True))
    doublings = np.log2(folds[0].labels.identity_count / folds[0].training_labels.identity_count)
    mean_factor, spread_factor = np.exp(doublings * np.mean(log_growth or [np.zeros(2)], axis=0))
    mean = impostor.mean()
    genuine, impostor = (
        mean_factor * mean + spread_factor * (d - mean) for d in (genuine, impostor)
    )

    lowest_probit = ndtri(min(_MIN_TAIL_PAIRS / len(impostor), 0.1))
    probits = np.append(np.linspace(lowest_probit, 0, 32), np.linspace(0, -lowest_probit, 9)[1:])
    gallery_sizes = [
        len(np.unique(fold.labels.ids[fold.validation_indices])) for fold, _ in full_folds.values()
    ]
    cameras = folds[0].labels.camera_names
    return Calibration(
        _estimate_rank1(list(full_folds.values())),
        round(np.mean(gallery_sizes)),
        *_fit_log_likelihood_ratio(genuine, impostor),
        probits,
        np.quantile(impostor, ndtr(probits)),
        None if cameras is None else np.setdiff1d(cameras.astype(str), [""]).tolist(),
    )


def _summarize_impostors(distances: np.ndarray) -> tuple[float, float]:
    """Return the mean, and its distance from the lower tail, which shrinks less than the bulk."""
    tail = np.sort(distances)[: math.ceil(_TAIL_SHARE * len(distances))]
    return distances.mean(), distances.mean() - tail.mean()


def _split_pairs(fold: Fold, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the genuine and the impostor distances across views."""
    ids = fold.labels.ids[fold.validation_indices]
    is_scored, is_genuine = np.triu(fold.cross_view_mask), ids[:, None] == ids
    genuine, impostor = distances[is_scored & is_genuine], distances[is_scored & ~is_genuine]
    return genuine.astype(float), impostor.astype(float)


def _estimate_rank1(folds: list[tuple[Fold, np.ndarray]]) -> float | None:
    """Return the mean rank-1 of the (fold, distances) that have matches across views."""
    estimates = [
        _compute_rank1(fold, distances, mask)
        for fold, distances in folds
        if (mask := _select_distinct_views(fold, distances)) is not None
    ]
    if 2 * len(estimates) >= len(folds):
        return float(np.mean(estimates))
    log_notice(
        "Rank-1 is not estimated: too few identities appear in two cameras or, without cameras, "
        "in two clearly different images"
    )
    return None


def _select_distinct_views(fold: Fold, distances: np.ndarray) -> np.ndarray | None:
    """Return a mask of the pairs that rank-1 counts, or None if too few of them are genuine."""
    ids = fold.labels.ids[fold.validation_indices]
    is_genuine = ids[:, None] == ids
    if (cameras := fold.labels.get_camera_names(fold.validation_indices)) is not None:
        mask = cameras[:, None] != cameras
        return mask if (mask & is_genuine).any() else None
    is_distinct = distances >= NEAR_DUPLICATE_RATIO * np.median(distances[~is_genuine])
    if is_distinct[is_genuine & fold.cross_view_mask].mean() < _MIN_DISTINCT_PAIR_SHARE:
        return None
    return fold.cross_view_mask & (is_distinct | ~is_genuine)


def _compute_rank1(fold: Fold, distances: np.ndarray, mask: np.ndarray) -> float:
    """Return rank-1, averaged over all galleries with one image of each validation identity."""
    labels = fold.labels[fold.validation_indices]
    membership = (labels.make_indicator_matrix() > 0).astype(np.float32)
    hit_probabilities = []
    for row, is_scored, identity in zip(distances, mask, labels.ids, strict=True):
        is_genuine = labels.ids == identity
        genuine = row[is_scored & is_genuine][:_MAX_GENUINE_PER_QUERY]
        if len(genuine):
            is_impostor = is_scored & ~is_genuine
            closer_counts = membership @ (is_impostor[:, None] & (row[:, None] <= genuine))
            closer_fractions = closer_counts / np.maximum(membership @ is_impostor, 1)[:, None]
            hit_probabilities.append((1 - closer_fractions).prod(axis=0).mean())
    return float(np.mean(hit_probabilities))


def _fit_log_likelihood_ratio(genuine: np.ndarray, impostor: np.ndarray) -> tuple[float, float]:
    """Return (slope, intercept) of a logistic regression with balanced class weights."""
    genuine, impostor = (
        np.sort(d)[:: len(d) // _MAX_REGRESSION_PAIRS + 1] for d in (genuine, impostor)
    )
    mean, deviation = impostor.mean(), impostor.std() or 1.0
    standardized = (np.concatenate([genuine, impostor])[:, None] - mean) / deviation
    is_genuine = np.arange(len(standardized)) < len(genuine)
    regression = LogisticRegression(class_weight="balanced").fit(standardized, is_genuine)
    slope = min(float(regression.coef_[0, 0]), 0.0) / deviation
    return float(slope), float(regression.intercept_[0] - slope * mean)

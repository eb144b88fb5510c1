"""Coordinate search over hyperparameters, and the scores that it compares."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any

import numpy as np
from scipy.special import ndtr

from reidkit._utils.progress import iter_with_progress
from reidkit.learners.parameters import is_auto
from reidkit.learners.selection.folds import MIN_IDENTITIES_TO_SPLIT, Fold

ParamGrid = dict[Any, Sequence[Any]]  # the first candidate of each parameter is its default
Params = dict[Any, Any]

_EXTRAPOLATED_GALLERY_SIZE = 100


def compute_rank1_score(fold_statistics: Sequence[np.ndarray]) -> float:
    """Return rank-1 over all folds, with ties broken by the mean reciprocal rank."""
    ranks = np.concatenate(fold_statistics)[:, 1]
    return float((ranks == 1).sum() + (1 / ranks).sum() / max(len(ranks), 1)) / (len(ranks) + 1)


def compute_identity_scores(fold_statistics: Sequence[np.ndarray]) -> np.ndarray:
    """Return the mean of reciprocal rank and AP for each identity; for each sample if few.

    Its variance is far lower than that of rank-1.
    """
    ids, ranks, precisions = np.concatenate(fold_statistics).T
    return _average_by_identity(ids, (1 / ranks + precisions) / 2)


def score_distances(folds: list[Fold], distances: list[np.ndarray]) -> np.ndarray:
    """Return the identity scores of each fold's square matrix of validation distances."""
    return compute_identity_scores(list(map(Fold.compute_rank_statistics, folds, distances)))


def score_extrapolated_distances(folds: list[Fold], distances: list[np.ndarray]) -> np.ndarray:
    """Return identity scores that also count each sample's expected rank among many impostors.

    A good embedding ranks nearly every sample first in a fold's small gallery. The expected rank,
    under a normal distribution of impostor distances, still distinguishes such embeddings.
    """
    genuine, impostor, statistics = [], [], []
    for fold, matrix in zip(folds, distances, strict=True):
        ids = fold.labels.ids[fold.validation_indices]
        is_genuine = fold.cross_view_mask & (ids[:, None] == ids)
        genuine.append(matrix.min(axis=1, where=is_genuine, initial=np.inf)[is_genuine.any(axis=1)])
        impostor.append(matrix[fold.cross_view_mask & ~is_genuine].astype(float))
        statistics.append(fold.compute_rank_statistics(matrix))
    impostors, (ids, ranks, precisions) = np.concatenate(impostor), np.concatenate(statistics).T
    z_scores = (np.concatenate(genuine) - impostors.mean()) / (impostors.std() or 1)
    expected_ranks = 1 + _EXTRAPOLATED_GALLERY_SIZE * ndtr(z_scores)
    return _average_by_identity(ids, ((1 / ranks + precisions) / 2 + 1 / expected_ranks) / 2)


def _average_by_identity(ids: np.ndarray, scores: np.ndarray) -> np.ndarray:
    codes, counts = np.unique(ids, return_inverse=True, return_counts=True)[1:]
    return np.bincount(codes, scores) / counts if len(counts) >= MIN_IDENTITIES_TO_SPLIT else scores


def select_best_candidate(scores: Sequence[np.ndarray], standard_error_margin: float = 0.5) -> int:
    """Return the index of the best of several identity scores; index 0 is the current value.

    Each candidate's mean gain over index 0 is reduced by `standard_error_margin` standard errors,
    so that noise does not replace the current value.
    """
    if len(scores[0]) < 2:
        return 0
    gains = np.array(scores) - scores[0]
    standard_errors = gains.std(axis=1) / np.sqrt(gains.shape[1])
    return int(np.argmax(gains.mean(axis=1) - standard_error_margin * standard_errors))


def run_coordinate_search(
    param_grid: ParamGrid,
    score_params: Callable[[Params], np.ndarray],
    *,
    n_rounds: int = 2,
    standard_error_margin: float = 0.5,
) -> Params:
    """Optimize one parameter at a time, starting from the defaults."""

    @cache
    def score_items(*items: tuple[Any, Hashable]) -> np.ndarray:
        return score_params(dict(items))

    best_params = get_default_params(param_grid)
    free_names = [name for name, candidates in param_grid.items() if len(candidates) > 1]
    for name in iter_with_progress(free_names * n_rounds, "Selecting hyperparameters"):
        candidates = [best_params[name], *param_grid[name]]
        scores = [score_items(*(best_params | {name: value}).items()) for value in candidates]
        best_params[name] = candidates[select_best_candidate(scores, standard_error_margin)]
    return best_params


def get_default_params(param_grid: ParamGrid) -> Params:
    return {name: candidates[0] for name, candidates in param_grid.items()}


def has_free_params(param_grid: ParamGrid) -> bool:
    return any(len(candidates) > 1 for candidates in param_grid.values())


def get_candidate_values(value: Any, *candidates: Hashable) -> Sequence[Hashable]:
    """Return the distinct `candidates` if `value` is "auto", and otherwise only `value`."""
    return list(dict.fromkeys(candidates)) if is_auto(value) else [value]

"""Cross-validation folds of the training samples."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from reidkit import _core
from reidkit.learners.labels import TrainingLabels

SELECTION_SAMPLES = 2000  # beyond this, hyperparameters are selected on a subsample
MIN_IDENTITIES_TO_SPLIT = 12  # with fewer, a fold of identities is too small a gallery
_MIN_SAMPLES_TO_SPLIT = 6  # per identity, on average
_MIN_CALIBRATION_FOLDS = 5
_MAX_VALIDATION_SAMPLES = 2000  # of one calibration fold, whose distance matrix is kept


@dataclass(frozen=True, eq=False)
class Fold:
    labels: TrainingLabels
    train_indices: np.ndarray
    validation_indices: np.ndarray

    @cached_property
    def training_labels(self) -> TrainingLabels:
        return self.labels[self.train_indices]

    @cached_property
    def cross_view_mask(self) -> np.ndarray:
        """A square mask of the pairs of validation samples that are scored."""
        views = self.labels.views[self.validation_indices]
        return views[:, None] != views

    def subsample_validation_set(self, max_samples: int, rng: np.random.RandomState) -> "Fold":
        subsample = self.labels[self.validation_indices].draw_subsample(max_samples, rng)
        return replace(self, validation_indices=self.validation_indices[subsample])

    def compute_rank_statistics(self, distances: np.ndarray) -> np.ndarray:
        """Return (identity, first true rank, AP) for each validation sample that has a match."""
        ids = self.labels.ids[self.validation_indices]
        views = self.labels.views[self.validation_indices]
        masked = np.where(self.cross_view_mask & ~np.isnan(distances), distances, np.inf)
        ranks, precisions, _ = _core.rank_statistics(masked, ids, views, ids, views, 1).T
        return np.column_stack([ids, ranks, precisions])[ranks > 0]


def _make_complementary_folds(
    labels: TrainingLabels, validation_sets: Iterable[np.ndarray]
) -> list[Fold]:
    all_indices = np.arange(len(labels))
    return [
        Fold(labels, np.setdiff1d(all_indices, indices), np.sort(indices))
        for indices in validation_sets
    ]


def split_identities(labels: TrainingLabels, identities: np.ndarray, n_folds: int) -> list[Fold]:
    """Return folds that each validate on one of `n_folds` consecutive groups of `identities`."""
    groups = np.array_split(identities, n_folds)
    return _make_complementary_folds(labels, map(labels.get_sample_indices, groups))


def _make_identity_folds(
    labels: TrainingLabels, n_folds: int, rng: np.random.RandomState
) -> list[Fold]:
    """Return folds of at least 2 multi-view identities each; none if there are fewer than 4."""
    n_folds = min(n_folds, len(labels.multi_view_identities) // 2)
    if n_folds < 2:
        return []
    return split_identities(labels, rng.permutation(labels.multi_view_identities), n_folds)


def _make_stratified_folds(labels: TrainingLabels, rng: np.random.RandomState) -> list[Fold]:
    """Return three folds that each validate on a third of every identity's samples."""
    order = rng.permutation(len(labels))
    order = order[np.argsort(labels.ids[order], kind="stable")]
    folds = _make_complementary_folds(labels, (order[start::3] for start in range(3)))
    return [fold for fold in folds if fold.training_labels.identity_count > 1]


def can_split_by_identity(labels: TrainingLabels) -> bool:
    return len(labels.multi_view_identities) >= MIN_IDENTITIES_TO_SPLIT


def make_folds(
    labels: TrainingLabels, n_folds: int, rng: np.random.RandomState, n_repeats: int = 1
) -> list[Fold]:
    """Split by identity; by sample if identities are few; not at all if both are few."""
    if can_split_by_identity(labels):
        n_folds = min(n_folds, len(labels.multi_view_identities) // 4)
        repeats = [_make_identity_folds(labels, n_folds, rng) for _ in range(n_repeats)]
    elif len(labels) >= _MIN_SAMPLES_TO_SPLIT * labels.identity_count:
        repeats = [_make_stratified_folds(labels, rng) for _ in range(n_repeats)]
    else:
        repeats = []
    return [fold for folds in repeats for fold in folds]


def make_calibration_folds(
    labels: TrainingLabels, fold_count: int, rng: np.random.RandomState
) -> list[Fold]:
    """Return `fold_count` folds, then the first third of them with half the training identities."""
    n_folds = max(_MIN_CALIBRATION_FOLDS, len(labels) // _MAX_VALIDATION_SAMPLES)
    folds: list[Fold] = []
    while len(folds) < fold_count:
        if not (next_folds := _make_identity_folds(labels, n_folds, rng)):
            return []
        folds += next_folds
    folds = [
        fold.subsample_validation_set(_MAX_VALIDATION_SAMPLES, rng) for fold in folds[:fold_count]
    ]
    halved_folds = []
    for fold in folds[: math.ceil(fold_count / 3)]:
        identities = rng.permutation(np.unique(labels.ids[fold.train_indices]))
        is_multi_view = np.isin(identities, labels.multi_view_identities)
        half = np.concatenate([identities[is_multi_view][::2], identities[~is_multi_view][::2]])
        if len(half) >= 5:
            halved_folds.append(replace(fold, train_indices=labels.get_sample_indices(half)))
    return folds + halved_folds

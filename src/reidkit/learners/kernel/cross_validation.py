"""Embeddings of each fold's validation samples, by the Fisher model of its training samples."""

from enum import Enum, auto
from functools import partial

import numpy as np

from reidkit import _core
from reidkit._utils.linalg import compute_gram, factor_and_solve, solve_lower_triangular
from reidkit._utils.pairwise import compute_products
from reidkit._utils.threads import get_thread_count, map_in_threads
from reidkit.learners.kernel.solvers import (
    Regularizer,
    compute_ridge_axes,
    factor_centred_kernel,
    solve_kernel,
)
from reidkit.learners.selection.folds import Fold


class Preserve(Enum):
    """What must equal the result of refitting. A weaker guarantee allows a faster algorithm."""

    DISTANCES = auto()
    INNER_PRODUCTS = auto()
    COMPONENTS = auto()


def compute_held_out_embeddings(
    kernel: np.ndarray, folds: list[Fold], regularizer: Regularizer, preserve: Preserve
) -> list[np.ndarray]:
    """Return a matrix of shape (n_validation_samples, n_components) for each fold."""
    regularizer = regularizer.to_absolute(kernel)
    if regularizer.is_ridge_only:
        ordered = preserve is Preserve.COMPONENTS
        return _embed_in_closed_form(kernel, folds, regularizer.ridge, ordered)
    if preserve is Preserve.DISTANCES and not regularizer.ridge and _are_disjoint(folds):
        return _embed_disjoint_folds(kernel, folds, regularizer.reg)
    return map_in_threads(partial(_embed_by_refitting, kernel, regularizer), folds)


def _embed_by_refitting(kernel: np.ndarray, regularizer: Regularizer, fold: Fold) -> np.ndarray:
    columns = kernel[:, fold.train_indices]
    centred = columns[fold.validation_indices] - columns[fold.train_indices].mean(axis=0)
    solutions = solve_kernel(columns[fold.train_indices], fold.training_labels, regularizer)
    return compute_products(centred, solutions)


def _embed_in_closed_form(
    kernel: np.ndarray, folds: list[Fold], ridge: float, ordered: bool
) -> list[np.ndarray]:
    """One inverse H serves every fold: with W = H_vt Y_t, the predictions are F = -H_vv^-1 W."""
    sample_count = len(kernel)
    centring = np.eye(sample_count) - 1 / sample_count
    inverse = compute_gram(factor_centred_kernel(kernel.copy(), centring, ridge)[1])

    def embed_fold(fold: Fold) -> np.ndarray:
        excluded = np.setdiff1d(np.arange(sample_count), fold.train_indices)
        targets = fold.training_labels.make_indicator_matrix()
        weighted = targets @ inverse[fold.train_indices]
        lower, coupling = factor_and_solve(
            inverse[np.ix_(excluded, excluded)], weighted[:, excluded]
        )
        residuals = ridge * (targets @ weighted[:, fold.train_indices].T - compute_gram(coupling))
        predictions = -solve_lower_triangular(lower, coupling).T
        predictions = predictions[np.searchsorted(excluded, fold.validation_indices)]
        axes = compute_ridge_axes(residuals, fold.training_labels, ordered)
        return compute_products(predictions, axes)

    return map_in_threads(embed_fold, folds)


def _assign_identities_to_folds(folds: list[Fold]) -> np.ndarray:
    """Return the index of a fold that validates on each identity, or -1 if none does."""
    labels = folds[0].labels
    fold_indices = np.full(labels.identity_count, -1)
    for fold_index, fold in enumerate(folds):
        fold_indices[labels.ids[fold.validation_indices]] = fold_index
    return fold_indices


def _are_disjoint(folds: list[Fold]) -> bool:
    """Whether each fold validates on whole identities of its own, and trains on all the others."""
    sample_folds = _assign_identities_to_folds(folds)[folds[0].labels.ids]
    return all(
        np.array_equal(fold.train_indices, np.flatnonzero(sample_folds != fold_index))
        for fold_index, fold in enumerate(folds)
    )


def _embed_disjoint_folds(kernel: np.ndarray, folds: list[Fold], reg: float) -> list[np.ndarray]:
    ids, fold_indices = folds[0].labels.ids, _assign_identities_to_folds(folds)
    embeddings = _core.held_out_embeddings(kernel, ids, fold_indices, reg, get_thread_count())
    return [embeddings[fold.validation_indices] for fold in folds]

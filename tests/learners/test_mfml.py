import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

import reidkit as rk
from reidkit.learners.kernel import mfml
from reidkit.learners.labels import TrainingLabels
from reidkit.learners.selection.folds import make_folds
from tests import reference
from tests.helpers import make_clustered_features

ALL_X, ALL_IDS, ALL_CAMERAS = make_clustered_features(60, 2, n_features=90)
X, y, cameras, X_TEST = ALL_X[:100], ALL_IDS[:100], ALL_CAMERAS[:100], ALL_X[100:]


def test_proportional_weights_match_equation_14():
    assert_allclose(
        mfml.compute_proportional_weights(np.array([0.2, 0.8, 0.5, 0.6]), 2), [0, 0.75, 0, 0.25]
    )
    assert_allclose(mfml.compute_proportional_weights(np.ones(4), 2), [0.5, 0.5, 0, 0])


def test_cv_scores_equal_validation_rank1_of_each_kernel():
    model, rng = rk.MFML().fit(X, y, cameras), np.random.RandomState(0)
    folds = [fold for _ in range(2) for fold in make_folds(TrainingLabels(y, cameras), 10, rng)]
    assert_allclose(model.widths_, np.geomspace(0.1, 10, 20))
    kernel_ranking = np.argsort(-model.cv_scores_)
    for kernel_index, scored_folds in [
        (kernel_ranking[0], folds),
        (kernel_ranking[12], folds[:10]),
    ]:
        K, hits = reference.rbf(X, X, model.widths_[kernel_index]), []
        for fold in scored_folds:
            A = reference.fisher(
                K[fold.train_indices][:, fold.train_indices], y[fold.train_indices], reg=1e-7
            )
            embeddings = K[fold.validation_indices][:, fold.train_indices] @ A
            D = rk.pairwise_distances(embeddings[::2], embeddings[1::2])
            hits += [D.argmin(axis=axis) == np.arange(len(D)) for axis in (0, 1)]
        assert abs(model.cv_scores_[kernel_index] - np.mean(hits)) < 1 / np.size(hits)
    assert model.cv_scores_[0] < model.cv_scores_.max() - 0.1


def test_np_is_kfda_on_the_weighted_kernel_of_each_block(monkeypatch):
    monkeypatch.setattr(mfml, "KERNEL_COUNTS", (25,))
    model = rk.MFML(blocks=[(0, 40), slice(40, None)]).fit(X, y, cameras)
    assert_allclose(model.weights_, mfml.compute_proportional_weights(model.cv_scores_, 25))
    blocks = [slice(40)] * 20 + [slice(40, None)] * 20

    def compute_kernel(samples):
        terms = zip(model.weights_, model.widths_, blocks, strict=True)
        return sum(
            weight * reference.rbf(samples[:, block], X[:, block], width)
            for weight, width, block in terms
        )

    expected = compute_kernel(X_TEST) @ reference.fisher(compute_kernel(X), y, reg=1e-7)
    assert_allclose(pdist(model.transform(X_TEST)), pdist(expected), rtol=1e-6)


def test_sm_follows_equations_15_and_16(monkeypatch):
    monkeypatch.setattr(mfml, "TAUS", (0.5,))
    model = rk.MFML("sm").fit(X, y, cameras)
    best_kernel_indices = np.argsort(-model.cv_scores_, kind="stable")[:2]
    (K1, K2), (k1, k2) = (
        [
            reference.rbf(samples, X, model.widths_[kernel_index])
            for kernel_index in best_kernel_indices
        ]
        for samples in (X, X_TEST)
    )
    A = reference.fisher((K1 + K2) / 2 + 0.5 * (K1 - K2) @ (K1 - K2), y, reg=1e-7)
    expected = ((k1 + k2) / 2 + 0.5 * (k1 - k2) @ (K1 - K2)) @ A
    assert_allclose(pdist(model.transform(X_TEST)), pdist(expected), rtol=1e-6)


def test_noise_block_gets_negligible_weight():
    X_with_noise = np.hstack([X, np.random.default_rng(0).normal(size=X.shape)])
    assert (
        rk.MFML(blocks=[range(90), range(90, 180)]).fit(X_with_noise, y).weights_[20:].sum() < 0.05
    )


def test_out_of_range_block_raises_value_error():
    with pytest.raises(ValueError, match="within the 90 columns"):
        rk.MFML(blocks=[(0, 91)]).fit(X, y)

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import eigh
from scipy.spatial.distance import cdist, pdist
from sklearn.base import clone
from sklearn.datasets import load_digits, load_wine
from sklearn.metrics import pairwise

import reidkit as rk
from reidkit.learners.kernel import fitting
from reidkit.learners.kernel.cross_validation import (
    Preserve,
    compute_held_out_embeddings,
)
from reidkit.learners.kernel.solvers import Regularizer
from reidkit.learners.labels import TrainingLabels
from reidkit.learners.selection.folds import make_folds
from tests import reference
from tests.helpers import make_clustered_features

FIXED_PARAMS = {"width": 1, "reg": 1e-7, "ridge": 0, "n_components": None, "cosine": False}
REGULARIZERS = [(1e-7, 0), (0, 1e-2), (1e-4, 1e-2)]


def make_unbalanced_data():
    """Return (X, y, X_test), shuffled, with 1 to 4 training samples per identity."""
    X, y, _ = make_clustered_features(n_features=40)
    order = np.random.default_rng(0).permutation(len(X))
    return X[order[:70]], y[order[:70]], X[order[70:]]


@pytest.mark.parametrize(("reg", "ridge"), REGULARIZERS)
@pytest.mark.parametrize(("n_components", "cosine"), [(None, False), (5, False), (5, True)])
def test_distances_match_generalized_eigenproblem(reg, ridge, n_components, cosine):
    X, y, X_test = make_unbalanced_data()
    K = reference.rbf(X, X, 2)
    expected = (reference.rbf(X_test, X, 2) - K.mean(axis=0)) @ reference.fisher(K, y, reg, ridge)[
        :, :n_components
    ]
    if cosine:
        expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    model = rk.KFDA("rbf", 2, reg, ridge, n_components, cosine).fit(X, y)
    assert_allclose(
        model.pairwise_distances(X_test, X_test),
        cdist(expected, expected, "sqeuclidean"),
        rtol=1e-6,
    )


@pytest.mark.parametrize("kernel", ["linear", "poly", "chi2"])
def test_non_rbf_kernels_match_scikit_learn(kernel):
    X, y, X_test = map(np.abs, make_unbalanced_data())
    compute_kernel = {
        "linear": pairwise.linear_kernel,
        "poly": lambda A, B: pairwise.polynomial_kernel(
            A, B, gamma=1 / np.square(X).sum(axis=1).mean()
        ),
        "chi2": lambda A, B: pairwise.chi2_kernel(
            A, B, -1 / pairwise.additive_chi2_kernel(X).mean()
        ),
    }[kernel]
    expected = compute_kernel(X_test, X) @ reference.fisher(compute_kernel(X, X), y, reg=1e-3)
    actual = rk.KFDA(kernel, **FIXED_PARAMS | {"reg": 1e-3}).fit(X, y).transform(X_test)
    assert_allclose(pdist(actual), pdist(expected), rtol=1e-6)


@pytest.mark.parametrize(("reg", "ridge"), REGULARIZERS)
@pytest.mark.parametrize("ordered", [True, False])
@pytest.mark.parametrize(("identity_count", "samples_per_identity"), [(24, 3), (4, 15)])
def test_cross_validation_equals_refitting(
    reg, ridge, ordered, identity_count, samples_per_identity
):
    X, y, _ = make_clustered_features(identity_count, samples_per_identity)
    K, folds = reference.rbf(X, X, 1), make_folds(TrainingLabels(y), 3, np.random.RandomState(0))
    assert len(folds) == 3
    assert all(
        (identity_count < 12) == bool(set(y[fold.train_indices]) & set(y[fold.validation_indices]))
        for fold in folds
    )
    for fold, actual in zip(
        folds,
        compute_held_out_embeddings(
            K,
            folds,
            Regularizer(reg, ridge),
            Preserve.COMPONENTS if ordered else Preserve.INNER_PRODUCTS,
        ),
        strict=True,
    ):
        training_kernel = K[fold.train_indices][:, fold.train_indices]
        expected = (
            K[fold.validation_indices][:, fold.train_indices] - training_kernel.mean(axis=0)
        ) @ reference.fisher(training_kernel, y[fold.train_indices], reg, ridge)
        assert_allclose(
            actual @ actual.T, expected @ expected.T, atol=1e-6 * np.square(expected).max()
        )
        if ordered:
            assert_allclose(np.abs(actual), np.abs(expected), atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("n_landmarks", [8, 50])
def test_sharded_landmark_fit_solves_nystroem_problem(n_landmarks, monkeypatch):
    monkeypatch.setattr("reidkit.learners.kernel.nystroem._SHARD_IDENTITIES", 4)
    monkeypatch.setattr("reidkit._utils.chunking.CHUNK_BYTES", 2000)
    X, y, X_test = make_unbalanced_data()
    model = rk.KFDA(
        **FIXED_PARAMS | {"ridge": 0.01, "n_components": 6}, n_landmarks=n_landmarks
    ).fit(X, y)
    landmarks = model.embedder_.basis.vectors
    K = reference.rbf(X, landmarks, 1)
    P, Q = reference.scatter(K, y)
    A = eigh(P, Q + 1e-7 * np.eye(n_landmarks) + 0.01 * reference.rbf(landmarks, landmarks, 1))[1][
        :, :-7:-1
    ]
    assert_allclose(
        np.abs(model.transform(X_test)),
        np.abs((reference.rbf(X_test, landmarks, 1) - K.mean(axis=0)) @ A),
        atol=1e-7,
    )


@pytest.mark.parametrize(
    "learner", [rk.KFDA(), rk.MFML(), rk.MFML("sm"), rk.FusedKFDA(parts=np.arange(20) // 10)]
)
def test_large_training_set_uses_landmarks_and_logs_notice(learner, monkeypatch, caplog):
    monkeypatch.setattr(fitting, "MAX_EXACT_SAMPLES", 200)
    caplog.set_level("INFO", "reidkit")
    X, y, cameras = make_clustered_features(160)
    model = clone(learner).fit(X[:480], y[:480], cameras[:480])
    assert model.n_landmarks_ == 240
    assert "using 240 landmarks" in caplog.text
    assert model.score(X[480:], y[480:]) > 0.85


def test_insufficient_memory_raises_error_with_required_size(monkeypatch):
    monkeypatch.setattr("reidkit._utils.memory.available_bytes", lambda: 10**9)
    X, y = np.zeros((50_000, 2)), np.arange(50_000) // 2
    with pytest.raises(MemoryError, match=r'needs 120\.0 GB .* use n_landmarks="auto"'):
        rk.KFDA(n_landmarks=None).fit(X, y)


def test_float32_solves_agree_with_float64():
    X, y, _ = make_clustered_features(100, 6, dtype=np.float32)
    model = rk.KFDA(width=2.5, reg=0, n_components=None, cosine=False)
    expected = model.fit(X.astype(float), y).transform(X[:50] + 1)
    assert model.fit(X, y).embedder_.projections[0].coefficients[0].dtype == np.float32
    assert_allclose(pdist(model.transform(X[:50] + 1)), pdist(expected), rtol=2e-3)


@pytest.mark.parametrize("load", [load_digits, load_wine])
def test_defaults_are_no_worse_than_euclidean_on_classification_data(load):
    X, y = load(return_X_y=True)
    learned_score, euclidean_score = (
        model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) for model in (rk.KFDA(), rk.Euclidean())
    )
    assert learned_score > euclidean_score - 0.01


def test_defaults_use_features_of_small_scale():
    X, y = load_wine(return_X_y=True)  # the scales of its columns range from 0.4 to 750
    assert rk.KFDA().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.96


def test_defaults_are_no_worse_than_euclidean_under_isotropic_noise():
    rng, y = np.random.default_rng(0), np.arange(230).repeat(4)
    X = rng.normal(size=(230, 128))[y] + 1.4 * rng.normal(size=(len(y), 128))
    learned_score, euclidean_score = (
        model.fit(X[:120], y[:120]).score(X[120:], y[120:]) for model in (rk.KFDA(), rk.Euclidean())
    )
    assert learned_score > euclidean_score - 0.01


def test_explicit_hyperparameters_are_not_tuned():
    model = rk.KFDA(width=0.7, reg=1e-3, n_components=4).fit(*make_clustered_features())
    assert (model.width_, model.reg_, model.n_components_) == (0.7, 1e-3, 4)


def test_mutating_training_array_does_not_change_model():
    X, y, X_test = make_unbalanced_data()
    model = rk.KFDA(**FIXED_PARAMS).fit(X, y)
    expected = model.transform(X_test)
    X[:] = 0
    assert_array_equal(model.transform(X_test), expected)

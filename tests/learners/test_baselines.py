"""Compares each baseline with a direct implementation of its objective."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import eigh, null_space
from scipy.optimize import approx_fprime, minimize
from scipy.spatial.distance import cdist, pdist

import reidkit as rk
from reidkit.learners.baselines.itml import run_bregman_projections
from reidkit.learners.baselines.lmnn import compute_lmnn_loss, find_target_neighbors
from reidkit.learners.labels import TrainingLabels
from tests import reference
from tests.helpers import make_clustered_features

ALL_X, ALL_IDS, ALL_CAMERAS = make_clustered_features(12, 4, n_features=6)
X, y, cameras, X_TEST = ALL_X[:36], ALL_IDS[:36], ALL_CAMERAS[:36], ALL_X[36:]
PAIRS = list(combinations(range(len(X)), 2))


def compute_pair_scatter(samples, weight):
    return sum(
        weight(i, j) * np.outer(samples[i] - samples[j], samples[i] - samples[j]) for i, j in PAIRS
    )


def compute_covariance(is_genuine):
    def is_included(i, j):
        return cameras[i] != cameras[j] and (y[i] == y[j]) == is_genuine

    return compute_pair_scatter(X, is_included) / sum(is_included(*pair) for pair in PAIRS)


@pytest.mark.parametrize("case", ["wide", "wide_multi", "tall", "tall_capped"])
def test_xqda_matches_reference_values(real_data, case):
    with np.load(real_data / "reference/xqda.npz") as file:
        arrays = {
            name: file[f"{case}_{name}"]
            for name in ["xa", "ya", "xb", "yb", "reg", "max_dims", "ta", "tb", "dist", "dims"]
        }
    model = rk.XQDA(arrays["reg"].item(), int(arrays["max_dims"].item()) or None)
    model.fit(
        np.vstack([arrays["xa"], arrays["xb"]]),
        np.append(arrays["ya"], arrays["yb"]),
        [0] * len(arrays["xa"]) + [1] * len(arrays["xb"]),
    )
    assert model.n_dimensions_ == arrays["dims"]
    assert_allclose(
        model.pairwise_distances(arrays["ta"], arrays["tb"]),
        arrays["dist"],
        atol=1e-8 * arrays["dist"].max(),
    )
    positive_part = rk.pairwise_distances(
        model.transform(arrays["ta"]), model.transform(arrays["tb"])
    )
    assert (positive_part > arrays["dist"] - 1e-6).all()


def test_mahalanobis_and_kissme_match_inverse_covariances():
    genuine_precision, impostor_precision = (
        np.linalg.inv(compute_covariance(True)),
        np.linalg.inv(compute_covariance(False)),
    )
    assert_allclose(
        pdist(rk.Mahalanobis(6, 0).fit(X, y, cameras).transform(X_TEST)),
        pdist(X_TEST, "mahalanobis", VI=genuine_precision),
    )
    values, vectors = np.linalg.eigh(genuine_precision - impostor_precision)
    clipped = vectors * np.maximum(values, 0) @ vectors.T
    assert_allclose(
        pdist(rk.KISSME(6, 0).fit(X, y, cameras).transform(X_TEST)),
        pdist(X_TEST, "mahalanobis", VI=clipped),
    )


def make_local_weight_functions():
    d = cdist(X, X)
    local_scales = [np.sort(d[i, y == y[i]])[2] for i in range(len(X))]

    def compute_affinity(i, j):
        return np.exp(-(d[i, j] ** 2) / (local_scales[i] * local_scales[j]))

    return (
        lambda i, j: compute_affinity(i, j) * (1 / 36 - 1 / 4) if y[i] == y[j] else 1 / 36,
        lambda i, j: compute_affinity(i, j) / 4 * (y[i] == y[j]),
    )


def make_marginal_weight_functions():
    order = cdist(X, X).argsort(axis=1)
    impostors = [[j for j in ranking if y[j] != y[i]][:5] for i, ranking in enumerate(order)]
    target_neighbors = [
        [j for j in ranking[1:] if y[j] == y[i]][:2] for i, ranking in enumerate(order)
    ]
    return (
        lambda i, j: j in impostors[i] or i in impostors[j],
        lambda i, j: j in target_neighbors[i] or i in target_neighbors[j],
    )


@pytest.mark.parametrize(
    ("learner", "make_weight_functions", "map_features"),
    [
        (rk.LFDA(6, 2, 0.1, 4), make_local_weight_functions, lambda samples: samples),
        (
            rk.KLFDA(1, 2, 0.1, 4),
            make_local_weight_functions,
            lambda samples: reference.rbf(samples, X, 1),
        ),
        (
            rk.MFA(1, 2, 0.1, 4, 5),
            make_marginal_weight_functions,
            lambda samples: reference.rbf(samples, X, 1),
        ),
    ],
)
def test_weighted_fisher_learners_match_generalized_eigenproblem(
    learner, make_weight_functions, map_features
):
    between, within = (
        compute_pair_scatter(map_features(X), weight) for weight in make_weight_functions()
    )
    within += 0.1 * within.diagonal().mean() * np.eye(len(within))
    expected = map_features(X_TEST) @ eigh(between, within)[1][:, -4:]
    assert_allclose(pdist(learner.fit(X, y).transform(X_TEST)), pdist(expected), rtol=1e-6)


def test_knfst_projects_onto_the_null_space_of_the_within_scatter():
    K, centring = reference.rbf(X, X, 0.5), np.eye(36) - 1 / 36
    values, vectors = eigh(centring @ K @ centring)
    basis = centring @ vectors[:, 1:] / np.sqrt(values[1:])  # orthonormal in the feature space
    directions = basis @ null_space(reference.scatter(K @ basis, y)[1], 1e-12)
    actual = rk.KNFST(0.5).fit(X, y).transform(X_TEST)
    assert_allclose(pdist(actual), pdist(reference.rbf(X_TEST, X, 0.5) @ directions), rtol=1e-5)


def test_lmnn_loss_and_gradient_match_reference():
    targets, L = (
        find_target_neighbors(X[1:], TrainingLabels(y[1:], cameras[1:]), 2),
        0.3 * np.eye(6) + 0.02,
    )

    def compute_reference_loss(parameters):
        d = cdist(*[X[1:] @ parameters.reshape(6, 6).T] * 2, "sqeuclidean")
        return sum(
            d[i, j] + np.maximum(1 + d[i, j] - d[i, y[1:] != y[1:][i]], 0).sum()
            for i, row in enumerate(targets)
            for j in row[row >= 0]
        )

    loss, gradient = compute_lmnn_loss(L, X[1:], y[1:], targets)
    assert_allclose(loss, compute_reference_loss(L))
    assert_allclose(gradient.ravel(), approx_fprime(L.ravel(), compute_reference_loss), atol=1e-3)


def test_itml_reaches_the_minimum_of_its_objective():
    rng, gamma = np.random.default_rng(0), 2.0
    V, signs = rng.normal(size=(12, 3)), np.resize([1.0, -1.0], 12)
    bounds = np.where(signs > 0, 1.0, 5.0)

    def compute_objective(parameters):
        M = parameters.reshape(3, 3) @ parameters.reshape(3, 3).T
        ratio = np.einsum("ij,jk,ik->i", V, M, V) / bounds
        ratio = ratio[signs * (ratio - 1) > 0]  # satisfied constraints have no slack penalty
        return M.trace() - np.linalg.slogdet(M)[1] + gamma * (ratio - np.log(ratio) - 1).sum()

    root = minimize(compute_objective, np.eye(3).ravel(), tol=1e-10).x.reshape(3, 3)
    assert_allclose(
        run_bregman_projections(V, signs, bounds, gamma, 2000), root @ root.T, atol=1e-3
    )


@pytest.mark.parametrize(
    ("learner", "metric"), [(rk.Euclidean, "euclidean"), (rk.Manhattan, "cityblock")]
)
def test_plain_distances_fit_without_labels(learner, metric):
    actual = learner().fit(X).pairwise_distances(X_TEST, X)
    assert_allclose(actual, cdist(X_TEST, X, metric) ** 2)


def test_target_neighbors_are_nearest_genuine_samples_of_other_views():
    positions = np.array([[0.0], [1], [5], [3], [0.5], [9]])
    labels = TrainingLabels(np.array([0, 0, 0, 0, 1, 1]), np.array([0, 0, 1, 1, 1, 0]))
    expected = [[3, 2], [3, 2], [1, 0], [1, 0], [5, -1], [4, -1]]
    assert find_target_neighbors(positions, labels, 2).tolist() == expected


def test_mfa_reports_penalty_neighbors_under_the_released_key():
    assert rk.MFA(1, 2, 0.1, n_penalty_neighbors=5).fit(X, y).choices_["n_rivals"] == 5

import numpy as np
import pytest
from sklearn.metrics import pairwise

import reidkit as rk
from tests import reference


def make_matrix(count, n_features, dtype=np.float32):
    return np.random.default_rng(count).random((count, n_features), dtype)


@pytest.mark.parametrize(("widths", "target"), [(1, 2), (20, 25)])
def test_rbf(compare_timings, widths, target):
    X, gammas = make_matrix(632, 27622), np.geomspace(1e-4, 1e-3, widths)
    doubles = X.astype(float)  # scikit-learn is faster on these
    compare_timings(
        f"RBF at {widths} width{'s' * (widths > 1)}, 632 x 27,622",
        lambda: rk.kernels.rbf(X, X, gammas),
        "`rbf_kernel`",
        lambda: [pairwise.rbf_kernel(doubles, gamma=gamma) for gamma in gammas],
        target=target,
        lower_bound=lambda: X @ X.T,
    )


def test_chi_squared(compare_timings):
    X = make_matrix(632, 2784)
    compare_timings(
        "Chi-squared kernel, 632 x 2,784",
        lambda: rk.kernels.chi2(X, X, 1e-3),
        "`chi2_kernel`",
        lambda: pairwise.chi2_kernel(X, gamma=1e-3),
        target=2,
    )


def test_scatter(compare_timings):
    K, y = make_matrix(1500, 1500, np.float64), np.arange(1500) // 3
    compare_timings(
        "Scatter P and Q, 1,500 samples",
        lambda: rk.kernels.scatter(K, y),
        "NumPy",
        lambda: reference.scatter(K, y),
        target=2,
        lower_bound=lambda: K @ K.T,
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distances(compare_timings, dtype):
    Q, G = make_matrix(3368, 750, dtype), make_matrix(15913, 750, dtype)
    doubles = Q.astype(float), G.astype(float)
    compare_timings(
        f"Distances, 3,368 x 15,913 x 750, {dtype.__name__}",
        lambda: rk.pairwise_distances(Q, G),
        "`euclidean_distances`",
        lambda: pairwise.euclidean_distances(*doubles, squared=True),
        lower_bound=lambda: Q @ G.T,
    )

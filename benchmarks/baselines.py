"""The Fisher methods as they would be written with NumPy, SciPy and scikit-learn."""

import io
import zipfile

import numpy as np
from PIL import Image
from scipy.linalg import cholesky, eigh, helmert, solve_triangular
from sklearn.metrics.pairwise import rbf_kernel

from tests import reference_descriptors


def _compute_class_means(K, y):
    members = (np.arange(y.max() + 1)[:, None] == y).astype(float)
    return members @ K / members.sum(axis=1)[:, None]


def kfda(X, y, gamma):
    K = rbf_kernel(X, gamma=gamma)
    means = _compute_class_means(K, y)[y]
    between, within = means - K.mean(axis=0), K - means
    return eigh(between.T @ between, within.T @ within + 1e-7 * np.eye(len(K)))[1][:, -y.max() :]


def compute_distances(A, B):
    return np.vecdot(A, A)[:, None] + np.vecdot(B, B) - 2 * (A @ B.T)


def _solve_fisher_by_cholesky(K, y):
    """Requires the same number of samples for every identity."""
    means = _compute_class_means(K, y)
    within = K - means[y]
    lower = cholesky(within.T @ within + 1e-7 * np.eye(len(K)), lower=True)
    whitened = solve_triangular(lower, (helmert(len(means)) @ means).T, lower=True)
    return solve_triangular(lower.T, np.linalg.qr(whitened)[0])


def _compute_ranks(embedded, y, cameras):
    first = cameras == cameras[0]
    order = compute_distances(embedded[first], embedded[~first]).argsort(axis=1)
    return 1 + (y[~first][order] == y[first, None]).argmax(axis=1)


def np_mfml(X, y, cameras):
    """Fit NP-MFML and return its embedding function. All widths share one distance matrix."""
    D, y = compute_distances(X, X).astype(float), np.unique(y, return_inverse=True)[1]
    gammas = 1 / (np.geomspace(0.1, 10, 20) ** 2 * D.mean())
    folds = np.random.default_rng(0).permutation(y.max() + 1)[y] % 10

    def kernel(squares, weights):
        return sum(w * np.exp(-g * squares) for g, w in zip(gammas, weights, strict=True) if w)

    def score(weights):
        K, ranks = kernel(D, weights), []
        for held_out in np.arange(10)[:, None] == folds:
            training_labels = np.unique(y[~held_out], return_inverse=True)[1]
            A = _solve_fisher_by_cholesky(K[~held_out][:, ~held_out], training_labels)
            ranks.extend(
                _compute_ranks(K[held_out][:, ~held_out] @ A, y[held_out], cameras[held_out])
            )
        return np.sum(np.equal(ranks, 1)) + np.mean(np.divide(1, ranks))

    scores = np.array([score(weights) for weights in np.eye(20)])
    margins = (np.maximum(scores - np.sort(scores)[-n - 1], 0) for n in (1, 2, 3, 4, 6, 9, 13, 19))
    weights = max((margin / margin.sum() for margin in margins if margin.any()), key=score)
    A = _solve_fisher_by_cholesky(kernel(D, weights), y)
    return lambda rows: kernel(compute_distances(rows, X).astype(float), weights) @ A


def compute_viper_rank1(path, trials):
    """Return NP-MFML's mean rank-1 on the zip file, given each trial's training identities."""
    with zipfile.ZipFile(path) as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".bmp"))
        images = [np.asarray(Image.open(io.BytesIO(archive.read(name)))) for name in names]
    cameras, files = np.array([name.split("/")[-2:] for name in names]).T
    y = np.array([int(name[:3]) for name in files])
    raw, accuracies = (
        np.array([reference_descriptors.gog(image) for image in images], np.float32),
        [],
    )
    for training_ids in trials:
        train = np.isin(y, training_ids)
        blocks = np.split(raw - raw[train].mean(axis=0), 7567 * np.arange(1, 4), axis=1)
        X = np.hstack([block / np.linalg.norm(block, axis=1)[:, None] for block in blocks])
        embed = np_mfml(X[train], y[train], cameras[train])
        accuracies.append(
            np.mean(_compute_ranks(embed(X[~train]), y[~train], cameras[~train]) == 1)
        )
    return 100 * np.mean(accuracies)

"""Linear projections that bound the size of a model and the length of its embeddings."""

import numpy as np

from reidkit._utils.chunking import make_slices_from_edges, select_even_indices
from reidkit._utils.linalg import compute_principal_axes, compute_singular_axes
from reidkit._utils.threads import map_in_threads
from reidkit.learners.embedders import (
    ChainedEmbedder,
    ColumnSelector,
    ConcatenatedEmbedder,
    Embedder,
    LinearEmbedder,
)

_MAX_PCA_SAMPLES = 2048
_EQUALIZING_EXPONENT = 0.3  # 0.5 would give every column the same variance
_SHRINKAGE = 0.5  # the weight of the diagonal in `fit_output_projection`


def select_pca_samples(sample_count: int) -> np.ndarray:
    """Return the evenly spaced indices of the samples that projections are fitted on."""
    return select_even_indices(sample_count, _MAX_PCA_SAMPLES)


def fit_block_projection(
    X: np.ndarray, blocks: list[slice], max_components: int
) -> tuple[Embedder, list[slice]]:
    """Return a map to each block's leading principal components, and the blocks of its output.

    A block that is not at least halved is kept as it is.
    """

    def fit_branch(block: slice) -> Embedder:
        if block.stop - block.start < 2 * max_components:
            return ColumnSelector(block)
        mean, axes, _ = compute_principal_axes(X[:, block], max_components)
        return ChainedEmbedder([ColumnSelector(block), LinearEmbedder(mean, axes)])

    branches = map_in_threads(fit_branch, blocks)
    edges = np.cumsum([0, *(branch(X[:1]).shape[1] for branch in branches)])
    return ConcatenatedEmbedder(branches, [1.0] * len(branches)), make_slices_from_edges(edges)


def fit_completed_projection(X: np.ndarray, n_components: int) -> LinearEmbedder:
    """Project onto the principal axes, then onto random orthogonal axes up to `n_components`.

    New samples also vary outside the span of a few training rows, and the random axes keep a part
    of that. The projection is not centred, so that it preserves angles about the origin.
    """
    axes = compute_singular_axes(X, n_components)[0]
    if len(axes) < n_components:
        rng = np.random.default_rng(0)  # any directions will do
        random_axes = rng.standard_normal((n_components - len(axes), X.shape[1]), X.dtype)
        axes = np.linalg.qr(np.vstack([axes, random_axes]).T).Q.T
    return LinearEmbedder(np.zeros_like(X[0]), np.ascontiguousarray(axes))


def fit_output_projection(X: np.ndarray, n_components: int) -> LinearEmbedder:
    """Project onto the principal axes of X, with its covariance shrunk towards the diagonal.

    A few training rows span only some of the directions in which new samples vary. The diagonal
    supplies others, from the `n_components` columns of the highest variance.
    """
    mean = X.mean(axis=0)
    rows = X - mean
    squared_norms = np.square(rows).sum(axis=0)
    columns = np.argsort(-squared_norms, kind="stable")[:n_components]
    diagonal_rows = np.zeros((len(columns), X.shape[1]), X.dtype)
    diagonal_rows[np.arange(len(columns)), columns] = np.sqrt(_SHRINKAGE * squared_norms[columns])
    axes, _ = compute_singular_axes(np.vstack([rows, diagonal_rows]), n_components)
    return LinearEmbedder(mean, axes)


def fit_equalizing_projection(X: np.ndarray, n_components: int) -> LinearEmbedder:
    """Partly equalize the variances of the columns, then reduce them by `fit_output_projection`.

    The leading principal components of a descriptor mostly describe lighting and background.
    """
    variances = X.var(axis=0)
    scales = (variances + 1e-3 * variances.mean() + 1e-30) ** -_EQUALIZING_EXPONENT
    projection = fit_output_projection(X * scales, n_components).projection
    return LinearEmbedder(X.mean(axis=0), projection * scales)

"""A fitted kernel Fisher model."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
from numpy.typing import DTypeLike

from reidkit import _core
from reidkit._utils.pairwise import (
    compute_chi_squared_distances,
    compute_exponential_kernel,
    compute_products,
    compute_squared_distances,
)
from reidkit._utils.threads import get_thread_count
from reidkit.learners.embedders import Embedder

# From a block index, or None for all columns, to a matrix of a function of PAIRWISE_FUNCTIONS.
PairwiseLookup = Callable[[int | None], np.ndarray]

# The argument of each kernel. Each is a sum over columns, so that those of blocks add up.
PAIRWISE_FUNCTIONS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "rbf": compute_squared_distances,
    "chi2": compute_chi_squared_distances,
    "linear": compute_products,
    "poly": compute_products,
}


def compute_kernel(kernel_name: str, pairwise: np.ndarray, gamma: float) -> np.ndarray:
    """Return a new matrix of kernel values, from the values of the kernel's pairwise function."""
    if kernel_name == "linear":
        return pairwise.copy()
    if kernel_name == "poly":
        return _core.polynomial_kernel(pairwise, gamma, 1.0, 3, get_thread_count())
    return compute_exponential_kernel(pairwise, gamma)


def compute_gamma(kernel_name: str, pairwise: np.ndarray, width: float) -> float:
    """Return 1 / (width^2 mu), where mu is the mean distance, or the mean squared length."""
    is_product = PAIRWISE_FUNCTIONS[kernel_name] is compute_products
    mean = float((pairwise.diagonal() if is_product else pairwise).mean(dtype=float))
    return 1 / (width**2 * (mean or 1))


def divide_by_norms(rows: np.ndarray, exponent: float) -> np.ndarray:
    """Divide each row by its length to the power `exponent`. A zero row stays zero."""
    if not exponent:
        return rows
    norms = np.sqrt(np.vecdot(rows, rows))[:, None]
    return rows / np.where(norms > 0, norms, 1) ** exponent


@dataclass(frozen=True, eq=False)
class FeatureTransform:
    """Maps x to (x[column_indices] + x[mirror_indices]) * scales."""

    column_indices: np.ndarray
    mirror_indices: np.ndarray
    scales: np.ndarray

    def __call__(self, X: np.ndarray, cameras: np.ndarray | None = None) -> np.ndarray:
        transformed = X.take(self.column_indices, axis=1)
        transformed += X.take(self.mirror_indices, axis=1)
        transformed *= self.scales
        return transformed


@dataclass(frozen=True)
class KernelTerm:
    """weight * k(x, y) on one block of columns, or on all columns if `block_index` is None."""

    gamma: float
    block_index: int | None = None
    weight: float = 1.0


def sum_kernel_terms(
    kernel_name: str,
    terms: Sequence[KernelTerm],
    get_pairwise: PairwiseLookup,
    dtype: DTypeLike = np.float64,
) -> np.ndarray:
    def compute_term(term: KernelTerm) -> np.ndarray:
        pairwise = get_pairwise(term.block_index).astype(dtype, copy=False)
        values = compute_kernel(kernel_name, pairwise, term.gamma)
        return values if term.weight == 1 else np.multiply(values, term.weight, out=values)

    return reduce(operator.iadd, map(compute_term, terms))


@dataclass(frozen=True, eq=False)
class FisherProjection:
    """The sum over `term_groups` of kernel values times coefficients, minus `offset`."""

    term_groups: list[list[KernelTerm]]
    coefficients: list[np.ndarray]  # for each group, (n_components, n_basis_vectors)
    offset: np.ndarray
    norm_exponent: float = 0.0  # outputs are divided by this power of their length; 1 is cosine
    scale: float = 1.0
    ridge: float = field(default=0.0, compare=False)  # absolute; a diagnostic that is not stored

    def __call__(self, kernel_name: str, get_pairwise: PairwiseLookup) -> np.ndarray:
        embeddings = -self.offset
        for terms, coefficients in zip(self.term_groups, self.coefficients, strict=True):
            values = sum_kernel_terms(kernel_name, terms, get_pairwise, coefficients.dtype)
            embeddings = embeddings + compute_products(values, coefficients)
        return self.scale * divide_by_norms(embeddings, self.norm_exponent)


@dataclass(frozen=True, eq=False)
class KernelBasis:
    """The vectors against which kernels are evaluated, and the blocks of their columns."""

    kernel_name: str
    vectors: np.ndarray
    feature_blocks: list[slice]

    def compute_block_pairwise(self, X: np.ndarray, block_index: int) -> np.ndarray:
        block = self.feature_blocks[block_index]
        return PAIRWISE_FUNCTIONS[self.kernel_name](X[:, block], self.vectors[:, block])

    def compute_pairwise(self, X: np.ndarray) -> PairwiseLookup:
        """Evaluate the kernel's pairwise function between X and the basis, on every block."""
        by_block = [self.compute_block_pairwise(X, i) for i in range(len(self.feature_blocks))]
        total = reduce(np.add, by_block)
        return lambda block_index: total if block_index is None else by_block[block_index]


@dataclass(frozen=True, eq=False)
class KernelEmbedder:
    """Concatenates the projections and, if its weight is not 0, the transformed input."""

    basis: KernelBasis
    projections: list[FisherProjection]
    feature_transform: Embedder | None = None
    passthrough_weight: float = 0.0

    def rescale(self, scales: np.ndarray) -> "KernelEmbedder":
        """Return a copy whose projections have these output scales."""
        pairs = zip(self.projections, scales.tolist(), strict=True)
        return replace(self, projections=[replace(each, scale=scale) for each, scale in pairs])

    def compute_outputs(self, X: np.ndarray, cameras: np.ndarray | None) -> list[np.ndarray]:
        """Return the output of each projection, followed by any passthrough."""
        features = X if self.feature_transform is None else self.feature_transform(X, cameras)
        get_pairwise = self.basis.compute_pairwise(features)
        outputs = [project(self.basis.kernel_name, get_pairwise) for project in self.projections]
        if self.passthrough_weight:
            outputs.append(self.passthrough_weight * features)
        return outputs

    def __call__(self, X: np.ndarray, cameras: np.ndarray | None = None) -> np.ndarray:
        return np.hstack(self.compute_outputs(X, cameras))

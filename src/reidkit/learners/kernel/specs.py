"""The specification of a Fisher projection before it is fitted."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from reidkit._utils.pairwise import compute_products
from reidkit.learners.kernel.embedder import (
    FisherProjection,
    KernelTerm,
    PairwiseLookup,
    compute_gamma,
    sum_kernel_terms,
)
from reidkit.learners.kernel.solvers import Regularizer


class KernelSpec(NamedTuple):
    """A `KernelTerm` whose width is relative to the training data."""

    width: float
    block_index: int | None = None
    weight: float = 1.0


@dataclass(frozen=True)
class ProjectionSpec:
    """The kernel is the sum of `kernels`; with `tau`, it is (K1 + K2) / 2 + tau (K1 - K2)^2."""

    kernels: tuple[KernelSpec, ...]
    regularizer: Regularizer = field(default_factory=Regularizer)
    n_components: int | None = None
    norm_exponent: float = 0.0
    tau: float = 0.0
    scale: float = 1.0  # of the output


class CompositeKernel:
    """The kernel of `spec`, with its gammas and SM-MFML's term computed on the basis."""

    def __init__(
        self,
        spec: ProjectionSpec,
        kernel_name: str,
        get_pairwise: PairwiseLookup,
        dtype: DTypeLike = np.float64,
    ) -> None:
        self.spec, self._kernel_name, self._dtype = spec, kernel_name, dtype
        terms = [
            KernelTerm(compute_gamma(kernel_name, get_pairwise(block), width), block, weight)
            for width, block, weight in spec.kernels
        ]
        self._term_groups = [[term] for term in terms] if spec.tau else [terms]
        if spec.tau:  # each term has the weight 1/2, which the 4 undoes
            self._difference = 4 * spec.tau * np.subtract(*self._sum_groups(get_pairwise))

    def compute_values(self, get_pairwise: PairwiseLookup) -> np.ndarray:
        if not self.spec.tau:
            return self._sum_groups(get_pairwise)[0]
        first, second = self._sum_groups(get_pairwise)
        return first + second + compute_products(first - second, self._difference)

    def make_projection(
        self, solutions: np.ndarray, mean_values: np.ndarray, ridge: float = 0.0
    ) -> FisherProjection:
        """Build the projection from the Fisher solutions and the mean training kernel row."""
        solutions = solutions[: self.spec.n_components].astype(self._dtype)
        coefficients = [solutions]
        if self.spec.tau:
            shift = compute_products(solutions, self._difference)
            coefficients = [solutions + shift, solutions - shift]
        offset = solutions @ mean_values
        return FisherProjection(
            self._term_groups, coefficients, offset, self.spec.norm_exponent, self.spec.scale, ridge
        )

    def _sum_groups(self, get_pairwise: PairwiseLookup) -> list[np.ndarray]:
        return [
            sum_kernel_terms(self._kernel_name, terms, get_pairwise, self._dtype)
            for terms in self._term_groups
        ]

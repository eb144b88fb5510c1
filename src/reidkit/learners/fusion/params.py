"""The structure of a fused model's input, and the hyperparameters of its two branches."""

from dataclasses import dataclass

import numpy as np

from reidkit.learners.kernel.tuning import KernelHyperparameters

# The Fisher branch has fewer dimensions than identities, so its best weight grows with their
# number. At this number, it equals that of a whitened embedding. Whitened descriptors are weaker.
_IDENTITIES_AT_EQUAL_WEIGHT = 170
_MIN_FEATURES_TO_NORMALIZE = 32  # shorter rows would lose too much with their length


@dataclass(frozen=True, eq=False)
class FusionLayout:
    """The validated column parameters of `FusedKFDA`."""

    sources: list[slice]
    source_weights: list[float]
    parts: np.ndarray
    mirror: np.ndarray
    embeddings: list[slice]  # the input of the embedding branch; empty for no such branch
    has_declared_embeddings: bool  # if so, they are compared by cosine, and belong to every part

    @property
    def embedding_size(self) -> int:
        return sum(columns.stop - columns.start for columns in self.embeddings)

    @property
    def normalizes_by_default(self) -> bool:
        return self.has_declared_embeddings or self.embedding_size >= _MIN_FEATURES_TO_NORMALIZE

    def get_fisher_weight(self, identity_count: int) -> float:
        """Return the prior weight of the Fisher branch, when both branches are used."""
        midpoint = (
            _IDENTITIES_AT_EQUAL_WEIGHT if self.embeddings else _IDENTITIES_AT_EQUAL_WEIGHT / 4
        )
        return round(identity_count / (identity_count + midpoint), 3)


@dataclass(frozen=True)
class FusionParams:
    """The distance is `fisher_weight` times the Fisher branch's, plus the embedding branch's."""

    kernel: KernelHyperparameters
    fisher_weight: float = 1.0  # the embedding branch has 1 - fisher_weight
    shrinkage: float | None = None  # of the whitening; None leaves the embedding unlearned
    normalize_embedding: bool = False

    @property
    def centre_cameras(self) -> bool:
        return self.kernel.preprocessing.centre_cameras

    @property
    def is_unlearned(self) -> bool:
        return self.fisher_weight == 0 and self.shrinkage is None

    def to_unlearned(self, normalize_embedding: bool) -> "FusionParams":
        return FusionParams(self.kernel, 0.0, None, normalize_embedding)

    def compute_output_weights(self, output_count: int) -> np.ndarray:
        """Return the weight of each Fisher projection, then of the embedding. They sum to 1."""
        weights = []
        if self.fisher_weight > 0:
            part_count = output_count - 1 - (self.fisher_weight < 1)
            weights += list(self.fisher_weight * self.kernel.compute_output_weights(part_count))
        return np.array(weights + [1 - self.fisher_weight] * (self.fisher_weight < 1))

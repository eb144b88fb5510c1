"""Reuse of one Gram matrix across trials.

Each trial normalizes by its own training mean, but the inner products of the normalized rows follow
from those of the raw rows. Their Cholesky factor has the same distances, in fewer columns.
"""

from functools import reduce

import numpy as np
from sklearn.base import clone

from reidkit._utils.chunking import make_slices_from_edges
from reidkit._utils.linalg import compute_gram, compute_pivoted_cholesky
from reidkit.datasets.samples import FeatureSamples, Samples
from reidkit.descriptors.feature_union import FeatureExtractor
from reidkit.learners.base import InputLayout
from reidkit.models.reidentifier import ReIdentifier

_MAX_SAMPLES = 3000  # beyond this, the factorization costs more than it saves


class SharedGram:
    def __init__(self, extractor: FeatureExtractor, raw_features: np.ndarray) -> None:
        self._normalizes = [descriptor.normalize for descriptor in extractor.descriptors]
        self._grams = [
            [
                _compute_centred_gram(raw_features[:, span][:, block])
                for block in descriptor.get_layout().blocks
            ]
            for descriptor, span in zip(extractor.descriptors, extractor.spans, strict=True)
        ]

    @staticmethod
    def is_applicable(model: ReIdentifier, extractor: FeatureExtractor, sample_count: int) -> bool:
        """Whether reduced features give `model` the same distances, at a lower cost."""
        if extractor.layout.embeddings:  # they are in no block, and learners treat them separately
            return False
        max_samples = min(_MAX_SAMPLES, extractor.n_features // (4 * len(extractor.descriptors)))
        return sample_count <= max_samples and model.make_learner().is_isometry_invariant

    def reduce_model(
        self, model: ReIdentifier, train_indices: np.ndarray
    ) -> tuple[ReIdentifier, Samples]:
        """Return the equivalent of `model` on reduced features, and those of all samples."""
        factors = []
        for normalizes, grams in zip(self._normalizes, self._grams, strict=True):
            by_block = (_normalize_gram(g, train_indices) if normalizes else g for g in grams)
            factors.append(compute_pivoted_cholesky(reduce(np.add, by_block)).T)
        spans = make_slices_from_edges(np.cumsum([0, *(factor.shape[1] for factor in factors)]))
        learner = model.make_learner().set_feature_layout(InputLayout(spans))
        samples = FeatureSamples.from_source(np.hstack(factors).astype(np.float32, order="C"))
        return clone(model).set_params(features="auto", learner=learner), samples


def _compute_centred_gram(block: np.ndarray) -> np.ndarray:
    return compute_gram(block - block.mean(axis=0)).astype(float)


def _normalize_gram(gram: np.ndarray, train_indices: np.ndarray) -> np.ndarray:
    """Return the Gram matrix of the rows centred on `train_indices` and scaled to unit length."""
    shift = gram[train_indices].mean(axis=0)
    shift -= shift[train_indices].mean() / 2
    centred = gram - shift
    centred -= shift[:, None]
    norms = np.sqrt(np.maximum(centred.diagonal(), 0))
    scales = 1 / np.where(norms > 0, norms, np.inf)
    centred *= scales
    centred *= scales[:, None]
    return centred

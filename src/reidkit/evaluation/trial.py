"""One trial: train on some identities, then rank and score the others."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from reidkit.datasets.samples import FeatureSamples, Samples
from reidkit.datasets.splits import Split
from reidkit.evaluation.examples import select_examples
from reidkit.evaluation.results import Trial
from reidkit.evaluation.shared_gram import SharedGram
from reidkit.evaluation.supervision import TrainingInputs
from reidkit.models.adapter import ModelAdapter
from reidkit.ranking.aggregation import average_distances
from reidkit.ranking.reranking import rerank
from reidkit.ranking.scores import GroundTruth, Scores, evaluate


class TrialTask(NamedTuple):
    split: Split
    training_inputs: TrainingInputs


@dataclass(frozen=True, eq=False)
class TrialRunner:
    """Holds the inputs of a trial, except for the samples, which a cluster gets by reference."""

    template: ModelAdapter
    ids: np.ndarray
    cameras: np.ndarray | None
    rerank_method: str | None
    dimensions: Sequence[int]
    has_mirrored_samples: bool = False  # as the second half of the samples
    shared_gram: SharedGram | None = None
    calibrate: bool = False  # scores need only distances

    def run(self, samples: Samples, task: TrialTask) -> Trial:
        split, start_time = task.split, time.perf_counter()
        adapter, samples = self._fit_model(samples, task.training_inputs)
        fit_end_time = time.perf_counter()
        queries, gallery = self._embed_test_samples(adapter, samples, split)
        truth = self._make_ground_truth(split)

        def compute_scores(n_components: int | None = None) -> Scores:
            left, right = queries[:, :n_components], gallery[:, :n_components]
            return self._score(
                split, truth, lambda rows: adapter.metric.distances(left[rows], right)
            )

        scores = compute_scores()
        test_end_time = time.perf_counter()

        reranked_scores = None
        if self.rerank_method is not None:
            distances = rerank(queries, gallery, self.rerank_method, metric=adapter.metric)
            reranked_scores = self._score(split, truth, distances.__getitem__)
        worst, sampled = select_examples(adapter, queries, gallery, split, truth, scores)
        dimensions = [count for count in self.dimensions if count <= queries.shape[1]]
        return Trial(
            scores=scores,
            reranked=reranked_scores,
            gallery_size=len(scores.cmc),
            fit_seconds=fit_end_time - start_time,
            test_seconds=test_end_time - fit_end_time,
            choices=adapter.choices,
            worst_queries=worst,
            sampled_queries=sampled,
            rank1_by_dimension={count: compute_scores(count).rank(1) for count in dimensions},
        )

    def run_on_matrix(self, features: np.ndarray, task: TrialTask) -> Trial:
        return self.run(FeatureSamples.from_source(features), task)

    def _fit_model(self, samples: Samples, inputs: TrainingInputs) -> tuple[ModelAdapter, Samples]:
        """Return the fitted model, and all samples in the form that it takes."""
        model = clone(self.template.model)
        if self.template.reidentifier is not None:
            model.set_params(calibrate=self.calibrate)
        if self.shared_gram is not None:
            model, samples = self.shared_gram.reduce_model(model, inputs.indices)
        mirrored = samples[len(self.ids) + inputs.indices] if self.has_mirrored_samples else None
        adapter = ModelAdapter(model)
        adapter.fit(
            samples[inputs.indices],
            inputs.ids,
            inputs.cameras,
            mirrored,
            inputs.tracks,
            inputs.timestamps,
        )
        return adapter, samples

    def _embed_test_samples(
        self, adapter: ModelAdapter, samples: Samples, split: Split
    ) -> tuple[np.ndarray, np.ndarray]:
        if len(split.query) == 0 or len(split.gallery) == 0:
            raise ValueError("a trial has no queries: each of its test identities has only 1 image")
        gallery = adapter.embed(samples[split.gallery], self._get_cameras(split.gallery))
        if split.exclude_self:
            return gallery[: len(split.query)], gallery
        return adapter.embed(samples[split.query], self._get_cameras(split.query)), gallery

    def _get_cameras(self, indices: np.ndarray) -> np.ndarray | None:
        return None if self.cameras is None else self.cameras[indices]

    def _make_ground_truth(self, split: Split) -> GroundTruth:
        return GroundTruth(
            (len(split.query), len(split.gallery)),
            self.ids[split.query],
            self.ids[split.gallery],
            self._get_cameras(split.query),
            self._get_cameras(split.gallery),
            split.exclude_self,
        )

    def _score(
        self, split: Split, truth: GroundTruth, compute_distances: Callable[[slice], np.ndarray]
    ) -> Scores:
        if not split.multi_shot:
            return truth.compute_scores(compute_distances)
        # The mean distance between two identities ranks as the sum does, even if a shot is missing.
        query_ids, query_sets = np.unique(self.ids[split.query], return_inverse=True)
        gallery_ids, gallery_sets = np.unique(self.ids[split.gallery], return_inverse=True)
        distances = average_distances(compute_distances(slice(None)), query_sets, gallery_sets)
        return evaluate(distances, query_ids, gallery_ids)

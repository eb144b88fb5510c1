"""One interface to a learner, a `ReIdentifier`, or a Pipeline that ends in either.

This is the only module that distinguishes the three by type.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from reidkit.datasets.dataset import Dataset
from reidkit.datasets.samples import Samples
from reidkit.descriptors.base import Descriptor
from reidkit.descriptors.feature_sets import select_features
from reidkit.learners.base import MetricLearner
from reidkit.learners.selection.calibration import Calibration
from reidkit.models.reidentifier import ReIdentifier
from reidkit.ranking.metrics import Metric


@dataclass(frozen=True, eq=False)
class ModelAdapter:
    model: Any

    @classmethod
    def from_template(cls, model: Any, data: Dataset) -> "ModelAdapter":
        """Wrap an unfitted copy of `model`. A bare learner, or None, gets a `ReIdentifier`."""
        is_bare = model is None or isinstance(model, MetricLearner)
        adapter = cls(ReIdentifier(learner=model) if is_bare else clone(model))
        if adapter.reidentifier is not None and adapter.reidentifier.has_default_features:
            adapter.reidentifier.set_params(features=data.descriptors or "auto")
        return adapter

    @property
    def reidentifier(self) -> ReIdentifier | None:
        return self.model if isinstance(self.model, ReIdentifier) else None

    @property
    def matcher(self) -> Any:
        """The step that defines the distance: the last."""
        return self._steps[-1]

    @property
    def has_metric(self) -> bool:
        """Whether the model is fitted, and defines a distance."""
        return hasattr(self.matcher, "metric_")

    @property
    def metric(self) -> Metric:
        return self.matcher.metric_

    @property
    def calibration(self) -> Calibration | None:
        return getattr(self.matcher, "calibration_", None)

    @property
    def choices(self) -> dict[str, Any]:
        return self.matcher.choices_ if self.has_metric else {}

    def select_features(self, data: Dataset) -> Dataset:
        """Return `data` with only the stored descriptors that the model uses, in its order."""
        first_step = self._steps[0]
        if isinstance(first_step, ReIdentifier):
            requested = None if first_step.has_default_features else first_step.features
            return select_features(data, getattr(first_step, "descriptors_", requested))
        return select_features(data, first_step if isinstance(first_step, Descriptor) else None)

    def validate_labels(
        self,
        ids: np.ndarray | None,
        cameras: np.ndarray | None,
        sample_count: int,
        tracks: np.ndarray | None,
    ) -> None:
        """Raise the ValueError that `fit` would raise for these labels, if any."""
        is_wrapped = isinstance(self.matcher, ReIdentifier)
        learner = self.matcher.make_learner() if is_wrapped else self.matcher
        learner.validate_labels(ids, cameras, sample_count, tracks)

    def fit(
        self,
        samples: Samples,
        ids: np.ndarray | None,
        cameras: np.ndarray | None,
        mirrored_samples: Samples | None = None,
        tracks: np.ndarray | None = None,
        timestamps: np.ndarray | None = None,
    ) -> None:
        """Fit the model in place. A Pipeline gets only the samples, `ids` and `cameras`."""
        if self.reidentifier is not None:
            X_mirror = None if mirrored_samples is None else mirrored_samples.values
            self.reidentifier.fit(
                samples.values, ids, cameras, X_mirror, tracks=tracks, timestamps=timestamps
            )
        else:
            is_routed = get_config()["enable_metadata_routing"]
            name = "cameras" if is_routed else f"{list(_flatten_steps(self.model))[-1]}cameras"
            self.model.fit(samples.values, ids, **{name: cameras})

    def embed(self, X: Any, cameras: ArrayLike | None = None) -> np.ndarray:
        """Return the rows between which `metric` is the distance. X may be `Samples`."""
        for step in self._steps[:-1]:
            needs_values = isinstance(X, Samples) and not isinstance(step, Descriptor)
            X = step.transform(X.values if needs_values else X)
        return self.matcher.embed(X, cameras)

    def compute_match_probabilities(self, distances: np.ndarray, gallery_size: float) -> np.ndarray:
        """Return the probability of each match of a search, or None for each if uncalibrated."""
        if self.calibration is None:
            return np.full(distances.shape, None)
        # A priori, the query is as likely to match any one entry as to match none.
        prior = 1 / (max(gallery_size, 1) + 1)
        return self.calibration.compute_match_probabilities(distances, prior)

    def summarize(self) -> dict[str, Any]:
        """Return a JSON-serializable description of a fitted model."""
        summary: dict[str, Any] = {"model": type(self.model).__name__}
        if isinstance(self.matcher, ReIdentifier):
            summary["features"] = ", ".join(map(repr, self.matcher.descriptors_)) or "your own"
            summary["learner"] = type(self.matcher.learner_).__name__
        if self.calibration is not None and self.calibration.rank1 is not None:
            summary["estimated_rank1"] = round(100 * self.calibration.rank1, 1)
            summary["estimated_for_gallery_size"] = self.calibration.gallery_size
        return summary | {"choices": self.choices}

    @property
    def _steps(self) -> list[Any]:
        return list(_flatten_steps(self.model).values())


def _flatten_steps(model: Any, prefix: str = "") -> dict[str, Any]:
    """Return the estimators in `model`, each under the prefix that addresses its parameters."""
    if not isinstance(model, Pipeline):
        return {} if model in (None, "passthrough") else {prefix: model}
    by_step = (_flatten_steps(step, f"{prefix}{name}__") for name, step in model.steps)
    return {key: estimator for steps in by_step for key, estimator in steps.items()}

"""The base class of all learners."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from reidkit._utils.chunking import take_rows
from reidkit._utils.progress import iter_with_progress
from reidkit._utils.threads import limit_threads, serial_blas
from reidkit._utils.validation import as_matrix, require_finite
from reidkit.datasets.samples import FeatureSamples, Samples
from reidkit.learners.embedders import Embedder
from reidkit.learners.labels import TrainingLabels, drop_junk_samples
from reidkit.learners.matcher import Matcher
from reidkit.learners.parameters import Constraint, validate_parameter
from reidkit.learners.selection.calibration import Calibration, fit_calibration
from reidkit.learners.selection.folds import SELECTION_SAMPLES, Fold, make_calibration_folds
from reidkit.ranking.metrics import EuclideanMetric

_CALIBRATION_FOLD_COUNT = 5  # of a learner that calibrates by refitting


@dataclass(frozen=True, eq=False)
class InputLayout:
    """What is known about the columns of X. The fields are as `FusedKFDA`'s parameters."""

    blocks: list[slice]
    block_weights: list[float] | None = None
    parts: np.ndarray | None = None
    mirror: np.ndarray | None = None
    embeddings: list[slice] | None = None


class MetricLearner(Matcher):
    """A subclass stores its parameters, declares `_constraints`, and sets `embedder_` in `_fit`."""

    embedder_: Embedder

    # Capabilities, which callers query instead of testing for a type.
    requires_labels: ClassVar[bool] = True
    can_link_tracks: ClassVar[bool] = False  # whether `fit` takes `tracks`, and infers identities
    uses_mirrored_samples: ClassVar[bool] = False  # whether `fit` takes `X_mirror`
    is_isometry_invariant: Any = False  # whether rotating or translating X changes no distance

    _constraints: ClassVar[dict[str, list[Constraint]]] = {}
    _choice_attributes: ClassVar[dict[str, str]] = {}  # from a key of `choices_` to its attribute

    def set_feature_layout(self, layout: InputLayout) -> Self:
        """Set the unset parameters that describe the columns of X, if the learner has any."""
        return self

    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, cameras: ArrayLike | None = None
    ) -> Self:
        """Learn the metric.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,), default=None
            The identity of each sample, as integers or strings. Only the distances that learn
            nothing accept None. Samples with the junk id -1 are ignored.
        cameras : array-like of shape (n_samples,), default=None
            The camera of each sample, as integers or strings.

        Returns
        -------
        self
        """
        return self._validate_and_fit(X, y, cameras)

    def fit_and_calibrate(
        self, X: Any, labels: TrainingLabels, *, calibrate: bool, random_state: Any, **extra: Any
    ) -> Calibration | None:
        """Fit, and if `calibrate`, calibrate by refitting on folds. `extra` is passed to `fit`."""
        self.fit(X, labels.ids, labels.camera_names, **extra)
        if not calibrate:
            return None
        features = as_matrix(X, "X", check_finite=False)

        def compute_validation_distances(fold: Fold) -> np.ndarray:
            train = fold.train_indices
            model = clone(self).fit(
                take_rows(features, train),
                labels.ids[train],
                labels.get_camera_names(train),
                **{name: take_rows(matrix, train) for name, matrix in extra.items()},
            )
            embeddings = model.embed(take_rows(features, fold.validation_indices))
            return model.metric_.distances(embeddings, embeddings)

        fold_count = _CALIBRATION_FOLD_COUNT if len(labels) <= SELECTION_SAMPLES else 1
        folds = make_calibration_folds(labels, fold_count, check_random_state(random_state))
        distances = list(
            map(compute_validation_distances, iter_with_progress(folds, "Calibrating"))
        )
        return fit_calibration(folds, distances)

    def validate_labels(
        self,
        y: ArrayLike | None,
        cameras: ArrayLike | None,
        sample_count: int,
        tracks: ArrayLike | None = None,
    ) -> TrainingLabels:
        """Encode the per-sample arguments of `fit`, and check that they suffice."""
        labels = TrainingLabels.from_inputs(y, cameras, sample_count, tracks)
        if not self.requires_labels or (self.can_link_tracks and labels.needs_linking):
            return labels
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None: "
                "training needs ids, and no sample has one. Only the default method learns "
                "without ids, from tracks or from at least 2 cameras"
            )
        labels.require_pairs()
        return labels

    @property
    def choices_(self) -> dict[str, Any]:
        """The hyperparameters in use, whether given or selected."""
        check_is_fitted(self)
        return self._get_choices()

    def _get_choices(self) -> dict[str, Any]:
        attributes = self._choice_attributes | {"n_components": "n_components_"}
        values = {key: getattr(self, attribute) for key, attribute in attributes.items()}
        return {key: value for key, value in values.items() if isinstance(value, int | float)}

    def _validate_and_fit(
        self, X: ArrayLike, y: ArrayLike | None, cameras: ArrayLike | None, **extra: Any
    ) -> Self:
        for name, constraints in self._constraints.items():
            validate_parameter(name, getattr(self, name), constraints)
        rng = check_random_state(getattr(self, "random_state", 0))
        with limit_threads(self.n_jobs), serial_blas:
            features = self._validate_features(X, reset=True)
            y, features, cameras, *extra_values = drop_junk_samples(
                len(features), y, features, cameras, *extra.values()
            )
            extra = dict(zip(extra, extra_values, strict=True))
            labels = self.validate_labels(y, cameras, len(features), extra.pop("tracks", None))
            self.metric_ = EuclideanMetric()
            self._fit(features, labels, rng, **extra)
            first_embedding = self.embedder_(features[:1])
        self.n_components_ = self.metric_.euclidean_part(first_embedding).shape[1]
        return self

    def _fit(self, X: np.ndarray, labels: TrainingLabels, rng: np.random.RandomState) -> None:
        raise NotImplementedError

    def _validate_features(self, X: ArrayLike, *, reset: bool) -> np.ndarray:
        dtypes = [np.float64, np.float32]
        features = validate_data(
            self,
            X,
            reset=reset,
            dtype=dtypes,
            ensure_all_finite=False,
            ensure_min_samples=int(reset),
        )
        require_finite(features, "X")
        return features

    def _validate_samples(self, X: Any) -> Samples:
        if isinstance(X, Samples):  # its values are known to be finite; one row shows its shape
            self._validate_features(X[:1].values, reset=False)
            return X
        if isinstance(X, list | tuple) and not X:
            return FeatureSamples.from_source(np.empty((0, self.n_features_in_), np.float32))
        return FeatureSamples.from_source(self._validate_features(X, reset=False))

    def count_embedding_dimensions(self) -> int:
        return self.embedder_(np.ones((1, self.n_features_in_), np.float32)).shape[1]

    def _embed_batch(self, batch: Samples, cameras: np.ndarray | None) -> np.ndarray:
        return self.embedder_(batch.values, cameras).astype(batch.values.dtype, copy=False)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_components_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.requires_labels
        return tags

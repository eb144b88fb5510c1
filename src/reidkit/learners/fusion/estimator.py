"""The fusion of kernel Fisher metrics on a whole descriptor and on each of its parts."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from reidkit._utils.pairwise import compute_squared_distances
from reidkit._utils.progress import iter_with_progress, log_notice
from reidkit.learners.base import InputLayout, MetricLearner
from reidkit.learners.embedders import Embedder
from reidkit.learners.fusion.params import FusionLayout, FusionParams
from reidkit.learners.fusion.preprocessing import FusionPreprocessor
from reidkit.learners.fusion.search import FusionSearch
from reidkit.learners.fusion.training import DEFAULT_COMPONENTS, FusionTrainer
from reidkit.learners.fusion.unsupervised import fit_without_identities
from reidkit.learners.kernel.fitting import resolve_landmark_count
from reidkit.learners.kernel.training_set import TrainingSet
from reidkit.learners.labels import TrainingLabels
from reidkit.learners.parameters import (
    AUTO,
    BOOLEAN,
    NONE,
    POSITIVE_INT,
    is_auto,
    validate_column_ranges,
)
from reidkit.learners.selection.calibration import Calibration, fit_calibration
from reidkit.learners.selection.folds import Fold, make_calibration_folds, make_folds

_CALIBRATION_SAMPLES = 2000  # folds are refitted until they have covered about this many
_MAX_CALIBRATION_FOLDS = 15


class FusedKFDA(MetricLearner):
    """The default learner of `ReIdentifier`.

    Its distance is a weighted sum over two branches. The Fisher branch has one KFDA on all columns
    and one on each part. The embedding branch whitens a ready-made embedding within identities.
    Cross-validation on the training identities selects the weights and every other hyperparameter.
    If it shows no gain over the unlearned embedding, the model is that embedding.

    Parameters
    ----------
    blocks : sequence of slices, ranges or (start, stop) pairs, default=None
        The columns of each source of features. Each is scaled to unit variance, then weighted.
        None is one source.
    block_weights : sequence of float of length n_blocks, default=None
        The initial weight of each source. None is 1 for each.
    parts : array-like of int of shape (n_features,), default=None
        The part of each column, such as its horizontal strip. None is one part.
    mirror : array-like of int of shape (n_features,), default=None
        For each column, the column that takes its value when the image is mirrored.
    embeddings : sequence of slices, ranges or (start, stop) pairs, default=None
        The columns of each ready-made embedding that is compared by cosine. They belong to every
        part. None takes all of X as one embedding, compared by cosine or by Euclidean distance.
        An empty sequence omits the embedding branch.
    n_components : int, None or "auto", default="auto"
        The maximum length of an embedding. "auto" is 512, and None is no limit.
    calibrate : bool, default=True
        Whether to set `calibration_`, by refitting on folds.
    n_landmarks : int, None or "auto", default="auto"
        The number of samples against which kernels are evaluated. None uses all. "auto" uses at
        most 4,096.
    random_state : int, RandomState instance or None, default=0
        Seeds the folds and the landmarks.
    n_jobs : int, default=None
        The number of threads. None uses all cores available to the process.

    Attributes
    ----------
    choices_ : dict
        The selected hyperparameters. After a fit without identities, "links" is the number of links
        between tracks that it was trained on.
    calibration_ : Calibration or None
        The distribution of distances on validation identities. None with fewer than four,
        and after a fit without identities.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = FusedKFDA(parts=np.arange(64) // 16).fit(X[:300], y[:300])
    >>> model.score(X[300:600], y[300:600]) > 0.9
    True
    """

    can_link_tracks = True
    _constraints: ClassVar = {
        "n_components": [POSITIVE_INT, NONE, AUTO],
        "calibrate": [BOOLEAN],
        "n_landmarks": [POSITIVE_INT, NONE, AUTO],
    }

    def __init__(
        self,
        blocks: Sequence[Any] | None = None,
        *,
        block_weights: Sequence[float] | None = None,
        parts: ArrayLike | None = None,
        mirror: ArrayLike | None = None,
        embeddings: Sequence[Any] | None = None,
        n_components: int | str | None = "auto",
        calibrate: bool = True,
        n_landmarks: int | str | None = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.blocks = blocks
        self.block_weights = block_weights
        self.parts = parts
        self.mirror = mirror
        self.embeddings = embeddings
        self.n_components = n_components
        self.calibrate = calibrate
        self.n_landmarks = n_landmarks
        self.random_state = random_state
        self.n_jobs = n_jobs

    def set_feature_layout(self, layout: InputLayout) -> Self:
        if self.blocks is not None:
            return self
        unset = {name: value for name, value in vars(layout).items() if getattr(self, name) is None}
        return self.set_params(**unset)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        cameras: ArrayLike | None = None,
        *,
        tracks: ArrayLike | None = None,
    ) -> Self:
        """Learn the metric, from identities or else from the links that it finds between cameras.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,), default=None
            The identity of each sample, as integers or strings; None or "" where it is unknown.
            Samples with the junk id -1 are ignored.
        cameras : array-like of shape (n_samples,), default=None
            The camera of each sample, as integers or strings.
        tracks : array-like of shape (n_samples,), default=None
            The track of each sample within its camera. Without `y` and `tracks`, each sample is a
            track of its own.

        Returns
        -------
        self
        """
        return self._validate_and_fit(X, y, cameras, tracks=tracks)

    def fit_and_calibrate(
        self, X: Any, labels: TrainingLabels, *, calibrate: bool, random_state: Any, **extra: Any
    ) -> Calibration | None:
        """Fit, and return the calibration that `fit` derives with its selected hyperparameters."""
        y = np.where(labels.is_labelled, labels.ids.astype(object), "")
        self.set_params(calibrate=calibrate).fit(X, y, labels.camera_names, tracks=labels.tracks)
        return self.calibration_

    def _fit(self, X: np.ndarray, labels: TrainingLabels, rng: np.random.RandomState) -> None:
        data = TrainingSet.from_matrix(X, labels)
        subsample = data.draw_selection_subsample(rng)
        trainer = self._make_trainer(X, subsample)
        if labels.needs_linking:
            self._fit_on_links(trainer, data, subsample, rng)
        else:
            self._fit_on_identities(trainer, data, subsample, rng)

    def _fit_on_identities(
        self,
        trainer: FusionTrainer,
        data: TrainingSet,
        subsample: TrainingSet,
        rng: np.random.RandomState,
    ) -> None:
        params, output_variances = self._select_params(trainer, data, subsample, rng)
        seed = rng.randint(2**31)  # so that the model does not depend on `calibrate`

        def fit_embedder(training_set: TrainingSet) -> Embedder:
            return trainer.fit(training_set, params, output_variances, np.random.RandomState(seed))

        self.embedder_ = fit_embedder(data)
        self.calibration_ = _calibrate(data, fit_embedder, rng) if self.calibrate else None
        self.best_params_ = _summarize_params(params, trainer, data.labels.identity_count)

    def _fit_on_links(
        self,
        trainer: FusionTrainer,
        data: TrainingSet,
        subsample: TrainingSet,
        rng: np.random.RandomState,
    ) -> None:
        trainer.preprocessor.clear_cache()
        defaults = FusionSearch(trainer, subsample, []).get_default_params(identity_count=0)
        result = fit_without_identities(trainer, data, defaults, rng)
        log_notice(
            f"Trained on {result.link_count:,} links, in {result.identity_count:,} identities"
        )
        self.embedder_, self.calibration_ = result.embedder, None
        self.best_params_ = {
            "links": result.link_count,
            "linked_identities": result.identity_count,
            **_summarize_params(result.params, trainer, result.identity_count),
        }

    def _get_choices(self) -> dict[str, Any]:
        return self.best_params_

    def _make_trainer(self, X: np.ndarray, subsample: TrainingSet) -> FusionTrainer:
        layout = self._validate_layout(X.shape[1])
        projection_count = len(np.unique(layout.parts)) + 1
        self.n_landmarks_ = resolve_landmark_count(
            self.n_landmarks, X, projection_count, is_compact=True
        )
        max_components: Any = (
            DEFAULT_COMPONENTS if is_auto(self.n_components) else self.n_components
        )
        preprocessor = FusionPreprocessor(subsample, layout)
        return FusionTrainer(layout, preprocessor, max_components, self.n_landmarks_)

    def _validate_layout(self, n_features: int) -> FusionLayout:
        sources, columns = validate_column_ranges(self.blocks, n_features), np.arange(n_features)
        weights = [1.0] * len(sources) if self.block_weights is None else self.block_weights
        parts = np.zeros(n_features, int) if self.parts is None else np.asarray(self.parts)
        mirror = columns if self.mirror is None else np.asarray(self.mirror)
        if len(weights) != len(sources):
            raise ValueError(
                f"block_weights must have one entry for each of {len(sources)} blocks, "
                f"got {len(weights)}"
            )
        if parts.shape != (n_features,):
            raise ValueError(f"parts must have shape ({n_features},), got {parts.shape}")
        if not np.array_equal(np.sort(mirror), columns) or (mirror[mirror] != columns).any():
            raise ValueError(
                f"mirror must be a permutation of the {n_features} columns that is its own inverse"
            )
        is_declared = self.embeddings is not None and len(self.embeddings) > 0
        has_embeddings = is_declared or self.embeddings is None
        embeddings = validate_column_ranges(self.embeddings, n_features) if has_embeddings else []
        return FusionLayout(
            sources, list(map(float, weights)), parts, mirror, embeddings, is_declared
        )

    def _select_params(
        self,
        trainer: FusionTrainer,
        data: TrainingSet,
        subsample: TrainingSet,
        rng: np.random.RandomState,
    ) -> tuple[FusionParams, np.ndarray | None]:
        """Return the hyperparameters, and the outputs' variances if the folds predict them."""
        search = FusionSearch(trainer, subsample, make_folds(subsample.labels, 4, rng, n_repeats=2))
        params = search.select_params(data.labels.identity_count)
        if params.is_unlearned:
            log_notice(
                "Learning showed no gain on held-out identities; the embedding is kept as it is"
            )
        variances = search.estimate_output_variances(params) if subsample is data else None
        trainer.preprocessor.clear_cache()
        return params, variances


def _calibrate(
    data: TrainingSet, fit_embedder: Callable[[TrainingSet], Embedder], rng: np.random.RandomState
) -> Calibration | None:
    def compute_validation_distances(fold: Fold) -> np.ndarray:
        embedder = fit_embedder(data[fold.train_indices])
        cameras = data.labels.get_camera_names(fold.validation_indices)
        embeddings = embedder(data.read_features(fold.validation_indices), cameras)
        return compute_squared_distances(embeddings, embeddings)

    fold_count = min(max(_CALIBRATION_SAMPLES // len(data), 1), _MAX_CALIBRATION_FOLDS)
    folds = make_calibration_folds(data.labels, fold_count, rng)
    distances = map(compute_validation_distances, iter_with_progress(folds, "Calibrating"))
    return fit_calibration(folds, list(distances))


def _summarize_params(
    params: FusionParams, trainer: FusionTrainer, identity_count: int
) -> dict[str, Any]:
    kernel, summary = params.kernel, dict[str, Any]()
    if trainer.layout.embeddings or params.fisher_weight < 1:
        summary["fisher_weight"] = params.fisher_weight
    if params.fisher_weight < 1:
        summary["whitening_shrinkage"] = params.shrinkage
        summary["embedding_cosine"] = params.normalize_embedding
    summary["centred_by_camera"] = params.centre_cameras and not params.is_unlearned
    if params.fisher_weight > 0:
        summary |= {
            "width": kernel.width,
            "relative_ridge": kernel.regularizer.ridge,
            "mirror_invariant": kernel.preprocessing.mirror_invariant,
            "source_weights": [round(weight, 4) for weight in kernel.preprocessing.source_weights],
            "parts": trainer.preprocessor.part_count if kernel.part_weight else 0,
            "parts_weight": kernel.part_weight,
            "components": kernel.get_component_count(identity_count) or identity_count - 1,
            "cosine": kernel.cosine,
            "parts_norm_exponent": kernel.part_norm_exponent,
            "landmarks": trainer.n_landmarks,
        }
    return summary

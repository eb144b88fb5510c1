"""Descriptors and a learner as one model on images."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from reidkit._utils.chunking import make_slices_from_edges
from reidkit._utils.threads import limit_threads
from reidkit._utils.validation import as_matrix, require_finite
from reidkit.datasets.samples import FeatureSamples, Samples, as_samples
from reidkit.descriptors.base import Descriptor
from reidkit.descriptors.columns import BANDS, STRIPS
from reidkit.descriptors.feature_union import FeatureExtractor
from reidkit.descriptors.names import make_descriptors
from reidkit.learners.base import InputLayout, MetricLearner
from reidkit.learners.labels import take_samples
from reidkit.learners.matcher import Matcher
from reidkit.learners.parameters import is_auto
from reidkit.learners.selection.calibration import Calibration
from reidkit.models import registry
from reidkit.models.label_checks import require_ids_across_cameras
from reidkit.models.linking import link_samples
from reidkit.models.sample_selection import select_training_samples

_RELATIVE_EMBEDDING_WEIGHT = 0.5  # to the feature maps of its network


class ReIdentifier(Matcher):
    """A learned and calibrated distance between images.

    By default it fuses three descriptors and seven horizontal strips by kernel Fisher learning,
    and selects every hyperparameter by cross-validation on the training identities.

    Parameters
    ----------
    features : str, Descriptor or list of those, default="auto"
        Descriptors, or their names, such as "gog,lomo,dinov2" or "pretrained", which is the most
        accurate. A model with descriptors takes images, or the raw rows that those extract. "auto"
        is "gog,lomo-plain,elf6-centre" if `fit` gets images; if it gets a matrix, the rows are
        used unchanged.
    learner : str or learner, default="auto"
        Any learner of this library, or a method's name. "auto" is `FusedKFDA`.
    n_components : int, None or "auto", default="auto"
        The maximum length of an embedding, for a learner that has this parameter. "auto" is the
        learner's own value, which is 512 for the default learner. None is no limit.
    calibrate : bool, default=True
        Whether to calibrate on folds, for `match_probability`, `threshold` and `estimated_rank1_`.
    random_state : int, RandomState instance or None, default=0
        Seeds the folds, and a learner that is given by name.
    n_jobs : int, default=None
        The number of threads. None uses all cores available to the process.

    Attributes
    ----------
    descriptors_ : list of Descriptor
        The fitted descriptors; empty for a model on the user's own rows.
    learner_ : learner
        The fitted learner.
    choices_ : dict
        The learner's hyperparameters.
    estimated_rank1_ : float or None
        Rank-1 on validation identities, as a fraction. It counts matches across cameras or, without
        cameras, between images that are not near-duplicates. None if there are no such matches, or
        without calibration, which needs four identities with two samples each.
    estimated_gallery_size_ : int or None
        The number of gallery identities, with one image each, that `estimated_rank1_` is for.
        Larger galleries score lower.

    Examples
    --------
    >>> import reidkit as rk
    >>> data = rk.make_pedestrians(60)
    >>> train, test = data[:80], data[80:]
    >>> model = ReIdentifier().fit(train.images, train.ids, cameras=train.cameras)
    >>> model.pairwise_distances(test.images[0::2], test.images[1::2]).shape
    (20, 20)
    """

    def __init__(
        self,
        features: Any = "auto",
        learner: Any = "auto",
        *,
        n_components: int | str | None = "auto",
        calibrate: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.features = features
        self.learner = learner
        self.n_components = n_components
        self.calibrate = calibrate
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def has_default_features(self) -> bool:
        return self.features is None or is_auto(self.features)

    def make_descriptors(self, samples: Samples) -> list[Descriptor]:
        """Return new descriptors for `samples`; none for the user's own rows."""
        if self.has_default_features and not samples.has_images:
            return []
        descriptors = make_descriptors("auto" if self.has_default_features else self.features)
        if isinstance(self.learner, str):
            registry.configure_descriptors(self.learner, descriptors)
        return descriptors

    def make_learner(self) -> MetricLearner:
        """Return a new, unfitted learner."""
        if self.learner is None or isinstance(self.learner, str):
            learner = registry.make_learner(self.learner or "auto", self.random_state)
        elif isinstance(self.learner, MetricLearner):
            learner = clone(self.learner)
        else:
            raise ValueError(
                f"learner must be a reidkit learner or a method's name, got {self.learner!r}"
            )
        if is_auto(self.n_components):
            return learner
        if "n_components" not in learner.get_params():
            raise ValueError(
                f'n_components must be "auto" with {type(learner).__name__}, which has no such '
                f"parameter, got {self.n_components!r}"
            )
        return learner.set_params(n_components=self.n_components)

    def fit(
        self,
        X: Any,
        y: ArrayLike | None = None,
        cameras: ArrayLike | None = None,
        X_mirror: ArrayLike | None = None,
        *,
        tracks: ArrayLike | None = None,
        timestamps: Any = None,
    ) -> Self:
        """Fit the descriptors and the learner, and calibrate.

        The default learner also trains without identities, from tracks or from cameras alone, or
        on a few identities and many unlabelled tracks.

        Parameters
        ----------
        X : images, or array-like of shape (n_samples, n_features)
            A uint8 array of shape (n_samples, height, width, 3) in RGB order; a sequence of arrays,
            PIL images or paths; or feature rows.
        y : array-like of shape (n_samples,), default=None
            The identity of each sample, as integers or strings; None or "" where it is unknown.
            Samples with the junk id -1 are ignored.
        cameras : array-like of shape (n_samples,), default=None
            The camera of each sample, as integers or strings.
        X_mirror : array-like of shape (n_samples, n_features), default=None
            If X is rows, those of the mirrored images, on which NLML also trains.
        tracks : array-like of shape (n_samples,), default=None
            The track of each sample within its camera. At most 8 samples of a track are used.
        timestamps : array-like of shape (n_samples,), default=None
            The time of each sample, as datetimes or POSIX seconds, which orders a track's samples.

        Returns
        -------
        self
        """
        with limit_threads(self.n_jobs):
            samples, learner = as_samples(X), self.make_learner()
            indices = select_training_samples(
                len(samples), y, cameras, tracks, timestamps, learner.can_link_tracks
            )
            if len(indices) < len(samples):
                X = samples.values if samples.has_images else X
                X, y, cameras, tracks, X_mirror = take_samples(
                    indices, len(samples), X, y, cameras, tracks, X_mirror
                )
                samples = as_samples(X)
            # The labels are validated before the slow extraction.
            labels = learner.validate_labels(y, cameras, len(samples), tracks)
            descriptors = self.make_descriptors(samples)
            features = _fit_descriptors(descriptors, samples, learner) if descriptors else X
            if learner.requires_labels and not labels.needs_linking:
                require_ids_across_cameras(features if descriptors else samples.values, labels)
            extra = _prepare_mirrored_features(descriptors, samples, X_mirror, learner)
            self.calibration_ = learner.fit_and_calibrate(
                features, labels, calibrate=self.calibrate, random_state=self.random_state, **extra
            )
        self.descriptors_, self.learner_, self.metric_ = descriptors, learner, learner.metric_
        return self

    def link_tracks(
        self,
        X: Any,
        tracks: ArrayLike,
        cameras: ArrayLike | None,
        timestamps: ArrayLike | None = None,
    ) -> np.ndarray:
        """Give each person one identity across cameras. No threshold is needed.

        Tracks are linked where they are closer than the impostors among these tracks explain.
        Fewer than 4 tracks are never linked.

        Parameters
        ----------
        X : images, or array-like of shape (n_samples, n_features)
            The samples. At most 16 evenly spaced ones of each track are embedded.
        tracks : array-like of shape (n_samples,)
            The track id of each sample, within its camera. A sample without one is its own track.
        cameras : array-like of shape (n_samples,) or None
            The camera of each sample. None means one camera.
        timestamps : array-like of shape (n_samples,), default=None
            The time of each sample: a datetime, a numpy.datetime64 or seconds. Tracks that overlap
            in time in one camera never get the same identity.

        Returns
        -------
        identities : ndarray of int of shape (n_samples,)
            Counting from 0, in order of first occurrence.
        """
        check_is_fitted(self)
        with limit_threads(self.n_jobs):
            samples = self._validate_samples(X)
            return link_samples(
                lambda indices, batch_cameras: self.embed(samples[indices], batch_cameras),
                *(self.metric_, len(samples), tracks, cameras, timestamps),
            )

    def match_probability(self, distances: ArrayLike, prior: float = 0.5) -> np.ndarray:
        """Compute the probability that two images at each distance show the same person.

        Parameters
        ----------
        distances : array-like of any shape
            Distances from this model.
        prior : float, default=0.5
            The probability before the distance is known; about 1 / N for one entry of a gallery of
            N identities.

        Returns
        -------
        probabilities : ndarray of the shape of `distances`
        """
        return self._require_calibration().compute_match_probabilities(distances, prior)

    def threshold(self, false_accept_rate: float, gallery_size: int = 1) -> float:
        """Compute the distance within which an impostor finds a match at a given rate.

        Parameters
        ----------
        false_accept_rate : float
            The fraction of impostor searches that may find a match, between 0 and 1.
        gallery_size : int, default=1
            The number of images from other cameras that the impostor is compared with.

        Returns
        -------
        distance : float
        """
        return self._require_calibration().compute_threshold(false_accept_rate, gallery_size)

    @property
    def estimated_rank1_(self) -> float | None:
        return None if self.calibration_ is None else self.calibration_.rank1

    @property
    def estimated_gallery_size_(self) -> int | None:
        calibration = self.calibration_
        return (
            None if calibration is None or calibration.rank1 is None else calibration.gallery_size
        )

    @property
    def choices_(self) -> dict[str, Any]:
        return self.learner_.choices_

    @property
    def _n_features_out(self) -> int:
        return self.learner_.n_components_

    def _require_calibration(self) -> Calibration:
        check_is_fitted(self)
        if self.calibration_ is None:
            raise ValueError(
                "this model is not calibrated: that needs calibrate=True, and 4 identities "
                "with 2 samples each"
            )
        return self.calibration_

    def _validate_samples(self, X: Any) -> Samples:
        samples = as_samples(X)
        if self.descriptors_ or len(samples) == 0:
            return samples
        if samples.has_images:
            raise ValueError("this model was trained on feature rows; it takes those, not images")
        return self.learner_._validate_samples(X)

    def count_embedding_dimensions(self) -> int:
        return self.learner_.count_embedding_dimensions()

    def _embed_batch(self, batch: Samples, cameras: np.ndarray | None) -> np.ndarray:
        if self.descriptors_:
            batch = FeatureSamples.from_source(FeatureExtractor(self.descriptors_).transform(batch))
            require_finite(batch.values, "the descriptors of X")
        with limit_threads(self.learner_.n_jobs):
            return self.learner_._embed_batch(batch, cameras)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _fit_descriptors(
    descriptors: list[Descriptor], samples: Samples, learner: MetricLearner
) -> np.ndarray:
    """Fit `descriptors`, pass their layout to `learner`, and return the normalized features."""
    extractor = FeatureExtractor(descriptors)
    learner.set_feature_layout(_make_input_layout(extractor))
    return extractor.fit_transform(samples)


def _make_input_layout(extractor: FeatureExtractor) -> InputLayout:
    """Each descriptor is a source, except that an embedding is a source of its own."""
    layout, weights = extractor.layout, np.empty(extractor.n_features)
    for descriptor, span in zip(extractor.descriptors, extractor.spans, strict=True):
        weights[span] = descriptor.fusion_weight
    for columns in layout.embeddings:
        weights[columns] *= _RELATIVE_EMBEDDING_WEIGHT
    edges = [
        edge for span in extractor.spans + layout.embeddings for edge in (span.start, span.stop)
    ]
    sources = make_slices_from_edges(np.unique(edges))
    # Parts 1 to STRIPS are the strips. Part 0 has the columns without a vertical position.
    strips = np.clip(np.rint(layout.vertical_positions * BANDS), 1, STRIPS)
    return InputLayout(
        blocks=sources,
        block_weights=[weights.item(source.start) for source in sources],
        parts=np.nan_to_num(strips).astype(np.int8),
        mirror=layout.mirror,
        embeddings=layout.embeddings,
    )


def _prepare_mirrored_features(
    descriptors: list[Descriptor], samples: Samples, X_mirror: Any, learner: MetricLearner
) -> dict[str, np.ndarray]:
    """Return the argument `X_mirror` for the learner's `fit`, if it takes one and there is one."""
    if not learner.uses_mirrored_samples or (X_mirror is None and not samples.has_images):
        return {}
    if not descriptors:
        return {"X_mirror": as_matrix(X_mirror, "X_mirror")}
    extractor = FeatureExtractor(descriptors)
    if samples.has_images:
        X_mirror = extractor.extract(samples, mirrored=True)
    return {"X_mirror": extractor.transform(as_samples(X_mirror, "X_mirror"))}

"""Fitting a model on a data set of images, or of their stored descriptors."""

from typing import Any

import numpy as np

from reidkit._utils.progress import log_notice
from reidkit.datasets.dataset import Dataset
from reidkit.datasets.images import BadImagesError
from reidkit.datasets.samples import FeatureSamples, Samples, as_samples
from reidkit.descriptors.feature_union import FeatureExtractor
from reidkit.descriptors.names import DEFAULT_FEATURES, get_descriptor_name
from reidkit.models.adapter import ModelAdapter


def extract_mirrored_samples(data: Dataset, adapter: ModelAdapter) -> Samples | None:
    """Return the mirrored images' raw descriptors, if the model uses them and the images exist."""
    model = adapter.reidentifier
    if model is None or data.images is None or not model.make_learner().uses_mirrored_samples:
        return None
    if not (descriptors := model.make_descriptors(as_samples(data.samples))):
        return None
    try:
        raw_features = FeatureExtractor(descriptors).extract(as_samples(data.images), mirrored=True)
    except BadImagesError:
        log_notice("The images of these features are unreadable, so training omits their mirrors")
        return None
    return FeatureSamples.from_source(raw_features)


def train(data: Dataset, model: Any = None) -> Any:
    """Fit a copy of a model on whatever labels a data set has: identities, tracks or cameras.

    If there are identities, the samples that have neither an identity nor a track are excluded.

    Parameters
    ----------
    data : Dataset
        Images, or their stored descriptors.
    model : ReIdentifier, learner or Pipeline, default=None
        The model to copy. None is `ReIdentifier()`, and a learner is wrapped in a `ReIdentifier`.

    Returns
    -------
    model : ReIdentifier or Pipeline
        The fitted copy.
    """
    adapter = ModelAdapter.from_template(model, data)
    data, has_ids = adapter.select_features(data), not data.distractors.all()
    uses_unlabelled = data.tracks is not None and adapter.reidentifier is not None
    if has_ids and data.distractors.any() and not uses_unlabelled:
        data = data[~data.distractors]
    mirrored_samples = None if data.features is None else extract_mirrored_samples(data, adapter)
    ids = np.where(data.distractors, "", data.ids) if data.distractors.any() else data.ids
    adapter.fit(
        as_samples(data.samples),
        ids if has_ids else None,
        data.cameras,
        mirrored_samples,
        data.tracks,
        data.timestamps,
    )
    descriptors = getattr(adapter.model, "descriptors_", [])
    if ",".join(map(get_descriptor_name, descriptors)) == DEFAULT_FEATURES:
        log_notice(
            "For far higher accuracy, use --features pretrained (it downloads a 5 MB network)"
        )
    return adapter.model

"""Models that need no training data."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from reidkit.datasets.images import is_path
from reidkit.descriptors.names import make_descriptors
from reidkit.descriptors.network.estimator import Network
from reidkit.descriptors.network.files import NETWORK_SUFFIXES
from reidkit.descriptors.network.published import PUBLISHED_NETWORKS
from reidkit.models.reidentifier import ReIdentifier

_PLACEHOLDER_IMAGES = np.zeros((1, 128, 64, 3), np.uint8)


def load_pretrained(features: Any = "pretrained", *, n_jobs: int | None = None) -> ReIdentifier:
    """Return a fitted model that ranks images by a network's own cosine distance.

    Parameters
    ----------
    features : str, path-like, Network or list of those, default="pretrained"
        A network, its name, or its .onnx or .xml file. Other descriptors in a list, and feature
        maps, are left out, since they only help a learned metric.
    n_jobs : int, default=None
        The number of threads. None uses all cores available to the process.

    Returns
    -------
    model : ReIdentifier
    """
    descriptors = make_descriptors(os.fspath(features) if is_path(features) else features)
    networks = [each for each in descriptors if isinstance(each, Network)]
    if not networks:
        raise ValueError(f'features must include a network, such as "pretrained", got {features!r}')
    for network in networks:
        network.set_params(feature_maps=False)
    # An embedding is never centred, so the model does not depend on these images.
    return ReIdentifier(networks, "cosine", n_jobs=n_jobs).fit(_PLACEHOLDER_IMAGES)


def is_network_name(name: str) -> bool:
    """Whether `name` is "pretrained", a published network, or the path of a network file."""
    is_named = name.lower() in ("pretrained", *PUBLISHED_NETWORKS)
    return is_named or Path(name).suffix.lower() in NETWORK_SUFFIXES

"""Methods by name, as `--method` and `ReIdentifier` take them, each as its paper defines it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from reidkit.descriptors.base import Descriptor
from reidkit.descriptors.handcrafted import LOMO
from reidkit.learners.base import MetricLearner
from reidkit.learners.baselines import (
    ITML,
    KISSME,
    KLFDA,
    KNFST,
    LFDA,
    LMNN,
    MFA,
    XQDA,
    Cosine,
    Euclidean,
    Mahalanobis,
    Manhattan,
)
from reidkit.learners.fusion.estimator import FusedKFDA
from reidkit.learners.kernel.kfda import KFDA
from reidkit.learners.kernel.mfml import MFML
from reidkit.learners.nlml import NLML

METHODS: dict[str, Callable[[], MetricLearner]] = {
    "auto": FusedKFDA,
    "kfda": partial(KFDA, width=1, reg=1e-7, ridge=0, n_components=None, cosine=False),
    "np-mfml": partial(MFML, "np"),
    "sm-mfml": partial(MFML, "sm"),
    "nlml": NLML,
    "nlml1": partial(NLML, n_regions=0),
    "nlml2": partial(NLML, activation="linear"),
    "cosine": Cosine,
    "euclidean": Euclidean,
    "l1": Manhattan,
    **{
        cls.__name__.lower(): cls
        for cls in (XQDA, KISSME, LFDA, KLFDA, MFA, KNFST, LMNN, ITML, Mahalanobis)
    },
}


# The descriptors that a method is defined on without normalization.
_UNNORMALIZED_DESCRIPTORS: dict[str, type[Descriptor]] = {"l1": Descriptor, "xqda": LOMO}


def make_learner(method: str, random_state: Any = 0) -> MetricLearner:
    if method.lower() not in METHODS:
        raise ValueError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
    learner = METHODS[method.lower()]()
    is_randomized = "random_state" in learner.get_params()
    return learner.set_params(random_state=random_state) if is_randomized else learner


def configure_descriptors(method: str, descriptors: list[Descriptor]) -> None:
    """Turn off the normalization of those `descriptors` that `method` is defined on without."""
    for descriptor in descriptors:
        if isinstance(descriptor, _UNNORMALIZED_DESCRIPTORS.get(method.lower(), ())):
            descriptor.set_params(normalize=False)

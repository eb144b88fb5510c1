"""Features from a frozen, pretrained vision model."""

import hashlib
from dataclasses import astuple, replace
from functools import lru_cache
from numbers import Integral
from typing import Any, Self

import numpy as np

from reidkit.descriptors.backbone.checkpoint import (
    Checkpoint,
    InputNormalization,
    resolve_checkpoint,
)
from reidkit.descriptors.backbone.pooling import ForegroundPooling
from reidkit.descriptors.backbone.torch_runtime import TorchRuntime
from reidkit.descriptors.base import Descriptor, validate_size
from reidkit.descriptors.columns import STRIPS, FeatureLayout


@lru_cache(maxsize=2)
def _load_pooling(
    name: str, checkpoint: Checkpoint | None, size: tuple[int, int], stripe_count: int
) -> ForegroundPooling:
    return ForegroundPooling(TorchRuntime(name, checkpoint), size, stripe_count)


class Backbone(Descriptor):
    """Four layers of a pretrained model, averaged over horizontal stripes; one block per layer.

    The averages weight the person more than the background. Requires the `backbone` extra. The
    weights are read from safetensors files, never trained, and not saved with a reidkit model.
    A fitted descriptor records their hash and revision, and refuses other weights. The input is
    normalized as the model's preprocessor specifies, or else with ImageNet's statistics.

    Parameters
    ----------
    name : str or path-like, default="facebook/dinov2-small"
        A Hugging Face model name or a local directory: DINOv2, ViT or a convolutional network.
    size : tuple of (int, int), default=(224, 84)
        The (height, width) to which images are resized.
    stripes : int, default=7
        The number of horizontal stripes.
    mirror : bool, default=True
        Whether to average with the descriptor of the mirrored image, which doubles the time.
    normalize : bool, default=True
        Whether `transform` subtracts the training mean and scales each block to unit L2 norm.
    n_jobs : int, default=None
        The number of threads. None uses all available cores; negative values count back from that.
        PyTorch uses its own thread setting.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        The mean raw descriptor of the training images.
    """

    # Unset until the first use. None in models of format 1, which did not record it.
    _checkpoint: Checkpoint | None

    def __init__(
        self,
        name: str = "facebook/dinov2-small",
        *,
        size: tuple[int, int] = (224, 84),
        stripes: int = STRIPS,
        mirror: bool = True,
        normalize: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.name = name
        self.size = size
        self.stripes = stripes
        self.mirror = mirror
        self.normalize = normalize
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        self.__dict__.pop("_checkpoint", None)  # a new fit uses the current weights
        return super().fit(X, y)

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        self.__dict__.pop("_checkpoint", None)
        return super().fit_transform(X, y)

    def _get_checkpoint(self) -> Checkpoint | None:
        name = str(self.name)
        if not hasattr(self, "_checkpoint"):
            self._checkpoint = resolve_checkpoint(name)
        elif self._checkpoint is not None and self._checkpoint.name != name:
            # Once fitted, a new name can only be a new location of the same weights.
            current = resolve_checkpoint(name)
            relocated = replace(self._checkpoint, name=name, revision=current.revision)
            self._checkpoint = relocated if hasattr(self, "mean_") else current
        return self._checkpoint

    def _get_pooling(self) -> ForegroundPooling:
        if not isinstance(self.stripes, Integral) or self.stripes < 1:
            raise ValueError(f"stripes must be a positive integer, got {self.stripes!r}")
        size = validate_size(self.size, min_side=1)
        return _load_pooling(str(self.name), self._get_checkpoint(), size, self.stripes)

    def get_weights_digest(self) -> str | None:
        if (checkpoint := self._get_checkpoint()) is None:
            return None
        identity = checkpoint.weights_digest, *astuple(checkpoint.normalization)
        return hashlib.sha256(repr(identity).encode()).hexdigest()

    def uses_imagenet_statistics(self) -> bool:
        checkpoint = self._get_checkpoint()
        return checkpoint is None or checkpoint.normalization == InputNormalization()

    def get_layout(self) -> FeatureLayout:
        return self._get_pooling().layout

    def _compute_descriptors(self, pixels: np.ndarray, out: np.ndarray) -> None:
        pooling = self._get_pooling()
        out[:] = pooling.compute_descriptors(pixels)
        if self.mirror:
            out += pooling.compute_descriptors(pixels[:, :, ::-1])
            out /= 2

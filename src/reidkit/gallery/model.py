"""A gallery's copy of its model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from reidkit._utils.labels import Label
from reidkit._utils.npz import read_archive_checksum
from reidkit._utils.validation import require_finite
from reidkit.gallery.schema import CorruptionError, Manifest
from reidkit.models.adapter import ModelAdapter
from reidkit.storage.encoding import compute_fingerprint
from reidkit.storage.model_files import load
from reidkit.storage.signatures import GALLERY_MODEL


class ModelChangedError(ValueError):
    """Embeddings come from a model that the gallery no longer has."""


def validate_model(model: Any) -> None:
    if not ModelAdapter(model).has_metric:
        raise ValueError(
            f"model must be a fitted ReIdentifier, learner or Pipeline of them, got {model!r}"
        )


def convert_to_float32(embeddings: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        converted = np.ascontiguousarray(embeddings, np.float32)
    require_finite(converted, "embeddings, as float32,")
    return converted


def embed_samples(adapter: ModelAdapter, samples: Any, cameras: Sequence[Label]) -> np.ndarray:
    """Return the float32 embeddings of at least one sample."""
    names = ["" if camera is None else str(camera) for camera in cameras]
    return convert_to_float32(adapter.embed(samples, names if any(names) else None))


@dataclass(frozen=True)
class GalleryModel:
    """A loaded model, with the values that a manifest records about it."""

    adapter: ModelAdapter
    checksum: int
    fingerprint: str
    dimension: int

    def require_current(self, manifest: Manifest) -> None:
        if manifest.model_checksum != self.checksum:
            raise ModelChangedError(
                "the gallery's model has changed since it was opened; open the gallery again, "
                "and compute the embeddings with its new model"
            )


def load_model(directory: Path, manifest: Manifest) -> GalleryModel:
    """Load and verify the model that produced the embeddings of `manifest`."""
    try:
        model, checksum = _read_model_file(directory / manifest.staged_model_name)
    except FileNotFoundError:  # it has been renamed, unless its writer was killed first
        model, checksum = _read_model_file(directory / GALLERY_MODEL)
    if checksum != manifest.model_checksum:
        raise CorruptionError(f"{GALLERY_MODEL} is not the model that produced the embeddings")
    return GalleryModel(
        ModelAdapter(model),
        checksum,
        manifest.model_fingerprint or compute_fingerprint(model),  # format 1 stored neither
        manifest.embedding_dimension or ModelAdapter(model).matcher.count_embedding_dimensions(),
    )


def _read_model_file(path: Path) -> tuple[Any, int]:
    return load(path, mapped=True), read_archive_checksum(path)

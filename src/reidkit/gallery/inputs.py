"""Validation of the samples, fields and queries that are passed to a gallery."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from reidkit._utils.labels import Label, normalize_label, normalize_labels
from reidkit._utils.validation import as_matrix
from reidkit.datasets.images import (
    ImageFiles,
    as_image_sequence,
    convert_to_rgb,
    is_path,
    read_image_bytes,
)
from reidkit.datasets.samples import as_samples
from reidkit.datasets.timestamps import as_timestamps
from reidkit.gallery.model import convert_to_float32


def _is_collection(values: Any) -> bool:
    """A string, bytes and a 0-d array or tensor are each one value."""
    is_scalar = is_path(values) or isinstance(values, bytes) or getattr(values, "ndim", 1) == 0
    return isinstance(values, Iterable) and not is_scalar


def as_list(values: Any) -> list[Any]:
    """Convert None, one value, an iterable or an array of any shape to a list of values."""
    if not _is_collection(values):
        return [] if values is None else [values]
    return np.asarray(values, object).ravel().tolist() if hasattr(values, "ndim") else list(values)


def _broadcast(values: Any, count: int) -> Any:
    if not _is_collection(values):
        return [values] * count
    return values if hasattr(values, "ndim") else list(values)


def broadcast_labels(values: Any, count: int, name: str) -> list[Label]:
    """Normalize one value for all samples, or one for each."""
    if not _is_collection(values):
        return [normalize_label(values)] * count
    return normalize_labels(_broadcast(values, count), count, name)


def _broadcast_timestamps(values: Any, count: int) -> list[float | None]:
    if values is None:
        return [None] * count
    seconds = as_timestamps(_broadcast(values, count), count).tolist()
    return [None if math.isnan(value) else value for value in seconds]


def compute_digest(sample: Any) -> str:
    """Hash an image, file or row, as format 1 did. Return "" for an unreadable image."""
    content: Any
    try:
        if isinstance(sample, np.ndarray):
            content = np.ascontiguousarray(sample).data
        else:
            content = (
                read_image_bytes(sample) if is_path(sample) else convert_to_rgb(sample).tobytes()
            )
    except Exception:  # embedding reports the cause, together with all other unreadable images
        return ""
    return hashlib.sha256(content).hexdigest()[:32]


def as_sample_sequence(X: Any) -> Any:
    """Validate images or feature rows. Rows keep their dtype, on which their digests depend."""
    return samples.source if (samples := as_samples(X)).has_images else np.asarray(X)


def as_embeddings(embeddings: Any, dimension: int) -> np.ndarray:
    """Validate a matrix of embeddings, without converting it to float32."""
    if isinstance(embeddings, list | tuple) and not embeddings:
        return np.empty((0, dimension), np.float32)
    matrix = as_matrix(embeddings, "embeddings")
    if matrix.shape[1] != dimension:
        raise ValueError(
            f"embeddings must have the {dimension} columns that the `embed` method of the "
            f"gallery's model returns, got {matrix.shape[1]}"
        )
    return matrix


@dataclass(frozen=True, eq=False)
class EntryBatch:
    """Samples to add, with one value per sample in each list; None where it was not given."""

    samples: Any  # images, feature rows or embeddings
    images: Any  # `samples` if those are images; else the images behind them, or None
    keys: list[str | None]
    labels: list[Label]
    cameras: list[Label]
    tracks: list[Label]
    timestamps: list[float | None]
    has_images: bool = False  # whether `samples` are images
    has_embeddings: bool = False
    has_path_keys: bool = False  # whether `keys` are a data set's paths, not the caller's choice

    @classmethod
    def from_inputs(
        cls,
        X: Any,
        images: Any,
        keys: Any,
        labels: Any,
        cameras: Any,
        tracks: Any,
        timestamps: Any,
        **flags: bool,
    ) -> Self:
        samples = as_sample_sequence(X)
        count, has_images = len(samples), as_samples(samples[:1]).has_images
        images = samples if has_images else None if images is None else as_image_sequence(images)
        keys = [None] * count if keys is None else list(map(str, as_list(keys)))
        for name, values in (("keys", keys), ("images", images)):
            if values is not None and len(values) != count:
                raise ValueError(f"{name} must have length {count}, got {len(values)}")
        return cls(
            samples,
            images,
            keys,
            broadcast_labels(labels, count, "labels"),
            broadcast_labels(cameras, count, "cameras"),
            broadcast_labels(tracks, count, "tracks"),
            _broadcast_timestamps(timestamps, count),
            has_images,
            **flags,
        )

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, row_slice: slice) -> Self:
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(
            self,
            **{
                name: values[row_slice]
                for name, values in columns.items()
                if not isinstance(values, bool | None)
            },
        )


@dataclass(frozen=True, eq=False)
class QueryBatch:
    """The samples of all queries. `set_indices` has the ascending query index of each sample."""

    samples: Any
    cameras: list[Label]
    set_indices: np.ndarray

    def __len__(self) -> int:
        return int(self.set_indices[-1]) + 1 if len(self.set_indices) else 0

    def select_queries(self, start: int, stop: int) -> Self:
        row_slice = slice(*np.searchsorted(self.set_indices, [start, stop]))
        set_indices = self.set_indices[row_slice] - start
        return type(self)(self.samples[row_slice], self.cameras[row_slice], set_indices)

    @classmethod
    def from_samples(cls, queries: Any, cameras: Any) -> Self:
        sets = [
            query if _is_sample_set(query) else [query] for query in as_sample_sequence(queries)
        ]
        return cls._from_sets(sets, cameras, as_sample_sequence)

    @classmethod
    def from_embeddings(cls, queries: Any, cameras: Any, dimension: int) -> Self:
        if not _is_collection(queries) or not all(map(np.ndim, queries := list(queries))):
            raise ValueError(
                f"embeddings must have shape (n_queries, {dimension}); wrap a single one in a list"
            )
        sets = [query if np.ndim(query) > 1 else [query] for query in queries]
        return cls._from_sets(
            sets, cameras, lambda rows: convert_to_float32(as_embeddings(rows, dimension))
        )

    @classmethod
    def _from_sets(cls, sets: list[Any], cameras: Any, validate_samples: Any) -> Self:
        sizes = list(map(len, sets))
        if 0 in sizes:
            raise ValueError(f"each query must have a sample, but query {sizes.index(0)} is empty")
        if len(query_cameras := _broadcast(cameras, len(sets))) != len(sets):
            query_cameras = normalize_labels(query_cameras, len(sets), "cameras")
        sample_cameras = [
            camera
            for size, given_cameras in zip(sizes, query_cameras, strict=True)
            for camera in broadcast_labels(given_cameras, size, "cameras")
        ]
        samples = validate_samples([sample for samples in sets for sample in samples])
        return cls(samples, sample_cameras, np.repeat(np.arange(len(sets)), sizes))


def _is_sample_set(query: Any) -> bool:
    """Whether `query` is a list of images or of rows, as opposed to one row written as a list."""
    if isinstance(query, list | tuple):
        return not query or not isinstance(query[0], int | float | np.number)
    return len(getattr(query, "shape", ())) == 4 or isinstance(query, ImageFiles)

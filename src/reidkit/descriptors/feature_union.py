"""Extraction and normalization of several descriptors, concatenated column-wise."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Protocol

import numpy as np

from reidkit._utils.caching import cached_property
from reidkit._utils.chunking import make_batch_slices, make_chunk_slices, make_slices_from_edges
from reidkit._utils.cluster import RowWriter, distribute_tasks, is_on_cluster
from reidkit._utils.memmap import allocate_matrix, release_mapped_pages
from reidkit._utils.pairwise import normalize_rows
from reidkit._utils.progress import report_progress
from reidkit._utils.threads import get_thread_count, map_in_threads
from reidkit.datasets.images import BadImagesError, find_bad_images, load_images
from reidkit.datasets.samples import Samples
from reidkit.descriptors.columns import FeatureLayout, shift_slice

SHARD_IMAGES = 512
_BATCH_IMAGES = 16
_NORMALIZATION_ROWS = 32  # per task, so that they stay in the cache


class FeatureSource(Protocol):
    """What `FeatureExtractor` needs of a descriptor. `Descriptor` documents the members."""

    fusion_weight: float
    mean_: np.ndarray
    normalize: bool

    def get_layout(self) -> FeatureLayout: ...

    def get_input_size(self) -> tuple[int, int] | None: ...

    def _compute_descriptors(self, pixels: np.ndarray, out: np.ndarray) -> None: ...


@dataclass(frozen=True, eq=False)
class FeatureExtractor:
    """Runs `descriptors` in batches, on threads or on a cluster. `fit` sets each one's `mean_`."""

    descriptors: Sequence[FeatureSource]

    @cached_property
    def layout(self) -> FeatureLayout:
        return FeatureLayout.join([descriptor.get_layout() for descriptor in self.descriptors])

    @cached_property
    def spans(self) -> list[slice]:
        """The columns of each descriptor."""
        feature_counts = [descriptor.get_layout().n_features for descriptor in self.descriptors]
        return make_slices_from_edges(np.cumsum([0, *feature_counts]))

    @property
    def n_features(self) -> int:
        return self.spans[-1].stop

    def extract(self, samples: Samples, *, mirrored: bool = False) -> np.ndarray:
        """Return the raw descriptors of images. Feature rows must be those, and are returned."""
        if not samples.has_images:
            return self._validate_raw_features(samples.values)
        raw_features = allocate_matrix(len(samples), self.n_features)
        shard_size = SHARD_IMAGES if is_on_cluster() else max(len(samples), 1)
        shards = make_batch_slices(len(samples), shard_size)
        list(self.extract_shards(samples, shards, raw_features, mirrored=mirrored))
        return raw_features

    def extract_shards(
        self, images: Samples, shards: list[slice], out: np.ndarray, *, mirrored: bool = False
    ) -> Iterator[slice]:
        """Fill the rows `shards` of `out`, and yield each shard once it is written."""
        image_count = sum(shard.stop - shard.start for shard in shards)
        with report_progress("Extracting descriptors", image_count) as advance:
            is_remote = is_on_cluster()  # a worker cannot reach the progress bar
            on_batch = (lambda _: None) if is_remote else advance
            extract_shard = partial(self._extract_shard, mirrored, RowWriter.to(out), on_batch)
            tasks = ((shard.start, images[shard].values) for shard in shards)
            try:
                for shard, _ in zip(shards, distribute_tasks(extract_shard, tasks), strict=True):
                    advance(shard.stop - shard.start if is_remote else 0)
                    yield shard
            except BadImagesError as error:  # list those of the caller's whole input
                raise BadImagesError(find_bad_images(images.source) or error.problems) from None

    def fit(self, raw_features: np.ndarray) -> None:
        if len(raw_features) == 0:
            raise ValueError("X must contain at least 1 image, got 0")
        shards = make_chunk_slices(len(raw_features), raw_features[0].nbytes)
        column_sums = reduce(np.add, distribute_tasks(_sum_columns, shards, raw_features))
        for descriptor, span in zip(self.descriptors, self.spans, strict=True):
            descriptor.mean_ = (column_sums[span] / len(raw_features)).astype(np.float32)

    def transform(self, samples: Samples) -> np.ndarray:
        return self._normalize(self.extract(samples), in_place=samples.has_images)

    def fit_transform(self, samples: Samples) -> np.ndarray:
        self.fit(raw_features := self.extract(samples))
        return self._normalize(raw_features, in_place=samples.has_images)

    def _validate_raw_features(self, features: np.ndarray) -> np.ndarray:
        if features.shape[1] != self.n_features:
            names = " + ".join(type(descriptor).__name__ for descriptor in self.descriptors)
            raise ValueError(
                f"{names} takes images, or its own rows of {self.n_features} features, "
                f"but X has {features.shape[1]}"
            )
        return features

    def _extract_shard(
        self,
        mirrored: bool,
        writer: RowWriter,
        advance: Callable[[int], Any],
        shard: tuple[int, Any],
    ) -> None:
        first_row, images = shard

        def write_batch(row_slice: slice) -> None:
            batch = self._extract_batch(images, row_slice, mirrored)
            writer.write(first_row + row_slice.start, batch)
            advance(len(batch))

        batch_size = min(_BATCH_IMAGES, math.ceil(len(images) / get_thread_count()))
        map_in_threads(write_batch, make_batch_slices(len(images), batch_size))

    def _extract_batch(self, images: Any, row_slice: slice, mirrored: bool) -> np.ndarray:
        # An image is decoded once for each size.
        inputs_by_size: dict[Any, np.ndarray] = {None: images[row_slice]}
        outputs = []
        for descriptor, span in zip(self.descriptors, self.spans, strict=True):
            size = descriptor.get_input_size()
            if size is not None and size not in inputs_by_size:
                inputs_by_size[size] = load_images(images, row_slice, size, mirrored)
            inputs = inputs_by_size[size]
            outputs.append(np.empty((len(inputs), span.stop - span.start), np.float32))
            descriptor._compute_descriptors(inputs, outputs[-1])
        return outputs[0] if len(outputs) == 1 else np.hstack(outputs)

    def _normalize(self, raw_features: np.ndarray, *, in_place: bool) -> np.ndarray:
        """Where `normalize` is set, centre each block, and give it and embeddings unit length."""
        mean, blocks = np.zeros(self.n_features, np.float32), []
        for descriptor, span in zip(self.descriptors, self.spans, strict=True):
            if descriptor.normalize:
                layout = descriptor.get_layout()
                for block in layout.blocks:
                    mean[span][block] = descriptor.mean_[block]
                blocks += [shift_slice(b, span.start) for b in layout.blocks + layout.embeddings]
        # A cluster may run a task twice, which in place would normalize its rows twice.
        in_place &= not is_on_cluster()
        out = raw_features if in_place else allocate_matrix(*raw_features.shape)
        shards = make_chunk_slices(len(raw_features), raw_features[:1].nbytes)
        normalize_shard = partial(_normalize_shard, mean, blocks, RowWriter.to(out))
        list(distribute_tasks(normalize_shard, shards, raw_features))
        return out


def _sum_columns(raw_features: np.ndarray, shard: slice) -> np.ndarray:
    column_sums = raw_features[shard].sum(axis=0, dtype=float)
    release_mapped_pages(raw_features)
    return column_sums


def _normalize_shard(
    mean: np.ndarray, blocks: list[slice], writer: RowWriter, raw_features: np.ndarray, shard: slice
) -> None:
    def normalize_batch(row_slice: slice) -> None:
        centred = np.subtract(raw_features[shard][row_slice], mean, dtype=np.float32)
        for block in blocks:
            normalize_rows(centred[:, block], out=centred[:, block])
        writer.write(shard.start + row_slice.start, centred)

    row_slices = make_batch_slices(shard.stop - shard.start, _NORMALIZATION_ROWS)
    map_in_threads(normalize_batch, row_slices)
    release_mapped_pages(raw_features)

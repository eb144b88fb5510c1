"""The input of a model: either images or feature rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from reidkit._utils.caching import cached_property
from reidkit._utils.chunking import make_batch_slices, take_rows
from reidkit._utils.memmap import release_mapped_pages
from reidkit._utils.validation import as_matrix
from reidkit.datasets.images import as_image_sequence, take_images


@dataclass(frozen=True, eq=False)
class Samples:
    """The entries `indices` of `source`. Indexing gives a subset and copies nothing."""

    source: Any
    indices: range | np.ndarray
    has_images: ClassVar[bool]

    @classmethod
    def from_source(cls, source: Any) -> Self:
        return cls(source, range(len(source)))

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: slice | np.ndarray) -> Self:
        indices: Any = self.indices if isinstance(index, slice) else np.asarray(self.indices, int)
        return replace(self, indices=indices[index])

    @cached_property
    def values(self) -> Any:
        """A feature matrix, or a sequence of images that are not decoded yet."""
        if isinstance(self.indices, range) and self.indices.step == 1:
            return self.source[self.indices.start : self.indices.stop]
        take = take_images if self.has_images else take_rows
        return take(self.source, np.asarray(self.indices, int))

    def iter_batches(self, batch_size: int) -> Iterator[tuple[slice, Self]]:
        """Yield (row slice, batch). A memory-mapped source is paged out after each batch."""
        for row_slice in make_batch_slices(len(self), batch_size):
            yield row_slice, self[row_slice]
            release_mapped_pages(self.source)


class ImageSamples(Samples):
    has_images = True


class FeatureSamples(Samples):
    """Rows of a finite float32 or float64 matrix."""

    has_images = False


def _is_feature_matrix(X: Any) -> bool:
    if isinstance(X, list | tuple):
        first_row = X[0] if X and isinstance(X[0], list | tuple | np.ndarray) else ()
        return len(first_row) > 0 and isinstance(first_row[0], Real | np.bool_)
    return getattr(X, "ndim", 0) == 2 and np.asarray(X[:1]).dtype.kind in "biuf"


def as_samples(X: Any, name: str = "X") -> Samples:
    """Validate `X` as feature rows if it is a numeric matrix, and otherwise as images."""
    if isinstance(X, Samples):
        return X
    if _is_feature_matrix(X):
        return FeatureSamples.from_source(as_matrix(X, name))
    return ImageSamples.from_source(as_image_sequence(X))

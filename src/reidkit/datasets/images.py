"""Collections of images, given as paths, PIL images or arrays, and their loading in batches."""

import io
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from reidkit._utils.chunking import make_batch_slices
from reidkit._utils.progress import report_progress
from reidkit._utils.threads import map_in_threads
from reidkit.datasets.crop_cache import is_registered, read_crop, register_crops
from reidkit.datasets.decoding import convert_array_to_rgb, decode_image, normalize_image
from reidkit.datasets.files import find_crop, open_file

_THUMBNAIL_WIDTH, _THUMBNAIL_HEIGHT = 64, 128
_INVALID_NAME_MESSAGE = "the name is not valid UTF-8; rename it"
_SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")  # `os` decodes invalid bytes to these


class BadImagesError(ValueError):
    """Raised when one or more images cannot be decoded.

    Parameters
    ----------
    problems : dict of str to str
        The error message for each image, keyed by its path or, for an in-memory image, by
        "image <index>". Also available as an attribute.
    """

    def __init__(self, problems: dict[str, str]) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        details = "; ".join(f"{name} ({reason})" for name, reason in self.problems.items())
        details = details.encode(errors="backslashreplace").decode()
        return f"cannot read {len(self.problems)} image{'s' * (len(self.problems) > 1)}: {details}"


class ImageFiles(Sequence):
    """Image files that are decoded on access. An integer index returns an H x W x 3 array."""

    def __init__(self, paths: Any) -> None:
        self.paths = np.asarray(paths, dtype=str)
        self._crop_cache = register_crops(self.paths, retain=False)  # lives as long as `self`

    def __reduce__(self) -> tuple[type, tuple[np.ndarray]]:
        return ImageFiles, (self.paths,)

    def __len__(self) -> int:
        return len(self.paths)

    @property
    def shape(self) -> tuple[int]:
        """Lets scikit-learn's splitters index the sequence as an array, without decoding."""
        return (len(self),)

    def __getitem__(self, index: Any) -> Any:
        selected = self.paths[index]
        if np.ndim(selected) == 0:
            return np.array(convert_to_rgb(str(selected)))
        return ImageFiles(selected)

    def __repr__(self) -> str:
        return f"<{len(self)} image files>"


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def as_image_sequence(images: Any) -> Any:
    """Validate that `images` is a collection of images and return an indexable sequence."""
    if isinstance(images, ImageFiles):
        return images.paths
    if is_path(images) or isinstance(images, Image.Image):
        raise ValueError(
            f"images must be a sequence, got a single {type(images).__name__}; wrap it in a list"
        )
    if not hasattr(images, "shape"):
        register_crops(images := list(images))
        return images
    register_crops(array := np.asarray(images))
    if array.dtype.kind in "biuf" and array.ndim != 4:
        raise ValueError(
            f"an array of images must have shape N x H x W x 3, got {array.shape}; "
            "pass a single image, or several greyscale images, as a list"
        )
    return array


def take_images(images: Any, indices: Any) -> Any:
    """Index any image sequence by a slice or an array of indices."""
    if isinstance(images, list | tuple) and not isinstance(indices, slice):
        return [images[index] for index in indices]
    return images[indices]


def find_invalid_names(paths: Iterable[str]) -> dict[str, str]:
    """Return an error message for each path that cannot be stored or printed as UTF-8."""
    return {path: _INVALID_NAME_MESSAGE for path in paths if _SURROGATE_PATTERN.search(path)}


def convert_to_rgb(source: Any) -> Image.Image:
    """Convert a path, PIL image or array to an RGB image, applying its EXIF orientation."""
    if isinstance(source, Image.Image):
        return normalize_image(source)
    if not is_path(source):
        return convert_array_to_rgb(np.asarray(source))
    if find_invalid_names([os.fspath(source)]):
        raise ValueError(_INVALID_NAME_MESSAGE)
    if crop := find_crop(source):
        return Image.fromarray(read_crop(crop))
    with open_file(source) as file:
        return decode_image(file)


def read_image_bytes(path: str | os.PathLike[str]) -> bytes:
    """Return the content to hash: the bytes of a file, or the shape and pixels of a crop."""
    if crop := find_crop(path):
        pixels = read_crop(crop)
        return repr(pixels.shape).encode() + pixels.tobytes()
    with open_file(path) as file:
        return file.read()


def make_thumbnail(source: Any) -> bytes | None:
    """Encode `source` as a JPEG of at most 64 x 128 pixels; return None if it is unreadable."""
    try:
        image = convert_to_rgb(source)
    except (OSError, ValueError, ImportError):
        return None
    scale = min(_THUMBNAIL_WIDTH / image.width, _THUMBNAIL_HEIGHT / image.height)
    width, height = (max(round(scale * length), 1) for length in image.size)
    thumbnail = image.resize((width, height), Image.Resampling.BICUBIC)
    thumbnail.info.clear()  # do not copy metadata, such as JPEG comments
    thumbnail.save(buffer := io.BytesIO(), "JPEG", quality=85)
    return buffer.getvalue()


def _format_decode_error(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def _resize_image(source: Any, size: tuple[int, ...]) -> Any:
    if getattr(source, "shape", None) == (*size, 3) and source.dtype == np.uint8:
        return source
    return convert_to_rgb(source).resize((size[1], size[0]), Image.Resampling.BICUBIC)


def load_images(
    images: Any, batch_slice: slice, size: tuple[int, ...], mirrored: bool = False
) -> np.ndarray:
    """Decode `images[batch_slice]` into a uint8 array of shape (n, *size, 3).

    `size` is (height, width). Raises one `BadImagesError` that lists every unreadable image.
    """
    pixels = np.empty((batch_slice.stop - batch_slice.start, *size, 3), np.uint8)
    problems = {}
    if not all(map(is_registered, images[batch_slice])):  # as in a Dask worker
        register_crops(images)
    for image_index in range(batch_slice.start, batch_slice.stop):
        source = images[image_index]
        try:
            pixels[image_index - batch_slice.start] = _resize_image(source, size)
        except Exception as error:  # decoders raise many exception types on corrupt files
            name = str(source) if is_path(source) else f"image {image_index}"
            problems[name] = _format_decode_error(error)
    if problems:
        raise BadImagesError(problems)
    return np.ascontiguousarray(pixels[:, :, ::-1]) if mirrored else pixels


def find_bad_images(images: Any) -> dict[str, str]:
    """Decode every image and return the error message of each failure, keyed by image name."""
    images = as_image_sequence(images)

    def check_batch(batch_slice: slice) -> dict[str, str]:
        advance(batch_slice.stop - batch_slice.start)
        try:
            load_images(images, batch_slice, (1, 1))
        except BadImagesError as error:
            return error.problems
        return {}

    with report_progress("Checking images", len(images)) as advance:
        batch_problems = map_in_threads(check_batch, make_batch_slices(len(images), 64))
    return {name: reason for problems in batch_problems for name, reason in problems.items()}

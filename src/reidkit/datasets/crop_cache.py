"""Reading crops of images and videos in any order, with each frame decoded once.

Consumers read one path at a time. So the paths of a collection are registered first, and decoding
a frame stores all its registered crops in a temporary file.
"""

import os
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np

from reidkit.datasets.boxes import Box
from reidkit.datasets.decoding import decode_image
from reidkit.datasets.files import get_file_signature, open_file
from reidkit.datasets.fragments import Crop, parse_crop_path
from reidkit.datasets.video import VideoDecoder, get_decoder

_Location = tuple[int, tuple[int, ...]]  # offset in the temporary file, and array shape


@dataclass(eq=False)
class _Source:
    """The registered crops of one image or video, and the progress of decoding it."""

    boxes_by_frame: dict[int | None, set[Box | None]] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)
    signature: tuple[int, int] | None = None
    pending_frames: list[int | None] | None = None  # in descending order
    results: dict[Crop, _Location | str] = field(default_factory=dict)  # str: an error message
    decoder: VideoDecoder | None = None


class CropCache:
    """The pixels of a fixed set of crops, decoded on demand."""

    def __init__(self, crops: Iterable[Crop]) -> None:
        self._sources: dict[tuple[str, bool], _Source] = {}
        for crop in crops:
            if (key := (crop.source, crop.frame is None)) not in self._sources:
                self._sources[key] = _Source()
            self._sources[key].boxes_by_frame.setdefault(crop.frame, set()).add(crop.box)
        self._file: IO[bytes] | None = None
        self._file_lock = threading.Lock()

    def __contains__(self, crop: Crop) -> bool:
        source = self._sources.get((crop.source, crop.frame is None))
        return source is not None and crop.box in source.boxes_by_frame.get(crop.frame, ())

    def read(self, crop: Crop) -> np.ndarray:
        source = self._sources[crop.source, crop.frame is None]
        signature = get_file_signature(crop.source)
        with source.lock:
            if source.pending_frames is None or signature != source.signature:
                source.signature, source.results, source.decoder = signature, {}, None
                source.pending_frames = sorted(source.boxes_by_frame, key=lambda n: -(n or 0))
            while crop not in source.results:
                self._store_frame(source, crop.source, source.pending_frames[-1])
                source.pending_frames.pop()
            if not source.pending_frames:
                source.decoder = None
            result = source.results[crop]
        if isinstance(result, str):
            raise ValueError(result)
        return self._read_pixels(*result)

    def _store_frame(self, source: _Source, path: str, frame_number: int | None) -> None:
        crops = [Crop(path, frame_number, box) for box in source.boxes_by_frame[frame_number]]
        try:
            frame = _decode_frame(source, path, frame_number)
        except ValueError as error:
            source.results |= dict.fromkeys(crops, str(error))
            return
        height, width = frame.shape[:2]
        for crop in crops:
            left, top, right, bottom = crop.box or (0, 0, width, height)
            if (pixels := frame[top:bottom, left:right]).size:
                source.results[crop] = self._write_pixels(pixels)
            else:
                source.results[crop] = f"the box has no area inside the {width} x {height} frame"

    def _write_pixels(self, pixels: np.ndarray) -> _Location:
        with self._file_lock:
            if self._file is None:
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            offset = self._file.seek(0, os.SEEK_END)
            np.ascontiguousarray(pixels).tofile(self._file)
        return offset, pixels.shape

    def _read_pixels(self, offset: int, shape: tuple[int, ...]) -> np.ndarray:
        assert self._file is not None
        with self._file_lock:
            self._file.seek(offset)
            return np.fromfile(self._file, np.uint8, int(np.prod(shape))).reshape(shape)


def _decode_frame(source: _Source, path: str, frame_number: int | None) -> np.ndarray:
    if frame_number is None:
        with open_file(path) as file:
            return np.asarray(decode_image(file))
    source.decoder = source.decoder or get_decoder(path)
    with source.decoder.lock:
        return source.decoder.read_frame(frame_number)


class _Registry:
    """The live caches. One lives while it is referenced or is among the most recently created."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._references: list[weakref.ref[CropCache]] = []
        self._recent: deque[CropCache] = deque(maxlen=2)

    def __contains__(self, crop: Crop) -> bool:
        return any(crop in cache for reference in self._references if (cache := reference()))

    def get_cache(self, crops: list[Crop], *, retain: bool) -> CropCache:
        """Return the oldest cache that contains all `crops`, or else a new one."""
        with self._lock:
            caches = [cache for reference in self._references if (cache := reference())]
            for cache in caches:
                if all(crop in cache for crop in crops):
                    return cache
            new_cache = CropCache(crops)
            self._references = [weakref.ref(cache) for cache in (*caches, new_cache)]
            if retain:
                self._recent.append(new_cache)
            return new_cache


_registry = _Registry()
if hasattr(os, "register_at_fork"):  # a child must not share its parent's temporary files
    os.register_at_fork(after_in_child=_registry.reset)


def register_crops(images: Any, *, retain: bool = True) -> CropCache | None:
    """Announce that the crop paths among `images` will be read, and return their cache.

    With `retain=False`, the cache lives only as long as the caller references it.
    """
    if isinstance(images, np.ndarray):
        if images.ndim != 1 or images.dtype.kind not in "UO":
            return None
        if images.dtype.kind == "U":
            images = images[np.strings.find(images, "#") >= 0].tolist()
    paths = (os.fspath(image) for image in images if isinstance(image, str | os.PathLike))
    crops = list(filter(None, map(parse_crop_path, paths)))
    return _registry.get_cache(crops, retain=retain) if crops else None


def is_registered(image: Any) -> bool:
    """Return False only for the path of a crop that no cache contains."""
    crop = parse_crop_path(os.fspath(image)) if isinstance(image, str | os.PathLike) else None
    return crop is None or crop in _registry


def read_crop(crop: Crop) -> np.ndarray:
    """Return the RGB pixels of `crop`, of shape (height, width, 3)."""
    return _registry.get_cache([crop], retain=True).read(crop)

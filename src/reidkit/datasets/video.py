"""Sequential video decoding with PyAV."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from functools import lru_cache
from typing import Any

import numpy as np

from reidkit._utils.optional import require_extra
from reidkit._utils.threads import get_thread_count
from reidkit.datasets.decoding import validate_size
from reidkit.datasets.files import get_file_signature, open_file

_EXTENSIONS = "3gp asf avi flv h264 h265 m2ts m4v mkv mov mp4 mpeg mpg mts ts webm wmv"
VIDEO_SUFFIXES = tuple(f".{name}" for name in _EXTENSIONS.split())
# FFmpeg detects formats by content. These exclude playlists, which open other files and URLs.
_DEMUXERS = "asf,avi,flv,h264,hevc,matroska,mov,mpeg,mpegts"


class VideoDecoder:
    """Decodes a video forwards. Hold `lock` during a series of `read_frame` calls.

    It never seeks, since trackers number frames by counting those that they decode.
    """

    def __init__(self, path: str) -> None:
        require_extra("video", "av")
        self.path = path
        self.lock = threading.Lock()
        self.frame_rate = np.nan  # this and the next are known after the first `read_frame`
        self.declared_frame_count = 0  # 0 if the container omits it
        self._thread_count = get_thread_count()
        self._rewind()

    def _rewind(self) -> None:
        self._frames: Iterator[Any] | None = None
        self._frame: Any = None
        self._frame_number = 0
        self._end_reason = ""

    def _open_frames(self) -> Iterator[Any]:
        import av

        with ExitStack() as stack:
            file = stack.enter_context(open_file(self.path))
            options = {"format_whitelist": _DEMUXERS}
            container = stack.enter_context(av.open(file, "r", container_options=options))
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise ValueError("the file has no decodable video stream")
            stream = container.streams.video[0]
            stream.codec_context.thread_type = "AUTO"
            stream.codec_context.thread_count = self._thread_count
            self.frame_rate = float(stream.average_rate or stream.guessed_rate or np.nan)
            self.declared_frame_count = stream.frames
            return _decode_and_close(container, stream, stack.pop_all())

    def read_frame(self, frame_number: int) -> np.ndarray:
        """Return an upright RGB frame. Frames count from 1; an earlier one restarts decoding."""
        import av

        if frame_number < 1:
            raise ValueError(f"frames count from 1, got {frame_number}")
        if frame_number < self._frame_number:
            self._rewind()
        try:
            self._frames = self._frames or self._open_frames()
            while self._frame_number < frame_number and not self._end_reason:
                self._frame = next(self._frames)
                self._frame_number += 1
        except StopIteration:
            self._end_reason = f"the video ends at frame {self._frame_number}"
        except av.FFmpegError as error:
            self._end_reason = f"cannot decode frame {self._frame_number + 1}: {error.strerror}"
        except KeyboardInterrupt:  # it has finished the generator, or interrupted the count
            self._rewind()
            raise
        if self._frame_number < frame_number:
            raise ValueError(self._end_reason)
        validate_size(self._frame.width, self._frame.height)
        return np.rot90(self._frame.to_ndarray(format="rgb24"), round(self._frame.rotation / 90))


def _decode_and_close(container: Any, stream: Any, resources: ExitStack) -> Iterator[Any]:
    with resources:
        yield from container.decode(stream)


@lru_cache(maxsize=4)
def _get_decoder_cached(path: str, *_cache_key: object) -> VideoDecoder:
    return VideoDecoder(path)


def get_decoder(path: str) -> VideoDecoder:
    """Return the decoder of `path`, at its last position if it was used recently."""
    return _get_decoder_cached(path, get_file_signature(path), os.getpid())


def probe_video(path: str) -> tuple[int, int, float, int]:
    """Return the upright width and height, the frame rate, and the frame count or 0."""
    decoder = get_decoder(path)
    try:
        with decoder.lock:
            height, width = decoder.read_frame(1).shape[:2]
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    return width, height, decoder.frame_rate, decoder.declared_frame_count

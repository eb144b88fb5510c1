"""Paths of crops, such as `frame.jpg#xywh=10,20,30,80` and `east.mp4#frame=7&xywh=10,20,30,80`."""

import re
from typing import NamedTuple

from reidkit.datasets.boxes import Box

_FRAGMENT_PATTERN = re.compile(
    r"(?:frame=(\d{1,12})(?:&(?=x)|$))?(?:xywh=(\d{1,12}),(\d{1,12}),(\d{1,12}),(\d{1,12}))?"
)


class Crop(NamedTuple):
    source: str  # path of the image or the video
    frame: int | None  # counts from 1; None for an image
    box: Box | None  # None for the whole frame


def format_crop_path(crop: Crop) -> str:
    fields = [] if crop.frame is None else [f"frame={crop.frame}"]
    if crop.box is not None:
        left, top, right, bottom = crop.box
        fields.append(f"xywh={left},{top},{right - left},{bottom - top}")
    return f"{crop.source}#{'&'.join(fields)}" if fields else crop.source


def parse_crop_path(path: str) -> Crop | None:
    """Return the crop, or None if `path` does not end in a valid fragment."""
    source, _, fragment = path.rpartition("#")
    if not (source and fragment and (match := _FRAGMENT_PATTERN.fullmatch(fragment))):
        return None
    frame = None if match[1] is None else int(match[1])
    if match[2] is None:
        return Crop(source, frame, None)
    left, top, width, height = map(int, match.groups()[1:])
    return Crop(source, frame, (left, top, left + width, top + height))

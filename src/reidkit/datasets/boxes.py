"""Bounding boxes, and cropping them from a frame."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from reidkit.datasets.decoding import convert_array_to_rgb

Box = tuple[int, int, int, int]  # left, top, right, bottom; from 0, excluding right and bottom

_MAX_COORDINATE = 10**9


def round_boxes(
    boxes_xyxy: np.ndarray, width: int = _MAX_COORDINATE, height: int = _MAX_COORDINATE
) -> np.ndarray:
    """Clip finite boxes to a frame and round them. A box that overlaps the frame keeps 1 pixel."""
    size = np.array([width, height])
    start, stop = np.clip(boxes_xyxy[:, :2], 0, size), np.clip(boxes_xyxy[:, 2:], 0, size)
    rounded_start = np.minimum(np.rint(start), size - 1)
    rounded_stop = np.maximum(np.rint(stop), rounded_start + 1)
    rounded_stop = np.where(stop > start, rounded_stop, rounded_start)
    return np.hstack([rounded_start, rounded_stop]).astype(np.int64)


def is_empty(boxes_xyxy: np.ndarray) -> np.ndarray:
    return np.any(boxes_xyxy[:, 2:] <= boxes_xyxy[:, :2], axis=1)


def crop_boxes(
    frame: Any, boxes_xyxy: ArrayLike, channel_order: Literal["RGB", "BGR"]
) -> list[np.ndarray]:
    """Crop boxes from a frame, as the RGB images that models take.

    Parameters
    ----------
    frame : ndarray of shape (height, width, 3), or PIL image
        The frame, as uint8 or as floats from 0 to 1. Greyscale and alpha are accepted too.
    boxes_xyxy : array-like of shape (n_boxes, 4)
        The left, top, right and bottom edges in pixels. They are clipped to the frame and rounded.
    channel_order : {"RGB", "BGR"}
        The channel order of `frame`. OpenCV gives "BGR".

    Returns
    -------
    crops : list of uint8 ndarray of shape (crop_height, crop_width, 3)
        One RGB copy for each box, in order. No boxes give an empty list.

    Raises
    ------
    ValueError
        If a box is not finite, or has no area inside the frame.

    Examples
    --------
    >>> crop_boxes(np.zeros((480, 640, 3), np.uint8), [[600, 10, 660, 110]], "BGR")[0].shape
    (100, 40, 3)
    """
    if channel_order not in ("RGB", "BGR"):
        raise ValueError(f"channel_order must be 'RGB' or 'BGR', got {channel_order!r}")
    pixels = np.asarray(frame.convert("RGB") if hasattr(frame, "convert") else frame)
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
        raise ValueError(f"frame must have shape (height, width, 3), got {pixels.shape}")
    boxes = np.asarray(boxes_xyxy, float)
    if boxes.size == 0:
        return []
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        raise ValueError(f"boxes_xyxy must have shape (n_boxes, 4), got {boxes.shape}")
    if not np.isfinite(boxes).all():
        raise ValueError("boxes_xyxy contains NaN or infinity")
    if boxes.min() >= 0 and boxes.max() <= 1 and (boxes % 1).any():
        raise ValueError("boxes_xyxy must be in pixels, got only fractions from 0 to 1")
    height, width = pixels.shape[:2]
    rounded_boxes = round_boxes(boxes, width, height)
    if len(empty_indices := np.flatnonzero(is_empty(rounded_boxes))):
        raise ValueError(
            f"boxes_xyxy[{empty_indices[0]}] = {boxes[empty_indices[0]].tolist()} has no area "
            f"inside the {width} x {height} frame; the order is left, top, right, bottom"
        )
    channel_step = -1 if channel_order == "BGR" else 1
    return [
        np.asarray(convert_array_to_rgb(pixels[top:bottom, left:right]))[..., ::channel_step].copy()
        for left, top, right, bottom in rounded_boxes
    ]

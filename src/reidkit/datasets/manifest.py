"""Manifests: tables that list images, or crops of images and videos, with their labels."""

import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np

from reidkit._utils.progress import log_notice
from reidkit.datasets.boxes import round_boxes
from reidkit.datasets.dataset import GALLERY, QUERY, TEST, TRAIN, Dataset, make_file_dataset
from reidkit.datasets.files import is_file, make_absolute_path
from reidkit.datasets.fragments import Crop, format_crop_path
from reidkit.datasets.images import convert_to_rgb
from reidkit.datasets.label_text import parse_label
from reidkit.datasets.manifest_columns import parse_boxes, parse_frames, parse_metadata
from reidkit.datasets.manifest_table import ManifestTable, read_manifest_table
from reidkit.datasets.market_layouts import find_list_directory, parse_cameras
from reidkit.datasets.tables import MEDIA_SUFFIX_PATTERN
from reidkit.datasets.video import VIDEO_SUFFIXES, probe_video

MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
_SIZE_CHECK_COUNT = 8
_SIZE_TOLERANCE = 2  # pixels


@contextmanager
def _prefix_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _read_table(
    path: Path, encoding: str | None, unlabelled: bool, needs_path: bool
) -> ManifestTable:
    ignored = {"id", "split", "is_query"} if unlabelled else set()
    table = read_manifest_table(path, encoding, needs_path=needs_path, ignored=ignored)
    has_only_cameras = "camera" in table.columns and not table.unused_headers
    if not (unlabelled or has_only_cameras or table.columns.keys() & {"id", "track"}):
        unused = "".join(
            f", and {header!r} is not recognized" for header in table.unused_headers[:1]
        )
        raise ValueError(f"no column is named id or track{unused}; --unlabelled needs neither")
    if not table.line_numbers:
        raise ValueError("the manifest lists no images")
    return table


def _resolve_path(directory: Path, cell: str) -> str:
    relative_path = cell.replace("\\", "/")
    path = make_absolute_path(directory / relative_path)
    if not relative_path.isascii() and not is_file(path):  # macOS may decompose file names
        for form in ("NFC", "NFD"):
            if is_file(other := directory / unicodedata.normalize(form, relative_path)):
                return str(make_absolute_path(other))
    return str(path)


def _resolve_paths(table: ManifestTable, manifest_path: Path) -> list[str]:
    cells, directory = table.columns["path"], manifest_path.parent
    if not is_file(_resolve_path(directory, cells[0])):
        directory = find_list_directory(manifest_path) or directory
    paths: dict[str, str] = {}
    for line_number, cell in zip(table.line_numbers, cells, strict=True):
        if not parse_label(cell):
            raise ValueError(f"line {line_number} has an empty path")
        if cell not in paths:
            paths[cell] = _resolve_path(directory, cell)
            if not (MEDIA_SUFFIX_PATTERN.search(cell) or is_file(paths[cell])):
                raise ValueError(f"line {line_number}: {cell!r} is not the path of an image")
    return [paths[cell] for cell in cells]


def _are_already_cropped(paths: list[str], boxes: np.ndarray) -> bool:
    """Return whether the images have the sizes of their boxes, which then refer to other frames."""
    matches = []
    indices = np.flatnonzero(~np.isnan(boxes[:, 0]))
    for index in indices[:: len(indices) // _SIZE_CHECK_COUNT + 1]:
        with suppress(OSError, ValueError):
            size_error = boxes[index, 2:] - boxes[index, :2] - convert_to_rgb(paths[index]).size
            if boxes[index, :2].max() > _SIZE_TOLERANCE:
                matches.append(np.abs(size_error).max() <= _SIZE_TOLERANCE)
    return 2 * sum(matches) > len(matches)


def _make_crops(table: ManifestTable, paths: list[str], frames: np.ndarray) -> list[Crop]:
    boxes = parse_boxes(table)
    if boxes is not None and _are_already_cropped(paths, boxes):
        log_notice("The images have the sizes of their boxes, so they are not cropped again")
        boxes = None
    rounded_boxes = None if boxes is None else round_boxes(np.nan_to_num(boxes)).tolist()
    crops = []
    for index, path in enumerate(paths):
        frame = box = None
        if path.lower().endswith(VIDEO_SUFFIXES):
            if not (frames[index] >= 1 and frames[index].is_integer()):
                raise ValueError(
                    f"line {table.line_numbers[index]} names a video, "
                    "so it needs a frame, which counts from 1"
                )
            frame = int(frames[index])
        if boxes is not None and rounded_boxes and not np.isnan(boxes[index, 0]):
            box = tuple(rounded_boxes[index])
        crops.append(Crop(path, frame, box))
    return crops


def _convert_frames_to_seconds(crops: list[Crop], frames: np.ndarray) -> np.ndarray:
    """Use the frame rate of a video. Images have none, so their frame number is their time."""

    @cache
    def get_frame_rate(path: str) -> float:
        try:
            return probe_video(path)[2]
        except (OSError, ValueError):  # reported with the other bad images, when they are read
            return np.nan

    return np.array(
        [
            frame if crop.frame is None else (frame - 1) / get_frame_rate(crop.source)
            for crop, frame in zip(crops, frames, strict=True)
        ]
    )


def _select_unique_rows(
    table: ManifestTable, paths: list[str], columns: dict[str, np.ndarray]
) -> list[int]:
    """Return the first row of each image in each split. Its other rows must have its labels."""
    labels = [columns[name].tolist() for name in ("ids", "cameras") if name in columns]
    keys = [columns[name].tolist() for name in ("roles", "tracks") if name in columns]
    first_indices: dict[str, int] = {}
    unique_indices: dict[tuple[str, ...], int] = {}
    for index, path in enumerate(paths):
        first_index = first_indices.setdefault(path, index)
        if any(values[index] != values[first_index] for values in labels):
            raise ValueError(
                f"line {table.line_numbers[index]} repeats {table.columns['path'][index]} "
                "with a different id or camera"
            )
        unique_indices.setdefault((path, *(values[index] for values in keys)), index)
    return list(unique_indices.values())


def _report_shared_identities(data: Dataset) -> None:
    if data.roles is None:
        return
    is_known = ~data.distractors
    test_ids = data.ids[is_known & np.isin(data.roles, [TEST, QUERY, GALLERY])]
    if len(shared := np.intersect1d(data.ids[is_known & (data.roles == TRAIN)], test_ids)):
        log_notice(
            f"{len(shared):,} ids, such as {shared[0].item()!r}, are in both the training and the "
            "test split, and each is taken as one person"
        )


def read_manifest(path: Path, *, unlabelled: bool = False, encoding: str | None = None) -> Dataset:
    """Read a manifest. Paths are relative to its directory; an empty id marks a distractor."""
    with _prefix_errors(path):
        table = _read_table(path, encoding, unlabelled, needs_path=True)
        columns, frames = parse_metadata(table), parse_frames(table)
        crops = _make_crops(table, _resolve_paths(table, path), frames)
        if "timestamps" not in columns and not np.isnan(frames).all():
            columns["timestamps"] = _convert_frames_to_seconds(crops, frames)
        names = [crop.source.rpartition(os.sep)[2] for crop in crops]
        if "cameras" not in columns and (cameras := parse_cameras(names)):
            columns["cameras"] = np.array(cameras)
        elif "cameras" not in columns and "tracks" in columns and crops[0].frame is not None:
            # Each video numbers its own tracks and frames.
            columns["cameras"] = np.array(table.columns["path"])
        paths = list(map(format_crop_path, crops))
        indices = _select_unique_rows(table, paths, columns)
    unique_columns = {name: values[indices] for name, values in columns.items()}
    data = make_file_dataset([paths[index] for index in indices], "manifest", **unique_columns)
    _report_shared_identities(data)
    return data


def read_feature_manifest(
    path: Path, *, unlabelled: bool = False, encoding: str | None = None
) -> tuple[int, dict[str, np.ndarray]]:
    """Return the row count and the columns of a manifest that has a row for each feature vector."""
    with _prefix_errors(path):
        table = _read_table(path, encoding, unlabelled, needs_path=False)
        columns = parse_metadata(table)
        if "path" in table.columns:
            paths = [_resolve_path(path.parent, cell) for cell in table.columns["path"]]
            crops = _make_crops(table, paths, parse_frames(table))
            columns["paths"] = np.array(list(map(format_crop_path, crops)))
    return len(table.line_numbers), columns

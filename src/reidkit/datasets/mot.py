"""MOTChallenge track files, with the rows frame, id, left, top, width, height, and others."""

import re
from array import array
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reidkit.datasets.files import is_file, open_file, read_text

_SEPARATOR_PATTERN = re.compile(r"\s*[,;]\s*|\s+")
_HEADER_PATTERN = re.compile(  # with a column of paths, it is the header of a manifest
    r"(?!.*(path|file|image|img|video))\W*frame\w*\W+\w+\W+\w+\W+\w+\W+(\w+_)?w(idth)?\b",
    re.IGNORECASE,
)
_ROW_PATTERN = re.compile(r"\s*(-?[\d.]+(e[+-]?\d+)?[,;\s]+){5}-?[\d.]", re.IGNORECASE)
_GROUND_TRUTH_FIELD_COUNT = 9  # MOT15 has 10, of which the last 3 are world coordinates
_PEDESTRIAN_CLASS = 1
_MAX_VALUE = 2**53  # integers are exact in float64 up to here


@dataclass(frozen=True, eq=False)
class TrackTable:
    frames: np.ndarray  # from 1
    tracks: np.ndarray
    boxes_xyxy: np.ndarray  # from 0


def is_track_file(path: Path) -> bool:
    """Return whether the file starts like a track file."""
    try:
        with open_file(path) as file:
            start = file.read(256).decode("utf-8-sig", "replace")
    except (OSError, ValueError):
        return False
    return bool(_ROW_PATTERN.match(start) or _HEADER_PATTERN.match(start))


def is_ground_truth(path: Path) -> bool:
    return path.parent.name.lower() == "gt" or "gt" in re.split(r"[\W_]", path.stem.lower())


def _parse_rows(text: str) -> np.ndarray:
    values, line_numbers, field_count = array("d"), array("q"), 0
    for line_number, line in enumerate(text.splitlines(), 1):
        line = line.strip().rstrip(",;")
        if not line or line.startswith("#") or _HEADER_PATTERN.match(line[:256]):
            continue
        fields = _SEPARATOR_PATTERN.split(" ".join(line.split()))
        field_count = field_count or max(len(fields), 6)
        if len(fields) != field_count:
            raise ValueError(f"line {line_number} has {len(fields)} fields, expected {field_count}")
        try:
            values.extend(map(float, fields))
        except ValueError as error:
            raise ValueError(
                f"line {line_number} must start with the numbers frame, id, left, top, width and "
                f"height, got {line[:80]!r}; use a manifest for other columns"
            ) from error
        line_numbers.append(line_number)
    rows = np.array(values).reshape(-1, field_count or 6)

    def require(is_valid: np.ndarray, requirement: str) -> None:
        if not is_valid.all():
            raise ValueError(f"line {line_numbers[is_valid.argmin()]}: {requirement}")

    require(np.all(np.abs(rows[:, :6]) < _MAX_VALUE, axis=1), "a value is NaN or out of range")
    require(np.all(rows[:, :2] % 1 == 0, axis=1), "the frame and the id must be integers")
    require(rows[:, 0] >= 1, "frames must count from 1")
    if len(rows) and rows[:, 2:6].max() <= 1:
        raise ValueError("boxes must be in pixels, got only fractions of the frame size")
    return rows


def _get_person_classes(path: Path) -> list[int]:
    """Annotation tools list the class names in labels.txt; the benchmarks have no such file."""
    if not is_file(labels_path := path.with_name("labels.txt")):
        return [_PEDESTRIAN_CLASS]
    names = [name.strip().lower() for name in read_text(labels_path).splitlines()]
    classes = [i for i, name in enumerate(names, 1) if name in ("pedestrian", "person", "player")]
    return classes or [_PEDESTRIAN_CLASS]


def _select_ground_truth(rows: np.ndarray, path: Path) -> np.ndarray:
    """Exclude the rows that are flagged as ignored, of another class, or wholly occluded."""
    if rows.shape[1] > 6:
        rows = rows[rows[:, 6] != 0]
    if rows.shape[1] in (_GROUND_TRUTH_FIELD_COUNT - 1, _GROUND_TRUTH_FIELD_COUNT):
        rows = rows[np.isin(rows[:, 7], [-1, *_get_person_classes(path)])]
    if rows.shape[1] == _GROUND_TRUTH_FIELD_COUNT and rows[:, 8].any():
        rows = rows[rows[:, 8] != 0]
    return rows


def read_track_file(path: Path, encoding: str | None = None) -> TrackTable:
    """Read ground truth or a tracker's result, sorted by frame. A negative id is in no track."""
    try:
        rows = _parse_rows(read_text(path, encoding))
        if len(rows) and (rows[:, 1] < 0).all():
            raise ValueError("every id is -1, so these are detections; run a tracker on them")
        rows = _select_ground_truth(rows, path) if is_ground_truth(path) else rows
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    rows = np.unique(rows[rows[:, 1] >= 0, :6], axis=0)
    if (is_repeated := np.all(rows[1:, :2] == rows[:-1, :2], axis=1)).any():
        frame, track = rows[is_repeated.argmax(), :2]
        raise ValueError(
            f"{path}: the id {track:.0f} has 2 boxes in frame {frame:.0f}; "
            "the first 2 fields must be the frame and the id"
        )
    corners = rows[:, 2:4] - 1  # the format's pixels count from 1
    frames, tracks = rows[:, :2].astype(np.int64).T
    return TrackTable(frames, tracks, np.hstack([corners, corners + rows[:, 4:6]]))

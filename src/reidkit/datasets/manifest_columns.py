"""Conversion of a manifest's cells to labels, roles, times and boxes."""

import re
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from reidkit.datasets.dataset import GALLERY, QUERY, TEST
from reidkit.datasets.label_text import CLASS_NAMES, parse_label, parse_role, resolve_roles
from reidkit.datasets.manifest_table import ManifestTable
from reidkit.datasets.spreadsheet_text import is_escaped_label
from reidkit.datasets.timestamps import TimestampError, as_timestamps

Value = TypeVar("Value")

_MAX_NUMBER = 1e9
_MIN_SERIAL_DATE, _MAX_SERIAL_DATE = 36526, 54789  # a spreadsheet's numbers for 2000 and 2050
_GROUPED_NUMBER_PATTERN = re.compile(
    r"-?\d{1,3}(?:([\s'])\d{3}(?:[.,]\d+)?|([.,])\d{3}(?!\2)[.,]\d+)"
)
_DAMAGED_LABEL_PATTERN = re.compile(r"#[A-Z/0]+[!?]|#{3,}|-?\d[.,]\d+[Ee]\+\d+")
_TEXT_FORMULA_PATTERN = re.compile(r'="(.*)"')  # preserves leading zeros in a spreadsheet
_TIME_OF_DAY_PATTERN = re.compile(r"(?i)\d\d?:\d\d:\d\d([.,]\d+)?(\s?[ap]m)?")
_BOOLEANS = {"": False} | dict.fromkeys(["false", "f", "no", "n", "0"], False)
_BOOLEANS |= dict.fromkeys(["true", "t", "yes", "y", "1"], True)
_BOX_FORMATS = {  # columns -> matrix from their values to left, top, right and bottom
    ("left", "top", "right", "bottom"): np.eye(4),
    ("left", "top", "width", "height"): np.eye(4) + np.eye(4, k=2),
    ("centre_x", "centre_y", "width", "height"): np.kron([[1, 1], [-0.5, 0.5]], np.eye(2)),
}


def _convert_cells(
    table: ManifestTable, column: str, convert: Callable[[str], Value]
) -> list[Value]:
    values: dict[str, Value] = {}
    for line_number, cell in zip(table.line_numbers, table.columns[column], strict=True):
        try:
            if cell not in values:
                values[cell] = convert(cell)
        except ValueError as error:
            raise ValueError(f"line {line_number}: {error}") from error
    return [values[cell] for cell in table.columns[column]]


def _parse_label_column(table: ManifestTable, column: str) -> list[str] | None:
    """Cameras and tracks that differ only in case are merged. Such ids are refused."""
    if column not in table.columns:
        return None
    labels_by_casefold: dict[str, str] = {}

    def convert(cell: str) -> str:
        if is_escaped_label(cell):
            return cell[1:]
        if _DAMAGED_LABEL_PATTERN.fullmatch(cell):
            raise ValueError(f"the {column} {cell!r} is a spreadsheet's error or rounded number")
        label = parse_label(match[1] if (match := _TEXT_FORMULA_PATTERN.fullmatch(cell)) else cell)
        first_label = labels_by_casefold.setdefault(label.casefold(), label)
        if column == "id" and first_label != label:
            raise ValueError(f"the ids {first_label!r} and {label!r} differ only in case")
        return "" if column == "track" and label == "-1" else first_label

    labels = _convert_cells(table, column, convert)
    return labels if column == "id" or any(labels) else None


def _parse_boolean(cell: str) -> bool:
    if (value := _BOOLEANS.get(parse_label(cell).lower())) is None:
        raise ValueError(f"is_query and is_gallery must be true or false, got {cell!r}")
    return value


def _parse_roles(table: ManifestTable) -> np.ndarray | None:
    roles = [""] * len(table.line_numbers)
    # "role" and the like are also headers of other data, such as "staff" and "visitor".
    if table.headers.get("split") == "split" or any(
        cell.lower() in ("train", QUERY, GALLERY, TEST) for cell in table.columns.get("split", [])
    ):
        roles = _convert_cells(table, "split", parse_role)
    if not {"is_query", "is_gallery"} <= table.columns.keys():
        return resolve_roles(roles)
    is_query, is_gallery = (
        np.array(_convert_cells(table, name, _parse_boolean)) for name in ("is_query", "is_gallery")
    )
    both_role = QUERY if (is_query & ~is_gallery).any() else TEST
    conditions = [is_query & is_gallery, is_query, is_gallery]
    return resolve_roles(np.select(conditions, [both_role, QUERY, GALLERY], roles).tolist())


def _parse_timestamps(table: ManifestTable) -> np.ndarray | None:
    texts = {
        column: [cell if parse_label(cell) else "" for cell in table.columns[column]]
        for column in ("timestamp", "time", "date")
        if column in table.columns
    }
    dates = texts.pop("date", [""] * len(table.line_numbers))
    # A date alone would make all the samples of a day simultaneous.
    times = next(iter(texts.values()), [date if ":" in date else "" for date in dates])
    if not any(times):
        return None
    for index, (date, time) in enumerate(zip(dates, times, strict=True)):
        if date and re.match(r"\d\d?:", time):
            times[index] = f"{date.removesuffix(' 00:00:00')} {time}"
        elif _TIME_OF_DAY_PATTERN.fullmatch(time):
            times[index] = f"1970-01-01 {time}"
    try:
        seconds = as_timestamps(times, len(times), "the timestamps")
    except TimestampError as error:
        raise ValueError(f"line {table.line_numbers[error.index]}: {error}") from error
    is_numeric = not any(":" in time for time in times)
    if is_numeric and not ((seconds < _MIN_SERIAL_DATE) | (seconds > _MAX_SERIAL_DATE)).any():
        raise ValueError(
            f"times such as {max(times)} may be seconds or a spreadsheet's day numbers; "
            "write them as 2025-01-31 14:05:00 or as 14:05:00"
        )
    return seconds


def _parse_number(cell: str, name: str) -> float:
    if not parse_label(cell):
        return np.nan
    if re.fullmatch(r"[1-9],\d{3}", cell):
        raise ValueError(f"the comma in the {name} {cell!r} is ambiguous; use a point or none")
    if match := _GROUPED_NUMBER_PATTERN.fullmatch(cell):  # such as 1,200.5 or 1 200
        cell = cell.replace(match[1] or match[2], "")
    try:
        if abs(number := float(cell.replace(",", ".").replace("\u2212", "-"))) < _MAX_NUMBER:
            return number
    except ValueError:
        pass
    raise ValueError(f"the {name} must be a number below {_MAX_NUMBER:,.0f}, got {cell!r}")


def _parse_numbers(table: ManifestTable, column: str) -> np.ndarray:
    return np.array(_convert_cells(table, column, lambda cell: _parse_number(cell, column)))


def _parse_box_cell(cell: str) -> list[float]:
    numbers = re.split(r"[,;\s]+", cell.strip("[]() ")) if parse_label(cell) else [""] * 4
    if len(numbers) != 4:
        raise ValueError(f"a box must have 4 numbers, got {cell!r}")
    return [_parse_number(number, "box") for number in numbers]


def _iter_box_values(table: ManifestTable) -> Iterator[np.ndarray]:
    for columns, matrix in _BOX_FORMATS.items():
        if set(columns) <= table.columns.keys():
            boxes = np.column_stack([_parse_numbers(table, column) for column in columns])
            is_missing = np.isnan(boxes)
            if (is_partial := is_missing.any(axis=1) & ~is_missing.all(axis=1)).any():
                raise ValueError(
                    f"line {table.line_numbers[is_partial.argmax()]} has part of a box"
                )
            yield boxes @ matrix - (table.headers[columns[0]] == "bbleft")  # MOT counts from 1
    if header := table.headers.get("box"):
        if not header.endswith(("xyxy", "ltrb", "wh")):
            raise ValueError(f"the order in the column {header!r} is unknown; name it xyxy or xywh")
        corner_matrix, size_matrix, _ = _BOX_FORMATS.values()
        matrix = size_matrix if header.endswith("wh") else corner_matrix
        yield np.array(_convert_cells(table, "box", _parse_box_cell)) @ matrix


def parse_boxes(table: ManifestTable) -> np.ndarray | None:
    """Return left, top, right and bottom for each row, with NaN where it has no box."""
    if (boxes := next(_iter_box_values(table), None)) is None:
        columns = table.columns.keys() & {name for names in _BOX_FORMATS for name in names}
        if len(columns) > 2:
            raise ValueError("the box is incomplete; use the columns x1,y1,x2,y2 or x,y,w,h")
        return None
    if np.isnan(boxes).all():
        return None
    if np.nanmax(boxes[:, 2:] - boxes[:, :2]) <= 1 and np.nanmax(boxes) < 2:
        raise ValueError("boxes must be in pixels, got only fractions of the image size")
    if (is_inverted := np.any(boxes[:, 2:] < boxes[:, :2], axis=1)).any():
        raise ValueError(
            f"line {table.line_numbers[is_inverted.argmax()]} has a box of negative size"
        )
    return boxes


def parse_frames(table: ManifestTable) -> np.ndarray:
    """Return each row's frame number. It is NaN if the cell is no number, such as a file name."""
    if "frame" not in table.columns or not any(
        cell[:1].isdecimal() and not cell[-1].isalpha() for cell in table.columns["frame"]
    ):
        return np.full(len(table.line_numbers), np.nan)
    return _parse_numbers(table, "frame")


def parse_metadata(table: ManifestTable) -> dict[str, np.ndarray]:
    """Return those of ids, cameras, tracks, timestamps and roles that the manifest has."""
    ids = _parse_label_column(table, "id")
    names = {identity.lower() for identity in ids or ()}
    if names & {"person", "pedestrian"} and 2 * len(names & CLASS_NAMES) > len(names):
        raise ValueError(f"the column {table.headers['id']!r} has classes, not ids; rename it")
    columns = {
        "ids": ids,
        "cameras": _parse_label_column(table, "camera"),
        "tracks": _parse_label_column(table, "track"),
        "timestamps": _parse_timestamps(table),
        "roles": _parse_roles(table),
    }
    return {name: np.array(values) for name, values in columns.items() if values is not None}

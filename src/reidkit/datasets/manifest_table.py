"""Locating the header of a manifest, and splitting its rows into named columns."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from itertools import chain, islice
from pathlib import Path

from reidkit.datasets.files import read_text
from reidkit.datasets.label_text import SPLIT_NAMES
from reidkit.datasets.layout_evidence import are_camera_names
from reidkit.datasets.tables import (
    DELIMITERS,
    MEDIA_SUFFIX_PATTERN,
    NumberedRows,
    iter_text_rows,
    read_sheets,
)

_MAX_HEADER_SEARCH_ROWS = 50  # a title and notes may precede the header
_BOX = "(?:bb|bbox|box)?"
_COLUMN_PATTERNS = {
    "path": r"(image|img|file|crop)?(path|filename)|(image|img|file)(name|file)?",
    "video": r"video(path|file|filename)?",
    "id": r"(person|p)?id|person|identity|label|identityid|globalid",
    "camera": r"cam(era)?(id|name)?",
    "track": r"(track|tracker|tracklet|tracking)(id|number)?",
    "timestamp": r"timestamp|datetime",
    "date": r"date",
    "time": r"time",
    "frame": r"frame(id|index|idx|no|num|number)?",
    "split": r"split|subset|role|partition",
    "is_query": r"isquery",
    "is_gallery": r"isgallery",
    "left": rf"{_BOX}(x|x1|xmin|minx|left|xtl)",
    "top": rf"{_BOX}(y|y1|ymin|miny|top|ytl)",
    "right": rf"{_BOX}(x2|xmax|maxx|right|xbr)",
    "bottom": rf"{_BOX}(y2|ymax|maxy|bottom|ybr)",
    "centre_x": rf"{_BOX}(cx|xc|xcent(er|re)|cent(er|re)x)",
    "centre_y": rf"{_BOX}(cy|yc|ycent(er|re)|cent(er|re)y)",
    "width": rf"{_BOX}(w|width)",
    "height": rf"{_BOX}(h|height)",
    "box": r"(bb|bbox|box|boundingbox)(xyxy|xywh|ltrb|ltwh|tlwh)?|xyxy|xywh|ltrb|ltwh|tlwh",
}
_HEADER_PATTERN = re.compile("|".join(f"(?P<{k}>{v})" for k, v in _COLUMN_PATTERNS.items()))
_LABEL_COLUMNS = {"path", "video", "id", "camera", "track"}


class _Fit(IntEnum):
    """What a delimiter makes of a file, from the least to the most plausible."""

    NONE = 0
    SINGLE_COLUMN_LIST = 1
    SINGLE_COLUMN_HEADER = 2
    LIST = 3
    HEADER = 4


@dataclass(frozen=True, eq=False)
class ManifestTable:
    line_numbers: list[int]
    columns: dict[str, list[str]]  # by the keys of `_COLUMN_PATTERNS`
    headers: dict[str, str]  # each column's header, in lower case and without punctuation
    unused_headers: list[str]


def _normalize_header(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.lower())


def _match_columns(cells: list[str]) -> dict[str, list[int]]:
    indices: dict[str, list[int]] = {}
    for index, cell in enumerate(cells):
        if match := _HEADER_PATTERN.fullmatch(_normalize_header(cell)):
            indices.setdefault(str(match.lastgroup), []).append(index)
    if "video" in indices:  # beside a path, it only names the origin of the image
        indices.setdefault("path", indices.pop("video"))
    return indices


def _find_header(rows: NumberedRows, needs_path: bool) -> list[str] | None:
    """Consume `rows` up to the header, and return it."""
    for _, cells in islice(rows, _MAX_HEADER_SEARCH_ROWS):
        columns = _match_columns(cells).keys()
        has_required_column = "path" in columns if needs_path else bool(columns & _LABEL_COLUMNS)
        is_note = len(columns) == 1 and cells[0].endswith(":")  # such as "File: site 4"
        if has_required_column and not is_note:
            return cells
    return None


def _split_columns(header: list[str], rows: NumberedRows, ignored: set[str]) -> ManifestTable:
    matches = _match_columns(header)
    if {"right", "bottom"} <= matches.keys():  # a width and a height are then those of the image
        ignored = ignored | {"width", "height", "centre_x", "centre_y"}
    indices = {}
    for column, (index, *other_indices) in matches.items():
        if other_indices and column not in ignored:
            raise ValueError(
                f"the headers {header[index]!r} and {header[other_indices[0]]!r} match the same "
                f"column, {column}; rename one"
            )
        if column not in ignored:
            indices[column] = index
    line_numbers: list[int] = []
    columns: dict[str, list[str]] = {column: [] for column in indices}
    min_cell_count = max(indices.values(), default=0) + 1
    for line_number, cells in rows:
        if any(cells[len(header) :]) or len(cells) < min_cell_count:
            raise ValueError(
                f"line {line_number} has {len(cells)} cells, but the header has {len(header)}; "
                "keep the delimiters of empty cells, and quote cells that contain one"
            )
        if cells[: len(header)] != header:
            line_numbers.append(line_number)
            for column, index in indices.items():
                columns[column].append(cells[index])
    matched_indices = set(chain(*matches.values()))
    return ManifestTable(
        line_numbers,
        columns,
        {column: _normalize_header(header[index]) for column, index in indices.items()},
        [cell for index, cell in enumerate(header) if cell and index not in matched_indices],
    )


def _get_path_index(cells: list[str]) -> int | None:
    """Return the index of the first cell that ends in the extension of an image."""
    is_path = [
        any(m.end() == len(cell) for m in MEDIA_SUFFIX_PATTERN.finditer(cell)) for cell in cells
    ]
    return is_path.index(True) if any(is_path) else None


def _infer_header(rows: list[tuple[int, list[str]]]) -> list[str]:
    """Name the columns of a list without a header: path, id and camera, or id and path."""
    first_cells = rows[0][1]
    width = max(index + 1 for _, cells in rows for index, cell in enumerate(cells) if cell)
    header = {
        (0, 1): ["path"],
        (0, 2): ["path", "id"],
        (1, 2): ["id", "path"],
        (0, 3): ["path", "id", "camera"],
        (None, 1): ["id"],
    }.get((_get_path_index(first_cells), min(width, len(first_cells))), [])
    values = {
        column: {cells[index] for _, cells in rows if index < len(cells)}
        for index, column in enumerate(header)
    }
    ids = {identity.lower() for identity in values.get("id", ())}
    if (
        not header
        or (ids and (ids <= SPLIT_NAMES or are_camera_names(ids)))
        or ("camera" in values and len(values["camera"]) >= max(len(ids), 2))
        or values.get("camera", set()) & SPLIT_NAMES
    ):
        raise ValueError(
            f"line {rows[0][0]} is no header, and the meaning of its cells is ambiguous; "
            "add a header row such as path,id,camera"
        )
    return header


def _read_headerless(rows: NumberedRows, ignored: set[str]) -> ManifestTable:
    all_rows = list(rows)
    return _split_columns(_infer_header(all_rows), iter(all_rows), ignored)


def _score_delimiter(text: str, delimiter: str, needs_path: bool) -> tuple[_Fit, int]:
    """Return how well `delimiter` splits `text`, and the number of known columns that it gives."""
    header = _find_header(iter_text_rows(text, delimiter), needs_path) or []
    column_count = len(_match_columns(header))
    # Any sentence splits at spaces, so such a header must consist of known names.
    if len(header) > 1 and (delimiter != " " or column_count == len(header)):
        return _Fit.HEADER, column_count
    if len(header) == 1:
        return _Fit.SINGLE_COLUMN_HEADER, 1
    first_cells = next(iter_text_rows(text, delimiter), (0, []))[1]
    has_path = _get_path_index(first_cells) is not None
    if len(first_cells) > 1 and has_path:
        return _Fit.LIST, 0
    is_single_column = len(first_cells) == 1 and (has_path or not needs_path)
    return _Fit.SINGLE_COLUMN_LIST if is_single_column else _Fit.NONE, 0


def _select_delimiter(text: str, needs_path: bool) -> tuple[str, _Fit]:
    scores = dict.fromkeys(DELIMITERS, (_Fit.NONE, 0))
    for delimiter in DELIMITERS:
        with suppress(ValueError):
            scores[delimiter] = _score_delimiter(text[: 1 << 20], delimiter, needs_path)
    delimiter = max(scores, key=scores.__getitem__)
    return delimiter, scores[delimiter][0]


def _make_header_error(first_rows: Iterable[tuple[int, list[str]]]) -> ValueError:
    start = next((" ".join(cells)[:80] for _, cells in first_rows), "")
    return ValueError(f"found no header row with the columns path and id; it starts with {start!r}")


def _read_workbook(path: Path, needs_path: bool, ignored: set[str]) -> ManifestTable:
    sheets = {name: rows for name, rows in read_sheets(path).items() if rows}
    names = [name for name, rows in sheets.items() if _find_header(iter(rows), needs_path)]
    if len(names := names or list(sheets)) > 1:
        raise ValueError(
            f"the sheets {names[0]!r} and {names[1]!r} may both be manifests; keep one"
        )
    all_rows = sheets[names[0]] if names else []
    if header := _find_header(rows := iter(all_rows), needs_path):
        return _split_columns(header, rows, ignored)
    if not all_rows or (needs_path and _get_path_index(all_rows[0][1]) is None):
        raise _make_header_error(all_rows)
    return _read_headerless(iter(all_rows), ignored)


def read_manifest_table(
    path: Path, encoding: str | None, *, needs_path: bool, ignored: set[str]
) -> ManifestTable:
    """Read the known columns, except those in `ignored`."""
    if path.suffix.lower() == ".xlsx":
        return _read_workbook(path, needs_path, ignored)
    text = read_text(path, encoding)
    delimiter, fit = _select_delimiter(text, needs_path)
    if fit == _Fit.NONE:
        list(islice(iter_text_rows(text, ","), _MAX_HEADER_SEARCH_ROWS))  # reports a stray quote
        raise _make_header_error(iter_text_rows(text, " "))
    rows = iter_text_rows(text, delimiter)
    if fit in (_Fit.LIST, _Fit.SINGLE_COLUMN_LIST):
        return _read_headerless(rows, ignored)
    return _split_columns(_find_header(rows, needs_path) or [], rows, ignored)

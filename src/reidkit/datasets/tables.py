"""The rows of delimited text files and .xlsx workbooks, as text."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

from reidkit.datasets.decoding import IMAGE_SUFFIXES
from reidkit.datasets.files import list_files, open_file
from reidkit.datasets.video import VIDEO_SUFFIXES

DELIMITERS = ",;\t| "
_MAX_SHEET_ROWS = 1 << 20  # the limit of the format
_MAX_SHEET_CELLS = 100_000_000
_SUFFIXES = "|".join(map(re.escape, IMAGE_SUFFIXES + VIDEO_SUFFIXES))
MEDIA_SUFFIX_PATTERN = re.compile(rf"(?i)(?:{_SUFFIXES})(?![\w./\\-])")
_MERGED_ROWS_PATTERN = re.compile(rb'mergeCell ref="([A-Z]+(\d+):[A-Z]+(?!\2")\d+)"')
_UNCOMPUTED_PATTERN = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f>[^<]*</f>(<v ?/>|<v></v>|</c>)'
)

NumberedRows = Iterator[tuple[int, list[str]]]  # (line number, cells) of each non-empty row


def _iter_whitespace_rows(text: str) -> NumberedRows:
    """Split lines at whitespace, except within a leading path, which ends with its extension."""
    for line_number, line in enumerate(io.StringIO(text, newline=None), 1):
        line = line.replace('"', "").strip()
        cells = line.split()
        if match := MEDIA_SUFFIX_PATTERN.search(line):
            cells = [line[: match.end()], *line[match.end() :].split()]
            if len(cells) == 1 and re.match(r"-?[\d.]+\s", line):  # an id before the path
                cells = line.split(maxsplit=1)
        if cells:
            yield line_number, cells


def iter_text_rows(text: str, delimiter: str) -> NumberedRows:
    if delimiter == " ":
        yield from _iter_whitespace_rows(text)
        return
    text = re.sub(rf'" ++(?=[{delimiter}\r\n]|\Z)', '"', text)  # strict mode rejects this padding
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line_number = 1
    try:
        for row in reader:
            # Two stray quotes make valid CSV, in which one cell contains the rows between them.
            for cell in row if reader.line_num > line_number else []:
                if any(
                    delimiter in line and MEDIA_SUFFIX_PATTERN.search(line)
                    for line in cell.splitlines()[1:] + cell.splitlines()[:-1]
                ):
                    raise csv.Error(f"a quote is not closed until line {reader.line_num}")
            if any(cells := [cell.strip() for cell in row]):
                yield line_number, cells
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line_number} is malformed; check its quotes ({error})") from error


def _format_cell(value: Any) -> str:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    return "" if value is None else str(value).strip()


def _read_sheet(sheet: Any) -> list[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # some programs declare a wrong size, which would truncate the sheet
    rows, cell_count = [], 0
    for row_number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if (
            row_number > _MAX_SHEET_ROWS
            or (cell_count := cell_count + len(values)) > _MAX_SHEET_CELLS
        ):
            raise ValueError(f"the sheet {sheet.title!r} is too large")
        if any(cells := list(map(_format_cell, values))):
            rows.append((row_number, cells))
    width = max((len(cells) for _, cells in rows), default=0)
    if width * len(rows) > _MAX_SHEET_CELLS:
        raise ValueError(f"the sheet {sheet.title!r} is too large")
    return [(row_number, cells + [""] * (width - len(cells))) for row_number, cells in rows]


def _reject_cells_without_values(path: Path) -> None:
    """Merged cells and uncomputed formulas would be read as empty, and so as unknown labels."""
    for parts in list_files(path):
        if parts[:-1] == ("xl", "worksheets"):
            with open_file(path.joinpath(*parts)) as file:
                content = file.read()
            if match := _MERGED_ROWS_PATTERN.search(content):
                raise ValueError(f"the cells {match[1].decode()} are merged; unmerge and fill them")
            if match := _UNCOMPUTED_PATTERN.search(content):
                raise ValueError(
                    f"the formula in {match[1].decode()} has no stored value; "
                    "save the workbook from a spreadsheet program"
                )


def read_sheets(path: Path) -> dict[str, list[tuple[int, list[str]]]]:
    """Return the numbered rows of each visible sheet of a workbook."""
    import openpyxl

    _reject_cells_without_values(path)
    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles that it omits
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
            return {sheet.title: _read_sheet(sheet) for sheet in sheets}
    except Exception as error:  # the XML and zip parsers raise many exception types
        raise ValueError(f"not a readable .xlsx workbook ({error})") from error

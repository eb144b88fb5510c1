"""Conversion of timestamps to float64 POSIX seconds, with NaN for an unknown time.

A time without a UTC offset is taken as UTC, so that results do not depend on the machine.
"""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import numpy as np
from dateutil import parser as date_parser

from reidkit._utils.labels import as_vector

_MAX_SECONDS = 1e11  # the year 5138; POSIX milliseconds exceed it since 1973
_NUMBER_PATTERN = re.compile(r"[+-]?\d+([.,]\d*)?(e[+-]?\d+)?", re.IGNORECASE)
_BASIC_DATE_PATTERN = re.compile(r"(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?")  # YYYYMMDD[hhmm[ss]]
_YEAR_LAST_PATTERN = re.compile(r"(?<![\d:./-])(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)")
_EXPECTED_FORMS = "POSIX seconds or a date such as 2025-01-31 14:05:00"


class TimestampError(ValueError):
    """An invalid or ambiguous timestamp. `index` is its position in the input."""

    def __init__(self, message: str, index: int = 0) -> None:
        super().__init__(message)
        self.index = index


def _detect_day_first(values: list[Any], name: str) -> bool:
    """Return whether dates such as 31/01/2025 put the day first, given all those of a column."""
    matches = filter(None, (_YEAR_LAST_PATTERN.search(v) for v in values if isinstance(v, str)))
    examples = {(int(match[1]), int(match[3])): match.string for match in matches}
    day_first = next((text for (first, _), text in examples.items() if first > 12), None)
    month_first = next((text for (_, second), text in examples.items() if second > 12), None)
    if day_first and month_first and day_first != month_first:
        raise TimestampError(
            f"{name} mixes the day and month orders {day_first!r} and {month_first!r}",
            values.index(month_first),
        )
    ambiguous = next((text for (first, second), text in examples.items() if first != second), None)
    if ambiguous and not (day_first or month_first):
        raise TimestampError(
            f"the order of day and month in {name} is ambiguous, as in {ambiguous!r}; "
            "write dates as YYYY-MM-DD",
            values.index(ambiguous),
        )
    return day_first is not None


def _get_utc_offset(zone_name: str | None, offset: int | None) -> int:
    if zone_name and offset is None:
        raise ValueError(f"the time zone {zone_name!r} is ambiguous")
    return offset or 0


def _parse_text(text: str, is_day_first: bool) -> float | datetime:
    if _NUMBER_PATTERN.fullmatch(text) and not _BASIC_DATE_PATTERN.fullmatch(text):
        return float(text.replace(",", "."))
    if not text.isdecimal():
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    text = re.sub(r"(GMT|UTC)(?=[+-]\d)", "", text)  # dateutil would invert the sign of "GMT+1"
    text = re.sub(r"^(\d{4}):(\d\d):(?=\d\d )", r"\1-\2-", text)  # EXIF
    is_day_first &= bool(_YEAR_LAST_PATTERN.search(text))
    first, second = (
        date_parser.parse(text, default=default, dayfirst=is_day_first, tzinfos=_get_utc_offset)
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
    )
    if first != second:
        raise ValueError("the year, month or day is missing")
    return first


def _convert_to_seconds(value: Any, is_day_first: bool) -> float:
    if isinstance(value, str):
        value = _parse_text(value, is_day_first) if value else None
    if value is None or str(value) in ("NaT", "<NA>"):
        return np.nan
    if isinstance(value, np.datetime64):
        return float(_convert_datetime64(value))
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
    if isinstance(value, date):
        return datetime.combine(value, time(), UTC).timestamp()
    if isinstance(value, bool | np.timedelta64):
        raise TypeError(type(value).__name__)
    return float(value)


def _convert_datetime64(values: Any) -> np.ndarray:
    return (values.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def _convert_objects(values: list[Any], name: str) -> np.ndarray:
    values = [value.decode() if isinstance(value, bytes) else value for value in values]
    values = [" ".join(value.split()) if isinstance(value, str) else value for value in values]
    is_day_first = _detect_day_first(values, name)
    seconds: dict[Any, float] = {}
    for index, value in enumerate(values):
        try:
            if value not in seconds:
                seconds[value] = _convert_to_seconds(value, is_day_first)
        except (ValueError, TypeError, ArithmeticError) as error:
            message = f"{name} must be {_EXPECTED_FORMS}, got {value!r}"
            raise TimestampError(message, index) from error
    return np.array([seconds[value] for value in values], float)


def as_timestamps(values: Any, count: int, name: str = "timestamps") -> np.ndarray:
    """Convert `count` datetimes, datetime64 values, POSIX seconds or texts to POSIX seconds.

    None, NaN, NaT and "" become NaN. The order of day and month is inferred from all the texts.
    """
    is_list = isinstance(values, list | tuple)  # may mix types, which NumPy would convert to text
    array = as_vector(np.array(values, object) if is_list else values, count, name)
    if array.dtype.kind == "M":
        seconds = _convert_datetime64(array)
    elif array.dtype.kind in "iuf":
        seconds = array.astype(float)
    else:
        seconds = _convert_objects(list(array) if array.dtype.kind == "m" else array.tolist(), name)
    if (is_out_of_range := (seconds >= _MAX_SECONDS) | (seconds < -_MAX_SECONDS / 2)).any():
        raise TimestampError(
            f"{name} must be {_EXPECTED_FORMS}, got {seconds[is_out_of_range][0]:.0f}; "
            "divide milliseconds by 1000",
            int(is_out_of_range.argmax()),
        )
    return seconds


def as_timestamp(value: Any, name: str = "timestamp") -> float:
    """Convert one known time, such as the bound of a time range, to POSIX seconds."""
    seconds = float(as_timestamps([value], 1, name)[0])
    if np.isnan(seconds):
        raise ValueError(f"{name} must be {_EXPECTED_FORMS}, got {value!r}")
    return seconds


def convert_to_datetime(seconds: float) -> datetime:
    """Return the timezone-aware UTC datetime of POSIX `seconds`."""
    return datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)

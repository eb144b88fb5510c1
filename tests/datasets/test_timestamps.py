from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from reidkit.datasets.timestamps import as_timestamp, as_timestamps, convert_to_datetime

SECONDS = 1738332300  # 2025-01-31 14:05:00 UTC


@pytest.mark.parametrize(
    "value",
    [
        SECONDS,
        datetime(2025, 1, 31, 14, 5),
        datetime(2025, 1, 31, 15, 5, tzinfo=timezone(timedelta(hours=1))),
        np.datetime64("2025-01-31T14:05:00.000000000"),
        "1738332300",
        "1738332300,0",
        "20250131140500",
        b"2025-01-31T14:05:00Z",
        "2025-01-31 09:05-05:00",
        "2025/1/31 14:05",
        "2025:01:31 14:05:00",
        "31.01.2025 14:05:00,000",
        "1/31/25 2:05\u202fPM",
        "31-Jan-2025 14:05 UTC",
        "Fri Jan 31 2025 15:05:00 GMT+0100",
    ],
)
def test_timestamp_forms_give_the_same_posix_seconds(value):
    assert as_timestamp(value) == SECONDS
    assert_array_equal(as_timestamps(np.array([value]), 1), [SECONDS])


def test_missing_values_become_nan():
    values = [None, "", np.nan, np.datetime64("NaT"), date(1970, 1, 2)]
    assert_array_equal(as_timestamps(values, 5), [np.nan] * 4 + [86400])


@pytest.mark.parametrize(("other", "month"), [("13/02/2025", 2), ("02/13/2025", 1)])
def test_day_and_month_order_is_inferred_from_the_column(other, month):
    seconds = as_timestamps(["01/02/2025", other, "2025/03/04"], 3)
    assert convert_to_datetime(seconds[0]).month == month
    assert convert_to_datetime(seconds[2]) == datetime(2025, 3, 4, tzinfo=UTC)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["01/02/2025 10:00"], "order of day and month in timestamps is ambiguous"),
        (["13/02/2025", "02/13/2025"], "mixes the day and month orders"),
        (["14:05"], "got '14:05'"),
        (["2025-01-31 14:05 CST"], "got '2025-01-31 14:05 CST'"),
        (["yesterday"], "got 'yesterday'"),
        ([1000 * SECONDS], "divide milliseconds by 1000"),
    ],
)
def test_ambiguous_timestamps_raise_value_error(values, message):
    with pytest.raises(ValueError, match=message):
        as_timestamps(values, len(values))

from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from models.errors import ForebayError
from tests.replay.reading import read_content

TIMESTAMP = datetime(2024, 1, 31, 13, 5, tzinfo=UTC).timestamp()
MIDNIGHT = datetime(2024, 1, 31, tzinfo=UTC).timestamp()


def read_times(directory, cells, *flags):
    return read_content(
        directory, "user\titem\ttime\n" + "".join(f"u\ti\t{c}\n" for c in cells), *flags
    )


def test_mixed_formats_parse_to_the_same_timestamp(tmp_path):
    cells = [
        *("1706706300", "1706706300000", "1706706300000000", "1706706300000000000"),
        *("1706706300.0", "1706706300,0", "2024-01-31T13:05:00Z", "2024-01-31 13:05:00 UTC"),
        *("2024-01-31T15:05:00.000+02:00", "2024-01-31 08:05:00 -0500", "2024-01-31T13:05Z"),
        *("2024-01-31T14:05+01:00", "2024/01/31 13:05", "2024.01.31 13:05", "2024-01-31 1:05 PM"),
        *("31 Jan 2024 13:05", "January 31, 2024 1:05:00 p.m.", "Wed, 31 Jan 2024 13:05:00 GMT"),
        *("Wed Jan 31 13:05:00 2024", "31/Jan/2024:06:05:00 -0700", "31-Jan-24 13:05"),
        *("31.01.2024 13:05", "31/1/24 13:05:00,000", "20240131T130500Z"),
    ]
    result = read_times(tmp_path, cells)
    assert (result.skipped, set(result.times)) == ({}, {TIMESTAMP})


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [
        ("45322.545138889", TIMESTAMP),
        ("20240131130500", TIMESTAMP),
        ("20240131", MIDNIGHT),
        ("1/31/2024", MIDNIGHT),
        ("1/31/2024 12:00 AM", MIDNIGHT),
        ("17", 17),
    ],
)
def test_single_format_columns_are_parsed(tmp_path, cell, seconds):
    assert read_times(tmp_path, [cell]).times == [seconds]


@pytest.mark.parametrize("pattern", ["%d/%m/%Y %H:%M:%S", "%m/%d/%y %I:%M:%S %p", "%b %d %Y %X"])
def test_random_datetimes_round_trip(tmp_path, pattern):
    rng, start = Random(1), datetime(2005, 1, 1, tzinfo=UTC)
    datetimes = sorted(start + timedelta(seconds=rng.randrange(6 * 10**8)) for _ in range(200))
    result = read_times(tmp_path, [value.strftime(pattern) for value in datetimes])
    assert result.times == [value.timestamp() for value in datetimes]


@pytest.mark.parametrize("cells", [["03/03/2024", "01/02/2024"], ["13/01/2024", "01/13/2024"]])
def test_ambiguous_dates_raise(tmp_path, cells):
    with pytest.raises(ForebayError, match=r"2024' \(line \d\).*--date-order day-first"):
        read_times(tmp_path, cells)


@pytest.mark.parametrize(("order", "month", "day"), [("day-first", 2, 1), ("month-first", 1, 2)])
def test_date_order_flag_overrides_detection(tmp_path, order, month, day):
    conflicting = "01/13/2024" if order == "day-first" else "13/01/2024"
    result = read_times(tmp_path, ["01/02/2024", conflicting], "--date-order", order)
    assert result.times == [datetime(2024, month, day, tzinfo=UTC).timestamp()]
    assert result.skipped == {"unreadable time": [3]}


@pytest.mark.parametrize(
    "cell", ["soon", "Jan 2024", "13:05", "2024-02-30", "31 Jan 2024 25:00", "inf", "1/2/2024 1 PM"]
)
def test_an_incomplete_or_invalid_time_is_skipped(tmp_path, cell):
    assert read_times(tmp_path, ["1706706300", cell]).skipped == {"unreadable time": [3]}


def test_time_zone_applies_only_to_naive_times(tmp_path):
    cells = ["2024-01-31 22:05", "31 Jan 2024 22:05", "2024-01-31T13:05:00Z", "1706706300"]
    assert set(read_times(tmp_path, cells, "--time-zone", "Asia/Tokyo").times) == {TIMESTAMP}
    with pytest.raises(ForebayError, match="--time-zone 'Mars'"):
        read_times(tmp_path, cells, "--time-zone", "Mars")


def test_separate_date_and_time_columns_are_combined(tmp_path):
    assert read_content(tmp_path, "Time,Date,user,item\n13:05,2024-01-31,u,i\n").times == [
        TIMESTAMP
    ]

"""The time formats that files, topics and HTTP accept.

The file reader applies these patterns and units to whole columns in SQL, so the patterns use only
syntax that `re` and RE2 share.
"""

import re
from datetime import UTC, date, datetime
from functools import lru_cache
from math import floor

import numpy as np
from dateutil import parser
from numpy.typing import NDArray

# As seconds this is the year 5138; as milliseconds, 1973.
MIN_EPOCH_MILLISECONDS = 1e11
MIN_EPOCH_MICROSECONDS = 1e14
MIN_EPOCH_NANOSECONDS = 1e17
"""Nanoseconds exceed the precision of float64, so they are rounded to whole microseconds."""
COMPACT_DATE_RANGE = (1970_01_01, 2100_00_00)
COMPACT_TIME_RANGE = (1970_01_01_000000, 2100_00_00_000000)
"""YYYYMMDDhhmmss as a number. As epoch milliseconds it would be after the year 2500."""

CLOCK_PATTERN = (
    r"(?i)(?:^|[\sT:,_])(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?"
    "[\\s\u00a0\u2000-\u200a\u202f\u3000]*"
    r"(?:([ap])\.?m\b\.?)?\s*(Z\b|UTC|GMT)?\s*([+-]\d\d(?::?\d\d)?\b)?"
)
"""Groups: hour, minute, second, `a` or `p`, the name of UTC, the offset from UTC."""
COMPACT_CLOCK_PATTERN, EXPANDED_CLOCK = r"T(\d\d)(\d\d)(\d\d)", r"T\1:\2:\3"

_MAX_DATE_LENGTH = 80
_CLOCK = re.compile(CLOCK_PATTERN, re.ASCII)
_COMPACT_CLOCK = re.compile(COMPACT_CLOCK_PATTERN, re.ASCII)
_YEAR_LAST = re.compile(r"\W*(?:[^\W\d]+\W+)?(\d\d?)[-/. ]+(\d\d?)[-/. ]+\d")
# Some encoders quote 64-bit numbers. Nine digits or more can't be mistaken for a date, 20240131.
_QUOTED_EPOCH = re.compile(r"[0-9]{9,19}([.,][0-9]+)?|[1-9](\.[0-9]+)?[eE]\+?(0?[89]|1[0-8])")


class AmbiguousDateError(ValueError):
    """The day-first and the month-first interpretation of a date are different valid dates."""


def parse_time(text: str) -> float:
    """Return `text` in epoch seconds, or raise `ValueError`. The default time zone is UTC."""
    text = text.strip()
    if "-" not in text and _QUOTED_EPOCH.fullmatch(text):
        return convert_number(float(text.replace(",", ".")))
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        parsed = datetime.fromisoformat(_rewrite_as_iso(text))
    return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()


def convert_number(number: float) -> float:
    """Return a numeric time in epoch seconds. Its magnitude determines its unit."""
    if COMPACT_TIME_RANGE[0] <= number < COMPACT_TIME_RANGE[1]:
        return datetime.strptime(str(int(number)), "%Y%m%d%H%M%S").replace(tzinfo=UTC).timestamp()
    if number >= MIN_EPOCH_NANOSECONDS:
        return floor(number / 1000 + 0.5) / 1e6
    if number >= MIN_EPOCH_MICROSECONDS:
        return number / 1e6
    return number / 1000 if number >= MIN_EPOCH_MILLISECONDS else number


def convert_epochs(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Vectorized `convert_number`, for numbers outside `COMPACT_TIME_RANGE`."""
    return np.select(
        [
            numbers >= MIN_EPOCH_NANOSECONDS,
            numbers >= MIN_EPOCH_MICROSECONDS,
            numbers >= MIN_EPOCH_MILLISECONDS,
        ],
        [np.floor(numbers / 1000 + 0.5) / 1e6, numbers / 1e6, numbers / 1000],
        numbers,
    )


def build_epoch_sql(number: str) -> str:
    """Return `convert_epochs` as SQL, applied to the DOUBLE expression `number`."""
    return f"""CASE WHEN {number} >= {MIN_EPOCH_NANOSECONDS} THEN floor({number} / 1000 + 0.5) / 1e6
        WHEN {number} >= {MIN_EPOCH_MICROSECONDS} THEN {number} / 1e6
        WHEN {number} >= {MIN_EPOCH_MILLISECONDS} THEN {number} / 1000 ELSE {number} END"""


def parse_date(text: str, day_first: bool) -> date | None:
    """Return the date in `text`, or None unless it is a complete date with no time of day."""
    numbers = _YEAR_LAST.match(text)
    try:
        # dateutil takes missing fields from `default`; a complete date is independent of it.
        first, second = (
            parser.parse(
                text[:_MAX_DATE_LENGTH],
                default=default,
                dayfirst=day_first and bool(numbers),
                ignoretz=True,
            )
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
        )
    except ValueError, ArithmeticError:
        return None
    # It also swaps day and month when it must, which would mix two orders in one file.
    is_swapped = numbers and first.day != int(numbers[1 if day_first else 2])
    # A time of day here is one that `CLOCK_PATTERN` did not match.
    is_date_only = first.time() == datetime.min.time()
    return first.date() if first == second and is_date_only and not is_swapped else None


def _rewrite_as_iso(text: str) -> str:
    text = _COMPACT_CLOCK.sub(EXPANDED_CLOCK, text, count=1)
    clock_match = _CLOCK.search(text)
    dates = _find_dates(_CLOCK.sub(" ", text, count=1).strip()[:_MAX_DATE_LENGTH])
    if len(dates) != 1:
        raise AmbiguousDateError(text) if dates else ValueError(text)
    [day] = dates
    if clock_match is None:
        return day.isoformat()
    hour, minute, second, meridiem, _, offset = clock_match.groups("")
    hours = int(hour) % 12 + 12 * (meridiem in "pP") if meridiem else int(hour)
    return f"{day}T{hours:02}:{minute}:{second or '00'}{offset}"


@lru_cache(maxsize=4096)
def _find_dates(text: str) -> frozenset[date]:
    return frozenset(filter(None, (parse_date(text, True), parse_date(text, False))))

"""Parses a time column, in any common format, to epoch seconds."""

import time
from datetime import date

import duckdb

from replay.config import DateOrder
from replay.files.skipped import find_line_number
from replay.files.workspace import FileFormatError, Workspace, encode_json
from streams.messages import time_formats
from streams.messages.time_formats import CLOCK_PATTERN, COMPACT_CLOCK_PATTERN, EXPANDED_CLOCK

_IS_ISO = r"""regexp_full_match(time,
    '\d{4}[-/]\d\d?[-/]\d\d?([T ]\d\d?:\d\d(:\d\d(\.\d+)?(Z| UTC|[+-]\d\d(:?\d\d)?)?)?)?')"""
_NUMBER = r"""coalesce(try_cast(time AS DOUBLE),
    try_cast(regexp_replace(time, '^(\d{5,}),(\d+)$', '\1.\2') AS DOUBLE))"""
_COMPACT_FORMATS = {
    time_formats.COMPACT_DATE_RANGE: "%Y%m%d",
    time_formats.COMPACT_TIME_RANGE: "%Y%m%d%H%M%S",
}
_MAX_DISTINCT_DATES = 50_000
_SERIAL_DATE_1970, _SERIAL_DATE_1990, _SECONDS_PER_DAY = 25_569, 32_874, 86_400


def set_time_zone(workspace: Workspace, zone: str) -> None:
    try:
        workspace.db.execute("SET TimeZone = ?", [zone])
    except duckdb.Error:
        raise FileFormatError(f"--time-zone {zone!r} is not a zone such as Europe/Paris") from None


def add_seconds_column(
    workspace: Workspace, query: str, order: DateOrder | None, row_unit: str
) -> str:
    """Return `query` with a `seconds` column parsed from `time`; it is NULL if parsing fails."""
    ((low, high, text_count),) = workspace.fetch_rows(f"""
        SELECT min(number), max(number), count(time) FILTER (number IS NULL AND NOT is_iso) FROM (
            SELECT time, is_iso, if(is_iso, NULL, {_NUMBER}) AS number
            FROM (SELECT time, {_IS_ISO} is_iso FROM ({query})))""")
    seconds = f"""CASE WHEN {_IS_ISO} THEN epoch(try_cast(time AS TIMESTAMPTZ))
        ELSE {_build_numeric_time_sql(workspace, low, high)} END"""
    if not text_count:
        return f"SELECT *, {seconds} AS seconds FROM ({query})"
    # SQL parses the time of day; only the distinct dates, which are few, are parsed in Python.
    texts = _split_times(workspace, query)
    dates = _parse_dates(texts, order) if order else _infer_dates(workspace, texts, row_unit)
    _create_parsed_times(workspace, dates)
    return f"""SELECT *, coalesce({seconds}, parsed_seconds) AS seconds
        FROM ({query}) LEFT JOIN parsed_times USING (time)"""


def _build_numeric_time_sql(workspace: Workspace, low: float | None, high: float | None) -> str:
    """Numbers are epoch times, unless the range `low` to `high` fits serial or compact dates."""
    if low is None or high is None:
        return "NULL::DOUBLE"
    if _SERIAL_DATE_1990 <= low <= high <= _SERIAL_DATE_1970 + time.time() / _SECONDS_PER_DAY + 2:
        workspace.log_message("reading the times as a spreadsheet's day numbers")
        local_seconds = f"round(({_NUMBER} - {_SERIAL_DATE_1970}) * {_SECONDS_PER_DAY})::BIGINT"
        return f"epoch(try(make_timestamp({local_seconds} * 1000000))::TIMESTAMPTZ)"
    for (start, end), pattern in _COMPACT_FORMATS.items():
        if start <= low <= high < end:
            return f"epoch(try_strptime(split_part(time, '.', 1), '{pattern}')::TIMESTAMPTZ)"
    if high < time_formats.MIN_EPOCH_MILLISECONDS and low >= 0:
        return _NUMBER
    return f"if(isfinite({_NUMBER}), {time_formats.build_epoch_sql(_NUMBER)}, NULL)"


def _split_times(workspace: Workspace, query: str) -> dict[str, int]:
    """Create `time_parts`, and return the first `row_num` of each distinct date."""
    workspace.db.execute(f"""
        CREATE TABLE time_parts AS
        SELECT time, first_row, trim(regexp_replace(expanded, '{CLOCK_PATTERN}', ' ')) date_text,
            regexp_extract(expanded, '{CLOCK_PATTERN}',
                ['h', 'm', 's', 'meridiem', 'utc', 'utc_offset']) clock
        FROM (
            SELECT time, min(row_num) first_row,
                regexp_replace(time, '{COMPACT_CLOCK_PATTERN}', '{EXPANDED_CLOCK}') expanded
            FROM ({query}) WHERE {_NUMBER} IS NULL AND NOT {_IS_ISO} GROUP BY time)""")
    dates_query = "SELECT date_text, min(first_row) FROM time_parts GROUP BY date_text LIMIT ?"
    first_rows = dict(workspace.fetch_rows(dates_query, _MAX_DISTINCT_DATES + 1))
    if len(first_rows) > _MAX_DISTINCT_DATES:
        raise FileFormatError("its time column does not hold times; name the right --time-column")
    return first_rows


def _create_parsed_times(workspace: Workspace, dates: dict[str, date]) -> None:
    workspace.db.execute(
        """CREATE TABLE parsed_times AS SELECT time, epoch(try_cast(concat(
            iso_date, ' ',
            CASE lower(clock.meridiem) WHEN 'a' THEN (clock.h::INT % 12)::VARCHAR
                WHEN 'p' THEN (clock.h::INT % 12 + 12)::VARCHAR ELSE lpad(clock.h, 2, '0') END,
            ':', lpad(clock.m, 2, '0'), ':', coalesce(nullif(replace(clock.s, ',', '.'), ''), '00'),
            coalesce(nullif(clock.utc_offset, ''), if(clock.utc = '', '', 'Z'))
        ) AS TIMESTAMPTZ)) parsed_seconds
        FROM time_parts JOIN (
            SELECT unnest(from_json(?, '[{"date_text": "VARCHAR", "iso_date": "VARCHAR"}]'),
                recursive := true)) USING (date_text)""",
        [encode_json([{"date_text": text, "iso_date": day} for text, day in dates.items()])],
    )


def _infer_dates(workspace: Workspace, texts: dict[str, int], row_unit: str) -> dict[str, date]:
    """Parse the result of `_split_times` in the order that a day above 12 implies, or raise."""
    day_first, month_first = _parse_dates(texts, "day-first"), _parse_dates(texts, "month-first")
    if day_first == month_first:
        return day_first
    if day_first.keys() > month_first.keys() or day_first.keys() < month_first.keys():
        order = "day-first" if len(day_first) > len(month_first) else "month-first"
        workspace.log_message(f"its dates are {order}")
        return max(day_first, month_first, key=len)
    row_num, text = min((n, t) for t, n in texts.items() if day_first.get(t) != month_first.get(t))
    line = find_line_number(workspace, "raw_events", row_num)
    raise FileFormatError(
        f"dates such as {text!r} ({row_unit} {line}) could be day-first or month-first; "
        "pass --date-order day-first or --date-order month-first"
    )


def _parse_dates(texts: dict[str, int], order: DateOrder) -> dict[str, date]:
    return {t: day for t in texts if (day := time_formats.parse_date(t, order == "day-first"))}

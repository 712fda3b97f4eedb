"""A time series of the deployment's recent metrics, derived from the workers' reports."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from msgspec import Struct

from streams.formats.report import LATENCY_BOUNDS, REPORT_INTERVAL_SECONDS, Report, get_live_reports

_MAX_POINTS = 300
Totals = np.typing.NDArray[np.float64]
"""Events, lists, and then the latency histogram."""


class Point(Struct):
    """The `seconds` up to `time`. Rates are for a second, latencies in seconds; null is unknown."""

    time: float
    events: float | None
    lists: float | None
    lag: int | None
    latency_p50: float | None
    latency_p99: float | None
    share_sampled: float | None
    seconds: float


@dataclass
class _Interval:
    begin: float
    end: float
    lag: int | None = None
    share_sampled: float | None = None
    totals: Totals | None = None
    """None until a pair of reports spans some of the interval."""


class Timeline:
    """Spreads the increase between a worker's reports evenly over the time between them.

    Each increase is added once, so the sum of rate × seconds equals the workers' counts.
    """

    def __init__(self, start_time: float) -> None:
        self._start_time = self._end_time = start_time
        self._complete_until = start_time
        """Every live worker has reported up to this time."""
        self._intervals: deque[_Interval] = deque(maxlen=_MAX_POINTS)
        self._previous: dict[str, Report] = {}

    def add_reports(self, reports: Mapping[str, Report], lag: int | None, now: float) -> None:
        """`reports` holds the last report of every worker, live or not."""
        if now <= self._end_time:  # the clock was set back
            return
        interval_count = min(
            _MAX_POINTS, max(1, round((now - self._end_time) / REPORT_INTERVAL_SECONDS))
        )
        bounds = np.linspace(self._end_time, now, interval_count + 1).tolist()
        self._intervals.extend(_Interval(begin, end) for begin, end in pairwise(bounds))
        self._end_time = now

        live = get_live_reports(reports, now)
        shares = [report.share_sampled for report in live if report.share_sampled is not None]
        self._intervals[-1].lag = lag
        self._intervals[-1].share_sampled = sum(shares) / len(shares) if shares else None
        self._complete_until = min((report.time for report in live), default=now)
        for report in reports.values():
            self._add_report(report)

    def get_points(self) -> list[Point]:
        return [self._make_point(interval) for interval in self._intervals]

    def _add_report(self, report: Report) -> None:
        previous = self._previous.get(report.worker)
        self._previous[report.worker] = report
        totals, start_time = _get_totals(report), report.counts.start_time
        if previous is not None and previous.counts.start_time == start_time:
            increase = totals - _get_totals(previous)
            # A release without `start_time` shows a restart only by a decrease.
            if increase.min() >= 0 and (report.time != previous.time or increase.any()):
                self._spread_increase(increase, previous.time, report.time)
        elif start_time is not None and (previous is not None or start_time >= self._start_time):
            self._spread_increase(totals, start_time, report.time)

    def _spread_increase(self, increase: Totals, begin: float, end: float) -> None:
        end = min(end, self._end_time)
        begin = min(begin, end - 1e-3)  # reports may portion a time, and clocks may differ
        for interval in reversed(self._intervals):
            if interval.end <= begin:
                break
            if (overlap := min(end, interval.end) - max(begin, interval.begin)) > 0:
                portion = increase * (overlap / (end - begin))
                interval.totals = portion if interval.totals is None else interval.totals + portion

    def _make_point(self, interval: _Interval) -> Point:
        seconds = interval.end - interval.begin
        point = Point(
            interval.end, None, None, interval.lag, None, None, interval.share_sampled, seconds
        )
        if interval.totals is not None and interval.end <= self._complete_until:
            events, lists, *latencies = interval.totals.tolist()
            point.events, point.lists = events / seconds, lists / seconds
            point.latency_p50 = estimate_quantile(latencies, 0.5)
            point.latency_p99 = estimate_quantile(latencies, 0.99)
        return point


def _get_totals(report: Report) -> Totals:
    counts = report.counts
    return np.array([counts.events, counts.lists, *counts.latencies], np.float64)


def estimate_quantile(bucket_counts: Sequence[float], quantile: float) -> float | None:
    """Interpolate linearly within a bucket, as Prometheus does, up to the last finite bound."""
    if not (total := sum(bucket_counts)):
        return None
    cumulative_counts = np.cumsum([0, *bucket_counts[:-1]])
    return float(np.interp(quantile * total, cumulative_counts, [0, *LATENCY_BOUNDS]))

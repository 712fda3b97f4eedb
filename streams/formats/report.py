"""The messages of the status topic: worker reports and refresh requests."""

import time
from collections.abc import Mapping

from msgspec import Struct, field
from msgspec.structs import replace

from streams.formats.version import STATUS_FORMAT

TopicOffsets = dict[str, dict[int, int]]
"""Offsets by topic, then partition."""

REPORT_INTERVAL_SECONDS = 2.0
REPORT_TIMEOUT_SECONDS = 8.0
"""A worker whose last report is this old is considered dead."""
MAX_UNKNOWN_TYPE_NAMES = 50
MAX_PLACEMENT_ERRORS = 10
REFRESH_REQUEST_KEY = b"refresh"
"""The key of a message on the status topic that is a refresh request, and not a report."""
LATENCY_BOUNDS = (0.005, 0.01, 0.02, 0.035, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0)


class Counts(Struct):
    """Running totals since the worker started."""

    events: int = 0
    ignored: int = 0
    unknown_types: int = 0
    rejects: dict[str, int] = {}
    applied: int = 0
    lists: int = 0
    similar_lists: int = 0
    forgotten: int = 0
    merged: int = 0
    expired: int = 0
    predictions: int = 0
    """Events that followed a published list; `hits` of them were on that list."""
    hits: int = 0
    latencies: list[int] = field(default_factory=lambda: [0] * (len(LATENCY_BOUNDS) + 1))
    """Histogram of the seconds from an event's record timestamp to its committed list."""
    latency_seconds: float = 0.0
    unknown_type_names: dict[str, int] = {}
    """`unknown_types` by name, for the first `MAX_UNKNOWN_TYPE_NAMES` names."""
    outside_catalog: int = 0
    """Events whose item has no entry in a loaded catalog, and so is not recommended."""
    start_time: float | None = None
    """When these totals were zero, by the worker's clock. A new value means a restart."""


class Rejection(Struct, frozen=True):
    time: float
    reason: str
    detail: str
    topic: str
    partition: int
    offset: int


class Report(Struct, frozen=True):
    version: int
    worker: str
    url: str
    time: float
    state: str
    """joining, restoring, running or stopped."""
    generation: int
    """The consumer group generation. The `partitions` of a higher one take precedence."""
    partitions: list[int]
    inputs: list[str]
    settings: str
    """A digest of the settings that shape lists, which all workers must share."""
    problem: str | None
    lag: int
    """The number of unread input records on this worker's partitions."""
    share_sampled: float | None
    """The fraction of its users' stored items that is sampled, as of the last full refresh."""
    model: dict[str, float]
    counts: Counts
    rejections: list[Rejection]
    settled_at: TopicOffsets | None
    """Its position in every topic that it consumes, or None if it has pending work."""
    input_topic_ids: dict[str, str] = {}
    """Kafka's ids of the input topics that its offsets refer to."""
    catalog_input_offsets: dict[str, int] = {}
    """By catalog input topic, the offset up to which this worker's catalog reflects it."""
    refresh_offset: int = -1
    """Its position in the status topic when it began its last completed refresh."""
    output_topics: list[str] = []
    """The topics that receive its users' lists or their tombstones. Some may have been deleted."""
    placement_errors: list[str] = []
    """Unlike a `problem`, these do not prevent the lists from settling."""


class RefreshRequest(Struct, frozen=True):
    """Asks each worker to rebuild its model and lists, unless it began to after `after_offset`."""

    version: int
    after_offset: int
    """An offset of the status topic, which orders requests and refreshes without a clock."""


def decode_report(value: bytes | None, topic: str, use_local_time: bool) -> Report:
    """Set `use_local_time` for a report that has just arrived: the sender's clock may be skewed."""
    report: Report = STATUS_FORMAT.decode_json(value, Report, topic)
    return replace(report, time=time.time()) if use_local_time else report


def get_live_reports(reports: Mapping[str, Report], now: float) -> list[Report]:
    """Return the reports of live workers, except those that a later rebalance has excluded."""
    live = [
        report
        for report in reports.values()
        if report.state != "stopped" and now - report.time < REPORT_TIMEOUT_SECONDS
    ]
    generation = max((report.generation for report in live), default=0)
    return [
        report for report in live if report.generation == generation or report.state == "joining"
    ]

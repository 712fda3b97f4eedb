"""Workers' reports for tests."""

from msgspec.structs import replace

from streams.formats.report import Counts, Report
from streams.formats.version import STATUS_FORMAT


def make_report(worker="a", **fields):
    report = Report(
        version=STATUS_FORMAT.version,
        worker=worker,
        url="http://127.0.0.1:8080",
        time=100.0,
        state="running",
        generation=1,
        partitions=[0, 1],
        inputs=[],
        settings="digest",
        problem=None,
        lag=0,
        share_sampled=None,
        model={"users": 0, "items": 0, "seconds_behind": 0},
        counts=Counts(),
        rejections=[],
        settled_at=None,
    )
    return replace(report, **fields)

"""The status of the whole deployment, for the web view."""

import asyncio
import time

from msgspec import Struct

from models.config import ENGINES
from streams.config.worker import WorkerConfig
from streams.formats.report import REPORT_INTERVAL_SECONDS, Report, get_live_reports
from streams.monitoring.faults import Fault, find_silent_workers
from streams.monitoring.lag import Lag
from streams.monitoring.monitor import DeploymentMonitor
from streams.monitoring.timeline import Point, Timeline
from streams.serving.worker_view import WorkerView
from streams.web.parameters import NoParams
from streams.web.route import RequestContext


class Status(Struct):
    """`worker` is the one that answers. `workers` holds the last report of each that is alive.

    `silent_workers` holds the last report of each that is overdue and not yet replaced.
    `lag` is null unless it is current. `lag_details` is the last measurement, however old.
    """

    name: str
    worker: str
    time: float
    partitions: int
    engine: str
    engines: list[str]
    workers: list[Report]
    timeline: list[Point]
    faults: list[Fault]
    silent_workers: list[Report]
    lag: int | None
    lag_details: Lag | None
    lag_age_seconds: float
    image_hosts: list[str]


class StatusHandler:
    def __init__(
        self,
        worker: WorkerView,
        monitor: DeploymentMonitor,
        config: WorkerConfig,
        partition_count: int,
        start_time: float,
    ) -> None:
        self._worker, self._monitor, self._config = worker, monitor, config
        self._partition_count, self._timeline = partition_count, Timeline(start_time)

    async def record_timeline(self) -> None:
        while True:
            await asyncio.sleep(REPORT_INTERVAL_SECONDS)
            self._timeline.add_reports(self._worker.reports, self._get_input_lag(), time.time())

    async def get_status(self, context: RequestContext, _: NoParams) -> Status:
        """Faults, lag, every worker's last report, and ten minutes of throughput and latency."""
        reports, now = self._worker.reports, time.time()
        return Status(
            self._config.connection.name,
            self._worker.id,
            now,
            self._partition_count,
            self._config.model.engine,
            list(ENGINES),
            sorted(get_live_reports(reports, now), key=lambda report: report.partitions),
            self._timeline.get_points(),
            self._monitor.find_faults(),
            find_silent_workers(reports, now),
            self._get_input_lag(),
            self._monitor.last_lag,
            self._monitor.lag_age_seconds,
            list(self._config.web.image_host),
        )

    def _get_input_lag(self) -> int | None:
        return lag.input_records if (lag := self._monitor.current_lag) else None

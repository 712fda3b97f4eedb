"""A worker's view of the deployment: its lag, measured in a thread, and its faults."""

import asyncio
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from models.errors import ForebayError
from streams.formats.report import REPORT_INTERVAL_SECONDS, Report, get_live_reports
from streams.kafka.connection import Connection
from streams.kafka.consumer import open_consumer
from streams.monitoring.faults import (
    STALE_AFTER_SECONDS,
    Fault,
    find_faults,
    find_unowned_partitions,
)
from streams.monitoring.lag import Lag, LagMeter


class DeploymentMonitor:
    def __init__(
        self,
        connection: Connection,
        admin: AdminClient,
        partition_count: int,
        get_reports: Callable[[], Mapping[str, Report]],
        get_own_report: Callable[[], Report],
    ) -> None:
        self._connection, self._admin, self._partition_count = connection, admin, partition_count
        self._get_reports, self._get_own_report = get_reports, get_own_report
        self.last_lag: Lag | None = None
        """The last measurement, even if it is stale."""
        self._measured_at = time.monotonic()
        self._last_error: str | None = None

    @property
    def lag_age_seconds(self) -> float:
        """Since the last successful measurement began; before the first, since the start."""
        return time.monotonic() - self._measured_at

    @property
    def is_stale(self) -> bool:
        return self.lag_age_seconds >= STALE_AFTER_SECONDS

    @property
    def current_lag(self) -> Lag | None:
        return None if self.is_stale else self.last_lag

    def find_faults(self) -> list[Fault]:
        kafka_error = None
        if self.is_stale:
            cause = f" ({self._last_error})" if self._last_error else ""
            kafka_error = f"Kafka has not answered for {self.lag_age_seconds:,.0f} s{cause}."
        return find_faults(self._get_reports(), self._partition_count, time.time(), kafka_error)

    def find_unowned_partitions(self) -> list[int] | None:
        """Return None while Kafka is unavailable."""
        if self.is_stale:
            return None
        return find_unowned_partitions(self._get_reports(), self._partition_count, time.time())

    async def measure_periodically(self) -> None:
        loop = asyncio.get_running_loop()
        # With one thread, the consumer is closed only after a measurement in progress has ended.
        executor, resources = ThreadPoolExecutor(1, "lag"), ExitStack()
        consumer = resources.enter_context(open_consumer(self._connection))
        meter = LagMeter(self._connection, self._admin, consumer)

        def measure_lag(reports: list[Report]) -> Lag:
            while consumer.poll(0) is not None:  # discard queued connection errors
                pass
            return meter.measure_lag(reports)

        try:
            while True:
                started_at = time.monotonic()
                live_reports = get_live_reports(self._get_reports(), time.time())
                reports = [self._get_own_report(), *live_reports]
                try:
                    self.last_lag = await loop.run_in_executor(executor, measure_lag, reports)
                except KafkaException as error:
                    self._last_error = error.args[0].str()
                except (ForebayError, TimeoutError) as error:
                    self._last_error = str(error)
                else:
                    self._measured_at, self._last_error = started_at, None
                await asyncio.sleep(started_at + REPORT_INTERVAL_SECONDS - time.monotonic())
        finally:
            executor.submit(resources.close)
            executor.shutdown(wait=False)

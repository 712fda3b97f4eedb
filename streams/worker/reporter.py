"""Writes this worker's reports to the status topic."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic

import msgspec

from streams.formats.report import REPORT_INTERVAL_SECONDS, Report
from streams.kafka.repartition_producer import RepartitionProducer
from streams.runtime.scheduling import wait_and_clear


@dataclass
class Reporter:
    producer: RepartitionProducer
    build_report: Callable[[], Report]
    get_urgent_fields: Callable[[], object]
    """Returns the report fields whose changes are reported at once."""
    _wakeup: asyncio.Event = field(default_factory=asyncio.Event)

    def wake(self) -> None:
        self._wakeup.set()

    async def run(self) -> None:
        reported_fields, deadline = None, 0.0
        while True:
            if (fields := self.get_urgent_fields()) != reported_fields or monotonic() >= deadline:
                self.send_report()
                reported_fields, deadline = fields, monotonic() + REPORT_INTERVAL_SECONDS
            await asyncio.sleep(0.02)
            await wait_and_clear(self._wakeup, 0.25)

    def send_report(self) -> None:
        report = self.build_report()
        value = msgspec.json.encode(report)
        self.producer.send_message("status", report.worker.encode(), value, is_awaited=False)

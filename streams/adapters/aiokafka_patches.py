"""Patches to aiokafka's record decoding, metadata requests and fetch scheduling."""

import asyncio
from collections.abc import Iterator
from functools import partial
from time import monotonic
from typing import Any

import aiokafka.client
from aiokafka.consumer.fetcher import Fetcher, PartitionRecords
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord

_MIN_FETCH_INTERVAL_SECONDS = 0.012
"""Without a minimum, low-rate input would be fetched one record at a time."""
_MAX_FETCH_INTERVAL_SECONDS = 0.1
"""The embedded broker returns an empty fetch immediately, so an idle worker has to back off."""


def _contains_abort_marker(_: PartitionRecords, batch: Iterator[Any]) -> bool:
    marker = next(batch, None)
    return marker is not None and ControlRecord.parse(marker.key) == ABORT_MARKER


# Compaction can leave the batch of a commit marker empty, which aiokafka treats as an error.
PartitionRecords._contains_abort_marker = _contains_abort_marker
# Copying each record into a ConsumerRecord costs more than all the rest of the fetch.
PartitionRecords._consumer_record = lambda _, __, record: record
PartitionRecords.__iter__ = lambda records: records._records_iterator
# aiokafka has no setting for this, and by default asks the broker to create missing topics.
aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)


def throttle_fetches(fetcher: Fetcher, fetch_enabled: asyncio.Event) -> None:
    """Rate-limit the requests of `fetcher`, and send them only while `fetch_enabled` is set."""
    send_fetch, next_fetch_at = fetcher._proc_fetch_request, 0.0
    interval_seconds = _MIN_FETCH_INTERVAL_SECONDS
    # The next fetch waits until the previous one is consumed, and so covers every partition.
    fetcher._prefetch_backoff = 2.0

    def wake_fetcher(task: asyncio.Task[Any]) -> None:
        # aiokafka can see a fetch end before it has marked the broker idle, and then sleeps.
        if task not in fetcher._pending_tasks:
            fetcher._notify(fetcher._wait_consume_future)

    async def send_throttled_fetch(*request: Any) -> bool:
        nonlocal next_fetch_at, interval_seconds
        if task := asyncio.current_task():
            task.add_done_callback(wake_fetcher)
        try:
            await fetch_enabled.wait()
            if (delay_seconds := next_fetch_at - monotonic()) > 0.001:
                await asyncio.sleep(delay_seconds)
        except asyncio.CancelledError:
            return False  # aiokafka expects this result from a canceled fetch
        started_at = monotonic()
        has_records: bool = await send_fetch(*request)
        backoff_seconds = min(1.5 * interval_seconds, _MAX_FETCH_INTERVAL_SECONDS)
        interval_seconds = _MIN_FETCH_INTERVAL_SECONDS if has_records else backoff_seconds
        next_fetch_at = started_at + interval_seconds
        return has_records

    fetcher._proc_fetch_request = send_throttled_fetch

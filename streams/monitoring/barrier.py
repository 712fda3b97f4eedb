"""Waits until the lists are settled, or reflect all prior input while more input arrives."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import count

import msgspec
from confluent_kafka import Consumer

from models.errors import ForebayError
from streams.formats.report import REFRESH_REQUEST_KEY, RefreshRequest, Report, TopicOffsets
from streams.formats.routed import decode_routed
from streams.formats.version import STATUS_FORMAT
from streams.kafka.admin_client import fetch_partition_counts
from streams.kafka.connection import Connection
from streams.kafka.consumer import open_consumer, read_to_end
from streams.kafka.offsets import fetch_committed_offsets, fetch_offsets, find_lagging_topic
from streams.kafka.producer import produce_messages
from streams.monitoring.faults import have_different_settings
from streams.monitoring.status import Status, select_output_topics, watch_status

_REQUEST_INTERVAL_SECONDS = 5.0
"""A refresh request is repeated for the workers that start during the wait."""

type StatusCallback = Callable[[Status], object]


def wait_until_settled(
    connection: Connection,
    timeout_seconds: float | None = None,
    on_status: StatusCallback = lambda _: None,
    find_cause: Callable[[Status], str | None] = lambda status: status.waiting_for,
) -> Status:
    """Return the first status that is settled, or for which `find_cause` returns None."""
    started_at = time.monotonic()
    with closing(watch_status(connection)) as statuses:
        while not (status := next(statuses)).settled and (cause := find_cause(status)):
            on_status(status)
            if timeout_seconds is not None and time.monotonic() - started_at > timeout_seconds:
                raise ForebayError(f"not settled after {timeout_seconds:g} s: waiting for {cause}")
    return status


def wait_until_reflected(
    connection: Connection,
    timeout_seconds: float | None = None,
    on_status: StatusCallback = lambda _: None,
) -> Status:
    """Return the status once the lists are settled, or reflect all input from before the call."""
    with open_consumer(connection) as consumer:
        barrier = _Barrier(connection, consumer)
        return wait_until_settled(connection, timeout_seconds, on_status, barrier.advance)


class _Barrier:
    """Each stage waits for the end offsets that were captured when the previous one finished."""

    def __init__(self, connection: Connection, consumer: Consumer) -> None:
        self._connection, self._consumer = connection, consumer
        self._admin = connection.connect_admin()
        self._stages = self._run_stages()

    def advance(self, status: Status) -> str | None:
        """Return the condition that `status` does not meet, or None after the last stage."""
        self._status = status
        if not status.workers or have_different_settings(status.workers):
            return status.waiting_for
        return next(self._stages, None)

    def _run_stages(self) -> Iterator[str]:
        get_topic = self._connection.get_topic
        event_topics = self._status.workers[0].inputs
        catalog_topics = [get_topic("items"), get_topic("item-updates")]
        input_ends = self._fetch_stable_ends(event_topics + catalog_topics)
        # Input that has stopped settles by itself, which is the stronger result.
        while self._fetch_stable_ends(event_topics + catalog_topics) == input_ends:
            yield self._status.waiting_for or "the workers"

        yield from self._wait_for_commits({topic: input_ends[topic] for topic in event_topics})
        yield from self._wait_for_routed()
        for topic in catalog_topics:
            while not all(
                worker.catalog_input_offsets.get(topic, 0) >= input_ends[topic][0]
                for worker in self._status.workers
            ):
                yield f"{topic} to be read"
        yield from self._wait_for_refresh()
        existing_topics = fetch_partition_counts(self._admin)
        output_topics = select_output_topics(
            self._connection, self._status.workers, existing_topics
        )
        output_ends = fetch_offsets(self._admin, output_topics)
        while output := find_lagging_topic(self._fetch_stable_ends(output_topics), output_ends):
            yield f"the last commit to {output}"

    def _wait_for_commits(self, ends: TopicOffsets) -> Iterator[str]:
        while topic := find_lagging_topic(fetch_committed_offsets(self._consumer, ends), ends):
            problems = "".join(f" ({w.problem})" for w in self._status.workers if w.problem)
            yield f"{topic} to be read{problems}"

    def _wait_for_routed(self) -> Iterator[str]:
        """Wait for the routed messages so far, and for the follow-ups that they cause."""
        topic = self._connection.get_topic("routed")
        for min_hops in count(1):
            ends = fetch_offsets(self._admin, [topic])
            yield from self._wait_for_commits(ends)
            batches = read_to_end(self._connection, topic, ends[topic])
            messages = (decode_routed(m.value(), topic) for batch in batches for m in batch)
            if not any(message.hop_count >= min_hops for message in messages):
                return

    def _wait_for_refresh(self) -> Iterator[str]:
        topic, routed = self._connection.get_topic("status"), self._connection.get_topic("routed")
        end_offset = fetch_offsets(self._admin, [topic])[topic][0]
        request = RefreshRequest(STATUS_FORMAT.version, end_offset)
        message = (REFRESH_REQUEST_KEY, msgspec.json.encode(request))
        partitions, next_request_at = set(fetch_offsets(self._admin, [routed])[routed]), 0.0

        def is_refreshed(worker: Report) -> bool:
            return worker.refresh_offset > request.after_offset and not worker.problem

        while True:
            workers = self._status.workers
            owned = {partition for worker in workers for partition in worker.partitions}
            if owned == partitions and all(map(is_refreshed, workers)):
                return
            if time.monotonic() >= next_request_at:
                produce_messages(self._connection, topic, [message])
                next_request_at = time.monotonic() + _REQUEST_INTERVAL_SECONDS
            yield "the model and every list to be refreshed"

    def _fetch_stable_ends(self, topics: list[str]) -> TopicOffsets:
        return fetch_offsets(self._admin, topics, committed_only=True)

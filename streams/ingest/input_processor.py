"""Validates input records, and repartitions them by user."""

import asyncio
import base64
import heapq
import logging
import time
from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np
from tenacity import AsyncRetrying, retry_if_exception_type, wait_fixed

from models.interactions.user_interactions import InteractionArray, make_interactions
from models.kernels.string_array import encode_strings
from streams.adapters.batch_consumer import Record, RecordBatch
from streams.formats.report import MAX_UNKNOWN_TYPE_NAMES, Counts, Rejection
from streams.formats.routed import MAX_CLAIMED_TIMES, EraseUser, MergeUser
from streams.ingest.erasure import NO_ERASURE, extend_erasure
from streams.kafka.repartition_producer import RepartitionProducer
from streams.messages.config import InputConfig
from streams.messages.decoded_batch import DecodedBatch
from streams.messages.decoder import EventDecoder
from streams.messages.schema_registry import RegistryUnavailableError
from streams.messages.times import MAX_CLOCK_SKEW_SECONDS, MAX_SECONDS_AHEAD
from streams.messages.validation import MAX_RECORD_BYTES

log = logging.getLogger(__name__)
_RETRY_SECONDS = 1.0
_TIMESTAMP_RESOLUTION_SECONDS = 0.000999
"""An event's own time may be this much later than its record's, which is in whole milliseconds."""


class DecodedInput(NamedTuple):
    decoded: DecodedBatch
    rejected_records: list[tuple[RecordBatch, Record]]
    mean_timestamp: float


class InputProcessor:
    def __init__(self, config: InputConfig, producer: RepartitionProducer, counts: Counts) -> None:
        self._decoder = EventDecoder(config)
        self._registry_topics = config.source_topics if config.registry.registry_url else ()
        self._producer = producer
        self._counts = counts
        self._stalls: dict[str, tuple[float, str]] = {}
        """For each topic that waits for the schema registry: (start time, error message)."""
        self.rejections: deque[Rejection] = deque(maxlen=10)

    @property
    def problem(self) -> str | None:
        return min(self._stalls.values())[1] if self._stalls else None

    @property
    def stalled_seconds(self) -> float:
        return time.monotonic() - min(self._stalls.values())[0] if self._stalls else 0.0

    async def decode_batches(self, batches: list[RecordBatch]) -> DecodedInput:
        """Decode one topic's `batches`. Raises `RegistryUnavailableError`."""
        await self._producer.wait_for_capacity()
        if batches[0].topic in self._registry_topics:
            return await asyncio.to_thread(self._decode_in_order, batches)
        return self._decode_in_order(batches)

    async def retry_decode(self, batches: list[RecordBatch], error: Exception) -> DecodedInput:
        """Decode `batches` that failed with `error`, retrying until the registry is available."""
        topic = batches[0].topic
        log.warning("Paused %s: %s", topic, error)
        self._stalls[topic] = (time.monotonic(), str(error))
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(RegistryUnavailableError), wait=wait_fixed(_RETRY_SECONDS)
        )
        try:
            return await retrying(self.decode_batches, batches)
        finally:
            del self._stalls[topic]

    def route_input(self, decoded_input: DecodedInput) -> None:
        """Produce the rejections, then the commands, then the events."""
        decoded, rejected_records, mean_timestamp = decoded_input
        for source, (_, reason, detail) in zip(rejected_records, decoded.rejections, strict=True):
            self.reject_record(*source, reason, detail)
        items = np.zeros(len(decoded.user_ids), np.int32)  # the receiver interns the item ids
        events = make_interactions(
            items, decoded.times, decoded.seqs, decoded.weights, decoded.flags
        )
        if decoded.forgets or decoded.merges:
            merges = [MergeUser(m.source_id, m.user_id, m.time) for m in decoded.merges]
            self._producer.send_commands([*merges, *_make_erase_commands(decoded, events)])
        if decoded.user_ids:
            user_ids, item_ids = encode_strings(decoded.user_ids), encode_strings(decoded.item_ids)
            self._producer.send_events(user_ids, item_ids, events, mean_timestamp)
        self._counts.events += len(decoded.user_ids)
        self._counts.ignored += decoded.ignored_count
        self._counts.unknown_types += decoded.unknown_types.total()
        type_counts = self._counts.unknown_type_names
        for name, event_count in decoded.unknown_types.items():
            if name in type_counts or len(type_counts) < MAX_UNKNOWN_TYPE_NAMES:
                type_counts[name] = type_counts.get(name, 0) + event_count

    def reject_record(self, batch: RecordBatch, record: Record, reason: str, detail: str) -> None:
        location = (batch.topic, batch.partition, record.offset)
        rejection = Rejection(time.time(), reason, detail, *location)
        self.rejections.append(rejection)
        self._counts.rejects[reason] = self._counts.rejects.get(reason, 0) + 1
        original = (record.value or b"")[:MAX_RECORD_BYTES]
        message = msgspec.structs.asdict(rejection) | {
            "original": original.decode(errors="replace"),
            "original_base64": base64.b64encode(original).decode(),
            "truncated": len(original) < len(record.value or b""),
        }
        key = "/".join(map(str, location)).encode()
        self._producer.send_message("rejected", key, msgspec.json.encode(message))

    def _decode_in_order(self, batches: list[RecordBatch]) -> DecodedInput:
        topic, records = batches[0].topic, list(chain(*(batch.records for batch in batches)))
        decoded, mean_timestamp = self._decode_records(topic, records)
        if len(batches) > 1 and decoded.forgets:
            # A forget erases what precedes it, and only timestamps order different partitions.
            max_timestamp = (time.time() + MAX_CLOCK_SKEW_SECONDS) * 1000
            records = list(
                heapq.merge(
                    *(batch.records for batch in batches),
                    key=lambda record: record.timestamp if record.timestamp < max_timestamp else 0,
                )
            )
            decoded, mean_timestamp = self._decode_records(topic, records)
        rejected = [records[rejection.record_index] for rejection in decoded.rejections]
        batch_by_id = {id(r): batch for batch in batches for r in batch.records} if rejected else {}
        return DecodedInput(decoded, [(batch_by_id[id(r)], r) for r in rejected], mean_timestamp)

    def _decode_records(self, topic: str, records: list[Record]) -> tuple[DecodedBatch, float]:
        timestamps = np.array([record.timestamp for record in records], np.int64)
        decoded = self._decoder.decode(topic, [record.value for record in records], timestamps)
        return decoded, float(timestamps.mean()) / 1000 if records else 0.0


def _make_erase_commands(decoded: DecodedBatch, events: InteractionArray) -> Iterator[EraseUser]:
    """A forget without a time covers every earlier event, even one with a later event time."""
    rows_by_user: dict[str, list[int]] = {forget.user_id: [] for forget in decoded.forgets}
    for row, user_id in enumerate(decoded.user_ids if rows_by_user else ()):
        if user_id in rows_by_user:
            rows_by_user[user_id].append(row)
    for user_id, request_time, has_explicit_time, preceding_count, account_id in decoded.forgets:
        cutoff = request_time if has_explicit_time else request_time + _TIMESTAMP_RESOLUTION_SECONDS
        max_event_time = request_time if has_explicit_time else request_time + MAX_SECONDS_AHEAD
        command = EraseUser(user_id, request_time, cutoff, max_event_time, account_id)
        # The commands of a batch are sent before its events, so they must cover the earlier ones.
        earlier_rows = [row for row in rows_by_user[user_id] if row < preceding_count]
        marker = extend_erasure(NO_ERASURE, command, events[earlier_rows])
        claimed = marker.claimed_milliseconds[-MAX_CLAIMED_TIMES:]
        yield EraseUser(
            user_id, request_time, marker.cutoff_time, max_event_time, account_id, claimed
        )

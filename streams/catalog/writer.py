"""The only writer of NAME.catalog: applies NAME.items and NAME.item-updates to it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import batched
from time import monotonic

from aiokafka import TopicPartition
from confluent_kafka.admin import AdminClient

from models.catalog.catalog import Catalog
from models.catalog.item import Item
from models.errors import ForebayError
from streams.adapters.batch_consumer import BatchConsumer, Record, RecordBatch
from streams.adapters.partition_reader import open_partition_reader
from streams.catalog.inputs import INPUT_SUFFIXES, CatalogChanges, InputMerger
from streams.formats.catalog import (
    INPUT_POSITIONS_KEY,
    InputPosition,
    encode_catalog_entry,
    encode_input_positions,
)
from streams.formats.report import TopicOffsets
from streams.kafka.admin_client import call_admin_with_retry, fetch_topic_ids
from streams.kafka.connection import Connection
from streams.kafka.offsets import EARLIEST, LATEST, fetch_offsets, fetch_partition_offsets
from streams.kafka.transactional_producer import TransactionalProducer
from streams.messages.validation import ValidationError
from streams.runtime.scheduling import TIME_SLICE_SECONDS, yield_to_event_loop

log = logging.getLogger(__name__)
MAX_BUFFER_BYTES = 16 * 2**20
"""An input is paused while its buffer is larger."""
_ENTRIES_PER_CHUNK = 256
_MIN_COMMIT_INTERVAL_SECONDS = 0.2
"""Amortizes the admin calls and the transaction over continuous input. A backlog has no delay."""


class CatalogWriter:
    """Run by the owner of user partition 0. It reads current entries from that worker's model.

    `wait_until_consumed(offsets)` must return once `catalog` and `get_input_positions` reflect
    NAME.catalog up to `offsets`.
    """

    def __init__(
        self,
        connection: Connection,
        admin: AdminClient,
        *,
        catalog: Catalog,
        get_input_positions: Callable[[], dict[str, InputPosition]],
        wait_until_consumed: Callable[[TopicOffsets], Awaitable[None]],
        reject_record: Callable[[RecordBatch, Record, str, str], None],
        flush_rejections: Callable[[], Awaitable[None]],
        confirm_ownership: Callable[[], Awaitable[None]],
        skip_lost_input: bool,
    ) -> None:
        self._connection = connection
        self._call_admin = partial(call_admin_with_retry, admin)
        self._catalog = catalog
        self._get_input_positions = get_input_positions
        self._wait_until_consumed = wait_until_consumed
        self._reject_record = reject_record
        self._flush_rejections = flush_rejections
        self._skip_lost_input = skip_lost_input
        self._catalog_topic = connection.get_topic("catalog")
        self._topics = {suffix: connection.get_topic(suffix) for suffix in INPUT_SUFFIXES}
        self._topic_ids: dict[str, str] = {}
        self._item_indices: dict[str, int] = {}
        """Those of the current chunk's keys: one vocabulary lookup is cheaper than many."""
        self.producer = TransactionalProducer(connection, 0, "catalog", confirm_ownership)

    async def run(self) -> None:
        """Apply the inputs until cancelled. Call `producer.init_transactions` first."""
        await self._wait_until_consumed(
            await self._call_admin(fetch_offsets, [self._catalog_topic])
        )
        self._topic_ids = await self._call_admin(fetch_topic_ids, list(self._topics.values()))
        merger = InputMerger(await self._find_start_offsets())
        buffers = {self._topics[suffix]: buffer for suffix, buffer in merger.buffers.items()}
        positions = {TopicPartition(t, 0): buffer.fetch_offset for t, buffer in buffers.items()}
        batches: list[RecordBatch] = []
        async with open_partition_reader(self._connection, positions) as consumer:
            while True:
                next_commit_at = monotonic() + _MIN_COMMIT_INTERVAL_SECONDS
                value_counts = self._catalog.attributes.get_value_counts()
                changes = CatalogChanges(self._get_item, value_counts)
                await self._apply_ordered_records(merger, changes)
                if merger.needs_checkpoint():
                    await self._check_topic_ids()
                    merger.set_checkpoint(await self._fetch_offsets(LATEST))
                    await self._apply_ordered_records(merger, changes)
                await self._commit_changes(merger, changes)
                self._pause_full_inputs(merger, consumer)
                if changes.entries and not any(batch.lag for batch in batches):
                    await asyncio.sleep(next_commit_at - monotonic())
                for batch in (batches := await consumer.fetch_batches()):
                    buffers[batch.topic].append_records(batch.records, batch.position)

    async def _fetch_offsets(self, timestamp: int) -> dict[str, int]:
        """Return the committed offsets at `timestamp` (EARLIEST or LATEST), by topic suffix."""
        partition_counts = dict.fromkeys(self._topics.values(), 1)
        offsets = await self._call_admin(fetch_partition_offsets, partition_counts, timestamp, True)
        return {suffix: offsets[topic][0] for suffix, topic in self._topics.items()}

    async def _find_start_offsets(self) -> dict[str, int]:
        start_offsets = await self._fetch_offsets(EARLIEST)
        end_offsets = await self._fetch_offsets(LATEST)
        for suffix, topic in self._topics.items():
            earliest, stored = start_offsets[suffix], self._get_input_positions().get(topic)
            if stored is None or stored.topic_id != self._topic_ids[topic]:
                if earliest:
                    log.warning("%s was trimmed: reading from offset %d", topic, earliest)
            elif earliest <= stored.offset <= end_offsets[suffix]:
                start_offsets[suffix] = stored.offset
            elif self._skip_lost_input:
                log.warning("Skipping the lost input of %s: reading from %d", topic, earliest)
                start_offsets[suffix] = earliest
            else:
                raise ForebayError(
                    f"{topic} no longer contains offset {stored.offset}, which is the next to "
                    "read: Kafka deleted it. Start once with --skip-lost-input to continue without "
                    "those catalog changes, and then send the catalog again."
                )
        return start_offsets

    async def _check_topic_ids(self) -> None:
        """Offsets of a recreated topic must not be stored under the previous topic's id."""
        current_ids = await self._call_admin(fetch_topic_ids, list(self._topic_ids))
        for topic, topic_id in self._topic_ids.items():
            if current_ids[topic] != topic_id:
                raise ForebayError(
                    f"{topic} was deleted and created again. Start the worker again: it will "
                    "read the new topic from its earliest offset."
                )

    def _get_item(self, item_id: str) -> Item | None:
        index = self._item_indices.get(item_id)
        return self._catalog.find_item(item_id) if index is None else self._catalog.get_item(index)

    async def _apply_ordered_records(self, merger: InputMerger, changes: CatalogChanges) -> None:
        has_rejections = False
        deadline = monotonic() + TIME_SLICE_SECONDS
        for chunk in batched(merger.pop_ordered_records(), _ENTRIES_PER_CHUNK, strict=False):
            item_ids = [record.key.decode(errors="replace") for _, record in chunk if record.key]
            item_indices = self._catalog.vocabulary.get_indices(item_ids).tolist()
            self._item_indices = dict(zip(item_ids, item_indices, strict=True))
            for suffix, record in chunk:
                try:
                    changes.apply_message(suffix, record.key, record.value, record.timestamp)
                except ValidationError as error:
                    batch = RecordBatch(self._topics[suffix], 0, [record], record.offset + 1, 0)
                    self._reject_record(batch, record, error.reason, error.detail)
                    has_rejections = True
                if monotonic() > deadline:
                    await yield_to_event_loop()
                    deadline = monotonic() + TIME_SLICE_SECONDS
        if has_rejections:
            await self._flush_rejections()

    async def _commit_changes(self, merger: InputMerger, changes: CatalogChanges) -> None:
        """Write the entries and the positions in one transaction, and wait to read them back."""
        positions = {
            topic: InputPosition(self._topic_ids[topic], merger.buffers[suffix].applied_offset)
            for suffix, topic in self._topics.items()
        }
        if positions == self._get_input_positions():
            return
        for entries in batched(changes.entries.items(), _ENTRIES_PER_CHUNK, strict=False):
            keys = [item_id.encode() for item_id, _ in entries]
            values = [None if item is None else encode_catalog_entry(item) for _, item in entries]
            await self.producer.produce("catalog", keys, values)
            await yield_to_event_loop()
        positions_value = encode_input_positions(positions)
        await self.producer.produce("catalog", [INPUT_POSITIONS_KEY], [positions_value])
        await self.producer.commit_transaction()
        await self._wait_until_consumed({self._catalog_topic: {0: self.producer.state_end_offset}})

    def _pause_full_inputs(self, merger: InputMerger, consumer: BatchConsumer) -> None:
        paused = consumer.client.paused()
        for suffix, buffer in merger.buffers.items():
            topic_partition = TopicPartition(self._topics[suffix], 0)
            if buffer.size_bytes > MAX_BUFFER_BYTES:
                consumer.client.pause(topic_partition)
            elif topic_partition in paused:
                consumer.client.resume(topic_partition)

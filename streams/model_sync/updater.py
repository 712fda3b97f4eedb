"""Applies `sampled`, `catalog` and `placements` to the engine, and reads the status topic."""

import asyncio
from collections.abc import Awaitable, Callable

from aiokafka import TopicPartition
from confluent_kafka.admin import AdminClient

from models.engine import Engine
from models.interactions.user_interactions import UserInteractions
from streams.adapters.batch_consumer import Record, RecordBatch
from streams.adapters.partition_reader import flatten_offsets, open_partition_reader
from streams.catalog.inputs import INPUT_SUFFIXES
from streams.formats.catalog import InputPosition, decode_catalog_records
from streams.formats.report import (
    REFRESH_REQUEST_KEY,
    RefreshRequest,
    Report,
    TopicOffsets,
    decode_report,
)
from streams.formats.user_state import UserStateCodec
from streams.formats.version import STATUS_FORMAT
from streams.kafka.admin_client import call_admin_with_retry
from streams.kafka.connection import Connection
from streams.kafka.offsets import fetch_offsets
from streams.model_sync.placements import PlacementUpdater
from streams.model_sync.refresher import ModelRefresher
from streams.runtime.scheduling import iterate_chunks

_STATUS_LOOKBACK_RECORDS = 100


class ModelUpdater:
    def __init__(
        self,
        engine: Engine,
        refresher: ModelRefresher,
        placement_updater: PlacementUpdater,
        connection: Connection,
        start_offsets: TopicOffsets,
        end_offsets: TopicOffsets,
        input_topic_ids: dict[str, str],
    ) -> None:
        """The offsets are those of the model's topics and the catalog's inputs at startup."""
        self._engine = engine
        self._codec = UserStateCodec(engine.vocabulary)
        self._refresher = refresher
        self._placement_updater = placement_updater
        self._placements = TopicPartition(placement_updater.topic, 0)
        self._connection = connection
        self._input_topic_ids = input_topic_ids
        self._status = TopicPartition(connection.get_topic("status"), 0)
        self._catalog_inputs = [connection.get_topic(suffix) for suffix in INPUT_SUFFIXES]
        self._end_offsets = flatten_offsets(end_offsets)
        self._positions = flatten_offsets(
            {t: offsets for t, offsets in start_offsets.items() if t not in self._catalog_inputs}
        )
        recent_offset = self._end_offsets[self._status] - _STATUS_LOOKBACK_RECORDS
        self._positions[self._status] = max(self._positions[self._status], recent_offset)
        self._requested_offset = -1
        """The greatest `after_offset` of the refresh requests consumed so far."""
        self._consumed = asyncio.Condition()
        self.catalog_input_positions: dict[str, InputPosition] = {}
        """How far the catalog, as consumed so far, reflects each of its input topics."""
        self.reports: dict[str, Report] = {}
        """The latest report of every worker."""

    def get_model_positions(self) -> dict[TopicPartition, int]:
        return {key: offset for key, offset in self._positions.items() if key != self._status}

    def get_catalog_input_offsets(self) -> dict[str, int]:
        """By input topic. A position in an earlier topic of the same name counts as 0."""
        return dict.fromkeys(self._catalog_inputs, 0) | {
            topic: position.offset
            for topic, position in self.catalog_input_positions.items()
            if position.topic_id == self._input_topic_ids.get(topic)
        }

    async def consume_updates(self, submit: Callable[[RecordBatch], Awaitable[None]]) -> None:
        """`submit` must return only after `apply_batch` has."""
        positions = {
            key: self._positions[key] for key in self._positions.keys() - {self._placements}
        }
        await self._consume_partitions(positions, submit)

    async def consume_placements(self) -> None:
        """With its own consumer, a rule never waits behind a backlog of samples or items."""
        positions = {self._placements: self._positions[self._placements]}
        await self._consume_partitions(positions, self._apply_placements)

    async def _consume_partitions(
        self, positions: dict[TopicPartition, int], apply: Callable[[RecordBatch], Awaitable[None]]
    ) -> None:
        async with open_partition_reader(self._connection, positions) as consumer:
            while True:
                for batch in await consumer.fetch_batches():
                    await apply(batch)

    async def _apply_placements(self, batch: RecordBatch) -> None:
        async for chunk in iterate_chunks([record.value for record in batch.records]):
            self._placement_updater.apply_records(batch.records[chunk])
        await self._advance_position(batch)

    async def _advance_position(self, batch: RecordBatch) -> None:
        self._positions[TopicPartition(batch.topic, batch.partition)] = batch.position
        async with self._consumed:
            self._consumed.notify_all()

    async def apply_batch(self, batch: RecordBatch) -> None:
        topic_partition, records = TopicPartition(batch.topic, batch.partition), batch.records
        if topic_partition == self._status:
            for record in records:
                self._apply_status_record(record)
        elif records:
            apply_records = self._set_items
            if batch.topic != self._connection.get_topic("catalog"):
                if erasures := [record for record in records if record.headers]:
                    erased_items = self._engine.erase_samples(self._decode_samples(erasures))
                    self._refresher.add_erased_items(erased_items)
                records = list({record.key: record for record in records}.values())
                apply_records = self._set_samples
            async for chunk in iterate_chunks([record.value for record in records]):
                apply_records(records[chunk])
                self._refresher.mark_stale()
        await self._advance_position(batch)
        if topic_partition != self._status:
            self._refresher.request_refresh(batch.records[0].timestamp / 1000 if records else None)

    async def wait_until_consumed(self, end_offsets: TopicOffsets | None = None) -> None:
        """Return once the model reflects `end_offsets`: by default, those at startup."""
        targets = self._end_offsets if end_offsets is None else flatten_offsets(end_offsets)

        def is_consumed() -> bool:
            inputs = self.get_catalog_input_offsets().items()
            positions = self._positions | {TopicPartition(t, 0): offset for t, offset in inputs}
            return all(positions[key] >= offset for key, offset in targets.items())

        async with self._consumed:
            await self._consumed.wait_for(is_consumed)

    async def wait_for_placements(self, admin: AdminClient) -> None:
        """Return once the engine has every placement that was written before this call."""
        topics = [self._placements.topic]
        await self.wait_until_consumed(await call_admin_with_retry(admin, fetch_offsets, topics))

    async def wait_for_refresh_request(self, min_offset: int) -> int:
        """Wait for one with `after_offset >= min_offset`; return the status topic's position."""
        async with self._consumed:
            await self._consumed.wait_for(lambda: self._requested_offset >= min_offset)
        return self._positions[self._status]

    def discard_refresh_requests(self) -> None:
        self._requested_offset = -1

    def _apply_status_record(self, record: Record) -> None:
        topic, is_new = self._status.topic, record.offset >= self._end_offsets[self._status]
        if record.key != REFRESH_REQUEST_KEY:
            report = decode_report(record.value, topic, is_new)
            self.reports[report.worker] = report
        elif is_new:
            request = STATUS_FORMAT.decode_json(record.value, RefreshRequest, topic)
            after_offset = min(request.after_offset, record.offset)
            self._requested_offset = max(self._requested_offset, after_offset)

    def _decode_samples(self, records: list[Record]) -> UserInteractions:
        user_ids = [(record.key or b"").decode() for record in records]
        values = [record.value for record in records]
        return self._codec.decode(user_ids, values, self._connection.get_topic("sampled"))

    def _set_samples(self, records: list[Record]) -> None:
        self._engine.set_samples(self._decode_samples(records))

    def _set_items(self, records: list[Record]) -> None:
        pairs = ((record.key, record.value) for record in records)
        items, positions = decode_catalog_records(pairs, self._connection.get_topic("catalog"))
        self._engine.set_items(items)
        self.catalog_input_positions = positions or self.catalog_input_positions

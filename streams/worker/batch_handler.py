"""What the agents of the input topics and of `routed` do with an assignment's batches."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from streams.adapters.batch_consumer import RecordBatch
from streams.ingest.input_processor import InputProcessor
from streams.ingest.user_updater import UserStateUpdater
from streams.messages.schema_registry import RegistryUnavailableError
from streams.state.offset_tracker import OffsetTracker
from streams.state.partition import PartitionState
from streams.worker.input_consumer import InputConsumer


@dataclass
class BatchHandler:
    partitions: dict[int, PartitionState]
    offsets: OffsetTracker
    consumer: InputConsumer
    input_processor: InputProcessor
    user_updater: UserStateUpdater
    processing_lock: asyncio.Lock
    revoked: asyncio.Event
    spawn: Callable[[Coroutine[Any, Any, None]], None]

    async def route_input(self, batches: list[RecordBatch]) -> None:
        """Route one topic's `batches`. If the schema registry is down, only that topic waits."""
        async with self.processing_lock:
            if self.revoked.is_set():
                return
            try:
                self.input_processor.route_input(await self.input_processor.decode_batches(batches))
                self.offsets.mark_consumed(batches)
            except RegistryUnavailableError as error:
                self.consumer.pause_topic(batches[0].topic)
                self.spawn(self._retry_route(batches, error))

    async def _retry_route(self, batches: list[RecordBatch], error: Exception) -> None:
        decoded_input = await self.input_processor.retry_decode(batches, error)
        async with self.processing_lock:
            self.input_processor.route_input(decoded_input)
            self.offsets.mark_consumed(batches)
        if not self.revoked.is_set():
            self.consumer.resume_topic(batches[0].topic)

    async def update_users(self, batches: list[RecordBatch]) -> None:
        async with self.processing_lock:
            for batch in () if self.revoked.is_set() else batches:
                await self.user_updater.process_batch(self.partitions[batch.partition], batch)
            self.offsets.mark_consumed(batches)
            for partition in self.offsets.get_partitions_to_flush():
                await self.user_updater.flush_buffer(partition, partition.event_buffer)
                if not self.revoked.is_set():  # otherwise the update may be incomplete
                    self.offsets.mark_flushed(partition.partition_id)

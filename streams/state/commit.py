"""The commit protocol, and when it runs."""

import asyncio
import time
from bisect import bisect_left
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from time import monotonic

from aiokafka.errors import CommitFailedError

from streams.formats.report import LATENCY_BOUNDS, Counts
from streams.formats.user_state import UserStateCodec
from streams.kafka.repartition_producer import RepartitionProducer
from streams.placements.output_topics import OutputTopics
from streams.runtime.scheduling import wait_and_clear
from streams.runtime.watchdog import Watchdog
from streams.state.checkpoint import Checkpoint
from streams.state.offset_tracker import OffsetTracker, Positions
from streams.state.partition import PartitionState

MAX_UNCOMMITTED_BYTES = 128 * 2**20
_MAX_QUEUED_MESSAGES = 20_000
_MAX_QUEUED_BYTES = 64 * 2**20
_LIVE_INTERVAL_SECONDS = 0.01
_BACKLOG_INTERVAL_SECONDS = 0.1
_POLL_SECONDS = 0.05
_SETTLED_POLL_SECONDS = 0.5
_MIN_CHECKPOINT_SECONDS, _MAX_CHECKPOINT_SECONDS = 0.2, 5.0
_CHECKPOINT_BYTES_PER_SECOND = 4 * 2**20
"""Checkpoints are spaced to write at about this rate, within the bounds above."""


@dataclass
class Committer:
    """Commits lists at once. User state waits for a checkpoint, so that events share a write."""

    partitions: list[PartitionState]
    offsets: OffsetTracker
    codec: UserStateCodec
    repartition_producer: RepartitionProducer
    output_topics: OutputTopics
    counts: Counts
    watchdog: Watchdog
    commit_offsets: Callable[[Positions], Awaitable[None]]
    raise_if_failed: Callable[[], None]
    is_input_idle: Callable[[], bool]
    is_settled: Callable[[], bool]
    on_progress: Callable[[], None]
    """Called after a commit, and when a full queue is emptied."""
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    committed_offsets: Positions = field(default_factory=dict)
    _wakeup: asyncio.Event = field(default_factory=asyncio.Event)
    _checkpoint: Checkpoint | None = None
    _checkpoint_at: float = field(default_factory=monotonic)

    @property
    def changed_bytes(self) -> int:
        return sum(partition.store.changed_bytes for partition in self.partitions)

    @property
    def is_queue_full(self) -> bool:
        byte_count = sum(partition.producer.queued_bytes for partition in self.partitions)
        return self._count_queued() >= _MAX_QUEUED_MESSAGES or byte_count >= _MAX_QUEUED_BYTES

    @property
    def is_idle(self) -> bool:
        return not (self._needs_checkpoint() or self.lock.locked() or self._count_queued())

    def request_commit(self) -> None:
        self._wakeup.set()

    async def run(self) -> None:
        while True:
            timeout = _LIVE_INTERVAL_SECONDS if self._checkpoint else _POLL_SECONDS
            await wait_and_clear(
                self._wakeup, _SETTLED_POLL_SECONDS if self.is_settled() else timeout
            )
            started_at = monotonic()
            is_idle = self.is_input_idle() and not self.offsets.has_backlog
            is_urgent = is_idle or self.changed_bytes > MAX_UNCOMMITTED_BYTES / 2
            async with self.lock:
                is_due = not self._checkpoint and (is_urgent or self._is_checkpoint_due())
                if is_due and self._needs_checkpoint():
                    self._checkpoint = Checkpoint(self.partitions, self.offsets.get_positions())
                    self._checkpoint_at = started_at
                if not (self._checkpoint or self._count_queued()):
                    continue
                await self._commit(is_urgent or self._has_erasure() or self.offsets.has_backlog)
            self.on_progress()
            has_backlog = self.offsets.has_backlog
            interval = _BACKLOG_INTERVAL_SECONDS if has_backlog else _LIVE_INTERVAL_SECONDS
            await asyncio.sleep(started_at + interval - monotonic())

    async def commit_queued(self) -> None:
        """Return once every list that has been queued so far is committed."""
        async with self.lock:
            await self._commit(complete_checkpoint=False)
        self.on_progress()

    async def commit_all(self) -> None:
        """The caller must hold `lock`."""
        await self._commit(complete_checkpoint=True)
        self._checkpoint = Checkpoint(self.partitions, self.offsets.get_positions())
        await self._commit(complete_checkpoint=True)

    async def _commit(self, complete_checkpoint: bool) -> None:
        """Commit the queued lists, with the next chunk of the checkpoint or with all of the rest.

        Output may be ahead of the committed offsets: input that is redelivered has no effect.
        """
        checkpoint, partitions = self._checkpoint, self.partitions
        with self.watchdog.track_step("a commit"):
            self.raise_if_failed()

            # 1. What was passed on to other partitions must be in Kafka before it leaves this one.
            if checkpoint and not checkpoint.is_started:
                await self.repartition_producer.flush()

            # 2. Take the data to commit without yielding. The agents continue afterwards.
            if self.is_queue_full:
                self.on_progress()
            queues = [partition.producer.take_queued() for partition in partitions]
            events = [event for p in partitions for event in p.dirty_users.pop_ranked_events()]
            chunks = checkpoint.take_chunks(complete_checkpoint) if checkpoint else []

            # 3. Lists, changelog and samples, in one fenced transaction per partition.
            suffixes = (suffix for queue in queues for suffix, _, _ in queue)
            retired_counts = await self.output_topics.fetch_retired_partition_counts(suffixes)
            for partition, queue in zip(partitions, queues, strict=True):
                for suffix, keys, values in queue:
                    if partition.partition_id < retired_counts.get(suffix, inf):
                        await partition.producer.produce(suffix, keys, values)
            for chunk in chunks:
                await chunk.produce_records(self.codec)
            await asyncio.gather(*(p.producer.commit_transaction() for p in partitions))
            self._record_latencies(events)

            # 4. RocksDB, which therefore never has data that Kafka lacks.
            for chunk in chunks:
                await chunk.partition.store.write_committed(chunk.keys, chunk.values)
            if not (checkpoint and checkpoint.is_complete):
                return
            for partition in partitions:
                partition.store.end_checkpoint(partition.producer.state_end_offset)

            # 5. Offsets. If a rebalance comes first, the next owner repeats idempotent work.
            if checkpoint.positions != self.committed_offsets:
                with suppress(CommitFailedError):
                    await self.commit_offsets(checkpoint.positions)
                    self.committed_offsets = checkpoint.positions
        self._checkpoint = None

    def _record_latencies(self, events: list[tuple[float, int]]) -> None:
        for mean_timestamp, event_count in events:
            seconds = max(0.0, time.time() - mean_timestamp)
            self.counts.latencies[bisect_left(LATENCY_BOUNDS, seconds)] += event_count
            self.counts.latency_seconds += seconds * event_count

    def _count_queued(self) -> int:
        return sum(partition.producer.queued_count for partition in self.partitions)

    def _needs_checkpoint(self) -> bool:
        is_clean = all(partition.store.is_clean for partition in self.partitions)
        return not is_clean or self.offsets.get_positions() != self.committed_offsets

    def _has_erasure(self) -> bool:
        is_pending = any(partition.store.has_pending_erasure for partition in self.partitions)
        return is_pending or bool(self._checkpoint and self._checkpoint.has_erasure)

    def _is_checkpoint_due(self) -> bool:
        seconds = 0.0 if self._has_erasure() else self.changed_bytes / _CHECKPOINT_BYTES_PER_SECOND
        interval = min(max(seconds, _MIN_CHECKPOINT_SECONDS), _MAX_CHECKPOINT_SECONDS)
        return monotonic() - self._checkpoint_at > interval

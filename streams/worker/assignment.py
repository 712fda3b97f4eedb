"""Everything that lasts from one rebalance to the next, and its life cycle."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from dataclasses import dataclass
from time import monotonic
from typing import Any

from aiokafka import TopicPartition

from models.engine import Engine
from models.interactions.sampler import Sampler
from streams.adapters.faust_app import BatchApp
from streams.adapters.rocksdb_store import StorePartition
from streams.catalog.writer import CatalogWriter
from streams.config.worker import SECONDS_PER_DAY, WorkerConfig
from streams.formats.report import Counts
from streams.formats.user_state import UserStateCodec
from streams.ingest.input_processor import InputProcessor
from streams.ingest.user_updater import UserStateUpdater
from streams.kafka.repartition_producer import RepartitionProducer
from streams.kafka.transactional_producer import TransactionalProducer
from streams.model_sync.refresher import ModelRefresher
from streams.model_sync.updater import ModelUpdater
from streams.publishing.full_refresh import FullRefreshSource
from streams.publishing.invalid_lists import InvalidListSource
from streams.publishing.job_sources import DirtyUserSource
from streams.publishing.jobs import Job
from streams.publishing.outputs import ListOutputs
from streams.publishing.placement_refresh import PlacementRefreshSource
from streams.publishing.scheduler import Scheduler
from streams.runtime.watchdog import Watchdog
from streams.state.commit import MAX_UNCOMMITTED_BYTES, Committer
from streams.state.event_buffer import EventBuffer
from streams.state.offset_tracker import OffsetTracker
from streams.state.partition import PartitionState
from streams.state.restore import RESTORE_STEP, StateRestorer
from streams.state.user_store import UserStateStore
from streams.worker.batch_handler import BatchHandler
from streams.worker.bootstrap import Deployment
from streams.worker.input_consumer import InputConsumer
from streams.worker.refresh_requests import RefreshRequestHandler

log = logging.getLogger(__name__)
_BATCH_STEP = "a batch"
_INPUT_IDLE_SECONDS = 0.1
_UNASSIGNED_STORE_RETENTION_SECONDS = 900


@dataclass(frozen=True, kw_only=True)
class AssignmentDependencies:
    """The worker's components, which outlive an assignment."""

    config: WorkerConfig
    deployment: Deployment
    app: BatchApp
    engine: Engine
    sampler: Sampler
    codec: UserStateCodec
    counts: Counts
    watchdog: Watchdog
    repartition_producer: RepartitionProducer
    input_processor: InputProcessor
    model_updater: ModelUpdater
    model_refresher: ModelRefresher
    outputs: ListOutputs
    restorer: StateRestorer
    get_rocksdb: Callable[[int], StorePartition]
    submit_jobs: Callable[[AsyncIterator[Job]], Awaitable[None]]
    spawn: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]
    raise_if_failed: Callable[[], None]
    wake_reporter: Callable[[], None]


class Assignment:
    def __init__(self, deps: AssignmentDependencies, topic_partitions: set[TopicPartition]) -> None:
        """Connect the assignment's components, and start to restore its partitions."""
        config, deployment, consumer = deps.config, deps.deployment, deps.app.batch_consumer
        self._deps = deps
        self._started_at = monotonic()
        self._tasks: list[asyncio.Task[None]] = []
        self._revoked = asyncio.Event()
        self._processing_lock = asyncio.Lock()
        """Held by an agent while it processes a batch."""
        self.generation = consumer.generation
        self.is_ready = False
        """The user state is at least as new as any list that a former owner published."""

        partition_ids = sorted(
            p for topic, p in topic_partitions if topic == deployment.routed_topic
        )
        self.partitions = {p: _create_partition(deps, p) for p in partition_ids}
        partitions, partition_count = (
            [*self.partitions.values()],
            deployment.manifest.partition_count,
        )
        self.offsets = OffsetTracker(deployment.routed_topic, self.partitions, self._on_activity)
        self._consumer = InputConsumer(
            consumer, deployment, topic_partitions, self.offsets, config.skip_lost_input
        )
        self.committer = Committer(
            partitions,
            self.offsets,
            deps.codec,
            deps.repartition_producer,
            deps.outputs.topics,
            deps.counts,
            deps.watchdog,
            commit_offsets=self._consumer.commit_offsets,
            raise_if_failed=deps.raise_if_failed,
            is_input_idle=self._is_input_idle,
            is_settled=self.is_settled,
            on_progress=self._on_commit_progress,
        )
        user_updater = UserStateUpdater(
            deps.sampler,
            deps.codec,
            deps.engine.catalog,
            deps.repartition_producer,
            deps.counts,
            self._wait_for_checkpoint_capacity,
        )
        self._batch_handler = BatchHandler(
            self.partitions,
            self.offsets,
            self._consumer,
            deps.input_processor,
            user_updater,
            self._processing_lock,
            self._revoked,
            self._spawn,
        )
        self.invalid_lists = InvalidListSource(
            self.partitions, partition_count, deps.engine, deps.outputs
        )
        self._placement_refresh = PlacementRefreshSource(
            partitions, partition_count, deps.engine, deps.outputs
        )
        self.full_refresh = FullRefreshSource(
            config,
            partitions,
            partition_count,
            deps.engine,
            is_model_exact=lambda: deps.model_refresher.is_fully_refreshed,
            on_settled=self._on_lists_settled,
        )
        self.scheduler = Scheduler(
            DirtyUserSource(partitions),
            self.invalid_lists,
            self._placement_refresh,
            self.full_refresh,
            self.offsets,
            self.committer,
            self._is_input_idle,
            self._revoked,
        )
        deps.model_updater.discard_refresh_requests()  # their senders repeat them
        self.refresh_requests = RefreshRequestHandler(
            deployment.admin,
            list(map(config.connection.get_topic, ("sampled", "catalog", "placements"))),
            deps.model_updater,
            deps.model_refresher,
            deps.outputs.topics,
            self.scheduler,
            self.committer,
            on_refreshed=deps.wake_reporter,
        )
        self._catalog_writer = _create_catalog_writer(deps) if 0 in self.partitions else None
        self._producers = [partition.producer for partition in partitions]
        self._producers += [self._catalog_writer.producer] if self._catalog_writer else []
        self._spawn(self._restore_and_consume())

    def is_settled(self) -> bool:
        """Return whether everything consumed has been applied, ranked and committed."""
        return (
            self.is_ready
            and self._deps.outputs.topics.is_checked
            and self.scheduler.is_settled
            and self.committer.is_idle
            and not (self._processing_lock.locked() or self.offsets.get_buffered_batches())
            and self._deps.repartition_producer.is_idle
        )

    def remove_expired_state(self) -> None:
        """Delete old erasure markers, and unassigned stores, which receive no more erasures."""
        if monotonic() - self._started_at > _UNASSIGNED_STORE_RETENTION_SECONDS:
            partition_count = self._deps.deployment.manifest.partition_count
            for partition_id in set(range(partition_count)) - self.partitions.keys():
                self._deps.get_rocksdb(partition_id).remove()
        min_write_time = time.time() - self._deps.config.erasure_days * SECONDS_PER_DAY
        for partition in self.partitions.values() if self.is_ready else ():
            if partition.store.expire_erasure_markers(min_write_time):
                self.committer.request_commit()

    async def close(self) -> None:
        """Wait for the current batch, commit everything, and release the partitions."""
        self._revoked.set()
        self.is_ready = False
        for partition in self.partitions.values():
            partition.is_revoked = True
        async with self._processing_lock, self.committer.lock:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)
            await self.committer.commit_all()
        for partition in self.partitions.values():
            partition.store.close()
        for producer in self._producers:
            producer.close()

    def _spawn(self, coroutine: Coroutine[Any, Any, None]) -> None:
        """Start a task that `close` cancels."""
        self._tasks = [*(t for t in self._tasks if not t.done()), self._deps.spawn(coroutine)]

    async def _restore_and_consume(self) -> None:
        deps = self._deps
        with deps.watchdog.track_step(RESTORE_STEP):
            # Fencing that outlived this assignment would fence the next, so `close` waits for it.
            async with self._processing_lock:
                await asyncio.gather(
                    *(producer.init_transactions() for producer in self._producers)
                )
            if self._catalog_writer:
                self._spawn(self._catalog_writer.run())
            await deps.restorer.restore_partitions(self.partitions)
            # An erasure must reach every topic that a former owner published to.
            await deps.model_updater.wait_for_placements(deps.deployment.admin)
            await self._consumer.seek_to_committed()
        self._spawn(self.committer.run())
        self._spawn(self._publish_when_ready())
        while True:
            if batches := await self._consumer.fetch_batches():
                with deps.watchdog.track_step(_BATCH_STEP):
                    await deps.app.deliver_batches(batches, self._batch_handler)

    async def _publish_when_ready(self) -> None:
        while not (self._deps.model_refresher.is_restored and self.offsets.is_restored):
            await asyncio.sleep(0.02)
        self._placement_refresh.discard_changes()
        self.is_ready = True
        self.remove_expired_state()
        log.info("Ready, with partitions %s", ", ".join(map(str, self.partitions)) or "none")
        await asyncio.gather(
            self.scheduler.run(self._deps.submit_jobs),
            self.invalid_lists.run(on_jobs=self.scheduler.wake),
            self.refresh_requests.run(),
        )

    async def _wait_for_checkpoint_capacity(self) -> bool:
        """Wait until at most `MAX_UNCOMMITTED_BYTES` have changed. Return False if revoked."""
        while not self._revoked.is_set() and self.committer.changed_bytes > MAX_UNCOMMITTED_BYTES:
            await asyncio.sleep(0.01)
        self.offsets.record_activity()
        self._deps.watchdog.reset_timer(_BATCH_STEP)  # a long batch that progresses is not stuck
        return not self._revoked.is_set()

    def _is_input_idle(self) -> bool:
        idle_seconds = monotonic() - self.offsets.last_active_at
        return not self._processing_lock.locked() and idle_seconds > _INPUT_IDLE_SECONDS

    def _on_activity(self) -> None:
        self._deps.model_refresher.record_activity()
        self.scheduler.wake()

    def _on_commit_progress(self) -> None:
        self.scheduler.wake()
        self._deps.wake_reporter()

    def _on_lists_settled(self) -> None:
        self.committer.request_commit()
        self._deps.wake_reporter()


def _create_partition(deps: AssignmentDependencies, partition_id: int) -> PartitionState:
    confirm_ownership = deps.app.batch_consumer.confirm_membership
    return PartitionState(
        partition_id,
        UserStateStore(deps.get_rocksdb(partition_id), deps.deployment.manifest.id),
        EventBuffer(deps.engine.vocabulary),
        TransactionalProducer(deps.config.connection, partition_id, "", confirm_ownership),
        deps.outputs.topics.get_tombstone_suffixes,
    )


def _create_catalog_writer(deps: AssignmentDependencies) -> CatalogWriter:
    return CatalogWriter(
        deps.config.connection,
        deps.deployment.admin,
        catalog=deps.engine.catalog,
        get_input_positions=lambda: deps.model_updater.catalog_input_positions,
        wait_until_consumed=deps.model_updater.wait_until_consumed,
        reject_record=deps.input_processor.reject_record,
        flush_rejections=deps.repartition_producer.flush,
        confirm_ownership=deps.app.batch_consumer.confirm_membership,
        skip_lost_input=deps.config.skip_lost_input,
    )

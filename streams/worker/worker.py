"""Constructs and connects a worker's components, and runs their background tasks."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial

from confluent_kafka import KafkaException

from models.engine import Engine
from models.interactions.sampler import Sampler
from models.kernels.arrays import Int32Array
from models.kernels.vocabulary import Vocabulary
from streams.adapters.batch_consumer import RecordBatch
from streams.adapters.faust_app import BatchApp
from streams.adapters.rocksdb_store import ROCKSDB_OPTIONS, StorePartition
from streams.config.web import MAX_URL_BYTES
from streams.config.worker import SECONDS_PER_DAY, WorkerConfig
from streams.formats.report import Counts
from streams.formats.user_state import UserStateCodec
from streams.ingest.input_processor import InputProcessor
from streams.kafka.manifest import check_topics
from streams.kafka.repartition_producer import RepartitionProducer
from streams.model_sync.placements import PlacementUpdater
from streams.model_sync.refresher import ModelRefresher
from streams.model_sync.updater import ModelUpdater
from streams.publishing.jobs import Job
from streams.publishing.outputs import ListOutputs
from streams.publishing.publisher import ListPublisher
from streams.runtime.watchdog import Watchdog
from streams.state.restore import StateRestorer
from streams.worker.agents import add_agents
from streams.worker.assignment import Assignment, AssignmentDependencies
from streams.worker.batch_handler import BatchHandler
from streams.worker.bootstrap import Deployment
from streams.worker.membership import GroupMembership
from streams.worker.reporter import Reporter
from streams.worker.status import WorkerStatus
from streams.worker.supervisor import TaskSupervisor

log = logging.getLogger(__name__)
_MAINTENANCE_INTERVAL_SECONDS = 10.0


class Worker:
    """Use it, and its components, only on the event loop's thread."""

    def __init__(
        self, config: WorkerConfig, worker_id: str, deployment: Deployment, tasks: TaskSupervisor
    ) -> None:
        connection, manifest = config.connection, deployment.manifest
        self._config, self._deployment, self._tasks = config, deployment, tasks
        self.start_time = time.time()
        counts, self._watchdog = Counts(start_time=self.start_time), Watchdog()
        self._membership = GroupMembership(
            worker_id,
            config,
            deployment.input_topics,
            self._watchdog,
            create_assignment=lambda topic_partitions: Assignment(dependencies, topic_partitions),
            fail=tasks.fail,
        )

        vocabulary = Vocabulary()
        sampler = Sampler(config.record, vocabulary)
        self.engine = Engine(config.model, vocabulary)
        codec = UserStateCodec(vocabulary)
        self._producer = RepartitionProducer(connection, manifest.partition_count)
        input_processor = InputProcessor(config.input, self._producer, counts)
        self._model_refresher = ModelRefresher(self.engine, self._on_model_change, self._on_purge)
        placement_updater = PlacementUpdater(
            self.engine, deployment.admin, config, self._on_placement_change
        )
        self._outputs = ListOutputs(self.engine, placement_updater.output_topics)
        self._model_updater = ModelUpdater(
            self.engine,
            self._model_refresher,
            placement_updater,
            connection,
            deployment.model_start_offsets,
            deployment.model_end_offsets,
            deployment.input_topic_ids,
        )
        expiry_seconds = (config.expire_after_days or 0) * SECONDS_PER_DAY
        self._publisher = ListPublisher(
            self.engine, self._outputs, sampler, codec, self._producer, counts, expiry_seconds
        )
        self.status = status = WorkerStatus(
            id=worker_id,
            config=config,
            deployment=deployment,
            membership=self._membership,
            engine=self.engine,
            counts=counts,
            watchdog=self._watchdog,
            input_processor=input_processor,
            model_updater=self._model_updater,
            model_refresher=self._model_refresher,
            placement_updater=placement_updater,
            publisher=self._publisher,
            spawn=tasks.spawn,
        )
        self._reporter = Reporter(self._producer, status.build_report, status.get_urgent_fields)

        self.app = BatchApp(
            connection.name,
            self._membership,
            datadir=config.data_dir,
            tabledir=config.data_dir.absolute() / "tables",
            store="rocksdb://",
            web_bind=config.web.web_host,
            web_port=config.web.web_port,
            web_application_options={"handler_args": {"max_line_size": MAX_URL_BYTES}},
        )
        user_table = self.app.Table(
            "users",
            changelog_topic=self.app.topic(connection.get_topic("users-changelog")),
            partitions=manifest.partition_count,
            options=dict(ROCKSDB_OPTIONS),
            help="Each user's reservoir, recent items and seen set.",
        )
        get_rocksdb = partial(StorePartition, user_table)
        self._submit_model_update, submit_jobs = add_agents(
            self.app,
            deployment.input_topics,
            deployment.routed_topic,
            route_input=BatchHandler.route_input,
            update_users=BatchHandler.update_users,
            update_model=self._update_model,
            publish_lists=self._publish_lists,
        )
        dependencies = AssignmentDependencies(
            config=config,
            deployment=deployment,
            app=self.app,
            engine=self.engine,
            sampler=sampler,
            codec=codec,
            counts=counts,
            watchdog=self._watchdog,
            repartition_producer=self._producer,
            input_processor=input_processor,
            model_updater=self._model_updater,
            model_refresher=self._model_refresher,
            outputs=self._outputs,
            restorer=StateRestorer(
                config, deployment.admin, manifest.id, vocabulary, self._watchdog, get_rocksdb
            ),
            get_rocksdb=get_rocksdb,
            submit_jobs=submit_jobs,
            spawn=tasks.spawn,
            raise_if_failed=self._raise_if_failed,
            wake_reporter=self._reporter.wake,
        )

    async def start(self) -> None:
        await self.app.start()
        log.info("Worker %s is at %s", self.status.id, self._config.web.url)
        self._tasks.spawn(self._model_updater.consume_updates(self._submit_model_update))
        self._tasks.spawn(self._model_updater.consume_placements())
        self._tasks.spawn(self._outputs.topics.run())
        self._tasks.spawn(self._maintain_model())
        self._tasks.spawn(self._reporter.run())
        self._tasks.spawn(self._check_health())
        self._tasks.spawn(self._run_maintenance())

    async def drain(self) -> None:
        self._membership.stop()
        await self._membership.on_partitions_revoked()

    async def close(self) -> None:
        self._membership.stop()
        with suppress(KafkaException):
            self._reporter.send_report()
        await self._membership.leave_group()
        self._producer.close()

    async def _maintain_model(self) -> None:
        await self._model_updater.wait_until_consumed()
        await self._model_refresher.refresh_model()

    async def _check_health(self) -> None:
        while True:
            await self._membership.check_liveness()
            self._raise_if_failed()
            if self.app.crash_reason:
                raise self.app.crash_reason
            self._membership.check_group_errors()
            await asyncio.sleep(0.5)

    async def _run_maintenance(self) -> None:
        deployment = self._deployment
        while True:
            await asyncio.sleep(_MAINTENANCE_INTERVAL_SECONDS)
            with suppress(KafkaException, TimeoutError):  # commits enforce the outage timeout
                await asyncio.to_thread(
                    check_topics, deployment.admin, deployment.manifest, deployment.input_topic_ids
                )
            if assignment := self._membership.assignment:
                assignment.remove_expired_state()

    def _raise_if_failed(self) -> None:
        """After a failure the state may be inconsistent, so nothing more may be committed."""
        self._tasks.raise_if_failed()
        self._producer.poll()

    async def _update_model(self, batch: RecordBatch) -> None:
        with self._watchdog.track_step("a model update"):
            await self._model_updater.apply_batch(batch)

    async def _publish_lists(self, jobs: AsyncIterator[Job]) -> None:
        async for job in jobs:
            await self._publisher.publish_lists(job)

    def _on_model_change(self) -> None:
        self._reporter.wake()
        if assignment := self._membership.assignment:
            assignment.invalid_lists.request_scan()
            assignment.scheduler.handle_model_change()

    def _on_placement_change(self) -> None:
        self._reporter.wake()
        if assignment := self._membership.assignment:
            assignment.scheduler.wake()

    def _on_purge(self, item_indices: Int32Array) -> None:
        if assignment := self._membership.assignment:
            assignment.invalid_lists.add_erased_items(item_indices)

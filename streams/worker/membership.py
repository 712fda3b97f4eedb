"""The worker's membership of the consumer group, and its current assignment."""

import asyncio
import gc
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import blake2b
from time import monotonic
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from models.errors import ForebayError
from streams.adapters.batch_consumer import BatchConsumer
from streams.config.worker import WorkerConfig
from streams.kafka.admin_client import OUTAGE_TIMEOUT_SECONDS
from streams.runtime.watchdog import Watchdog
from streams.worker.assignment import Assignment


@dataclass
class GroupMembership:
    """Implements the `GroupMember` of `BatchApp`."""

    worker_id: str
    config: WorkerConfig
    input_topics: list[str]
    watchdog: Watchdog
    create_assignment: Callable[[set[TopicPartition]], Assignment]
    fail: Callable[[BaseException], None]
    assignment: Assignment | None = None
    is_stopped: bool = False
    _consumer: BatchConsumer = field(init=False)
    _rebalance_lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    _last_checked_at: float = field(default_factory=monotonic)

    @property
    def was_suspended(self) -> bool:
        """The process did not run for so long that its partitions may have been reassigned."""
        return monotonic() - self._last_checked_at >= self.config.session_timeout / 2

    def create_consumer(self, assignor: Any) -> BatchConsumer:
        connection, session_timeout = self.config.connection, self.config.session_timeout
        # Kafka gives a static member its former partitions, even if its subscription has changed.
        topics_digest = blake2b(" ".join(self.input_topics).encode(), digest_size=3).hexdigest()
        self._consumer = BatchConsumer(
            connection,
            group_id=connection.name,
            group_instance_id=f"{self.worker_id}-{topics_digest}",
            partition_assignment_strategy=[assignor],
            session_timeout_ms=int(session_timeout * 1000),
            rebalance_timeout_ms=int(session_timeout * 1500),
            request_timeout_ms=int(session_timeout * 2000),
            heartbeat_interval_ms=1000,
            max_poll_interval_ms=100 * OUTAGE_TIMEOUT_SECONDS * 1000,
        )
        return self._consumer

    async def on_partitions_assigned(self, topic_partitions: set[TopicPartition]) -> None:
        async with self._rebalance_lock:
            if not self.is_stopped:
                # Unless paused until the seek, the consumer would look up offsets by itself.
                self._consumer.client.pause(*topic_partitions)
                self.assignment = self.create_assignment(topic_partitions)

    async def on_partitions_revoked(self) -> None:
        async with self._rebalance_lock:
            assignment, self.assignment = self.assignment, None
            if assignment:
                with self.watchdog.track_step("handing over"):
                    await assignment.close()
                gc.collect()  # earlier assignments are large, and have reference cycles

    async def check_liveness(self) -> None:
        if self.was_suspended:
            await asyncio.sleep(3.0)  # for the heartbeats that would reveal a reassignment
        self._last_checked_at = monotonic()

    def check_group_errors(self) -> None:
        try:
            self._consumer.check_group_errors()
        except KafkaError as error:
            raise ForebayError(
                f"Kafka does not admit this worker to the group {self.config.connection.name} "
                f"({error}). Check its permissions, and that no other worker has a copy of its "
                "data directory."
            ) from None

    def stop(self) -> None:
        """Accept no further assignment."""
        self.is_stopped = True

    async def leave_group(self) -> None:
        """Start a rebalance now, rather than after the session timeout."""
        with suppress(TimeoutError, AttributeError):  # the consumer may not have started
            await asyncio.wait_for(self._consumer.leave_group(), 2.0)

"""An aiokafka consumer that returns record batches with their positions."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import (
    KafkaError,
    NoError,
    OffsetOutOfRangeError,
    RebalanceInProgressError,
    for_code,
)
from aiokafka.protocol.group import HeartbeatRequest, LeaveGroupRequest
from tenacity import retry, retry_if_exception, wait_fixed

from models.errors import ForebayError
from streams.adapters.aiokafka_patches import throttle_fetches
from streams.kafka.admin_client import OUTAGE_TIMEOUT_SECONDS
from streams.kafka.connection import Connection

type PartitionOffsets = dict[TopicPartition, int]

_MAX_POLL_RECORDS = 20_000


class Record(Protocol):
    key: bytes | None
    value: bytes | None
    offset: int
    timestamp: int
    headers: list[tuple[str, bytes]]


class RecordBatch(NamedTuple):
    topic: str
    partition: int
    records: list[Record]
    position: int
    """The next offset to read. It advances past commit markers, so `records` may be empty."""
    lag: int


class BatchConsumer:
    """Reads committed records only, and skips none unless the topic is in `trimmable_topics`."""

    def __init__(
        self, connection: Connection, trimmable_topics: Collection[str] = (), **options: Any
    ) -> None:
        self._trimmable_topics = trimmable_topics
        self.client = AIOKafkaConsumer(
            **connection.get_aiokafka_config(),
            client_id=connection.name,
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            fetch_max_wait_ms=200,
            metadata_max_age_ms=30_000,
            **options,
        )
        self._positions: PartitionOffsets = {}
        self._fetch_enabled = asyncio.Event()
        """Cleared while there is no lag, because prefetched records would be stale when used."""

    async def start(self) -> None:
        await self.client.start()
        throttle_fetches(self.client._fetcher, self._fetch_enabled)

    async def stop(self) -> None:
        # aiokafka awaits tasks that it has canceled; their CancelledError must not propagate.
        await asyncio.wait([asyncio.ensure_future(self.client.stop())])

    def seek(self, positions: PartitionOffsets) -> None:
        self._positions = dict(positions)
        for topic_partition, offset in positions.items():
            self.client.seek(topic_partition, offset)
        self.client.resume(*positions)

    async def fetch_batches(self) -> list[RecordBatch]:
        """Return the fetched batches, waiting up to one second if there are none."""
        self._fetch_enabled.set()
        records = await self._get_records()
        if not records and not self._get_advanced_partitions():
            # getmany would keep waiting after a fetch that contains only commit markers.
            waiter = self.client._fetcher._create_fetch_waiter()
            await asyncio.wait([waiter], timeout=1.0)
            waiter.cancel()
            records = await self._get_records()
        batches = []
        for key, state in self._get_advanced_partitions().items():
            self._positions[key] = position = state.position
            lag = max(0, (state.lso or state.highwater or 0) - position)
            batch = RecordBatch(key.topic, key.partition, records.get(key, []), position, lag)
            batches.append(batch)
        if not any(batch.lag for batch in batches):
            self._fetch_enabled.clear()
        return batches

    async def _get_records(self) -> dict[TopicPartition, list[Record]]:
        try:
            records: dict[TopicPartition, list[Record]]
            records = await self.client.getmany(max_records=_MAX_POLL_RECORDS)
        except OffsetOutOfRangeError as error:
            [partition] = error.args[0]
            if partition.topic not in self._trimmable_topics:
                raise
            start_offsets = await self.client.beginning_offsets([partition])
            self.client.seek(partition, start_offsets[partition])
            return {}
        return records

    def _get_advanced_partitions(self) -> dict[TopicPartition, Any]:
        assignment = self.client._subscription.subscription.assignment
        states = ((key, assignment.state_value(key)) for key in self._positions)
        return {key: state for key, state in states if state.position != self._positions[key]}

    async def fetch_committed_offsets(
        self, partitions: set[TopicPartition]
    ) -> dict[TopicPartition, tuple[int, str]]:
        """Return the group's offset and its metadata, for those of `partitions` that have one."""
        committed = await self.client._coordinator.fetch_committed_offsets(partitions)
        return {
            key: (value.offset, value.metadata or "")
            for key, value in committed.items()
            if value.offset >= 0
        }

    @property
    def generation(self) -> int:
        return int(self.client._coordinator.generation)

    def check_group_errors(self) -> None:
        """Raise the coordinator's background errors, which otherwise only a fetch raises."""
        self.client._coordinator.check_errors()

    async def confirm_membership(self) -> None:
        """Raise unless the group coordinator accepts this member's id and generation."""
        coordinator = self.client._coordinator
        request = HeartbeatRequest(coordinator.group_id, self.generation, coordinator.member_id)
        try:
            async with asyncio.timeout(OUTAGE_TIMEOUT_SECONDS):
                await self._send_heartbeat(request)
        except (KafkaError, TimeoutError) as error:
            raise ForebayError(
                f"Kafka does not confirm this worker as a member of the group "
                f"{coordinator.group_id} ({type(error).__name__}), so another worker may own its "
                "partitions. Nothing was lost or overwritten; start this worker again."
            ) from None

    @retry(
        retry=retry_if_exception(lambda error: isinstance(error, KafkaError) and error.retriable),
        wait=wait_fixed(0.2),
    )
    async def _send_heartbeat(self, request: HeartbeatRequest) -> None:
        coordinator = self.client._coordinator
        await coordinator.ensure_coordinator_known()
        error_type = for_code((await coordinator._send_req(request)).error_code)
        # During a rebalance, a member owns its partitions until it rejoins.
        if error_type not in (NoError, RebalanceInProgressError):
            if error_type.retriable:
                coordinator.coordinator_dead()
            raise error_type()

    async def leave_group(self) -> None:
        """Send LeaveGroup, which aiokafka omits for a static member, to rebalance immediately."""
        coordinator = self.client._coordinator
        request = LeaveGroupRequest(coordinator.group_id, coordinator.member_id)
        await coordinator.close()
        with suppress(KafkaError):  # the session timeout then removes the member
            await coordinator._send_req(request)

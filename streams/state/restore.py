"""Restores newly assigned partitions to what their former owner committed."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from aiokafka import TopicPartition
from confluent_kafka.admin import AdminClient

from models.errors import ForebayError
from models.kernels.vocabulary import Vocabulary
from streams.adapters.partition_reader import flatten_offsets, read_latest_values
from streams.adapters.rocksdb_store import StoreError, StorePartition
from streams.config.worker import SECONDS_PER_DAY, WorkerConfig
from streams.formats.identity import check_value_version
from streams.kafka.admin_client import call_admin_with_retry, fetch_topic_config
from streams.kafka.offsets import EARLIEST, fetch_offsets
from streams.kafka.trimming import check_log_start_offsets
from streams.runtime.watchdog import Watchdog
from streams.state.partition import PartitionState

log = logging.getLogger(__name__)
RESTORE_STEP = "restoring"


@dataclass
class StateRestorer:
    config: WorkerConfig
    admin: AdminClient
    deployment_id: str
    vocabulary: Vocabulary
    watchdog: Watchdog
    get_rocksdb: Callable[[int], StorePartition]
    _verified_partition_ids: set[int] = field(default_factory=set)

    async def restore_partitions(self, partitions: dict[int, PartitionState]) -> None:
        """Fence the former owners first, or they could write past the end offsets read here."""
        connection, call_admin = self.config.connection, partial(call_admin_with_retry, self.admin)
        changelog, similar = map(connection.get_topic, ("users-changelog", "similar-items"))
        start_time = time.time()
        end_offsets = flatten_offsets(await call_admin(fetch_offsets, [changelog, similar]))
        log_starts = flatten_offsets(await call_admin(fetch_offsets, [changelog], EARLIEST))
        if any(log_starts.values()):
            await call_admin(check_log_start_offsets, connection, self.config.skip_lost_input)
        retentions = await call_admin(fetch_topic_config, [changelog], "delete.retention.ms")
        retention_seconds = min((int(ms) / 1000 for _, ms in retentions), default=SECONDS_PER_DAY)
        min_time = start_time - retention_seconds / 2

        offsets = {TopicPartition(similar, partition_id): 0 for partition_id in partitions}
        for partition_id, partition in partitions.items():
            key = TopicPartition(changelog, partition_id)
            offsets[key] = await self._open_store(
                partition, log_starts[key], end_offsets[key], min_time
            )

        # Only the keys of similar-item lists are needed: a removed item must get a tombstone.
        has_list: dict[int, dict[bytes, bool]] = {partition_id: {} for partition_id in partitions}
        async for (topic, partition_id), values in read_latest_values(
            connection, offsets, end_offsets
        ):
            self.watchdog.reset_timer(RESTORE_STEP)
            if topic == changelog:
                for header in {value[:2] for value in values.values() if value}:
                    check_value_version(header, changelog)
                self.get_rocksdb(partition_id).write_batch(values.items())
            else:
                has_list[partition_id].update((key, bool(value)) for key, value in values.items())
        for partition_id, partition in partitions.items():
            end_offset = end_offsets[TopicPartition(changelog, partition_id)]
            partition.store.write_changelog_position(end_offset, start_time)
            partition.store.load_markers()
            item_keys = [key for key, is_present in has_list[partition_id].items() if is_present]
            partition.similar_lists.add_keys(item_keys)
            self.vocabulary.intern([key.decode() for key in item_keys])

    async def _open_store(
        self, partition: PartitionState, log_start: int, end_offset: int, min_time: float
    ) -> int:
        """Open RocksDB, and return the changelog offset from which to restore it."""
        rocksdb, connection = self.get_rocksdb(partition.partition_id), self.config.connection
        try:
            rocksdb.open()
            if partition.partition_id not in self._verified_partition_ids:
                await rocksdb.verify_checksums()
            stored = partition.store.read_changelog_position()
        except StoreError:
            log.warning("%s is damaged; restoring it from Kafka", rocksdb.path)
            stored = None
        self._verified_partition_ids.add(partition.partition_id)
        if stored and (stored.deployment_id != self.deployment_id or stored.offset > end_offset):
            raise ForebayError(
                f"{rocksdb.path} contains state that the topics of {connection.name} at "
                f"{connection.broker} do not: they were recreated or lost data, or the directory "
                "belongs to another deployment. Check --broker and --name; to continue from the "
                "state in Kafka, use an empty --data-dir."
            )
        # Kafka deletes old tombstones, and a store that missed one would keep the deleted user.
        if stored is None or stored.time < min_time or stored.offset < log_start:
            rocksdb.remove()
            rocksdb.open()
            return log_start
        return stored.offset

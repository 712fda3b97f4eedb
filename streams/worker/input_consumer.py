"""Fetches an assignment's partitions of the input topics and of `routed`, and commits offsets."""

import logging
from dataclasses import dataclass
from functools import partial

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError, OffsetOutOfRangeError

from models.errors import ForebayError
from streams.adapters.batch_consumer import BatchConsumer, RecordBatch
from streams.adapters.partition_reader import flatten_offsets
from streams.kafka.admin_client import call_admin_with_retry
from streams.kafka.manifest import check_topics
from streams.kafka.offsets import EARLIEST, fetch_offsets
from streams.state.offset_tracker import OffsetTracker, Positions
from streams.worker.bootstrap import Deployment

log = logging.getLogger(__name__)


@dataclass
class InputConsumer:
    consumer: BatchConsumer
    deployment: Deployment
    topic_partitions: set[TopicPartition]
    offsets: OffsetTracker
    skip_lost_input: bool

    async def seek_to_committed(self) -> None:
        call_admin = partial(call_admin_with_retry, self.deployment.admin)
        topics = {topic for topic, _ in self.topic_partitions}
        committed = await self.consumer.fetch_committed_offsets(self.topic_partitions)
        known_offsets = flatten_offsets(self.deployment.input_start_offsets) | {
            key: offset
            for key, (offset, topic_id) in committed.items()
            if topic_id in ("", self.deployment.input_topic_ids.get(key.topic))
        }
        log_starts = flatten_offsets(await call_admin(fetch_offsets, topics, EARLIEST))
        end_offsets = flatten_offsets(await call_admin(fetch_offsets, topics))
        positions = {key: known_offsets.get(key, 0) for key in self.topic_partitions}
        for key, offset in positions.items():
            if not log_starts[key] <= offset <= end_offsets[key]:
                if not self.skip_lost_input:
                    raise _make_lost_input_error(key, offset)
                log.warning("Skipping the lost input of %s, partition %d", *key)
                positions[key] = log_starts[key]
        routed_ends = await call_admin(fetch_offsets, [self.deployment.routed_topic])
        self.offsets.set_start(positions, flatten_offsets(routed_ends))
        self.consumer.seek(positions)

    async def fetch_batches(self) -> list[RecordBatch]:
        deployment = self.deployment
        try:
            batches = await self.consumer.fetch_batches()
        except OffsetOutOfRangeError as error:
            await call_admin_with_retry(
                deployment.admin, check_topics, deployment.manifest, deployment.input_topic_ids
            )
            [(topic_partition, offset)] = error.args[0].items()
            raise _make_lost_input_error(topic_partition, offset) from None
        except KafkaError as error:
            raise ForebayError(f"cannot read the input: {error}") from None
        if all(batch.topic != deployment.routed_topic for batch in batches):
            # These empty batches make the agent of `routed` check whether a flush is due.
            batches += self.offsets.get_buffered_batches()
        return batches

    def pause_topic(self, topic: str) -> None:
        topic_partitions = [key for key in self.topic_partitions if key.topic == topic]
        self.consumer.client.pause(*topic_partitions)
        self.offsets.mark_paused(topic_partitions)

    def resume_topic(self, topic: str) -> None:
        self.consumer.client.resume(*(key for key in self.topic_partitions if key.topic == topic))

    async def commit_offsets(self, positions: Positions) -> None:
        """The topic id is stored as metadata: an offset must not apply to a recreated topic."""
        topic_ids = self.deployment.input_topic_ids
        await self.consumer.client.commit(
            {key: (offset, topic_ids.get(key.topic, "")) for key, offset in positions.items()}
        )


def _make_lost_input_error(key: TopicPartition, offset: int) -> ForebayError:
    return ForebayError(
        f"{key.topic}, partition {key.partition}, no longer contains offset {offset}, which is "
        "the next to read: retention removed it, or the topic was recreated. Start once with "
        "--skip-lost-input to continue without those events; replaying them is safe."
    )

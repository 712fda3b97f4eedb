"""Asynchronous reads outside the consumer group, with less CPU per record than `read_to_end`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from models.errors import ForebayError
from streams.adapters.batch_consumer import BatchConsumer, PartitionOffsets
from streams.formats.report import TopicOffsets
from streams.kafka.connection import Connection


def flatten_offsets(offsets: TopicOffsets) -> PartitionOffsets:
    return {TopicPartition(t, i): offset for t in offsets for i, offset in offsets[t].items()}


@asynccontextmanager
async def open_partition_reader(
    connection: Connection, start_offsets: PartitionOffsets
) -> AsyncIterator[BatchConsumer]:
    # No state is derived from these topics, so a reader continues at their log start offset.
    trimmable_topics = [connection.get_topic("status"), connection.get_topic("similar-items")]
    consumer = BatchConsumer(connection, trimmable_topics)
    try:
        await consumer.start()
        consumer.client.assign(list(start_offsets))
        consumer.seek(start_offsets)
        yield consumer
    except KafkaError as error:
        topics = ", ".join(sorted({topic for topic, _ in start_offsets}))
        raise ForebayError(
            f"cannot read {topics} ({error}). Start the worker again: it will check the topics."
        ) from None
    finally:
        await consumer.stop()


async def read_latest_values(
    connection: Connection, start_offsets: PartitionOffsets, end_offsets: PartitionOffsets
) -> AsyncIterator[tuple[TopicPartition, dict[bytes, bytes | None]]]:
    """For each batch between the offsets, yield its partition and the last value of each key."""
    unread = {key: start for key, start in start_offsets.items() if start < end_offsets[key]}
    if not unread:
        return
    async with open_partition_reader(connection, unread) as consumer:
        while unread:
            for batch in await consumer.fetch_batches():
                topic_partition = TopicPartition(batch.topic, batch.partition)
                yield topic_partition, {record.key or b"": record.value for record in batch.records}
                if batch.position >= end_offsets[topic_partition]:
                    unread.pop(topic_partition, None)

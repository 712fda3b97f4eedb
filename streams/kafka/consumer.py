"""Blocking reads of committed records, outside the consumer group."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, TopicPartition

from models.errors import ForebayError
from streams.kafka.admin_client import ADMIN_TIMEOUT_SECONDS
from streams.kafka.connection import Connection
from streams.kafka.offsets import fetch_offsets

_STALL_TIMEOUT_SECONDS = 60


def open_consumer(connection: Connection, **overrides: object) -> closing[Consumer]:
    """Return a consumer that never joins the group and commits no offsets."""
    defaults = {
        "group.id": connection.name,
        "enable.auto.commit": False,
        "isolation.level": "read_committed",
        "auto.offset.reset": "earliest",
        "fetch.wait.max.ms": 50,
        "fetch.queue.backoff.ms": 10,
    }
    return closing(Consumer(connection.get_confluent_config() | defaults | overrides))


def read_to_end(
    connection: Connection, topic: str, start_offsets: Mapping[int, int] | None = None
) -> Iterator[list[Message]]:
    """Yield batches from `start_offsets`, or the beginning, to the current end of `topic`."""
    admin, starts = connection.connect_admin(), start_offsets or {}
    end_offsets = fetch_offsets(admin, [topic], committed_only=True)[topic]
    unread = {i: end for i, end in end_offsets.items() if end > starts.get(i, 0)}
    with open_consumer(connection, **{"enable.partition.eof": True}) as consumer:
        if unread:  # without the leaders' metadata, librdkafka delays its offset query by 0.5 s
            consumer.list_topics(topic, ADMIN_TIMEOUT_SECONDS)
        consumer.assign([TopicPartition(topic, i, starts.get(i, OFFSET_BEGINNING)) for i in unread])
        last_progress_at = time.monotonic()
        while unread:
            batch, messages = [], consumer.consume(10_000, 0.01)
            for message in messages:
                error, partition_id = message.error(), message.partition() or 0
                if error is None:
                    batch.append(message)
                elif error.code() != KafkaError._PARTITION_EOF:
                    raise ForebayError(f"cannot read {topic}: {error.str()}")
                if error or (message.offset() or 0) + 1 >= unread.get(partition_id, 0):
                    unread.pop(partition_id, None)
            if batch:
                yield batch
            if messages:
                last_progress_at = time.monotonic()
            elif time.monotonic() - last_progress_at > _STALL_TIMEOUT_SECONDS:
                raise ForebayError(f"Kafka at {connection.broker} stopped sending {topic}")

"""Idempotent producers, and delivery tracking for blocking and asynchronous callers."""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from models.errors import ForebayError
from streams.kafka.admin_client import ADMIN_TIMEOUT_SECONDS, OUTAGE_TIMEOUT_SECONDS
from streams.kafka.connection import Connection
from streams.kafka.topics import MAX_MESSAGE_BYTES

type KeyValue = tuple[bytes | str, bytes | None]

_DEFAULT_CONFIG: dict[str, Any] = {
    "enable.idempotence": True,
    "compression.type": "lz4",
    "message.max.bytes": MAX_MESSAGE_BYTES,
    "message.timeout.ms": OUTAGE_TIMEOUT_SECONDS * 1000,
    "queue.buffering.max.messages": 0,  # unlimited: callers bound their in-flight bytes
    "reconnect.backoff.max.ms": 1000,
    "retry.backoff.ms": 10,
    "socket.nagle.disable": True,
}


class DeliveryError(ForebayError):
    def __init__(self, topic: str, error: KafkaError) -> None:
        self.reason = error.str()
        super().__init__(f"cannot write to {topic}: {self.reason}")


def create_producer(connection: Connection, **overrides: Any) -> Producer:
    return Producer(connection.get_confluent_config() | _DEFAULT_CONFIG | overrides)


class DeliveryTracker:
    """Tracks the delivery reports of a group of messages. `error` is the first failure."""

    def __init__(self, producer: Producer) -> None:
        self._producer = producer
        self.pending_count = self.pending_bytes = 0
        self.error: DeliveryError | None = None

    def produce(
        self, topic: str, key: bytes | str | None, value: bytes | None, **options: Any
    ) -> None:
        """Send a message. `options`, such as `partition`, go to `Producer.produce`."""
        size = len(value or b"")

        def on_delivery(error: KafkaError | None, _: Message) -> None:
            self.pending_count -= 1
            self.pending_bytes -= size
            if error is not None and self.error is None:
                self.error = DeliveryError(topic, error)

        self._producer.produce(topic, value, key, on_delivery=on_delivery, **options)
        self.pending_count += 1
        self.pending_bytes += size

    async def wait_for_delivery(self, after_poll: Callable[[], None] = lambda: None) -> None:
        """Poll until every message has been delivered or has failed, or `after_poll` raises."""
        backoff_seconds = 0.001
        while self.pending_count:
            await asyncio.sleep(backoff_seconds)
            backoff_seconds = min(0.05, 1.2 * backoff_seconds)
            self._producer.poll(0)
            after_poll()


def produce_batches(
    connection: Connection,
    topic: str,
    batches: Iterable[Sequence[KeyValue]],
    producer_config: Mapping[str, Any],
    on_batch: Callable[[int], object] = lambda _: None,
) -> None:
    """Block until `batches` are delivered. `on_batch` receives the size of each queued batch."""

    def raise_delivery_error(error: KafkaError, _: Message) -> None:
        raise DeliveryError(topic, error)

    required_config = {
        "on_delivery": raise_delivery_error,
        "delivery.report.only.error": True,  # no Python callback for a successful message
        "partitioner": "murmur2_random",  # Java's, so that all writers agree on a key's partition
    }
    producer = Producer({**connection.get_confluent_config(), **producer_config, **required_config})
    produce = producer.produce
    try:
        for batch in batches:
            for key, value in batch:
                while True:  # backpressure; tenacity would cost more per message than `produce`
                    try:
                        produce(topic, value, key)
                        break
                    except BufferError:
                        time.sleep(0.005)
                        producer.poll(0)
            producer.poll(0)
            on_batch(len(batch))
        while producer.flush(0.2):  # a short timeout lets Python handle SIGINT
            pass
    except KafkaException as error:
        raise DeliveryError(topic, error.args[0]) from None


def produce_messages(
    connection: Connection, topic: str, messages: Iterable[KeyValue], **overrides: Any
) -> None:
    """Block until a small number of `messages` are delivered."""
    config = _DEFAULT_CONFIG | {"message.timeout.ms": ADMIN_TIMEOUT_SECONDS * 1000} | overrides
    produce_batches(connection, topic, [list(messages)], config)

"""Produces the records of an HTTP request, and waits for Kafka to acknowledge them."""

from collections.abc import Sequence

from confluent_kafka import KafkaException, Producer

from streams.kafka.connection import Connection
from streams.kafka.producer import DeliveryTracker, create_producer
from streams.serving.errors import ApiError

_MAX_PENDING_BYTES = 32 * 2**20
_DELIVERY_TIMEOUT_SECONDS = 10


class RequestProducer:
    """Has its own producer, so that a delivery failure fails one request and not the worker."""

    def __init__(self, connection: Connection, topic_suffix: str, record_noun: str) -> None:
        """`record_noun` is the plural that error messages use for the records."""
        self._connection, self._record_noun = connection, record_noun
        self._topic = connection.get_topic(topic_suffix)
        self._producer = self._create_producer()
        self._pending_bytes = 0

    async def produce_records(
        self, keys: Sequence[str], values: Sequence[bytes], timestamp_ms: int
    ) -> None:
        """Return once every record is acknowledged, or raise an `ApiError` with status 503."""
        noun, byte_count = self._record_noun, sum(map(len, values))
        if self._pending_bytes + byte_count > _MAX_PENDING_BYTES:
            raise ApiError(503, f"too many {noun} are awaiting delivery to Kafka; none was written")
        producer = self._producer
        tracker, reason = DeliveryTracker(producer), None
        self._pending_bytes += byte_count
        try:
            for key, value in zip(keys, values, strict=True):
                tracker.produce(self._topic, key, value, timestamp=timestamp_ms)
            await tracker.wait_for_delivery()
        except KafkaException as error:
            # An idempotent producer is unusable after a fatal error.
            if producer is self._producer:
                self._producer = self._create_producer()
            reason = error.args[0].str()
        finally:
            self._pending_bytes -= byte_count
        if (reason := tracker.error.reason if tracker.error else reason) is not None:
            raise ApiError(503, f"Kafka did not acknowledge the {noun} ({reason}); send them again")

    def _create_producer(self) -> Producer:
        overrides = {"message.timeout.ms": _DELIVERY_TIMEOUT_SECONDS * 1000, "linger.ms": 0}
        return create_producer(self._connection, partitioner="murmur2_random", **overrides)

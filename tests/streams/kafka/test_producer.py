import asyncio

import pytest

from streams.admin.embedded_broker import HOST, find_free_port
from streams.kafka.connection import Connection
from streams.kafka.consumer import read_to_end
from streams.kafka.producer import DeliveryError, DeliveryTracker, create_producer, produce_batches
from streams.kafka.topics import ensure_input_topics

SHORT_TIMEOUT = {"message.timeout.ms": 100, "linger.ms": 0}


@pytest.fixture
def unreachable_connection():
    return Connection(f"{HOST}:{find_free_port()}")


def test_batches_larger_than_the_producer_queue_are_delivered(connection):
    ensure_input_topics(connection)
    topic, batch_sizes = connection.get_topic("items"), []
    values = [b"%d" % index for index in range(50)]
    batch = [("key", value) for value in values]
    config = {"queue.buffering.max.messages": 10, "enable.idempotence": True}
    produce_batches(connection, topic, [batch, batch], config, batch_sizes.append)
    assert batch_sizes == [50, 50]
    assert [
        m.value() for messages in read_to_end(connection, topic) for m in messages
    ] == values * 2


def test_failed_batch_raises_a_delivery_error(unreachable_connection):
    with pytest.raises(DeliveryError, match=r"cannot write to events: .*timed out"):
        produce_batches(unreachable_connection, "events", [[("key", b"value")]], SHORT_TIMEOUT)


def test_tracker_counts_messages_until_they_fail(unreachable_connection):
    tracker = DeliveryTracker(create_producer(unreachable_connection, **SHORT_TIMEOUT))
    tracker.produce("events", "key", b"value")
    tracker.produce("events", "key", None)
    assert (tracker.pending_count, tracker.pending_bytes, tracker.error) == (2, 5, None)
    asyncio.run(tracker.wait_for_delivery())
    assert (tracker.pending_count, tracker.pending_bytes) == (0, 0)
    assert "timed out" in tracker.error.reason

"""No client creates a topic implicitly, and a recreated input is read from its beginning."""

import asyncio
from contextlib import closing, suppress

import pytest
from confluent_kafka import KafkaException, Producer, TopicPartition
from confluent_kafka.admin import NewTopic, OffsetSpec

from streams.adapters.batch_consumer import BatchConsumer
from streams.kafka.admin_client import fetch_partition_counts, fetch_topic_ids
from streams.kafka.connection import Connection
from streams.kafka.consumer import open_consumer
from streams.kafka.offsets import fetch_committed_offsets
from streams.kafka.producer import create_producer
from streams.monitoring.status import watch_status
from tests.pipeline.cluster import Cluster, wait_until
from tests.pipeline.offline import compute_expected_lists, generate_events

pytestmark = pytest.mark.kafka


def create_topic(admin, topic):
    admin.create_topics([NewTopic(topic, 1, 1)])[topic].result()
    wait_until(lambda: topic in fetch_partition_counts(admin))


def recreate_topic(admin, topic):
    admin.delete_topics([topic])[topic].result()
    create_topic(admin, topic)


def test_no_client_creates_a_topic(connection):
    async def subscribe_with_aiokafka():
        batch_consumer = BatchConsumer(connection)
        await batch_consumer.start()
        batch_consumer.client.subscribe([connection.get_topic("aiokafka")])
        await batch_consumer.client._client.force_metadata_update()
        await batch_consumer.stop()

    asyncio.run(subscribe_with_aiokafka())
    admin = connection.connect_admin()
    admin.list_topics(connection.get_topic("list-topics"), timeout=5)
    with suppress(KafkaException):
        fetch_topic_ids(admin, [connection.get_topic("describe-topics")])
    partition = TopicPartition(connection.get_topic("list-offsets"), 0)
    with suppress(KafkaException):
        admin.list_offsets({partition: OffsetSpec.latest()}, request_timeout=1)[partition].result()
    producer = create_producer(connection, **{"message.timeout.ms": 1000})
    producer.produce(connection.get_topic("producer"), b"value")
    producer.flush()
    with open_consumer(connection) as consumer:
        consumer.assign([TopicPartition(connection.get_topic("consumer"), 0, 0)])
        consumer.poll(1)

    # The control: this broker does create a topic for a client that allows it.
    control_topic = connection.get_topic("control")
    Producer({"bootstrap.servers": connection.broker}).list_topics(control_topic, timeout=5)
    wait_until(lambda: control_topic in fetch_partition_counts(admin))
    created = [
        topic for topic in fetch_partition_counts(admin) if topic.startswith(connection.name)
    ]
    assert created == [control_topic]


def test_recreated_source_is_read_from_its_beginning(cluster):
    admin, source = cluster.connection.connect_admin(), f"{cluster.connection.name}-source"
    flags = ("--source-topic", source, "--start-from", "latest")
    events = generate_events(400)[0]
    create_topic(admin, source)
    cluster.send(generate_events(50, seed=1)[0][:50], topic=source)
    worker = cluster.start(*flags)
    cluster.send(events[:50], topic=source)
    cluster.wait_until_settled()

    # While the worker runs. The new topic has the same end offset, so only its id differs.
    worker.freeze()
    recreate_topic(admin, source)
    cluster.send(events[50:150], topic=source)
    with closing(watch_status(cluster.connection)) as statuses:
        status = next(statuses)
    assert not status.settled and f"{source} was deleted or recreated" in status.waiting_for
    worker.resume()
    assert worker.wait() == 1
    assert f"{source} was deleted" in worker.log and "Traceback" not in worker.log, worker.log
    worker = cluster.start(*flags)
    assert cluster.read_settled_lists() == compute_expected_lists(events[:150])

    # While it is down, and with a rebuild before the next start.
    worker.stop()
    recreate_topic(admin, source)
    cluster.send(events[150:], topic=source)
    new_name = f"{cluster.connection.name}-copy"
    cluster.run("rebuild", "--to", new_name)
    worker = cluster.start(*flags)
    assert cluster.read_settled_lists() == compute_expected_lists(events)
    worker.stop()
    with Cluster(Connection(cluster.connection.broker, new_name), cluster.directory) as copy:
        copy.start(*flags, name="copy")
        assert copy.read_settled_lists() == compute_expected_lists(events)


def test_deleted_source_stops_the_worker_and_stays_deleted(cluster):
    admin, source = cluster.connection.connect_admin(), f"{cluster.connection.name}-source"
    create_topic(admin, source)
    worker = cluster.start("--source-topic", source)
    admin.delete_topics([source])[source].result()
    assert worker.wait() == 1
    assert f"{source} was deleted. Start" in worker.log, worker.log
    assert source not in fetch_partition_counts(admin)


def test_committed_offset_counts_only_for_its_own_topic_id(connection):
    admin, topic = connection.connect_admin(), connection.get_topic("interactions")
    create_topic(admin, topic)
    ids, partitions = fetch_topic_ids(admin, [topic]), {topic: {0: 0}}
    with open_consumer(connection) as consumer:
        for metadata, expected in ((ids[topic], {0: 5}), ("", {0: 5}), ("A" * 22, {})):
            consumer.commit(offsets=[TopicPartition(topic, 0, 5, metadata)], asynchronous=False)
            for _ in range(200):  # the bytes that follow the metadata vary between calls
                assert fetch_committed_offsets(consumer, partitions, ids) == {topic: expected}

"""Lag, as `forebay status` reads it from Kafka, with no worker running."""

import time
from contextlib import closing

import msgspec
import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.cimpl import NewTopic

from streams.kafka.admin_client import fetch_partition_counts
from streams.kafka.consumer import open_consumer
from streams.kafka.manifest import get_or_create_start_offsets
from streams.kafka.offsets import LATEST, has_other_topic_id
from streams.kafka.producer import produce_messages
from streams.kafka.topics import TopicsConfig, ensure_topics
from streams.monitoring.lag import LagMeter, count_unread
from streams.monitoring.status import watch_status
from tests.pipeline.cluster import wait_until
from tests.streams.monitoring.reports import make_report


def send_records(connection, topic, count):
    produce_messages(connection, topic, [(str(index), b"{}") for index in range(count)])


def get_status(connection):
    with closing(watch_status(connection)) as statuses:
        return next(statuses)


@pytest.fixture
def source(connection):
    """A source topic whose start offset follows its 5 records."""
    admin, topic = connection.connect_admin(), f"clicks-{connection.name}"
    ensure_topics(admin, connection, TopicsConfig())
    admin.create_topics([NewTopic(topic, 1, 1)])[topic].result()
    wait_until(lambda: topic in fetch_partition_counts(admin))
    send_records(connection, topic, 5)
    get_or_create_start_offsets(admin, connection, [topic], LATEST)
    return topic


@pytest.mark.parametrize(("position", "expected"), [(None, 6), (2, 6), (7, 3), (10, 0), (11, 6)])
def test_only_records_that_exist_are_unread(position, expected):
    assert count_unread(position, earliest=4, end=10) == expected


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [(b"", False), (b"id-1", False), (b"id-1s", False), (b"id-1\xff", False), (b"id-2\xff", True)],
)
def test_bytes_after_the_metadata_do_not_invalidate_an_offset(metadata, expected):
    class Committed:
        @property
        def metadata(self):
            return metadata.decode()

    assert has_other_topic_id(Committed(), "id-1") == expected


def test_without_reports_the_manifest_names_the_sources_and_their_starts(connection, source):
    send_records(connection, source, 3)
    for suffix, count in (("interactions", 10), ("items", 20), ("item-updates", 40), ("routed", 2)):
        send_records(connection, connection.get_topic(suffix), count)
    status = get_status(connection)
    lag = status.lag_details
    assert (lag.event_records, lag.catalog_records, lag.routed_messages) == (13, 60, 2)
    assert status.lag == 73
    assert [fault.kind for fault in status.faults] == ["unowned_partitions"]


def test_dead_workers_report_and_the_committed_offsets_count(connection, source):
    send_records(connection, source, 3)
    send_records(connection, connection.get_topic("items"), 20)
    with open_consumer(connection) as consumer:
        consumer.commit(offsets=[TopicPartition(source, 0, 7)], asynchronous=False)
    offsets = {connection.get_topic("items"): 16}
    report = make_report(time=time.time() - 60, inputs=[source], catalog_input_offsets=offsets)
    produce_messages(
        connection, connection.get_topic("status"), [("a", msgspec.json.encode(report))]
    )
    status = get_status(connection)
    assert (status.lag_details.event_records, status.lag_details.catalog_records) == (1, 4)
    assert status.workers == [] and status.silent_workers == [report]


def test_lag_rises_after_an_idle_period(connection, source):
    with open_consumer(connection) as consumer:
        meter = LagMeter(connection, connection.connect_admin(), consumer)
        assert [meter.measure_lag([]).input_records for _ in range(2)] == [0, 0]
        send_records(connection, source, 3)
        assert [meter.measure_lag([]).input_records for _ in range(2)] == [3, 3]

"""Topics whose log start offset has advanced, by retention or DeleteRecords."""

import asyncio

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic

from models.errors import ForebayError
from streams.adapters.partition_reader import flatten_offsets, read_latest_values
from streams.kafka.admin_client import fetch_topic_config
from streams.kafka.offsets import fetch_offsets
from streams.kafka.producer import produce_messages
from streams.kafka.topics import TopicsConfig, ensure_topics
from streams.kafka.trimming import check_log_start_offsets
from tests.pipeline.cluster import wait_until
from tests.pipeline.offline import compute_expected_lists, generate_events

pytestmark = pytest.mark.kafka


def set_topic_config(admin, topic, settings):
    entries = [
        ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
        for key, value in settings.items()
    ]
    resource = ConfigResource("topic", topic, incremental_configs=entries)
    admin.incremental_alter_configs([resource])[resource].result()
    for key, value in settings.items():
        wait_until(
            lambda key=key, value=value: fetch_topic_config(admin, [topic], key) == [(topic, value)]
        )


def trim_topic(connection, suffix):
    """Delete every record. Kafka allows that only while the cleanup policy includes `delete`."""
    admin, topic = connection.connect_admin(), connection.get_topic(suffix)
    [(_, policy)] = fetch_topic_config(admin, [topic], "cleanup.policy")
    set_topic_config(admin, topic, {"cleanup.policy": "delete"})
    partitions = [
        TopicPartition(topic, index, -1) for index in fetch_offsets(admin, [topic])[topic]
    ]
    for future in admin.delete_records(partitions).values():
        future.result()
    set_topic_config(admin, topic, {"cleanup.policy": policy})


@pytest.fixture
def admin(connection):
    admin = connection.connect_admin()
    ensure_topics(admin, connection, TopicsConfig())
    return admin


def test_worker_recovers_from_trimmed_topics(cluster):
    events = generate_events(300)[0]
    worker = cluster.start()
    cluster.send(events)
    cluster.wait_until_settled()
    worker.stop()
    for suffix in ("similar-items", "status"):
        trim_topic(cluster.connection, suffix)
    worker = cluster.start()
    assert cluster.read_settled_lists() == compute_expected_lists(events)
    worker.stop()

    for suffix in ("users-changelog", "sampled"):
        trim_topic(cluster.connection, suffix)
    assert "Start once with --skip-lost-input" in cluster.get_startup_error(name="empty")
    cluster.start("--skip-lost-input", name="empty").stop()
    cluster.start(name="empty")
    cluster.send(events)
    assert cluster.read_settled_lists() == compute_expected_lists(events)


@pytest.mark.parametrize("suffix", ["users-changelog", "sampled", "catalog"])
def test_each_trim_of_a_state_topic_is_accepted_once(admin, connection, suffix):
    for _ in range(2):
        produce_messages(connection, connection.get_topic(suffix), [("key", b"value")])
        check_log_start_offsets(admin, connection, skip_lost_input=False)
        trim_topic(connection, suffix)
        with pytest.raises(ForebayError, match=f"{suffix} was trimmed"):
            check_log_start_offsets(admin, connection, skip_lost_input=False)
        check_log_start_offsets(admin, connection, skip_lost_input=True)


def test_compaction_is_not_a_trim(admin, cluster):
    connection = cluster.connection
    topic = connection.get_topic("catalog")
    settings = {"max.compaction.lag.ms": "100", "delete.retention.ms": "100", "segment.ms": "100"}
    set_topic_config(admin, topic, settings)
    produce_messages(connection, topic, [("deleted", b"value"), ("deleted", None)])

    def is_first_segment_empty():
        produce_messages(connection, topic, [("key", b"value")])
        return b"deleted" not in dict(cluster.read_messages("catalog"))

    wait_until(is_first_segment_empty)
    check_log_start_offsets(admin, connection, skip_lost_input=False)


def test_reader_skips_the_trimmed_part_of_status_but_not_of_state(admin, connection):
    async def read_values(topic):
        end_offsets = flatten_offsets(fetch_offsets(admin, [topic]))
        batches = read_latest_values(connection, dict.fromkeys(end_offsets, 0), end_offsets)
        return [value async for _, values in batches for value in values.values()]

    for suffix in ("status", "catalog"):
        produce_messages(connection, connection.get_topic(suffix), [("key", b"old")])
        trim_topic(connection, suffix)
        produce_messages(connection, connection.get_topic(suffix), [("key", b"new")])
    assert asyncio.run(read_values(connection.get_topic("status"))) == [b"new"]
    with pytest.raises(ForebayError, match="cannot read"):
        asyncio.run(read_values(connection.get_topic("catalog")))


def test_items_is_created_with_a_compaction_lag(admin, connection):
    topic = connection.get_topic("items")
    assert fetch_topic_config(admin, [topic], "cleanup.policy") == [(topic, "compact")]
    assert fetch_topic_config(admin, [topic], "min.compaction.lag.ms") == [(topic, "259200000")]


def test_existing_items_need_not_be_compacted(connection):
    admin, topic = connection.connect_admin(), connection.get_topic("items")
    admin.create_topics([NewTopic(topic, 1, 1)])[topic].result()
    assert ensure_topics(admin, connection, TopicsConfig()) == 4
    assert fetch_topic_config(admin, [topic], "cleanup.policy") == [(topic, "delete")]

"""What would make the model silently wrong stops the worker, with the cause and the remedy."""

import socket
import subprocess
import sys

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions, NewTopic

from streams.admin.embedded_broker import find_free_port
from streams.kafka.admin_client import fetch_partition_counts
from streams.kafka.topics import TOPIC_SPECS
from tests.pipeline.cluster import wait_until
from tests.pipeline.offline import compute_expected_lists, generate_events


def delete_topics(cluster, suffixes):
    admin, topics = (
        cluster.connection.connect_admin(),
        [cluster.connection.get_topic(r) for r in suffixes],
    )
    for response in admin.delete_topics(topics).values():
        response.result()
    wait_until(lambda: not fetch_partition_counts(admin).keys() & set(topics))


@pytest.fixture
def stopped_cluster(cluster):
    """An deployment with some state and no worker."""
    worker = cluster.start()
    cluster.send(generate_events(300)[0])
    cluster.wait_until_settled()
    worker.stop()
    return cluster


def test_changed_settings_and_shared_data_directories(stopped_cluster):
    assert "--seed 0, not 1" in stopped_cluster.get_startup_error("--seed", 1)
    assert "forebay rebuild --to NEW_NAME --reservoir 7" in stopped_cluster.get_startup_error(
        "--reservoir", 7
    )
    assert "has 4 partitions, not 5" in stopped_cluster.get_startup_error("--partitions", 5)
    assert "must fit one Kafka message" in stopped_cluster.get_startup_error("--seen", 1_000_000)
    assert "no topic missing" in stopped_cluster.get_startup_error("--source-topic", "missing")
    stopped_cluster.start()
    assert "another worker is using" in stopped_cluster.get_startup_error()
    assert stopped_cluster.read_settled_lists() == compute_expected_lists(generate_events(300)[0])


def test_topics_recreated_under_an_old_data_directory(stopped_cluster):
    delete_topics(stopped_cluster, TOPIC_SPECS)
    assert "use an empty --data-dir" in stopped_cluster.get_startup_error()


@pytest.mark.kafka
@pytest.mark.parametrize("suffix", ["users-changelog", "sampled", "catalog"])
def test_one_state_topic_recreated(stopped_cluster, suffix):
    delete_topics(stopped_cluster, [suffix])
    assert f"{suffix} was deleted and created again" in stopped_cluster.get_startup_error(
        name="empty"
    )


@pytest.mark.kafka
def test_partitions_added_under_a_running_worker(cluster):
    worker, admin = cluster.start(), cluster.connection.connect_admin()
    topic = cluster.connection.get_topic("routed")
    admin.create_partitions([NewPartitions(topic, 5)])[topic].result()
    assert worker.wait() == 1
    assert "now has 5 partitions, not 4" in worker.log


def test_state_topic_that_is_not_compacted(cluster):
    admin, topic = cluster.connection.connect_admin(), cluster.connection.get_topic("catalog")
    admin.create_topics([NewTopic(topic, 1, 1)])[topic].result()
    assert "Set cleanup.policy=compact" in cluster.get_startup_error()


@pytest.mark.kafka
def test_input_that_retention_removed_before_it_was_read(stopped_cluster):
    stopped_cluster.send(generate_events(300, seed=1)[0])
    admin, topic = (
        stopped_cluster.connection.connect_admin(),
        stopped_cluster.connection.get_topic("interactions"),
    )
    for response in admin.delete_records([TopicPartition(topic, p, -1) for p in range(4)]).values():
        response.result()
    # Retention also empties the status topic while no worker runs, and that is no loss.
    [emptied] = admin.delete_records(
        [TopicPartition(stopped_cluster.connection.get_topic("status"), 0, -1)]
    ).values()
    emptied.result()
    assert "--skip-lost-input" in stopped_cluster.get_startup_error()
    stopped_cluster.start("--skip-lost-input")
    assert stopped_cluster.read_settled_lists() == compute_expected_lists(generate_events(300)[0])


@pytest.mark.parametrize("suffix", ["routed", "sampled", "users-changelog"])
def test_unknown_format_version_is_refused_by_name(cluster, suffix):
    cluster.start().stop()
    cluster.produce(
        cluster.connection.get_topic(suffix), [("u1", b"\x09\x00 from a later release")]
    )
    assert "format version 9" in cluster.get_startup_error()


def test_used_port_and_unreachable_broker_are_one_line_each(cluster):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert f"cannot listen on 127.0.0.1:{port}" in cluster.get_startup_error("--web-port", port)
    unused_address = f"127.0.0.1:{find_free_port()}"
    command = [sys.executable, "-m", "forebay", "status", "--broker", unused_address]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert [unused_address in line for line in result.stderr.splitlines()] == [True]

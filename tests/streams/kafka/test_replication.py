"""New topics get a replica on every broker up to three, whether or not each is live."""

import pytest

from models.errors import ForebayError
from streams.kafka.admin_client import fetch_topic_config
from streams.kafka.connection import Connection
from streams.kafka.topics import (
    TOPIC_SPECS,
    TopicsConfig,
    ensure_input_topics,
    ensure_topics,
)
from tests.brokers.apache import ApacheKafka
from tests.pipeline.cluster import Cluster, wait_until


def get_replication_factors(connection):
    topics = connection.connect_admin().list_topics().topics
    return {
        len(partition.replicas)
        for name, topic in topics.items()
        if name.startswith(f"{connection.name}.")
        for partition in topic.partitions.values()
    }


@pytest.mark.pipeline
def test_existing_topics_with_fewer_replicas_are_reported(connection, caplog):
    admin = connection.connect_admin()
    ensure_topics(admin, connection, TopicsConfig())
    ensure_topics(admin, connection, TopicsConfig(replication=1))
    assert caplog.messages == []
    ensure_topics(admin, connection, TopicsConfig(replication=3))
    assert [message.partition(", which")[0] for message in caplog.messages] == [
        f"{connection.get_topic(suffix)} has replication factor 1, less than --replication 3"
        for suffix in TOPIC_SPECS
    ]


@pytest.mark.kafka
@pytest.mark.parametrize("command", ["replay", "catalog", "demo"])
def test_commands_apply_replication_to_the_input_topics(connection, tmp_path, command):
    path = tmp_path / "input.csv"
    path.write_text("item,title\na,A\n" if command == "catalog" else "user,item\nu,a\n")
    result = Cluster(connection, tmp_path).run(command, path, "--replication", 9, check=False)
    assert f"{connection.get_topic('items')} --partitions 1 --replication-factor 9" in result.stderr
    assert get_replication_factors(connection) == set()


@pytest.mark.kafka
@pytest.mark.long
def test_first_start_with_one_of_three_brokers_down(tmp_path):
    kafka = ApacheKafka(tmp_path, node_count=3)
    connection = Connection(kafka.nodes[0].address)
    try:
        # The third broker has never registered, so Kafka cannot assign it a replica.
        for node in kafka.nodes[:2]:
            node.launch()
        for node in kafka.nodes[:2]:
            node.wait_until_serving(2)
        with pytest.raises(ForebayError, match="need 3 brokers, and only 2 are live"):
            ensure_input_topics(connection)
        assert get_replication_factors(connection) == set()

        kafka.start()
        admin = connection.connect_admin()
        for name, stop_node in (("killed", kafka.nodes[2].kill), ("stopped", kafka.nodes[2].stop)):
            kafka.start()
            stop_node()
            wait_until(lambda: len(admin.list_topics(timeout=20).brokers) == 2)
            connection = Connection(connection.broker, name)
            ensure_input_topics(connection)
            ensure_topics(admin, connection, TopicsConfig())
            assert get_replication_factors(connection) == {3}
            topic = connection.get_topic("interactions")
            assert fetch_topic_config(admin, [topic], "min.insync.replicas") == [(topic, "2")]
    finally:
        kafka.kill()

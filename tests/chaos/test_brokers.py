import time

import pytest

from streams.kafka.admin_client import fetch_topic_config
from streams.kafka.connection import Connection
from tests.brokers.apache import ApacheKafka
from tests.chaos.load import Load
from tests.pipeline.cluster import Cluster

pytestmark = pytest.mark.kafka


@pytest.mark.parametrize("outage_seconds", [0, pytest.param(60, marks=pytest.mark.long)])
def test_worker_survives_a_killed_broker(tmp_path, outage_seconds):
    with (
        ApacheKafka(tmp_path) as kafka,
        Cluster(Connection(kafka.address), tmp_path) as cluster,
        Load(cluster, seconds=200) as load,
    ):
        load.start_worker()
        load.wait_for_events()
        kafka.kill()
        time.sleep(outage_seconds)
        kafka.start()
        load.wait_for_events()


@pytest.mark.long
def test_one_broker_of_three_is_lost(tmp_path):
    with (
        ApacheKafka(tmp_path, node_count=3) as kafka,
        Cluster(Connection(kafka.address), tmp_path) as cluster,
        Load(cluster, seconds=200) as load,
    ):
        load.start_worker("a")
        load.start_worker("b")
        admin, topic = (
            cluster.connection.connect_admin(),
            cluster.connection.get_topic("users-changelog"),
        )
        assert len(admin.list_topics().topics[topic].partitions[0].replicas) == 3
        assert fetch_topic_config(admin, [topic], "min.insync.replicas") == [(topic, "2")]
        load.wait_for_events()
        kafka.nodes[0].kill()
        load.wait_for_events(4000)
        load.start_worker("c")

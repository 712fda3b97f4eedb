"""Input that is valid but not learned from, and the catalog's lag, on a running worker."""

from tests.pipeline.cluster import Cluster, wait_until
from tests.streams.web.client import Client
from tests.streams.web.test_inspection import scrape_metrics


def test_unknown_types_and_ignored_events_reach_status_and_metrics(connection, tmp_path):
    with Cluster(connection, tmp_path) as cluster:
        cluster.send_items([{"item": "i1", "title": "Tea"}])
        client = Client(cluster.start())
        types = ["teleport", "teleport", "impression"]
        cluster.send({"user": "u", "item": "i1", "type": name} for name in types)
        status = cluster.wait_until_settled()
        assert status.lag == 0 and status.lag_details.topics[connection.get_topic("items")] == 0
        assert 'unknown type 2 events: "teleport" 2' in cluster.run("status").stdout
        metrics = scrape_metrics(client)
        assert metrics["forebay_events_unknown_type_by_name_total", "teleport"] == 2
        assert metrics["forebay_events_ignored_total",] == 1
        wait_until(lambda: scrape_metrics(client)["forebay_lag_records",] == 0)

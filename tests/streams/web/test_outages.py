"""What the Overview, the probes, /metrics and `forebay status` show during an outage."""

import json
import math
import signal
from contextlib import contextmanager

import pytest
from confluent_kafka import Producer
from playwright.sync_api import expect

from tests.pipeline.cluster import Cluster, wait_until
from tests.pipeline.test_existing_kafka import CLICK_SCHEMA, create_source_topic, make_event
from tests.streams.web.browser import open_page
from tests.streams.web.client import Client
from tests.streams.web.test_inspection import scrape_metrics


@pytest.fixture
def cluster(connection, tmp_path):
    """Overrides the shared cluster, because these tests stop workers and pause the broker."""
    with Cluster(connection, tmp_path) as running:
        yield running


@contextmanager
def pause_process(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def send_events(cluster, count):
    cluster.send({"user": f"u{index}", "item": f"i{index % 30}"} for index in range(count))


def get_region(page, name):
    return page.get_by_role("region", name=name)


@pytest.mark.kafka
def test_a_dead_workers_partitions_show_as_lag_and_as_a_fault(cluster, browser):
    workers = [cluster.start("--session-timeout", 60, name=name, wait=False) for name in "ab"]
    wait_until(lambda: len(cluster.wait_until_settled().workers) == 2)
    client = Client(workers[0])
    with open_page(browser, workers[0]) as page:
        page.goto("/")
        expect(page.get_by_text("up to date")).to_have_count(2)
        workers[1].kill()
        send_events(cluster, 400)
        expect(get_region(page, "Faults")).to_contain_text("No running worker owns partitions")
        expect(get_region(page, "Workers")).to_contain_text("silent")
        expect(page.get_by_text("up to date")).to_have_count(0)
        expected = 400 - cluster.count_committed("interactions")
        assert 0 < expected < 400
        expect(get_region(page, "Lag").locator("b")).to_have_text(str(expected))
    status, metrics = json.loads(cluster.run("status", "--json").stdout), scrape_metrics(client)
    assert status["lag"] == metrics["forebay_lag_records",] == expected
    assert metrics["forebay_unowned_partitions",] == 2
    assert metrics["forebay_lag_routed_messages",] > 0
    assert [fault["kind"] for fault in status["faults"]] == ["unowned_partitions", "silent_worker"]


def test_a_paused_worker_and_a_paused_kafka_show_as_stale(cluster, broker, browser):
    worker = cluster.start("--session-timeout", 60)
    client = Client(worker)
    send_events(cluster, 123)
    published = cluster.wait_until_settled().workers[0].counts.lists

    def integrate_list_rate():
        points = client.get("/v1/status")["timeline"]
        return sum((point["lists"] or 0) * point["seconds"] for point in points)

    wait_until(lambda: integrate_list_rate() == pytest.approx(published))
    with open_page(browser, worker) as page:
        page.goto("/")
        expect(page.get_by_text("up to date")).to_be_visible()
        with pause_process(worker.process):
            expect(page.locator("#connection-warning")).to_contain_text(
                "the worker does not answer"
            )
            expect(page.get_by_text("up to date")).to_be_hidden()
            expect(page.locator("main")).to_have_css("filter", "grayscale(1)")
        expect(page.get_by_text("up to date")).to_be_visible()

        if not (process := getattr(getattr(broker, "nodes", [broker])[0], "process", None)):
            pytest.skip("the broker is not a child process, so it cannot be paused")
        with pause_process(process):
            wait_until(lambda: not client.get("/v1/status")["workers"])
            expect(get_region(page, "Faults")).to_contain_text("Kafka has not answered")
            expect(page.locator(".stale .stats")).to_contain_text("Events123")
            expect(get_region(page, "Workers").locator("tbody tr")).to_contain_text(["stale"])
            metrics = scrape_metrics(client)
            assert math.isnan(metrics["forebay_lag_records",])
            assert metrics["forebay_faults", "kafka_unavailable"] == 1
            assert client.get("/healthz")["problems"] == ["kafka_unavailable"]
        expect(page.get_by_text("up to date")).to_be_visible()
        expect(get_region(page, "Faults")).to_have_count(0)


def test_a_stalled_input_processor_shows_in_the_probes_and_the_lag(cluster, schema_registry):
    topic = create_source_topic(cluster, "clicks", 1)
    worker = cluster.start("--source-topic", topic, "--registry-url", schema_registry.url)
    client, schema_id = Client(worker), schema_registry.register_schema(CLICK_SCHEMA)
    schema_registry.error_statuses["/"] = 503
    cluster.send(
        [schema_registry.encode_avro(schema_id, make_event(f"u{n}")) for n in range(20)],
        topic=topic,
    )
    wait_until(lambda: scrape_metrics(client)["forebay_faults", "worker_problem"] == 1)
    wait_until(lambda: scrape_metrics(client)["forebay_lag_records",] == 20)
    expected = {"state": "running", "ready": True, "problems": ["worker_problem"]}
    wait_until(lambda: client.get("/healthz") == client.get("/readyz") == expected)
    schema_registry.error_statuses.clear()
    wait_until(lambda: scrape_metrics(client)["forebay_lag_records",] == 0)
    wait_until(lambda: client.get("/readyz")["problems"] == [])
    worker.stop()


@pytest.mark.kafka
def test_transaction_markers_do_not_remain_as_lag(cluster):
    topic = create_source_topic(cluster, "clicks", 1)
    cluster.start("--source-topic", topic)
    producer = Producer(cluster.connection.get_confluent_config() | {"transactional.id": topic})
    producer.init_transactions(30)
    for end_transaction in (producer.commit_transaction, producer.abort_transaction):
        producer.begin_transaction()
        producer.produce(topic, json.dumps(make_event("u")))
        producer.flush(30)
        end_transaction(30)
    wait_until(lambda: cluster.wait_until_settled().lag == 0)

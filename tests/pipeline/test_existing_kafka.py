"""A real worker on topics that a shop has already."""

import json
import time

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic

from streams.kafka.admin_client import fetch_partition_counts
from streams.monitoring.status import watch_status
from tests.pipeline.cluster import wait_until
from tests.pipeline.manual import read_example
from tests.pipeline.offline import compute_expected_lists, generate_events

CLICK_SCHEMA = {
    "type": "record",
    "name": "Click",
    "fields": [{"name": "user", "type": "string"}, {"name": "item", "type": "string"}],
}


def create_source_topic(cluster, name, partitions):
    topic, admin = f"{name}-{cluster.connection.name}", cluster.connection.connect_admin()
    admin.create_topics([NewTopic(topic, partitions)])[topic].result()
    wait_until(lambda: topic in fetch_partition_counts(admin))
    return topic


def make_event(user):
    return {"user": user, "item": f"item of {user}"}


def test_the_documented_mapping_gives_the_lists_of_plain_events(cluster):
    web, order_topic = (
        create_source_topic(cluster, "web", 7),
        create_source_topic(cluster, "orders", 1),
    )
    settings = cluster.directory / "forebay.toml"
    settings.write_text(
        read_example("toml mapping")
        .replace("web-events", web)
        .replace('"orders"', f'"{order_topic}"')
    )
    plain = [event | {"type": "cart", "seq": 0} for event in generate_events(400)[0]]
    tracked = [
        {
            "event": "Product Added",
            "userId" if index % 2 else "anonymousId": event["user"],
            "timestamp": event["time"],
            "properties": {"product_id": event["item"]},
        }
        for index, event in enumerate(plain)
    ]
    for start, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        cluster.send(tracked[start:300:4], topic=web, **{"compression.type": codec})
    cluster.send(plain[300:])
    visit = {"anonymousId": "visit-7", "timestamp": 1e9, "properties": {"product_id": "map"}}
    cluster.send([visit | {"event": "Product Viewed"}, visit | {"event": "Scrolled"}], topic=web)
    cluster.send([read_example("json order").replace("u1", "buyer"), b"{"], topic=order_topic)
    cluster.start("--config", settings)

    bought = {"user": "buyer", "type": "purchase", "time": "2025-01-31T09:00:00Z"}
    plain += [bought | {"item": "tent"}, bought | {"item": "stove"}]
    plain += [{"user": "buyer", "item": "map", "type": "view", "time": 1e9}]
    assert cluster.read_settled_lists() == compute_expected_lists(plain)
    assert cluster.wait_until_settled().workers[0].counts.ignored == 1
    [(_, rejected)] = cluster.read_messages("rejected")
    assert (
        json.loads(rejected).items() >= {"topic": order_topic, "offset": 1, "original": "{"}.items()
    )


def test_latest_is_fixed_at_the_first_start(cluster):
    topic = create_source_topic(cluster, "clicks", 3)
    flags = ("--source-topic", topic, "--start-from", "latest")
    cluster.send([make_event("before")], topic=topic)
    cluster.send([make_event("plain")])
    cluster.start(*flags).kill()
    cluster.send([make_event("while down")], topic=topic)
    cluster.start(*flags)
    assert cluster.read_settled_lists()[0].keys() == {"plain", "while down"}


@pytest.mark.kafka
def test_starting_from_a_time(cluster):
    topic, now = create_source_topic(cluster, "clicks", 3), int(time.time())
    producer = Producer(cluster.connection.get_confluent_config())
    for user, partition, age in [("old", 0, 90), ("new", 0, 30), ("old too", 1, 90)]:
        value = json.dumps(make_event(user))
        producer.produce(topic, value, partition=partition, timestamp=(now - age) * 1000)
    assert producer.flush(30) == 0
    cluster.start("--source-topic", topic, "--start-from", now - 60)
    assert cluster.read_settled_lists()[0].keys() == {"new"}


@pytest.mark.kafka
def test_what_a_producer_aborted_is_not_read(cluster):
    topic = create_source_topic(cluster, "clicks", 1)
    producer = Producer(cluster.connection.get_confluent_config() | {"transactional.id": topic})
    producer.init_transactions(30)
    for user in ("committed", "aborted"):
        producer.begin_transaction()
        producer.produce(topic, json.dumps(make_event(user)))
        producer.flush(30)
        (producer.commit_transaction if user == "committed" else producer.abort_transaction)(30)
    cluster.start("--source-topic", topic)
    assert cluster.read_settled_lists()[0].keys() == {"committed"}


def test_a_registry_outage_pauses_and_loses_nothing(cluster, schema_registry):
    topic = create_source_topic(cluster, "clicks", 2)
    flags = ("--source-topic", topic, "--registry-url", schema_registry.url)
    index = schema_registry.register_schema(CLICK_SCHEMA)
    users = {f"u{index}" for index in range(20)}
    cluster.send(
        [schema_registry.encode_avro(index, make_event(user)) for user in users], topic=topic
    )
    schema_registry.error_statuses["/"] = 503

    worker = cluster.start(*flags)
    wait_until(lambda: "registry" in next(watch_status(cluster.connection)).waiting_for)
    assert schema_registry.url in worker.log
    worker.stop()  # in the middle of the outage, with nothing acknowledged

    worker = cluster.start(*flags)
    wait_until(lambda: "Paused" in worker.log)
    schema_registry.error_statuses.clear()
    assert cluster.read_settled_lists()[0].keys() == users
    assert cluster.read_messages("rejected") == []

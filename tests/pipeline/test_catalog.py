"""Catalog inputs, through real workers."""

import json
import threading
import time
from itertools import count

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from models.catalog.item import Item
from streams.catalog.reader import read_catalog
from streams.formats.catalog import decode_catalog_records
from streams.kafka.connection import Connection
from streams.kafka.offsets import fetch_offsets
from streams.kafka.producer import create_producer
from streams.kafka.topics import ensure_input_topics
from tests.pipeline.cluster import Cluster, wait_until

EVENTS = [
    {"user": "a", "item": item, "type": "view", "time": 1_740_000_000 + index}
    for index, item in enumerate(["tent", "stove", "pan", "mug"])
]
STOVE = {"item": "stove", "title": "Gas stove", "categories": [["Camping"]], "available": False}
INVALID_STOVE = STOVE | {"categories": ["Camping"]}
STOVE_ITEM = Item("Gas stove", (("Camping",),), available=False)


def send_patches(cluster, patches):
    cluster.send(patches, "item", cluster.connection.get_topic("item-updates"))


def clear_added_times(items):
    return {item_id: item._replace(added_time=0) for item_id, item in items.items() if item}


def read_stored_catalog(cluster):
    """The entries of NAME.catalog, once its positions are at the ends of both inputs."""
    topics = [cluster.connection.get_topic(suffix) for suffix in ("items", "item-updates")]
    end_offsets = {
        t: ends[0] for t, ends in fetch_offsets(cluster.connection.connect_admin(), topics).items()
    }

    def read_if_current():
        for worker in cluster.workers:
            worker.assert_running()
        entries, positions = decode_catalog_records(cluster.read_messages("catalog"), "catalog")
        offsets = {topic: position.offset for topic, position in (positions or {}).items()}
        return offsets == end_offsets and [entries]

    return clear_added_times(wait_until(read_if_current)[0])


def get_similar_ids(cluster, worker):
    cluster.wait_until_settled()
    status, body = worker.get("/v1/items/tent/similar")
    assert status == 200, body
    return {entry["item"] for entry in body["items"]}


def trim_topic(cluster, suffix):
    """Delete every record of a topic, as retention would."""
    admin, topic = cluster.connection.connect_admin(), cluster.connection.get_topic(suffix)
    set_topic_config(cluster, suffix, {"cleanup.policy": "compact,delete"})
    wait_until(lambda: not try_delete_records(admin, topic))
    set_topic_config(cluster, suffix, {"cleanup.policy": "compact"})


def try_delete_records(admin, topic):
    """The error, while the broker has not applied the new cleanup.policy."""
    [future] = admin.delete_records([TopicPartition(topic, 0, -1)]).values()
    return future.exception()


def set_topic_config(cluster, suffix, settings):
    admin, operation = cluster.connection.connect_admin(), AlterConfigOpType.SET
    entries = [ConfigEntry(k, str(v), incremental_operation=operation) for k, v in settings.items()]
    resource = ConfigResource(
        "topic", cluster.connection.get_topic(suffix), incremental_configs=entries
    )
    admin.incremental_alter_configs([resource])[resource].result()


def test_rejected_messages_and_a_price_file_keep_a_withdrawal(cluster, tmp_path):
    worker = cluster.start()
    cluster.send(EVENTS)
    cluster.send_items([STOVE, INVALID_STOVE, STOVE | {"available": 0}])
    send_patches(cluster, [{"item": "stove", "available": True, "title": 7}])
    prices = tmp_path / "prices.csv"
    prices.write_text("item,price\nstove,20\n")
    cluster.run("catalog", prices)
    assert get_similar_ids(cluster, worker) == {"pan", "mug"}
    priced_stove = STOVE_ITEM._replace(attributes={"price": 20})
    assert read_stored_catalog(cluster) == {"stove": priced_stove}
    rejects = [json.loads(value) for _, value in cluster.read_messages("rejected")]
    assert [(r["topic"].rpartition(".")[2], r["offset"]) for r in rejects] == [
        ("items", 1),
        ("items", 2),
        ("item-updates", 0),
    ]
    send_patches(cluster, [{"item": "stove", "available": None}])
    assert read_stored_catalog(cluster) == {"stove": priced_stove._replace(available=True)}

    cluster.send_items([{"item": "pan", "available": False, "attributes": {"price": "cheap"}}])
    assert get_similar_ids(cluster, worker) == {"stove", "mug"}
    reasons = [json.loads(value)["reason"] for _, value in cluster.read_messages("rejected")]
    assert reasons.count("attribute_type_conflict") == 1


def test_a_backlog_on_both_inputs_is_applied_in_timestamp_order(cluster):
    """Each input is larger than the writer's buffer limit."""
    connection, item_count = cluster.connection, 60_000
    ensure_input_topics(connection)
    producer = create_producer(connection)
    start_ms = int(time.time() * 1000) - 60_000

    def produce(suffix, item_id, message, delay_ms):
        value = message and json.dumps(message)
        producer.produce(
            connection.get_topic(suffix), value, item_id, timestamp=start_ms + delay_ms
        )

    produce("items", "tie", {"title": "Entry"}, 0)
    produce("item-updates", "tie", {"available": False}, 0)
    for index in range(item_count):
        produce("items", f"i{index}", {"title": "Entry"}, 1)
        produce("item-updates", f"i{index}", {"available": False}, 2)
    produce("items", "i0", None, 3)
    produce("items", f"i{item_count - 1}", {"title": "Last"}, 3)
    assert producer.flush(60) == 0
    withdrawn = Item("Entry", available=False)
    expected = {f"i{index}": withdrawn for index in range(1, item_count - 1)}
    expected |= {"tie": withdrawn, f"i{item_count - 1}": Item("Last")}
    unapplied_catalog = read_catalog(connection)
    assert clear_added_times(unapplied_catalog) == expected
    assert unapplied_catalog["i1"].added_time == (start_ms + 1) / 1000
    cluster.start()
    assert read_stored_catalog(cluster) == expected
    assert read_catalog(connection) == unapplied_catalog


def test_positions_pass_the_commit_markers_of_an_input(cluster):
    cluster.start()
    producer = Producer(
        cluster.connection.get_confluent_config()
        | {"transactional.id": f"{cluster.connection.name}-feed"}
    )
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(cluster.connection.get_topic("item-updates"), json.dumps(STOVE))
    producer.commit_transaction(60)
    wait_until(lambda: cluster.read_table("catalog").get(b"stove"))
    assert read_stored_catalog(cluster) == {"stove": STOVE_ITEM}


@pytest.mark.kafka
def test_no_patch_is_lost_in_a_kill_or_a_rebalance(cluster):
    """Each patch sets a field that no other sets, so a lost one shows in the result."""
    expected, stop = {}, threading.Event()

    def send_continuously():
        topic = cluster.connection.get_topic("item-updates")
        producer = Producer(
            cluster.connection.get_confluent_config() | {"enable.idempotence": True}
        )
        for index in count():
            producer.produce(topic, json.dumps({"title": f"T{index}"}), f"i{index}")
            expected[f"i{index}"] = Item(f"T{index}")
            if index >= 50:
                item_id = f"i{index - 50}"
                producer.produce(topic, json.dumps({"available": False}), item_id)
                expected[item_id] = expected[item_id]._replace(available=False)
            if stop.wait(0.01):
                break
        producer.flush(60)

    def wait_for_progress():
        key = f"i{len(expected) + 20}".encode()
        wait_until(lambda: key in cluster.read_table("catalog"))

    first = cluster.start()
    sender = threading.Thread(target=send_continuously)
    sender.start()
    try:
        wait_for_progress()
        second = cluster.start(name="b")
        wait_for_progress()
        first.kill()
        wait_for_progress()
        cluster.start(name="c")
        second.stop()
        wait_for_progress()
    finally:
        stop.set()
        sender.join()
    assert read_stored_catalog(cluster) == expected


@pytest.mark.kafka
def test_a_withdrawal_survives_compaction_of_its_message_and_a_restart(cluster):
    worker = cluster.start()
    cluster.send(EVENTS)
    cluster.send_items([STOVE, INVALID_STOVE])
    read_stored_catalog(cluster)
    settings = {"segment.ms": 100, "min.cleanable.dirty.ratio": 0.001, "min.compaction.lag.ms": 0}
    for suffix in ("items", "catalog"):
        set_topic_config(cluster, suffix, settings)
    sent_titles = []

    def is_compacted():
        # Only a newer write closes a segment, and only closed segments are compacted.
        sent_titles.append(f"Version {len(sent_titles)}")
        cluster.send_items([{"item": "old", "title": sent_titles[-1], "available": False}])
        read_stored_catalog(cluster)
        stove_count = [key for key, _ in cluster.read_messages("items")].count(b"stove")
        old_count = [key for key, _ in cluster.read_messages("catalog")].count(b"old")
        return stove_count == 1 and old_count < len(sent_titles)

    wait_until(is_compacted)
    worker.kill()
    worker = cluster.start(name="empty")
    assert get_similar_ids(cluster, worker) == {"pan", "mug"}
    assert clear_added_times(read_catalog(cluster.connection))["stove"] == STOVE_ITEM


@pytest.mark.kafka
def test_a_trimmed_items_topic(cluster):
    cluster.send_items([{"item": "trimmed before the first start"}])
    trim_topic(cluster, "items")
    cluster.send_items([STOVE])
    worker = cluster.start()
    assert read_stored_catalog(cluster) == {"stove": STOVE_ITEM}
    assert "was trimmed: reading from offset 1" in worker.log
    worker.stop()

    cluster.send_items([{"item": "trimmed before it was read"}])
    trim_topic(cluster, "items")
    assert "--skip-lost-input" in cluster.get_startup_error()
    worker = cluster.start("--skip-lost-input")
    read_stored_catalog(cluster)
    worker.stop()

    cluster.send_items([{"item": "pan"}])
    cluster.start()
    assert read_stored_catalog(cluster) == {"stove": STOVE_ITEM, "pan": Item()}


def test_a_rebuild_copies_the_catalog_with_its_unapplied_input(cluster, tmp_path):
    worker = cluster.start()
    cluster.send_items([STOVE, INVALID_STOVE])
    send_patches(cluster, [{"item": "mug", "inferred": True, "defaults": {"title": "Mug"}}])
    read_stored_catalog(cluster)
    worker.stop()
    send_patches(cluster, [{"item": "stove", "title": "Stove"}])
    connection = Connection(cluster.connection.broker, cluster.connection.name + "-new")
    cluster.run("rebuild", "--to", connection.name)
    with Cluster(connection, tmp_path) as rebuilt:
        rebuilt.start(name="new")
        send_patches(rebuilt, [{"item": "mug", "available": False}])
        assert read_stored_catalog(rebuilt) == {
            "stove": STOVE_ITEM._replace(title="Stove"),
            "mug": Item("Mug", available=False, inferred=True),
        }

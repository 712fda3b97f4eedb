"""Promises that must hold although the input never pauses."""

import json

import pytest

from tests.pipeline.cluster import make_patched_program, wait_until
from tests.pipeline.offline import START_TIME
from tests.pipeline.test_existing_kafka import CLICK_SCHEMA, create_source_topic, make_event
from tests.pipeline.traffic import run_continuous_input

NO_BACKGROUND_REFRESH = ("--sweep-rate", 0.001)
# So many users hold each item that one more change makes neither row due for a rebuild.
SINGLE_ITEM_EVENTS = [
    {"user": f"{i}{n}", "item": i, "time": START_TIME} for i in "ab" for n in range(40)
]
LINKING_EVENTS = [
    {"user": "linker", "item": item, "time": START_TIME + n} for n, item in enumerate("ab")
]


def has_link(message):
    return any(entry["item"] == "b" and entry["source"] == "ibcf" for entry in message["items"])


def get_link_sightings(cluster, worker):
    """Whether `b` follows `a`: over HTTP, in a user's published list, and in that of `a`."""
    return (
        has_link(worker.get("/v1/items/a/similar")[1]),
        has_link(cluster.read_lists()["a0"]),
        [entry["item"] for entry in cluster.read_lists("similar-items")["a"]["items"]][:1] == ["b"],
    )


def test_an_erased_link_leaves_the_model_and_the_published_lists(cluster):
    cluster.start(*NO_BACKGROUND_REFRESH, wait=False)
    worker = cluster.start(*NO_BACKGROUND_REFRESH, name="b")
    wait_until(lambda: len(cluster.wait_until_settled().workers) == 2)
    cluster.send(SINGLE_ITEM_EVENTS + LINKING_EVENTS)
    cluster.wait_until_settled()
    assert all(get_link_sightings(cluster, worker))
    with run_continuous_input(cluster.connection):
        wait_until(
            lambda: (
                "busy1" in cluster.read_lists("similar-items") or len(cluster.read_lists()) > 500
            )
        )
        cluster.run("forget", "linker")
        wait_until(lambda: not any(get_link_sightings(cluster, worker)))


def test_waiting_returns_once_all_earlier_input_is_reflected(cluster):
    worker = cluster.start(*NO_BACKGROUND_REFRESH)
    cluster.send(SINGLE_ITEM_EVENTS)
    cluster.wait_until_settled()
    with run_continuous_input(cluster.connection, item_updates=True):
        chain = [{"user": f"s{n + 1}", "type": "merge", "from": f"s{n}"} for n in range(4)]
        cluster.send(chain)
        cluster.send(event | {"user": "s0"} for event in LINKING_EVENTS)
        status = json.loads(cluster.run("status", "--wait", "--json").stdout)
        assert not status["settled"]
        assert all(get_link_sightings(cluster, worker))
        assert "s4" in cluster.read_lists()

        cluster.run("forget", "s0", "--wait")
        assert not any(get_link_sightings(cluster, worker))
        assert "s4" not in cluster.read_lists()


def test_loading_a_catalog_removes_other_ids_from_published_lists(cluster):
    worker = cluster.start(*NO_BACKGROUND_REFRESH)
    cluster.send(SINGLE_ITEM_EVENTS + LINKING_EVENTS)
    cluster.wait_until_settled()
    with run_continuous_input(cluster.connection):
        item_ids = ["a", *(f"busy{n}" for n in range(100))]
        cluster.send_items({"item": item_id, "title": "A title"} for item_id in item_ids)
        wait_until(lambda: "b" not in cluster.read_list_items("a0"))
        assert not has_link(worker.get("/v1/items/a/similar")[1])
        cluster.send([{"user": "bot", "item": "made up"}])
    assert cluster.wait_until_settled().workers[0].counts.outside_catalog == 1


def test_a_stalled_schema_lookup_blocks_only_its_topic(cluster, schema_registry):
    topic = create_source_topic(cluster, "clicks", 2)
    flags = ("--source-topic", topic, "--registry-url", schema_registry.url, "--stuck-after", 10)
    worker = cluster.start(*flags)
    cluster.send(LINKING_EVENTS)
    cluster.wait_until_settled()
    schema_id = schema_registry.register_schema(CLICK_SCHEMA)
    schema_registry.error_statuses["/"] = 503
    users = {f"u{n}" for n in range(20)}
    cluster.send(
        [schema_registry.encode_avro(schema_id, make_event(user)) for user in users], topic=topic
    )
    wait_until(lambda: "Paused" in worker.log)
    cluster.run("forget", "linker")
    wait_until(lambda: cluster.read_lists() == {})
    wait_until(lambda: worker.get("/healthz")[0] == 503)
    schema_registry.error_statuses.clear()
    assert cluster.read_settled_lists()[0].keys() == users
    assert worker.get("/healthz")[0] == 200


@pytest.mark.kafka
def test_a_rolling_restart_makes_each_worker_ready_under_load(cluster):
    """Each step of a row rebuild is slowed, so that new input arrives before a rebuild ends."""
    slow_rebuild = make_patched_program("""
import time
from models.item_similarity.index import ItemSimilarityIndex
original_step = ItemSimilarityIndex._run_step
def run_step(*args):
    time.sleep(0.03)
    original_step(*args)
ItemSimilarityIndex._run_step = run_step
""")
    cluster.send({"user": f"u{n % 5000}", "item": f"i{n % 997}", "time": n} for n in range(30_000))
    workers = {name: cluster.start(name=name, wait=False) for name in "ab"}
    wait_until(lambda: len(cluster.wait_until_settled().workers) == 2)
    with run_continuous_input(cluster.connection, item_updates=True):
        for name, worker in workers.items():
            worker.stop()
            restarted = cluster.start(name=name, program=slow_rebuild)
            for user in ("u1", "u2", "u3", "u4"):
                path = f"/v1/users/{user}/recommendations"
                wait_until(lambda worker=restarted, path=path: worker.get(path)[0] == 200)

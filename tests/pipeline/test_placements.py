"""Placements in Kafka, over HTTP and in published lists."""

import json
import time
import urllib.error
import urllib.request
from datetime import UTC, datetime

import pytest
from confluent_kafka.cimpl import NewTopic
from msgspec.structs import replace

from models.placement import Placement
from streams.kafka.producer import produce_messages
from streams.placements.store import read_placements, write_placements
from tests.pipeline.cluster import wait_until
from tests.pipeline.offline import generate_events
from tests.pipeline.traffic import run_continuous_input

NO_BACKGROUND_REFRESH = ("--sweep-rate", 0.001)
EVENTS, ITEMS = generate_events(600, 30, 120)
CATALOG = [
    item | {"attributes": {"price": index, "stock": 1, "margin": 0.25}}
    for index, item in enumerate(ITEMS)
]
PLACEMENTS_FILE = """
[default]
n = 4
filter = "stock > 0"
fields = ["price"]

[mail]
engine = "cosine"
n = 3
filter = "price >= 20"
publish = true
"""
MAIL = "recommendations.mail"


def send_request(worker, method, name, body=None):
    data = None if body is None else json.dumps(body).encode()
    url, headers = f"{worker.url}/v1/placements/{name}", {"Content-Type": "application/json"}
    try:
        response = urllib.request.urlopen(urllib.request.Request(url, data, headers, method=method))
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, json.loads(response.read() or "null")


def read_entries(cluster, *suffixes):
    lists = (message for suffix in suffixes for message in cluster.read_lists(suffix).values())
    return [entry for message in lists for entry in message["items"]]


def get_item_ids(message):
    return [entry["item"] for entry in message["items"]]


def apply_file(cluster, text):
    (path := cluster.directory / "placements.toml").write_text(text)
    return cluster.run("placements", "apply", path, check=False)


def patch_attributes(cluster, item_id, **attributes):
    patch = {"item": item_id, "attributes": attributes}
    cluster.send([patch], "item", cluster.connection.get_topic("item-updates"))


def delete_topic(cluster, suffix):
    admin, topic = cluster.connection.connect_admin(), cluster.connection.get_topic(suffix)
    admin.delete_topics([topic])[topic].result()


def test_placements_shape_published_lists_under_continuous_input(cluster):
    cluster.send_items(CATALOG)
    cluster.send(EVENTS)
    result = apply_file(cluster, PLACEMENTS_FILE + "[cart]\nfilter = 'price > 1 AND prise < 9'")
    assert result.returncode == 1
    assert all(part in result.stderr for part in ("'cart', field filter", "prise", "position"))
    assert read_placements(cluster.connection) == {}
    assert apply_file(cluster, PLACEMENTS_FILE).returncode == 0
    listed = json.loads(cluster.run("placements", "list", "--json").stdout)["placements"]

    worker = cluster.start(*NO_BACKGROUND_REFRESH)
    user_lists, similar_lists = cluster.read_settled_lists()
    assert worker.get("/v1/placements")[1]["placements"] == listed
    assert {len(m["items"]) for m in (*user_lists.values(), *similar_lists.values())} == {4}
    prices = {item["item"]: item["attributes"]["price"] for item in CATALOG}
    for entry in read_entries(cluster, "recommendations", "similar-items"):
        assert entry["attributes"] == {"price": prices[entry["item"]]}
    mail_lists = cluster.read_lists(MAIL)
    assert mail_lists.keys() == user_lists.keys()
    for user, message in mail_lists.items():
        reply = worker.get(f"/v1/users/{user}/recommendations?placement=mail")[1]
        assert get_item_ids(message) == get_item_ids(reply)
    for entry in read_entries(cluster, MAIL):
        assert prices[entry["item"]] >= 20 and list(entry) == ["item", "score", "source", "because"]

    def find_entries(item_id):
        entries = read_entries(cluster, "recommendations", "similar-items", MAIL)
        return [entry for entry in entries if entry["item"] == item_id]

    with run_continuous_input(cluster.connection, 100):
        wait_until(lambda: len(cluster.read_lists(MAIL)) > len(mail_lists) + 10)
        patch_attributes(cluster, sold_out := get_item_ids(mail_lists["u0"])[0], stock=0)
        wait_until(lambda: not find_entries(sold_out))
        repriced = cluster.read_list_items("u1")[0]
        patch_attributes(cluster, repriced, price=999)
        wait_until(
            lambda: (
                {e["attributes"]["price"] for e in find_entries(repriced) if "attributes" in e}
                == {999}
            )
        )

        start = datetime.fromtimestamp(time.time() + 1.5, UTC).isoformat()
        pin = {"item": (pinned := CATALOG[-1]["item"]), "position": 2, "start": start}
        assert send_request(worker, "PUT", "default", {"n": 2, "pins": [pin]})[0] == 200
        assert len(worker.get("/v1/recommendations")[1]["items"]) == 2
        wait_until(lambda: cluster.read_list_items("u29")[1:] == [pinned])
        assert send_request(worker, "PUT", "mail", {"n": 1, "publish": True})[0] == 200
        cluster.run("status", "--wait")
        assert {len(message["items"]) for message in cluster.read_lists(MAIL).values()} == {1}
        entries = read_entries(cluster, "recommendations", "similar-items")
        assert not any("attributes" in entry for entry in entries)


def test_rules_and_tombstones_survive_a_restart_and_an_invalid_message(cluster):
    cluster.send_items(CATALOG)
    cluster.send(EVENTS)
    worker = cluster.start()
    cluster.wait_until_settled()
    for name, body, expected_parameter in [
        ("a.b", {}, "name"),
        ("home", {"n": 0}, "n"),
        ("home", {"filter": "price = 'x' AND"}, "filter"),
        ("home", {"boost": "weight"}, "boost"),
    ]:
        status, problem = send_request(worker, "PUT", name, body)
        assert (status, problem["parameter"]) == (400, expected_parameter)
        assert ("position" in problem) == (expected_parameter in ("filter", "boost"))
    assert [send_request(worker, method, "home")[0] for method in ("GET", "DELETE")] == [404, 404]

    admin, topic = cluster.connection.connect_admin(), cluster.connection.get_topic(MAIL)
    admin.create_topics([NewTopic(topic, 1, 1)])[topic].result()
    status, problem = send_request(worker, "PUT", "mail", {"publish": True})
    assert status == 409 and "has 1 partitions, not 4" in problem["error"]

    names, rule = ("kept", "unpublished", "deleted", "dropped"), {"filter": "price >= 100"}
    for name in names:
        assert send_request(worker, "PUT", name, {"publish": True}) == (200, {"publish": True})
    cluster.wait_until_settled()
    send_request(worker, "PUT", "unpublished", {})
    send_request(worker, "PUT", "default", rule)
    assert send_request(worker, "DELETE", "deleted") == (204, None)
    cluster.run("placements", "delete", "dropped")
    invalid_messages = [("default", b"invalid"), ("default", None)]
    produce_messages(
        cluster.connection, cluster.connection.get_topic("placements"), invalid_messages
    )
    [fault] = cluster.wait_until_settled().faults
    assert fault.kind == "placement_error" and "keeps its previous rules" in fault.message
    worker.stop()

    delete_topic(cluster, "recommendations.dropped")
    cluster.send([{"user": "u1", "type": "forget"}, {"user": "u2", "type": "merge", "from": "u3"}])
    worker = cluster.start(name="b")
    expected_users = {event["user"] for event in EVENTS} - {"u1", "u3"}
    assert cluster.read_settled_lists()[0].keys() == expected_users
    for name in names[:3]:
        assert cluster.read_lists(f"recommendations.{name}").keys() == expected_users
    assert send_request(worker, "GET", "default") == (200, rule)

    target = replace(cluster.connection, name=cluster.connection.name + "-copy")
    cluster.run("rebuild", "--to", target.name)
    assert read_placements(target) == read_placements(cluster.connection) != {}


@pytest.mark.kafka
def test_an_unusable_output_topic_is_a_fault_until_it_is_deleted(cluster):
    write_placements(cluster.connection, {"mail": Placement(publish=True)})
    admin, topic = cluster.connection.connect_admin(), cluster.connection.get_topic(MAIL)
    admin.create_topics([NewTopic(topic, 4, 1)])[topic].result()
    cluster.send(EVENTS)
    worker = cluster.start()
    wait_until(lambda: "worker_problem" in worker.get("/readyz")[1]["problems"])
    assert "cannot publish placement 'mail'" in worker.log
    wait_until(cluster.read_lists)
    delete_topic(cluster, MAIL)
    assert cluster.read_settled_lists()[0].keys() == cluster.read_lists(MAIL).keys()

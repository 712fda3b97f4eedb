"""Runs each code block of docs/merchandising.md against one worker."""

import json
import re
import subprocess
import uuid
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
from confluent_kafka import Consumer

from streams.kafka.connection import Connection
from tests.pipeline.cluster import Cluster, wait_until
from tests.streams.web.client import Client, get_item_ids

PAGE = Path(__file__).parents[2] / "docs" / "merchandising.md"
RECIPES = dict(re.findall(r"^```sh (\w+)\n(.*?)^```", PAGE.read_text(), re.DOTALL | re.MULTILINE))
ATTRIBUTES = {
    f"p{index}": {
        "brand": ("Acme", "Birch", "Cedar")[index % 3],
        "price": 5 * index,
        "margin": index / 20,
        "stores": ["north" if index % 2 else "south"],
    }
    for index in range(14)
} | {"cigar": {"tobacco": True}, "mug": {"price": 4}}


def run_recipe(client, label):
    """Return the body of the recipe's last response."""
    script = RECIPES[label].replace("localhost:6066", client.worker.url)
    prelude = 'set -e; curl() { command curl -sS --fail-with-body --noproxy "*" "$@"; echo; }\n'
    result = subprocess.run(["bash", "-c", prelude + script], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def deployment_name():
    return f"recipes-{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="module")
def client(broker, deployment_name, tmp_path_factory):
    connection = Connection(broker.address, deployment_name)
    with Cluster(connection, tmp_path_factory.mktemp("recipes")) as cluster:
        item_ids = ["cigar", "mug", *(f"p{index}" for index in range(14))]
        events = [
            {"user": f"u{user_index}", "item": item_id}
            for user_index in range(30)
            for item_id in item_ids[: 2 + user_index % 15]
        ]
        events.append({"user": "ada", "item": "p0"})
        cluster.send([event | {"time": 1_700_000_000 + i} for i, event in enumerate(events)])
        cluster.start()
        client = Client(cluster.workers[0])
        patches = [{"item": key, "attributes": value} for key, value in ATTRIBUTES.items()]
        assert client.send_request("PATCH", "/v1/items", json.dumps(patches)).status == 202
        cluster.wait_until_settled()
        run_recipe(client, "attributes")
        wait_until(lambda: client.send_get("/v1/items/kettle").status == 200)
        cluster.wait_until_settled()
        yield client


def get_values(client, body, name):
    return [client.get(f"/v1/items/{item}")["attributes"].get(name) for item in get_item_ids(body)]


def test_attributes(client):
    assert client.get("/v1/items/kettle")["attributes"]["stores"] == ["north"]


def test_store(client):
    assert get_values(client, run_recipe(client, "store"), "stores") == [["north"]] * 8


def test_price(client):
    assert set(get_values(client, run_recipe(client, "price"), "price")) == {20, 25, 30, 35, 40}


def test_tobacco(client):
    client.send_request("PUT", "/v1/placements/other", "{}")
    original_ids = set(get_item_ids(client.get_user_list("ada", placement="other", n=50)))
    run_recipe(client, "tobacco")
    filtered_ids = set(get_item_ids(client.get_user_list("ada", placement="other", n=50)))
    client.send_request("DELETE", "/v1/placements/default")
    assert original_ids - filtered_ids == {"cigar"}


def test_brand(client):
    assert set(get_values(client, run_recipe(client, "brand"), "brand")) == {"Acme"}


def test_margin(client):
    scores = {entry["item"]: entry["score"] for entry in client.get_user_list("ada")["items"]}
    boosted = {entry["item"]: entry["score"] for entry in run_recipe(client, "margin")["items"]}
    assert boosted["p4"] == pytest.approx(1.4 * scores["p4"], rel=0.01)


def test_pin(client, monkeypatch):
    recipe, year = RECIPES["pin"], datetime.now(UTC).year
    for start_year, is_active in ((year + 1, False), (year - 1, True)):
        script = recipe.replace("2030-11", f"{start_year}-11").replace("2030-12", f"{year + 1}-12")
        monkeypatch.setitem(RECIPES, "pin", script)
        assert (get_item_ids(run_recipe(client, "pin"))[1] == "kettle") == is_active


def test_cap(client):
    counts = Counter(get_values(client, run_recipe(client, "cap"), "brand"))
    assert [counts[brand] for brand in ("Acme", "Birch", "Cedar")] == [2, 2, 2]


def test_fields(client):
    run_recipe(client, "fields")
    [entry] = client.get_user_list("ada", placement="tiles", candidate="kettle")["items"]
    assert entry["attributes"] == {"price": 35, "image": "https://img.example.com/kettle.jpg"}


def test_paging(client):
    expected_ids = get_item_ids(client.get_user_list("ada"))[4:8]
    assert len(expected_ids) == 4
    assert get_item_ids(run_recipe(client, "paging")) == expected_ids


def test_candidates(client):
    assert get_item_ids(run_recipe(client, "candidates")) == ["mug", "kettle"]


def test_arrivals(client):
    assert get_item_ids(run_recipe(client, "arrivals"))[0] == "kettle"


def test_explore(client):
    assert "explore" in [entry["source"] for entry in run_recipe(client, "explore")["items"]]


def test_email(client, broker, deployment_name):
    run_recipe(client, "email")
    config = {"bootstrap.servers": broker.address, "group.id": f"{deployment_name}-email"}
    with closing(Consumer(config | {"auto.offset.reset": "earliest"})) as consumer:
        consumer.subscribe([f"{deployment_name}.recommendations.email"])
        values = {}

        def poll_user_list():
            values.update({m.key(): m.value() for m in consumer.consume(100, 0.2)})
            return b"ada" in values

        wait_until(poll_user_list)
    items = json.loads(values[b"ada"])["items"]
    assert len(items) == 3
    assert {name for entry in items for name in entry.get("attributes", {})} == {"price"}


def test_every_recipe_has_a_test():
    assert [label for label in RECIPES if f"test_{label}" not in globals()] == []
    assert PAGE.read_text().count("```") == 2 * len(RECIPES)

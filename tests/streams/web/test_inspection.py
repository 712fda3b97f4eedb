"""The admin's routes: user state, the user table, the RDF index, the metrics and the schema."""

import pytest
from openapi_spec_validator import validate
from prometheus_client.parser import text_string_to_metric_families

from streams.formats.partitioning import get_partition
from tests.pipeline.cluster import wait_until
from tests.pipeline.offline import SMALL_CONFIG, START_TIME
from tests.streams.web.client import get_item_ids
from tests.streams.web.fixture_data import (
    DISLIKED_ITEM,
    NEWEST_ITEM,
    PURCHASED_ITEM,
    UNAVAILABLE_ITEM,
    UNSEEN_ITEMS,
)


def test_the_schema_is_valid_openapi(admin):
    validate(admin.get("/openapi.json"))


def test_user_state(admins):
    for client in admins:
        state = client.get_user_state("fan")
        assert [tuple(entry.values()) for entry in state["recent"]] == [
            (PURCHASED_ITEM, "Item 12", START_TIME, 5, True, False),
            (DISLIKED_ITEM, "Item 18", START_TIME + 1, 1, True, True),
            (NEWEST_ITEM, "Item 24", START_TIME + 2, 1, False, False),
        ]
        assert state["disliked"] == state["recent"][1:2] and state["as_of"] == START_TIME + 2
        counts = {"seen": 3, "reservoir": 3, "recent": 3, "sampled": 2}
        assert state["counts"] == counts | {"excluded": 2, "disliked": 1}
        full_state = client.get_user_state("u0")
        assert (len(full_state["reservoir"]), len(full_state["recent"])) == (
            SMALL_CONFIG.reservoir,
            SMALL_CONFIG.recent,
        )
        for route in ("", "/neighbours", "/profile"):
            assert client.send_get(f"/v1/users/nobody{route}").status == 404


def test_pages_contain_every_user_once(cluster, admins):
    published, listed_users = cluster.read_settled_lists()[0], []
    for partition in range(4):
        after = {}
        while after is not None:
            page = admins[len(listed_users) % 2].get("/v1/users", partition=partition, n=7, **after)
            assert all(get_partition(row["user"], 4) == partition for row in page["users"])
            listed_users += [row["user"] for row in page["users"] if not row["merged_into"]]
            after = page["next"] and {"after": page["next"]}
    assert sorted(listed_users) == sorted(published)


def test_profile_and_neighbors(admin):
    categories = admin.get("/v1/users/fan/profile")["topics"]
    assert [category["path"] for category in categories] == [["Aisle 0", "Shelf 0"], ["Aisle 0"]]
    assert sum(category["share"] for category in categories) == pytest.approx(1, abs=1e-3)
    result = admin.get("/v1/users/u6/neighbours")
    distances = [neighbor["distance"] for neighbor in result["neighbours"]]
    assert distances == sorted(distances) and "u6" not in [n["user"] for n in result["neighbours"]]
    assert 0 < len(distances) <= result["examined"] < result["users"]


def test_items_by_id_title_and_category(admin):
    assert get_item_ids(admin.get("/v1/items", q="ITEM 12", n=3)) == ["i12", "i120", "i121"]
    assert get_item_ids(admin.get("/v1/items", q="item 12", category="Aisle 1")) == ["i121", "i123"]
    assert get_item_ids(admin.get("/v1/items", q="i1")) == ["i1"]
    assert get_item_ids(admin.get("/v1/items", category="Aisle 0 > Rare")) == sorted(UNSEEN_ITEMS)
    assert admin.get(f"/v1/items/{UNAVAILABLE_ITEM}")["available"] is False
    uncataloged = admin.get("/v1/items/i1")
    assert uncataloged["available"] and uncataloged["users"] and not uncataloged["listed"]
    children = admin.get("/v1/categories", category="Aisle 0")["children"]
    assert children == ["Rare", "Shelf 0", "Shelf 2", "Shelf 4"]
    assert admin.send_get("/v1/items/nothing").status == 404
    assert admin.send_get("/v1/categories", category="Nowhere").status == 404


def scrape_metrics(client):
    families = text_string_to_metric_families(client.get("/metrics").decode())
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_metrics_count_events_rejects_users_and_requests(cluster, admins):
    def sum_metric(*key):
        return sum(scrape_metrics(client).get(key, 0) for client in admins)

    keys = [
        ("forebay_events_total",),
        ("forebay_event_to_list_seconds_count",),
        ("forebay_rejects_total", "not_json"),
        ("forebay_model_users",),
        ("forebay_http_requests_total", "/v1/rdf", "200"),
    ]
    cluster.wait_until_settled()
    before = [sum_metric(*key) for key in keys]
    cluster.send([*({"user": "counted", "item": f"i{n}", "time": 1} for n in range(3)), b"{"])
    cluster.wait_until_settled()
    admins[0].get("/v1/rdf")
    assert [sum_metric(*key) - old for key, old in zip(keys, before, strict=True)] == [
        3,
        3,
        1,
        2,
        1,
    ]
    metrics = scrape_metrics(admins[0])
    assert 0 < metrics["forebay_sampled_ratio",] < 1 and metrics["forebay_model_bytes",] > 0
    assert metrics["forebay_model_staleness_seconds",] == 0
    wait_until(lambda: scrape_metrics(admins[0])["forebay_lag_records",] == 0)


def test_status_shows_both_workers_and_a_timeline(admin):
    status = admin.get("/v1/status")
    assert sorted(p for worker in status["workers"] for p in worker["partitions"]) == [0, 1, 2, 3]
    wait_until(lambda: any(point["events"] for point in admin.get("/v1/status")["timeline"]))

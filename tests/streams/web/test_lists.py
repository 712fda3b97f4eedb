"""Tests shared by every kind of list, then tests of individual kinds."""

from functools import partial

import pytest

from models.config import ENGINES
from tests.streams.web.client import get_item_ids, quote_id
from tests.streams.web.fixture_data import (
    DISLIKED_ITEM,
    NEWEST_ITEM,
    PURCHASED_ITEM,
    SPECIAL_IDS,
    UNAVAILABLE_ITEM,
    UNSEEN_ITEMS,
)

LIST_REQUESTS = {
    "user": ("/v1/users/fan/recommendations", {}),
    "similar": ("/v1/items/i0/similar", {"user": "fan"}),
    "session": ("/v1/recommendations", {"item": ["i30", "i0"], "user": "fan"}),
    "basket": ("/v1/recommendations", {"item": ["i30", "i0"], "user": "fan", "basket": "true"}),
    "unknown item": ("/v1/items/nothing/similar", {"user": "fan"}),
    "empty session": ("/v1/recommendations", {"user": "fan"}),
    "unknown user": ("/v1/users/nobody/recommendations", {}),
}


@pytest.fixture(params=LIST_REQUESTS)
def kind(request):
    return request.param


@pytest.fixture
def get_list(kind, storefront):
    path, query = LIST_REQUESTS[kind]
    return partial(storefront.get, path, **query)


def get_leaf_categories(items):
    return {int(item[1:]) % 6 for item in items}


@pytest.mark.parametrize("engine", [name for name in ENGINES if name != "recently_viewed"])
def test_only_excluded_items_are_omitted(get_list, kind, engine):
    excluded = {UNAVAILABLE_ITEM, "i36", "i7"}
    if kind != "unknown user":
        excluded |= {PURCHASED_ITEM, DISLIKED_ITEM, NEWEST_ITEM}
    excluded |= {"similar": {"i0"}, "session": {"i0", "i30"}, "basket": {"i0", "i30"}}.get(
        kind, set()
    )
    item_ids = get_item_ids(get_list(n=1000, engine=engine, exclude=["i36", "i7", "no such item"]))
    assert len(item_ids) == len(set(item_ids))
    assert {f"i{n}" for n in range(125)} - set(item_ids) == excluded


def test_sizes_and_order(get_list):
    top_ten = get_list()["items"]
    assert len(top_ten) == 10 and get_list(n=3)["items"] == top_ten[:3]
    assert [entry["score"] for entry in top_ten] == sorted(
        (e["score"] for e in top_ten), reverse=True
    )


def test_a_list_stays_full_under_narrow_filters(get_list):
    assert get_item_ids(get_list(category="Aisle 0 > Rare", exclude=UNSEEN_ITEMS[:2])) == sorted(
        UNSEEN_ITEMS[2:]
    )
    filtered = get_item_ids(get_list(category="Aisle 1"))
    assert len(filtered) == 10 and get_leaf_categories(filtered) <= {1, 3, 5}
    assert get_list(category="Aisle")["items"] == []


def test_diversity_keeps_the_top_item_and_the_exclusions(get_list, kind):
    baseline, diversified = (
        get_item_ids(get_list(category="Aisle 0", diversity=share)) for share in (0, 1)
    )
    assert diversified != baseline and diversified[0] == baseline[0] and len(diversified) == 10
    assert UNAVAILABLE_ITEM not in diversified and (
        kind == "unknown user" or PURCHASED_ITEM not in diversified
    )


@pytest.mark.parametrize("kind", ["unknown user", "unknown item", "empty session"])
def test_a_list_without_known_interactions_has_the_source_popular(get_list):
    response = get_list()
    assert {entry["source"] for entry in response["items"]} == {"popular"}
    assert response.get("as_of") is None


def test_both_workers_serve_every_published_list_with_titles(cluster, storefronts):
    published, similar = cluster.read_settled_lists()
    assert (
        all(report.partitions for report in cluster.wait_until_settled().workers)
        and len(published) > 100
    )
    for index, (user, message) in enumerate(sorted(published.items())):
        response = storefronts[index % 2].get_user_list(user)
        for entry in response["items"]:
            title, _ = entry.pop("title"), entry.pop("because_title")
            assert entry.pop("attributes") == {}
            if entry["item"] == "i7":
                assert title == "Item 7"
        assert response == message | {"placement": "default"}
    for index, (item, message) in enumerate(similar.items()):
        response = storefronts[index % 2].get(f"/v1/items/{quote_id(item)}/similar")
        assert [{"item": e["item"], "score": e["score"]} for e in response["items"]] == message[
            "items"
        ]


@pytest.mark.parametrize("special_id", SPECIAL_IDS, ids=range(len(SPECIAL_IDS)))
def test_special_ids_work_at_either_worker(admins, special_id):
    for client in admins:
        assert client.get_user_state(special_id)["recent"][-1]["item"] == special_id
        assert (
            client.get_user_list(special_id)["user"] == special_id
            and client.get_user_list(special_id)["as_of"]
        )
        assert (
            client.get(f"/v1/items/{quote_id(special_id)}/similar")["title"] == f"Odd {special_id}"
        )
        assert special_id not in get_item_ids(
            client.get("/v1/recommendations", user=special_id, n=1000)
        )
        assert special_id not in get_item_ids(
            client.get_user_list("nobody", exclude=special_id, n=1000)
        )


def test_a_slash_that_a_proxy_decoded_still_works(admins):
    for client in admins:
        assert client.get("/v1/users/a/b/recommendations") == client.get_user_list("a/b")


def test_a_session_follows_its_newest_item_and_a_basket_has_no_order(storefront):
    get_session_list = partial(storefront.get, "/v1/recommendations", engine="ibcf")
    assert get_session_list(item=["i7", "i8"])["items"][0]["because"] == "i8"
    assert get_session_list(item=["i8", "i7"])["items"][0]["because"] == "i7"
    assert get_session_list(item=["i7", "i8", "unheard of", "i7"]) == get_session_list(
        item=["i8", "i7"]
    )
    assert get_session_list(item=["i7", "i8"], basket="true") == get_session_list(
        item=["i8", "i7"], basket="true"
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_the_user_parameter_only_excludes_and_discloses_nothing(storefront, engine):
    get_session_list = partial(storefront.get, "/v1/recommendations", item="i0", engine=engine)
    excluded = [PURCHASED_ITEM, DISLIKED_ITEM, NEWEST_ITEM]
    assert get_session_list(user="fan") == get_session_list(exclude=excluded) | {"user": "fan"}


def test_an_empty_deployment_returns_empty_lists(tokenless_client):
    for path, query in LIST_REQUESTS.values():
        assert tokenless_client.get(path, **query)["items"] == []
    rejected = tokenless_client.send_get("/v1/users/fan/recommendations", engine="tpr")
    assert (rejected.status, rejected.body["parameter"]) == (400, "engine")
    assert "categories" in rejected.body["error"]

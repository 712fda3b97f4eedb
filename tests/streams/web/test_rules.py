"""Business rules, end to end from an event or a catalog message to the lists."""

import time
from itertools import pairwise

from streams.formats.partitioning import get_partition
from tests.pipeline.cluster import wait_until
from tests.streams.web.client import get_item_ids

CATEGORIES = [["Aisle 1", "Shelf 1"]]


def post_and_settle(cluster, client, *events):
    assert client.post_events(list(events)).status == 202
    cluster.wait_until_settled()


def test_an_unavailable_item_is_removed_from_every_list_until_it_is_available(cluster, storefronts):
    def find_lists_with_item(outputs):
        return [
            {key for key, value in lists.items() if "i7" in get_item_ids(value)}
            for lists in outputs
        ]

    def check_responses_for_item():
        paths = (f"/v1/users/{user}/recommendations", f"/v1/items/{item}/similar")
        targets = (*paths, "/v1/recommendations?item=i13&n=999", "/v1/recommendations?n=999")
        return [
            "i7" in get_item_ids(client.get(path)) for client in storefronts for path in targets
        ]

    before = cluster.read_settled_lists()
    user, item = (
        min(key for key in keys if key.isalnum()) for keys in find_lists_with_item(before)
    )
    assert all(check_responses_for_item())
    entry = {"item": "i7", "title": "Item 7", "categories": CATEGORIES}
    try:
        cluster.send_items([entry | {"available": False}])
        # Responses reflect the message as soon as the worker has consumed it.
        wait_until(lambda: not any(check_responses_for_item()))
        after = cluster.read_settled_lists()
        assert find_lists_with_item(after) == [set(), set()]
        assert all(len(value["items"]) == 10 for lists in after for value in lists.values())
    finally:
        cluster.send_items([entry])
    assert cluster.read_settled_lists() == before and all(check_responses_for_item())


def test_each_type_has_its_weight_and_exclusion_rule(cluster, storefront, admin):
    event_types = [None, "view", "cart", "purchase", "refill", "peek", "hover", "view"]
    items = [f"i{40 + index}" for index in range(len(event_types))]
    events = [
        {"user": "types", "item": i, "type": k} for i, k in zip(items, event_types, strict=True)
    ]
    post_and_settle(cluster, storefront, *events)
    weights = [entry["weight"] for entry in admin.get_user_state("types")["reservoir"]]
    assert weights == [1, 1, 3, 5, 4, 1, 1, 1]
    for body in (
        storefront.get_user_list("types", n=1000),
        storefront.get("/v1/items/i7/similar", user="types", n=1000),
        storefront.get("/v1/recommendations", item="i7", user="types", n=1000),
    ):
        is_recommended = [item in get_item_ids(body) for item in items]
        assert is_recommended == [False, True, False, False, True, False, True, False]


def test_a_purchase_outweighs_a_view_and_a_dislike_retracts_its_pairs(cluster, storefront):
    def get_neighbors():
        similar = storefront.get("/v1/items/tea/similar", engine="cosine")["items"]
        return [entry["item"] for entry in similar if entry["source"] == "cosine"]

    def get_explanation(user):
        return storefront.get_user_list(user, engine="ibcf")["items"][0]["because"]

    interactions = [
        ("taster", "tea", "view"), ("taster", "pot", "view"),
        ("viewer", "i8", "view"), ("viewer", "i9", "view"),
        ("buyer", "i8", "purchase"), ("buyer", "i9", "view"),
    ]  # fmt: skip
    post_and_settle(
        cluster,
        storefront,
        *({"user": u, "item": i, "type": k, "time": 9} for u, i, k in interactions),
    )
    assert (get_explanation("viewer"), get_explanation("buyer")) == ("i9", "i8")
    assert get_neighbors() == ["pot"]
    post_and_settle(
        cluster, storefront, {"user": "taster", "item": "pot", "type": "dislike", "time": 10}
    )
    assert get_neighbors() == []


def test_popularity_decays_by_event_time(cluster, admin):
    cluster.send_items({"item": item, "categories": [["Fashion"]]} for item in ("flares", "scarf"))
    now, day = time.time(), 86_400
    scarves = [{"user": f"now{n}", "item": "scarf", "time": now} for n in range(3)]
    flares = [{"user": f"then{n}", "item": "flares", "time": now - 14 * day} for n in range(12)]
    post_and_settle(cluster, admin, *scarves, *flares)
    assert get_item_ids(admin.get_user_list("nobody", category="Fashion")) == ["scarf", "flares"]


def test_a_merged_id_gets_its_users_list_and_never_their_id(cluster, admin, storefronts):
    # The alias chain spans every partition, so a request is forwarded in both directions.
    user_ids = {get_partition(f"secret{n}", 4): f"secret{n}" for n in range(40)}
    chain = ["visitor", *(user_ids[index] for index in (0, 1, 2, 3))]
    post_and_settle(cluster, admin, {"user": chain[-1], "item": "i9", "time": 5})
    for source, user in pairwise(chain):
        post_and_settle(cluster, admin, {"user": user, "type": "merge", "from": source})
    for client in storefronts:
        response = client.get_user_list("visitor")
        assert (
            response == client.get_user_list(chain[-1]) | {"user": "visitor"}
            and response["as_of"] == 5
        )
        assert "i9" not in get_item_ids(client.get("/v1/items/i15/similar", user="visitor", n=1000))
    not_found = admin.send_get("/v1/users/visitor")
    assert (not_found.status, not_found.body["merged_into"]) == (404, chain[1])

    post_and_settle(cluster, admin, {"user": chain[-1], "type": "forget", "time": time.time()})
    assert admin.send_get(f"/v1/users/{chain[-1]}").status == 404
    assert storefronts[0].get_user_list("visitor")["as_of"] is None

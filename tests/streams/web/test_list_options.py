"""Placements and rules in a request. Each runs on both workers, so one of them forwards it."""

import json
import uuid
from functools import partial
from urllib.parse import urlencode

import pytest

from tests.streams.web.client import get_item_ids
from tests.streams.web.merchandising_data import ATTRIBUTES

pytestmark = pytest.mark.usefixtures("pantry")
LIST_PATHS = (
    "/v1/users/u1/recommendations?",
    "/v1/items/i1/similar?user=u1&",
    "/v1/recommendations?user=u1&item=i1&",
)


@pytest.fixture(params=LIST_PATHS)
def send_get(request, storefronts):
    def send_to_both_workers(**query):
        target = request.param + urlencode(query, doseq=True)
        first, second = (client.send_get(target) for client in storefronts)
        assert first[::2] == second[::2]
        return first

    return send_to_both_workers


@pytest.fixture
def get_ids(send_get):
    return lambda **query: get_item_ids(send_get(**query).body)


def test_a_reply_has_only_the_attributes_that_its_placement_lists(send_get):
    body = send_get(placement="pantry").body
    assert body["placement"] == "pantry"
    assert {entry["item"]: entry["attributes"] for entry in body["items"]} == {
        item: {"cost": attributes["cost"]} for item, attributes in ATTRIBUTES.items()
    } | {"jar0": {"cost": 10, "organic": False}}
    body = send_get(filter="markup > 0").body
    assert body["placement"] == "default"
    assert [entry["attributes"] for entry in body["items"]] == [{}] * 10


def test_filters_are_combined_and_parameters_are_bound(get_ids):
    query = {"placement": "pantry-depot", "param.depot": "d1", "param.limit": 0.5}
    assert sorted(get_ids(**query)) == ["jar1", "jar3", "jar5"]
    query |= {"filter": "cost > :low", "param.low": 11, "param.unused": "é & ="}
    assert sorted(get_ids(**query)) == ["jar3", "jar5"]


def test_a_boost_changes_the_order(get_ids):
    for item in ("jar2", "jar9"):
        boost = f"CASE WHEN cost = {ATTRIBUTES[item]['cost']} THEN 1000 ELSE 1 END"
        assert get_ids(placement="pantry", boost=boost)[0] == item


def test_pages_partition_the_list(get_ids):
    pages = [get_ids(placement="pantry", n=5, offset=offset) for offset in (0, 5, 10, 15)]
    assert [len(page) for page in pages] == [5, 5, 2, 0]
    assert [item for page in pages for item in page] == get_ids(placement="pantry")


def test_several_categories_are_a_union(get_ids):
    item_ids = get_ids(category=["Pantry > Row 0", "", "Pantry > Row 2"])
    assert set(item_ids) == {f"jar{n}" for n in range(12) if n % 3 != 1}


def test_the_most_candidates_and_exclusions_fit_in_a_url(get_ids):
    unknown_ids = [str(uuid.uuid4()) for _ in range(998)]
    candidates, excluded = [*unknown_ids[:498], "jar1", "jar2"], unknown_ids[498:]
    item_ids = get_ids(candidate=candidates, exclude=excluded)
    assert sorted(item_ids[:2]) == ["jar1", "jar2"] and item_ids[2:] == unknown_ids[:498]


def test_recently_viewed_has_the_users_own_items_and_no_fallback(storefronts):
    for client in storefronts:
        assert get_item_ids(client.get_user_list("cook3", engine="recently_viewed")) == ["jar3"]
        assert client.get_user_list("nobody", engine="recently_viewed")["items"] == []


def test_context_item_is_the_seed_or_the_newest_item(storefront):
    get_list = partial(storefront.get, filter="cost = context_item.cost + 1")
    assert get_item_ids(get_list("/v1/items/jar4/similar")) == ["jar5"]
    assert get_item_ids(get_list("/v1/recommendations", item=["jar4", "jar7"])) == ["jar8"]


def test_an_invalid_rule_names_its_parameter_token_and_position(send_get):
    depot = {"placement": "pantry-depot", "param.depot": "d1"}
    for query, parameter, token, position in (
        ({"filter": "cost > 1 AND markups > 1"}, "filter", "markups", 14),
        ({"filter": "cost > 'low'"}, "filter", "low", 1),
        ({"boost": "cost + )"}, "boost", ")", 8),
        ({"filter": "cost > :low"}, "param.low", ":low", 8),
        (depot, "param.limit", ":limit", 45),
        (depot | {"param.limit": "many"}, "param.limit", "many", 45),
        ({"placement": "pantr"}, "placement", "pantr", None),
        ({"offset": 995}, "offset", "offset", None),
    ):
        status, _, body = send_get(**query)
        assert (status, body["parameter"], body.get("position")) == (400, parameter, position), body
        assert token in body["error"]
        assert "markup" not in body["error"].replace("markups", "")
        assert "pantry" not in body["error"].replace("pantry-depot", "")


def test_the_admin_is_told_a_similar_attribute_name(admin):
    assert "'markup'" in admin.send_get("/v1/recommendations", filter="markups > 1").body["error"]


def send_preview(client, name, **body):
    return client.send_request("POST", f"/v1/placements/{name}/preview", json.dumps(body))


@pytest.mark.parametrize("subject", [{"user": "u1"}, {"item": "i1", "user": "u1"}, {}], ids=str)
def test_a_preview_explains_a_draft_and_saves_nothing(admins, subject):
    draft = {
        "category": ["Pantry"],
        "filter": "cost < :high",
        "boost": "2",
        "pins": [{"item": "jar2", "position": 1}],
    }
    path = "/v1/users/u1/recommendations" if subject else "/v1/recommendations"
    path = "/v1/items/i1/similar?user=u1&" if "item" in subject else path + "?"
    for admin in admins:
        status, _, body = send_preview(
            admin, "pantry", placement=draft, params={"high": 13}, **subject
        )
        assert status == 200, body
        assert body["current"] == admin.get(path + "placement=pantry")["items"]
        rules = {e["item"]: {effect["rule"] for effect in e["rules"]} for e in body["draft"]}
        assert sorted(rules) == ["jar0", "jar1", "jar2"] and body["draft"][0]["item"] == "jar2"
        assert "pin" in rules["jar2"] and "boost" in rules["jar0"]
        assert body["removed"] and all(entry["rules"] for entry in body["removed"])
        assert len(body["current"]) == 12


def test_a_preview_needs_no_usable_stored_placement(admin):
    new = send_preview(admin, "unsaved", placement={"n": 2}).body
    assert (new["current"], new["current_error"], len(new["draft"])) == ([], None, 2)
    failing = send_preview(admin, "pantry-depot", placement={"n": 2}).body
    assert failing["current"] == [] and "param.depot" in failing["current_error"]
    stored = send_preview(admin, "pantry").body
    assert [e["item"] for e in stored["draft"]] == [e["item"] for e in stored["current"]]


def test_an_invalid_preview_names_its_cause(admin, storefront):
    for body, parameter in (
        ({"placement": {"filter": "markups > 1"}}, "filter"),
        ({"placement": {"filtre": "cost > 1"}}, "body"),
        ({"placement": {}, "user": "a\n"}, "user"),
        ({}, "placement"),
    ):
        response = send_preview(admin, "unsaved", **body)
        assert (response.status, response.body["parameter"]) == (400, parameter)
    assert send_preview(storefront, "pantry").status == 403

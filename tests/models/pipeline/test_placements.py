"""Stored placements, re-ranking, exploration, the history-based engines, and explanations."""

from collections import Counter
from datetime import UTC, datetime

import msgspec
import numpy as np
import pytest

from models.catalog.item import Item
from models.interactions.flags import DISLIKED, EXCLUDED
from models.interactions.user_interactions import UserInteractions
from models.placement import Pin, Placement, RuleError
from models.query import EXPLORE, Query
from models.ranking.explanation import RuleEffect
from models.rules import placement_registry
from tests.models.engine_fixture import NOW, EngineFixture, generate_catalog, generate_events


@pytest.fixture
def fixture():
    """Item p0 is the most popular, and p7 the least. Items p8 and p9 have no events."""
    fixture = EngineFixture()
    fixture.engine.set_items(
        {
            f"p{index}": Item(
                categories=(("Even" if index % 2 == 0 else "Odd",),),
                attributes={"price": index, "brand": "ab"[index % 2]},
                added_time=NOW + 1000.0 * index,
            )
            for index in range(10)
        }
    )
    events = [(f"u{user}", f"p{item}") for item in range(8) for user in range(9 - item)]
    return fixture.add_events(events).refresh_fully()


def rank_ids(fixture, history=(), engine="popular", **options):
    events = fixture.make_interactions([("", item, 1, 1.0, flags) for item, flags in history])
    query = Query(UserInteractions.from_user("user", events), engine, **options)
    return " ".join(fixture.rank(query).get_item_ids(0, query, fixture.vocabulary))


def to_datetime(timestamp):
    return datetime.fromtimestamp(timestamp, UTC)


def test_only_the_filter_of_the_default_applies_to_other_placements(fixture):
    default = Placement(n=2, filter="price != 1", boost="CASE WHEN price = 5 THEN 99 END")
    fixture.engine.set_placements({"default": default, "home": Placement(n=3, filter="price > 0")})
    assert rank_ids(fixture) == "p5 p0"
    assert rank_ids(fixture, boost="1") == "p0 p2"
    assert rank_ids(fixture, placement="home") == "p2 p3 p4"
    assert rank_ids(fixture, placement="home", filter="price != 3", list_size=2) == "p2 p4"
    assert rank_ids(fixture, placement=Placement(n=2)) == "p0 p2"
    assert rank_ids(fixture, placement=Placement(n=2), draft_name="default") == "p0 p1"


def test_stored_rule_on_a_missing_attribute_reads_null(fixture):
    placement = Placement(n=2, filter="color IS NULL", boost="margin", max_per={"color": 1})
    fixture.engine.set_placements({"home": placement})
    assert rank_ids(fixture, placement="home") == "p0 p1"


@pytest.mark.parametrize(
    ("options", "parameter", "message"),
    [
        ({"placement": "absent"}, "placement", "unknown placement 'absent'"),
        ({"filter": "color = 'red'"}, "filter", "color"),
        ({"boost": "brand"}, "boost", "position 1"),
        ({"filter": "price < :max"}, "param.max", "max"),
        ({"offset": 991}, "offset", "from 0 to 1000 minus n"),
        ({"offset": -1}, "offset", "not -1"),
        ({"candidate_ids": ["p0"] * 501}, "candidate", "limit is 500"),
        ({"categories": ["Odd"] * 101}, "category", "limit is 100"),
    ],
)
def test_invalid_query_names_its_parameter(fixture, options, parameter, message):
    with pytest.raises(RuleError, match=message) as error:
        rank_ids(fixture, **options)
    assert error.value.parameter == parameter


@pytest.mark.parametrize(
    ("name", "placement", "parameter"),
    [
        ("home", Placement(filter="price <"), "filter"),
        ("home", Placement(boost="margin"), "boost"),
        ("home", Placement(max_per={"color": 1}), "max_per"),
        ("home", Placement(fields=("color",)), "fields"),
        ("home", Placement(filter="price < :max", publish=True), "filter"),
        ("default", Placement(boost=":factor"), "boost"),
    ],
)
def test_invalid_placement_names_its_field(fixture, name, placement, parameter):
    valid = Placement(filter="price < :max", max_per={"Brand": 1, "category": 1}, fields=("Price",))
    fixture.engine.validate_placement("home", valid)
    with pytest.raises(RuleError) as error:
        fixture.engine.validate_placement(name, placement)
    assert error.value.parameter == parameter


def test_syntax_error_changes_no_placement(fixture):
    with pytest.raises(RuleError):
        fixture.engine.set_placements({"valid": Placement(), "home": Placement(filter="price <")})
    assert not fixture.engine.placements


def test_pin_must_start_before_it_ends():
    pin = {"item": "p0", "start": "2027-02-02T00:00:00Z", "end": "2027-02-01T00:00:00Z"}
    with pytest.raises(msgspec.ValidationError, match="start before its end"):
        msgspec.convert({"pins": [pin]}, Placement)


def test_list_and_version_change_at_the_dates_of_a_pin(fixture, monkeypatch):
    pin, engine = Pin("p9", 2, to_datetime(NOW), to_datetime(NOW + 10)), fixture.engine
    monkeypatch.setattr(placement_registry, "time", lambda: NOW - 5)
    versions, lists = [], []
    for now in (NOW - 2, NOW - 1, NOW, NOW + 9, NOW + 10):
        monkeypatch.setattr(placement_registry, "time", lambda now=now: now)
        engine.set_placements({"default": Placement(n=2, pins=(pin,))})
        versions.append(engine.version)
        lists.append(rank_ids(fixture, now=now))
    assert lists == ["p0 p1", "p0 p1", "p0 p9", "p0 p9", "p0 p1"]
    assert np.diff(versions).tolist() == [0, 1, 0, 1]


def test_failing_mask_covers_withdrawals_and_both_filters(fixture):
    engine, items = fixture.engine, fixture.vocabulary.get_indices(["p0", "p1", "p2", "p3"])
    engine.set_placements(
        {
            "default": Placement(filter="price != 0"),
            "home": Placement(filter="price != 1"),
            "context": Placement(filter="brand = context_item.brand"),
        }
    )
    engine.set_items({"p2": Item(available=False)})
    assert engine.get_failing_mask("home", items).tolist() == [True, True, True, False]
    assert engine.get_failing_mask("context", items).all()


def test_boost_with_the_context_item_reorders_fallback_items(fixture):
    boost = "CASE WHEN brand = context_item.brand THEN 100 END"
    assert rank_ids(fixture, [("p1", 0)], boost=boost, list_size=4) == "p3 p5 p7 p0"


def test_boost_orders_items_without_events(fixture):
    assert rank_ids(fixture, filter="price > 7") == "p8 p9"
    assert rank_ids(fixture, filter="price > 7", boost="price") == "p9 p8"


@pytest.mark.parametrize("engine", ["popular", "blend", "recently_viewed"])
def test_candidates_without_evidence_come_last_in_the_given_order(fixture, engine):
    candidate_ids = ["p9", "z", "p6", "p8", "a\0", "p2", "z", "p9"]
    assert rank_ids(fixture, engine=engine, candidate_ids=candidate_ids) == "p2 p6 p9 z p8 a\0"


def test_candidates_satisfy_rules_but_include_bought_items(fixture):
    def rerank(history=(), **options):
        return rank_ids(fixture, history, candidate_ids=["z", "p9", "p8", "p3", "p2"], **options)

    assert rerank([("p2", EXCLUDED), ("p3", DISLIKED), ("p8", DISLIKED)]) == "p2 z p9"
    assert rerank(filter="brand = 'b'") == rerank(categories=["Odd"]) == "p3 p9"
    assert rerank(filter="price IS NULL OR price = 2") == "p2 z"
    assert rerank(filter="item != 'z'", excluded_ids=["p9", "p2"]) == "p3 p8"
    assert rerank(excluded_ids=["z"], offset=1, list_size=2) == "p3 p9"
    assert rerank(placement=Placement(max_per={"brand": 1})) == "p2 p3 z"
    assert rerank(placement=Placement(pins=(Pin("p0"), Pin("p8")))) == "p8 p2 p3 z p9"
    fixture.engine.set_items({"p9": Item(available=False), "p2": Item(available=False)})
    assert rerank() == "p3 z p8"


def test_recently_viewed_is_newest_first_and_never_padded(fixture):
    history = [("p4", EXCLUDED), ("p5", 0), ("p1", DISLIKED), ("p6", 0), ("p2", 0)]
    fixture.engine.set_items({"p5": Item(available=False)})
    placement = Placement(explore=0.5)
    assert rank_ids(fixture, history, "recently_viewed", placement=placement) == "p2 p6 p4"
    assert rank_ids(fixture, history, "recently_viewed", filter="price > 2") == "p6 p4"
    assert rank_ids(fixture, [], "recently_viewed") == ""


def test_new_arrivals_favor_the_users_categories_and_follow_the_catalog(fixture):
    assert rank_ids(fixture, [], "new_arrivals", list_size=5) == "p9 p8 p7 p6 p5"
    assert rank_ids(fixture, [("p0", 0)], "new_arrivals", list_size=4) == "p9 p8 p6 p7"
    fixture.engine.set_items({"new": Item(added_time=NOW + 1e6), "p9": None})
    assert rank_ids(fixture, [], "new_arrivals", list_size=2) == "new p8"


def test_exploration_shows_every_new_item_to_users_of_its_category():
    fixture, catalog = EngineFixture(), generate_catalog(category_size=600)
    new_items = {f"new{index}": catalog[f"a{index % 2}-1"] for index in range(20)}
    for items, added_time in ((catalog, NOW), (new_items, NOW + 60)):
        fixture.engine.set_items({k: v._replace(added_time=added_time) for k, v in items.items()})
    events = generate_events(np.random.default_rng(0), 4000, user_count=1500)
    users = fixture.add_events(events).refresh_fully().get_interactions(list(fixture.events))
    lists = fixture.rank(Query(users, placement=Placement(explore=0.2)))
    is_explored = lists.sources == EXPLORE
    assert (is_explored.sum(axis=1) == 2).all()
    assert not is_explored[:, 0].any()
    assert fixture.engine.samples.item_counts[lists.items[is_explored]].max() <= 4
    counts = Counter(fixture.get_item_ids(lists.items[is_explored]))
    assert min(counts[item_id] for item_id in new_items) >= 10
    items = catalog | new_items
    is_relevant = [
        items[item_id].categories[0] in {items[e[1]].categories[0] for e in fixture.events[user]}
        for row, user in enumerate(users.user_ids)
        for item_id in fixture.get_item_ids(lists.items[row][is_explored[row]])
    ]
    assert np.mean(is_relevant) > 0.7


def test_explanation_names_the_rule_of_each_difference(fixture):
    fixture.engine.set_placements({"default": Placement(filter="price != 0")})
    boost = "CASE WHEN price = 6 THEN 50 END"
    draft = Placement(
        "popular", 4, filter="price != 1", boost=boost, max_per={"brand": 2}, pins=(Pin("p8", 2),)
    )
    query = Query(UserInteractions.empty(["user"]), placement=draft)
    lists, rules, removed = fixture.engine.explain(query, fixture.scratch)
    ids = fixture.vocabulary.ids
    assert fixture.decode_lists(lists) == fixture.decode_lists(fixture.rank(query))
    assert [(ids[item], effects) for item, effects in rules.items()] == [
        ("p6", [RuleEffect("boost", boost, 50.0)]),
        ("p8", [RuleEffect("pin", "2")]),
        ("p3", []),
        ("p5", []),
    ]
    assert [(ids[item], effects) for item, effects in removed.items()] == [
        ("p0", [RuleEffect("default_filter", "price != 0")]),
        ("p1", [RuleEffect("filter", "price != 1")]),
        ("p2", [RuleEffect("cap", "brand")]),
    ]

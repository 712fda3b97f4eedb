"""Every filter, tested with every kind of query and every engine."""

import numpy as np
import pytest

from models.catalog.item import Item
from models.config import ENGINES
from models.errors import ForebayError
from models.interactions.flags import DISLIKED, EXCLUDED
from models.interactions.user_interactions import UserInteractions
from models.query import Query
from tests.models.engine_fixture import EngineFixture, generate_catalog, generate_events

CATALOG = generate_catalog()
HISTORY = ["a0-3", "a0-1", "a0-2"]


@pytest.fixture(scope="module")
def fixture():
    fixture = EngineFixture(interned_ids=["never-seen"])
    fixture.engine.set_items(CATALOG)
    return fixture.add_events(generate_events(np.random.default_rng(0), 1500)).refresh_fully()


@pytest.fixture(params=[name for name in ENGINES if name != "recently_viewed"])
def engine(request):
    return request.param


@pytest.fixture(params=["user", "basket", "similar", "fallback"])
def rank_list(request, fixture, engine):
    """Rank one list. `exclusions` are (item, flags) pairs of weight 0, which change no score."""
    kind = request.param

    def rank_list(exclusions=(), **options):
        seed_ids = HISTORY if kind in ("user", "basket") else ["never-seen"]
        events = [("", item, 0, 0.0, flags) for item, flags in exclusions]
        events += [("", item, 1, 1.0, 0) for item in seed_ids]
        similar_to = fixture.vocabulary.intern(["a0-2"]) if kind == "similar" else None
        history = UserInteractions.from_user("", fixture.make_interactions(events))
        query = Query(history, engine, is_basket=kind == "basket", similar_to=similar_to, **options)
        lists = fixture.rank(query)
        actual = fixture.get_item_ids(lists.items[0])
        assert len(set(actual)) == len(actual)
        assert (lists.items[0, len(actual) :] == -1).all()
        assert "never-seen" not in actual
        assert kind == "fallback" or "a0-2" not in actual
        if not options.get("diversity"):
            assert (np.diff(lists.scores[0]) <= 0).all()
        return actual

    return rank_list


def test_shorter_list_is_a_prefix_of_a_longer_one(rank_list):
    assert len(rank_list()) == 10
    assert rank_list(list_size=60)[:10] == rank_list()
    assert rank_list(list_size=1) == rank_list()[:1]


def test_list_is_short_only_when_no_items_remain(rank_list):
    assert set(rank_list(list_size=1000)) | {"a0-2"} == set(CATALOG)


@pytest.mark.parametrize("flags", [EXCLUDED, DISLIKED])
def test_seen_and_disliked_items_are_excluded(rank_list, flags):
    top_ids = rank_list()
    actual = rank_list(exclusions=[(item, flags) for item in top_ids])
    assert len(actual) == 10
    assert not set(actual) & set(top_ids)


def test_excluded_ids_preserve_the_order_of_other_items(rank_list):
    top_ids = rank_list(list_size=13)
    assert rank_list(excluded_ids=[*top_ids[:3], "no such item"]) == top_ids[3:]


def test_availability_changes_need_no_refresh(rank_list, fixture):
    top_ids = rank_list(list_size=11)
    fixture.engine.set_items({top_ids[0]: CATALOG[top_ids[0]]._replace(available=False)})
    while_unavailable = rank_list()
    fixture.engine.set_items({top_ids[0]: CATALOG[top_ids[0]]})
    assert while_unavailable == top_ids[1:]
    assert rank_list() == top_ids[:10]


@pytest.mark.parametrize("category", ["Floor 1", "Floor 1 > Aisle 3", "Offers"])
def test_category_filter_returns_a_full_list_in_the_same_order(rank_list, category):
    path = tuple(category.split(" > "))
    category_ids = {
        item_id
        for item_id, item in CATALOG.items()
        if any(item_path[: len(path)] == path for item_path in item.categories)
    }
    assert (
        rank_list(categories=[category])
        == [item for item in rank_list(list_size=1000) if item in category_ids][:10]
    )


def test_unknown_category_returns_an_empty_list(rank_list):
    assert rank_list(categories=["Floor"]) == []


def test_diversity_keeps_the_top_item_and_applies_every_filter(rank_list):
    undiversified = rank_list(list_size=50, excluded_ids=["a1-0"])
    diversified = rank_list(diversity=1.0, excluded_ids=["a1-0"])
    assert diversified[0] == undiversified[0]
    assert diversified != undiversified[:10]
    assert len(set(diversified) & set(undiversified)) == 10
    assert sorted(rank_list(diversity=0.5, categories=["Offers"], list_size=30)) == sorted(
        rank_list(categories=["Offers"], list_size=30)
    )


def test_viewed_item_is_excluded_only_while_it_is_the_newest(fixture, engine):
    views = UserInteractions.from_user(
        "", fixture.make_interactions([("", item, 1, 1.0, 0) for item in HISTORY])
    )
    actual = fixture.rank_item_ids(Query(views, engine, list_size=1000))
    assert [item in actual for item in HISTORY] == [True, True, False]


def test_batch_equals_single_queries(fixture, engine):
    users = ["unknown", *fixture.events] * 3
    interactions = fixture.get_interactions(users)
    expected = [
        fixture.decode_lists(fixture.rank(Query(interactions.take([index]), engine, list_size=70)))[
            0
        ]
        for index in range(len(users))
    ]
    assert fixture.decode_lists(fixture.rank(Query(interactions, engine, list_size=70))) == expected
    assert fixture.rank(Query(UserInteractions.empty(), engine)).items.shape == (0, 10)


def test_category_without_popular_items_returns_a_full_list(engine):
    fixture = EngineFixture().add_events(
        [(f"u{index % 7}", f"hit{index % 400}") for index in range(1200)]
    )
    fixture.engine.set_items({f"rare{index:02}": Item(None, (("Rare",),)) for index in range(40)})
    lists = fixture.refresh_fully().rank(
        Query(fixture.make_session("hit1"), engine, categories=["Rare"])
    )
    assert fixture.get_item_ids(lists.items[0]) == [f"rare{index:02}" for index in range(10)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engine": "als"}, "unknown engine 'als'; use one of blend, "),
        ({"list_size": 0}, "list_size must be from 1 to 1000"),
        ({"list_size": 1001}, "list_size must be from 1 to 1000"),
        ({"diversity": float("nan")}, "diversity must be from 0 to 1"),
    ],
)
def test_invalid_query_raises_a_descriptive_error(fixture, options, message):
    with pytest.raises(ForebayError, match=message):
        fixture.rank(Query(fixture.make_session("a0-1"), **options))


@pytest.mark.parametrize("item_indices", [[], [-1], [0, 1]])
def test_similar_to_requires_one_item_per_list(fixture, item_indices):
    with pytest.raises(ValueError, match="one non-negative item index per list"):
        fixture.rank(
            Query(fixture.make_session("a0-1"), similar_to=np.array(item_indices, np.int32))
        )

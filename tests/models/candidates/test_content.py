import numpy as np
import pytest

from models.catalog.item import Item
from models.interactions.flags import DISLIKED
from models.interactions.user_interactions import UserInteractions
from models.query import SOURCES, Query
from tests.models.engine_fixture import DAY_SECONDS, NOW, EngineFixture

TITLES = {
    "plate": "Ivory candle plate",
    "gold plate": "Gold candle plate",
    "holder": "Glass candle holder",
    "wallet": "Travel card wallet",
    **{f"other {index}": f"word{index} thing{index}" for index in range(20)},
}


@pytest.fixture
def shop():
    """Every item but "plate" is well known, and "wallet" is the most popular."""
    fixture, rng = EngineFixture(), np.random.default_rng(0)
    fixture.engine.set_items({item_id: Item(title) for item_id, title in TITLES.items()})
    item_ids = [item_id for item_id in TITLES if item_id not in ("plate", "wallet")]
    events = [
        (f"u{user}", item_id)
        for user in range(200)
        for item_id in [*rng.permutation(item_ids)[:6].tolist(), "wallet"]
    ]
    return fixture.add_events(events).refresh_fully()


def rank(fixture, query):
    [row] = fixture.decode_lists(fixture.rank(query))
    return [(item, SOURCES[source], seed) for item, _, source, seed in row if item]


def rank_similar(fixture, item_id, **options):
    items = fixture.vocabulary.get_indices([item_id])
    return rank(fixture, Query(UserInteractions.empty([""]), similar_to=items, **options))


def test_an_item_without_events_gets_content_neighbors_before_popular_items(shop):
    assert rank_similar(shop, "plate")[:3] == [
        ("gold plate", "content", "plate"),
        ("holder", "content", "plate"),
        ("wallet", "popular", None),
    ]
    assert rank_similar(shop, "plate", engine="ibcf")[0] == ("wallet", "popular", None)


def test_content_outranks_a_few_events_but_not_many(shop):
    for user_count, expected in (2, "gold plate"), (40, "wallet"):
        user_ids = [f"buyer {user_count} {index}" for index in range(user_count)]
        shop.add_events([(user, item) for user in user_ids for item in ("plate", "wallet")])
        assert rank_similar(shop.refresh_fully(), "plate")[0][0] == expected


def test_a_new_item_is_in_the_similar_list_of_a_close_match_only(shop):
    similar = rank_similar(shop, "gold plate")
    assert similar[3] == ("plate", "content", "gold plate")
    assert similar[:3] + similar[4:] == rank_similar(shop, "gold plate", engine="ibcf")[:9]
    assert "plate" not in [item for item, _, _ in rank_similar(shop, "holder")]


def test_new_items_take_every_fourth_rank_and_withdrawn_ones_take_none(shop):
    copies = {f"copy {index}": Item("Gold candle plate", available=index > 0) for index in range(5)}
    shop.engine.set_items(copies)
    similar = rank_similar(shop.refresh_fully(), "gold plate")
    promoted = {index: entry[0] for index, entry in enumerate(similar) if entry[1] == "content"}
    assert promoted == {3: "copy 1", 7: "copy 2"}


def test_attributes_alone_make_items_similar(shop):
    shop.engine.set_items({item: Item(attributes={"brand": "Acme"}) for item in ("x", "other 3")})
    assert rank_similar(shop.refresh_fully(), "x")[0] == ("other 3", "content", "x")


def test_a_user_whose_newest_item_is_cold_gets_its_content_neighbors(shop):
    session = shop.make_session("other 1", "plate")
    assert ("gold plate", "content", "plate") in rank(shop, Query(session))[:2]
    assert "gold plate" not in shop.rank_item_ids(Query(session, excluded_ids=["gold plate"]))


def test_a_disliked_item_is_not_a_content_seed(shop):
    interactions = shop.make_interactions([("", "other 1"), ("", "plate", 5, 1.0, DISLIKED)])
    entries = rank(shop, Query(UserInteractions.from_user("", interactions)))
    assert "content" not in [source for _, source, _ in entries]


def test_a_basket_uses_its_coldest_item_at_any_position(shop):
    for item_ids in ("plate", "other 1"), ("other 1", "plate"):
        entries = rank(shop, Query(shop.make_session(*item_ids), is_basket=True))
        assert ("gold plate", "plate") in [(item, seed) for item, _, seed in entries]


def test_titles_do_not_change_the_list_of_a_user_of_well_known_items(shop):
    query = Query(shop.make_session("holder", "gold plate"))
    expected = shop.decode_lists(shop.rank(query))
    shop.engine.set_items(dict.fromkeys(TITLES, Item()))
    assert shop.decode_lists(shop.refresh_fully().rank(query)) == expected


@pytest.mark.parametrize(
    ("age_days", "seed_age_days", "is_promoted"), [(1, 90, True), (40, 90, False), (1, 1, False)]
)
def test_an_item_with_events_is_new_only_if_added_recently_and_after_the_seed(
    shop, age_days, seed_age_days, is_promoted
):
    entries = {
        "gold plate": Item("Gold candle plate", added_time=NOW - seed_age_days * DAY_SECONDS),
        "unsold": Item("Gold candle plate"),
        "x": Item("Large gold candle plate", added_time=NOW - age_days * DAY_SECONDS),
    }
    shop.engine.set_items(entries)
    similar = rank_similar(shop.add_events([("buyer", "x", NOW)]).refresh_fully(), "gold plate")
    promoted = [item for item, source, _ in similar if source == "content"]
    assert promoted == (["x", "unsold"] if is_promoted else ["unsold", "plate"])

import numpy as np
import pytest

from models.catalog.item import Item
from models.interactions.flags import DISLIKED
from models.interactions.user_interactions import UserInteractions
from models.query import SOURCES, Query
from tests.models.engine_fixture import DAY_SECONDS, NOW, EngineFixture


def generate_sequences(*items, user_count=5, start=NOW):
    name = "-".join(items)
    return [
        (f"{name} {start} {user}", item, start + index)
        for user in range(user_count)
        for index, item in enumerate(items)
    ]


def rank_with_explanations(fixture, history, **options):
    (actual,) = fixture.decode_lists(fixture.refresh_fully().rank(Query(history, **options)))
    return [(item, SOURCES[source], seed) for item, _, source, seed in actual if item]


def rank_items(fixture, history, **options):
    return [item for item, _, _ in rank_with_explanations(fixture, history, **options)]


def make_item(*path):
    return Item(None, (path,))


@pytest.fixture
def fixture():
    popular_events = generate_sequences("bestseller", user_count=100)
    return EngineFixture().add_events(
        generate_sequences("tent", "pegs")
        + generate_sequences("phone", "case", user_count=8)
        + popular_events
    )


def test_list_reports_source_and_explanation(fixture):
    assert rank_with_explanations(fixture, fixture.make_session("phone", "tent")) == [
        ("pegs", "ibcf", "tent"),
        ("case", "ibcf", "phone"),
        ("bestseller", "popular", None),
    ]
    assert rank_with_explanations(fixture, fixture.make_session("tent"), engine="cosine")[0] == (
        "pegs",
        "cosine",
        "tent",
    )


def test_basket_ignores_item_order(fixture):
    for session in (fixture.make_session("phone", "tent"), fixture.make_session("tent", "phone")):
        assert rank_items(fixture, session, is_basket=True) == ["case", "pegs", "bestseller"]


def test_purchase_outweighs_a_newer_view_and_a_dislike_is_not_a_seed(fixture):
    history = fixture.make_session("phone", "tent")
    history.values["weight"][0] = 5
    assert rank_items(fixture, history)[0] == "case"
    history.values["flags"][0] = DISLIKED
    assert rank_with_explanations(fixture, history)[:2] == [
        ("pegs", "ibcf", "tent"),
        ("bestseller", "popular", None),
    ]


def test_successor_outranks_predecessor():
    fixture = EngineFixture().add_events(generate_sequences("part 1", "part 2", "part 3"))
    assert rank_items(fixture, fixture.make_session("part 2")) == ["part 3", "part 1"]
    assert rank_items(fixture, fixture.make_session("part 2"), engine="cosine") == [
        "part 1",
        "part 3",
    ]


def test_item_without_events_is_recommended_and_has_similar_items(fixture):
    fixture.engine.set_items(
        {
            "tent": make_item("Outdoors", "Tents"),
            "new tent": make_item("Outdoors", "Tents"),
            "new stove": make_item("Outdoors", "Stoves"),
        }
    )
    assert rank_with_explanations(fixture, fixture.make_session("tent"))[:4] == [
        ("pegs", "ibcf", "tent"),
        ("new tent", "taxonomy", "tent"),
        ("new stove", "taxonomy", "tent"),
        ("bestseller", "popular", None),
    ]
    for new_item, expected in [
        ("new tent", ["tent", "new stove"]),
        ("new stove", ["tent", "new tent"]),
    ]:
        similar_to = fixture.vocabulary.intern([new_item])
        assert (
            rank_items(fixture, UserInteractions.empty([""]), similar_to=similar_to)[:2] == expected
        )
    assert rank_items(fixture, fixture.make_session("tent"), engine="ibcf")[:2] == [
        "pegs",
        "bestseller",
    ]


def test_lists_reflect_a_category_change(fixture):
    fixture.engine.set_items(
        {"tent": make_item("Outdoors"), "phone": make_item("Phones"), "x": make_item("Phones")}
    )
    assert ("x", "taxonomy", "phone") in rank_with_explanations(
        fixture, fixture.make_session("phone", "tent")
    )
    fixture.engine.set_items({"x": make_item("Outdoors")})
    assert ("x", "taxonomy", "tent") in rank_with_explanations(
        fixture, fixture.make_session("phone", "tent")
    )


def test_trending_item_enters_user_lists_but_not_similar_items():
    rng, start_time = np.random.default_rng(0), NOW - 90 * DAY_SECONDS
    old_events = [
        (f"u{index % 300}", f"i{rng.integers(40)}", start_time + index) for index in range(3000)
    ]
    fixture = EngineFixture().add_events(
        old_events + generate_sequences("premiere", user_count=1500)
    )
    session = fixture.make_session("i0")
    assert rank_with_explanations(fixture, session)[0] == ("premiere", "popular", None)
    assert "premiere" not in rank_items(fixture, session, engine="ibcf")
    assert "premiere" not in rank_items(
        fixture, session, similar_to=fixture.vocabulary.intern(["i1"])
    )


def test_trend_breaks_a_tie_between_neighbors():
    old_events = generate_sequences("a", "declining", user_count=9, start=NOW - 60 * DAY_SECONDS)
    fixture = EngineFixture().add_events(
        old_events + generate_sequences("a", "rising", user_count=9)
    )
    assert rank_items(fixture, fixture.make_session("a")) == ["rising", "declining"]
    assert rank_items(fixture, fixture.make_session("a"), engine="ibcf") == ["declining", "rising"]


@pytest.mark.parametrize(("time", "expected"), [(0, ["late", "early"]), (NOW, ["early", "late"])])
def test_without_times_a_late_position_counts_as_recent(time, expected):
    fixture = EngineFixture()
    for index, items in enumerate(
        [("a", "early"), ("a", "late"), ("early", "x"), ("x", "late")] * 5
    ):
        entries = fixture.make_interactions([("", item, time) for item in items])
        fixture.engine.set_samples(UserInteractions.from_user(f"u{index}", entries))
    assert rank_items(fixture, fixture.make_session("a"))[:2] == expected


@pytest.mark.parametrize(("time", "factor"), [(NOW, 4**-0.4), (0, 1.0)])
def test_items_of_one_order_are_discounted_unless_times_are_missing(fixture, time, factor):
    def compute_score(times):
        events = [
            ("", item, event_time)
            for item, event_time in zip(["tent", "x", "y", "z"], times, strict=True)
        ]
        history = UserInteractions.from_user("", fixture.make_interactions(events))
        return fixture.refresh_fully().rank(Query(history, "ibcf")).scores[0, 0]

    separate_orders_score = compute_score(NOW + np.arange(4) / 1000)
    assert compute_score([time] * 4) == pytest.approx(factor * separate_orders_score, rel=1e-3)

import numpy as np
import pytest

from models.config import PopularConfig
from models.interactions.reservoir import extract_samples
from models.interactions.sample_store import SampleStore
from models.interactions.user_interactions import UserInteractions
from models.popularity.decayed_counts import DecayedCounts
from models.query import SOURCES, Query
from tests.models.engine_fixture import DAY_SECONDS, NOW, EngineFixture, generate_events


def generate_item_events(item, user_count, time):
    return [(f"{item} user {k}", item, time) for k in range(user_count)]


def get_popular_ids(fixture):
    lists = fixture.refresh_fully().rank(Query(UserInteractions.empty(["unknown"])))
    assert SOURCES[lists.sources[0, 0]] == "popular"
    return fixture.get_item_ids(lists.items[0])


@pytest.mark.parametrize("half_life", [0.5, 2.3, 400])
def test_decayed_counts_match_the_formula_as_users_are_added_and_erased(half_life):
    rng, fixture = np.random.default_rng(0), EngineFixture()
    store = SampleStore(fixture.vocabulary)
    counts = DecayedCounts(PopularConfig(half_life), store)
    events = sorted(generate_events(rng, 400, user_count=150), key=lambda event: event[2])
    users = list({event[0]: None for event in reversed(events)})

    def assert_counts_match(changed_users):
        changes = store.set_samples(
            extract_samples(fixture.get_interactions(changed_users))
        ).entries
        if len(changes):
            counts.record_changes(changes)
        entries = extract_samples(fixture.get_interactions(fixture.events)).values
        ages = (entries["time"].max() - entries["time"]) / (half_life * DAY_SECONDS)
        sums = np.bincount(entries["item"], entries["weight"] * 0.5**ages, len(fixture.vocabulary))
        np.testing.assert_allclose(
            counts.refresh_stats().decayed_counts, sums, rtol=1e-4, atol=3e-3
        )

    for first in range(0, 400, 20):
        fixture.add_events(events[first : first + 20])
        assert_counts_match({event[0] for event in events[first : first + 20]})
    for first in range(0, len(users) - 10, 10):
        fixture.erase_users(*users[first : first + 10])
        assert_counts_match(users[first : first + 10])


def test_popularity_favors_recent_events():
    fixture = EngineFixture().add_events(
        generate_item_events("old", 100, NOW - 365 * DAY_SECONDS)
        + generate_item_events("new", 10, NOW)
    )
    assert get_popular_ids(fixture) == ["new", "old"]
    fixture.erase_users(*(f"new user {k}" for k in range(1, 10)))
    assert get_popular_ids(fixture) == ["old", "new"]


def test_enough_dated_events_outweigh_an_undated_history():
    fixture = EngineFixture().add_events(
        generate_item_events("first", 600, 0)
        + generate_item_events("second", 300, 0)
        + generate_item_events("live", 2, NOW)
    )
    assert get_popular_ids(fixture) == ["first", "second", "live"]
    assert get_popular_ids(fixture.add_events(generate_item_events("live", 40, NOW))) == [
        "live",
        "first",
        "second",
    ]


def test_times_out_of_range_are_clamped():
    fixture = EngineFixture().add_events(
        generate_item_events("past", 2, -1e12) + generate_item_events("future", 1, 1e15)
    )
    assert get_popular_ids(fixture) == ["future", "past"]

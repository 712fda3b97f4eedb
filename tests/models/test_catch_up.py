"""The model under continuous updates."""

import numpy as np
import pytest

from models.catalog.item import Item
from models.config import EngineConfig, UserStateConfig
from models.interactions.user_interactions import UserInteractions
from models.query import POPULAR, Query
from tests.models.engine_fixture import EngineFixture, generate_catalog, generate_events


def get_similar_items(fixture, item, engine="ibcf"):
    """Return the neighbors of `item`, without the popularity fallback."""
    query = Query(
        UserInteractions.empty([""]), engine, 50, similar_to=fixture.vocabulary.intern([item])
    )
    [entries] = fixture.decode_lists(fixture.rank(query))
    return {item_id for item_id, _, source, _ in entries if item_id and source != POPULAR}


def run_under_load(fixture, steps):
    for step_index, _ in enumerate(steps):
        assert step_index < 1000, "steps did not finish"
        fixture.add_events([(f"busy {step_index}", "x"), (f"busy {step_index}", "y")])
        fixture.engine.refresh(0)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("engine", ["blend", "cosine", "tpr"])
def test_catch_up_without_further_changes_equals_a_batch_build(seed, engine):
    events = generate_events(np.random.default_rng(seed), 1500)
    live, batch = EngineFixture(EngineConfig(engine)), EngineFixture(EngineConfig(engine))
    for fixture in (live, batch):
        fixture.engine.set_items(generate_catalog())
    live.add_events(events[:1400]).refresh_fully().add_events(events[1400:]).engine.refresh(0)
    list(live.engine.catch_up())
    batch.add_events(events).refresh_fully()
    actual, expected = (
        fixture.decode_lists(fixture.rank(Query(fixture.get_interactions(sorted(batch.events)))))
        for fixture in (live, batch)
    )
    assert actual == expected


@pytest.fixture
def fixture():
    """`a` and `b` have so many users that one more change triggers no row rebuild."""
    fixture = EngineFixture(user_state_config=UserStateConfig(reservoir=0, recent=2))
    return fixture.add_events([(f"{item}{index}", item) for item in "ab" for index in range(50)])


def test_catch_up_ends_under_load_and_reflects_earlier_changes(fixture):
    fixture.refresh_fully().add_events([("linker", "a"), ("linker", "b")]).engine.refresh(1.0)
    assert get_similar_items(fixture, "a") == set()
    run_under_load(fixture, fixture.engine.catch_up())
    assert get_similar_items(fixture, "a") == {"b"}


@pytest.mark.parametrize("engine", ["ibcf", "cosine"])
@pytest.mark.parametrize("is_evicted", [False, True])
def test_purge_removes_the_similarities_of_an_erased_user(fixture, engine, is_evicted):
    fixture.add_events([("linker", "a"), ("linker", "b")]).refresh_fully()
    assert get_similar_items(fixture, "a", engine) == {"b"}
    if is_evicted:
        fixture.add_events([("linker", "c"), ("linker", "d")])
    erased_items = fixture.engine.erase_samples(UserInteractions.empty(["linker"]))
    assert fixture.get_item_ids(erased_items) == (["c", "d"] if is_evicted else ["a", "b"])
    run_under_load(fixture, fixture.engine.purge_erased())
    assert get_similar_items(fixture, "a", engine) == set()


def make_catalog(count, **fields):
    return {f"i{index}": Item(**fields) for index in range(count)}


@pytest.mark.parametrize(
    ("entries", "catalog_only", "is_restricted"),
    [
        ({}, "auto", False),
        (make_catalog(3, available=False), "auto", False),
        (make_catalog(3, title="Restocked"), "auto", False),
        ({f"restocked {index}": Item() for index in range(500)}, "auto", False),
        (make_catalog(500, title="From an event file", inferred=True), "auto", False),
        (make_catalog(20), "auto", True),
        ({f"unsold {index}": Item("Title") for index in range(100)}, "auto", True),
        (make_catalog(500, title="Title"), "never", False),
        (make_catalog(3), "always", True),
    ],
)
@pytest.mark.parametrize("engine", ["blend", "cosine", "popular"])
def test_loaded_catalog_excludes_other_ids(entries, catalog_only, is_restricted, engine):
    fixture = EngineFixture(EngineConfig(engine, catalog_only=catalog_only))
    fixture.engine.set_items(entries)
    fixture.add_events([(f"u{index % 7}", f"i{index % 20}") for index in range(100)])
    fixture.add_events(
        [(f"bot{index}", item) for index in range(20) for item in ("i5", "uncataloged")]
    ).refresh_fully()
    item_ids = fixture.rank_item_ids(Query(fixture.make_session("i5"), list_size=1000))
    assert ("uncataloged" in item_ids) != is_restricted
    assert not is_restricted or set(item_ids) == entries.keys() - {"i5"}
    assert (
        fixture.engine.catalog.count_items_outside(fixture.vocabulary.intern(["uncataloged"]))
        == is_restricted
    )

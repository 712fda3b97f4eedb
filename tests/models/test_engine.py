import numpy as np
import pytest

from models.catalog.item import Item
from models.config import ENGINES, EngineConfig, IbcfConfig, UserStateConfig
from models.engine import Engine
from models.errors import ForebayError
from models.interactions.user_interactions import UserInteractions, make_interactions
from models.kernels.vocabulary import Vocabulary
from models.query import Query
from tests.models.engine_fixture import (
    DAY_SECONDS,
    NOW,
    EngineFixture,
    generate_catalog,
    generate_events,
)

SMALL_STATE_CONFIG = UserStateConfig(reservoir=6, recent=3)


def rank_all_queries(fixture, users, items):
    interactions, similar_to = fixture.get_interactions(users), fixture.vocabulary.intern(items)
    queries = [Query(interactions, engine, list_size=40) for engine in ENGINES]
    queries += [
        Query(UserInteractions.empty(items), engine, similar_to=similar_to) for engine in ENGINES
    ]
    queries += [Query(interactions, diversity=0.6), Query(interactions, categories=["Offers"])]
    return [fixture.decode_lists(fixture.rank(query)) for query in queries]


@pytest.mark.parametrize("has_times", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_settled_lists_depend_only_on_samples_and_catalog(seed, has_times):
    rng = np.random.default_rng(seed)
    config = EngineConfig(engine=ENGINES[seed], ibcf=IbcfConfig(12, 12))
    events, catalog = (
        generate_events(rng, 900, category_size=90),
        generate_catalog(category_size=95),
    )
    events = [(user, item, time * has_times, *rest) for user, item, time, *rest in events]
    catalog["a0-0"] = Item(available=False)
    users, items = sorted({event[0] for event in events}), sorted(catalog)
    batch = EngineFixture(config, SMALL_STATE_CONFIG).add_events(events)
    batch.engine.set_items(catalog)

    live = EngineFixture(config, SMALL_STATE_CONFIG, interned_ids=rng.permutation(items).tolist())
    live.engine.set_items({item: Item(None, (("Old", item[-1]),)) for item in items[::2]})
    live.engine.set_items({"dropped": Item(None, (("Offers",),))})
    # These users are erased later. One of them advances the latest event time by years.
    temporary_events = [
        (f"temporary{index % 9}", item, NOW + DAY_SECONDS * index)
        for index, item in enumerate(items[:50])
    ]
    all_events = [
        *events,
        *events[:200],
        *temporary_events,
        ("temporary0", "gone", NOW + 999 * DAY_SECONDS),
    ]
    for step, part in enumerate(np.array_split(rng.permutation(len(all_events)), 40)):
        live.add_events([all_events[index] for index in part])
        live.engine.refresh(rng.choice([0, 1.0]), exact=step % 3 == 0)
        live.rank(Query(live.get_interactions(users[:9]), ENGINES[step % 5]))
    live.erase_users(*(f"temporary{index}" for index in range(9)))
    live.engine.set_items({"dropped": None, **dict(reversed(catalog.items()))})
    while not live.engine.refresh(0, exact=True):
        pass

    assert rank_all_queries(live, users[:1], items[:1]) == rank_all_queries(
        batch.refresh_fully(), users[:1], items[:1]
    )
    assert rank_all_queries(live, users, items) == rank_all_queries(batch, users, items)
    assert live.engine.get_stats()[:5] == batch.engine.get_stats()[:5]


@pytest.mark.parametrize("engine", ["blend", "ibcf"])
def test_ten_recent_events_outweigh_a_thousand_old_ones(engine):
    rng = np.random.default_rng(0)
    fixture = EngineFixture()
    for prefix, size in (("old", 1100), ("new", 40)):
        fixture.add_events(
            [
                (f"{prefix}{index % 60}", f"{prefix}-{rng.integers(size)}")
                for index in range(8 * size)
            ]
        )
    old_events = [("me", f"old-{index}") for index in range(1000)]
    fixture.add_events(old_events + [("me", f"new-{index}") for index in range(10)]).refresh_fully()
    actual = fixture.rank_item_ids(Query(fixture.get_interactions(["me"]), engine))
    assert [item[:3] for item in actual] == ["new"] * 10


@pytest.mark.parametrize("engine", ["blend", "ibcf", "cosine", "popular"])
def test_evicted_items_stay_excluded(engine):
    fixture = EngineFixture(user_state_config=SMALL_STATE_CONFIG).add_events(
        [(f"u{index % 50}", f"i{index * 7 % 61}") for index in range(400)]
    )
    fixture.add_events([("me", f"i{index}") for index in range(50)]).refresh_fully()
    samples = fixture.engine.samples
    assert len(samples.rows.get_row(samples.user_indices["me"])) <= 9
    actual = fixture.rank_item_ids(Query(fixture.get_interactions(["me"]), engine, list_size=61))
    assert sorted(actual) == [f"i{index}" for index in range(50, 61)]


def test_item_is_unknown_after_its_last_user_is_removed():
    fixture = (
        EngineFixture().add_events([("u", "a"), ("u", "b"), ("v", "a"), ("v", "c")]).refresh_fully()
    )
    fixture.erase_users("v")
    assert fixture.engine.get_known_mask(fixture.vocabulary.intern(["a", "c", "new"])).tolist() == [
        1,
        0,
        0,
    ]
    assert fixture.rank_item_ids(Query(fixture.make_session("a"))) == ["b"]


def test_empty_engine_returns_empty_lists():
    fixture = EngineFixture()
    assert fixture.engine.refresh(0, exact=True)
    for interactions in (UserInteractions.empty(["u"]), fixture.make_session("a")):
        assert (fixture.rank(Query(interactions, diversity=0.5)).items == -1).all()


def test_tpr_without_categories_raises_an_error():
    fixture = EngineFixture().add_events([("u", "a")]).refresh_fully()
    with pytest.raises(ForebayError, match="needs item categories"):
        fixture.rank(Query(fixture.make_session("a"), "tpr"))


def test_version_changes_with_the_lists_and_is_otherwise_constant():
    rng, fixture = np.random.default_rng(0), EngineFixture(user_state_config=SMALL_STATE_CONFIG)
    users, engine = [f"u{index}" for index in range(60)], fixture.engine
    interactions = fixture.add_events(generate_events(rng, 600)).get_interactions(users)
    steps = [
        lambda: fixture.add_events(generate_events(rng, 5)),
        lambda: engine.refresh(0),
        lambda: engine.refresh(0, exact=True),
        lambda: engine.set_items({f"a0-{rng.integers(5)}": Item(available=rng.random() < 0.5)}),
    ]
    version = lists = None
    for step in rng.integers(len(steps), size=120):
        steps[step]()
        previous, lists = lists, fixture.decode_lists(fixture.rank(Query(interactions)))
        assert lists == previous or engine.version != version
        version = engine.version
    engine.refresh_fully()
    version = engine.version
    fixture.add_events(fixture.events["u1"].copy())
    assert engine.refresh(0, exact=True)
    assert engine.version == version


def test_memory_is_bounded_under_continuous_updates():
    rng, vocabulary = np.random.default_rng(0), Vocabulary()
    items = vocabulary.intern([f"i{index}" for index in range(300)])
    engine, sizes = Engine(EngineConfig(), vocabulary), []
    for step in range(900):
        users = [f"u{index}" for index in rng.choice(200, 20, replace=False)]
        values = make_interactions(rng.permutation(items)[:200], step * DAY_SECONDS)
        offsets = np.sort([0, *rng.integers(200, size=19), 200])
        engine.set_samples(UserInteractions(users, offsets, values))
        engine.refresh(0)
        sizes.append(engine.get_stats().bytes)
    assert max(sizes[600:]) <= 1.05 * max(sizes[:300])


def test_stepwise_preparation_equals_synchronous_preparation():
    events = generate_events(np.random.default_rng(0), 12000, user_count=1500)
    stepwise, synchronous = (EngineFixture().add_events(events).refresh_fully() for _ in range(2))
    query = Query(stepwise.get_interactions(["u0", "u1", "u2", "u3"] * 3), "cosine")
    assert not list(stepwise.engine.prepare_query(query._replace(engine="ibcf")))
    abandoned = stepwise.engine.prepare_query(query)
    next(abandoned)
    assert len(list(stepwise.engine.prepare_query(query))) > 1
    assert not list(stepwise.engine.prepare_query(query))
    assert stepwise.decode_lists(stepwise.rank(query)) == synchronous.decode_lists(
        synchronous.rank(query)
    )

import math
from collections import Counter

import numpy as np
import pytest

from models.catalog.item import Item
from models.content import index as index_module
from models.content.terms import extract_terms, get_description
from models.interactions.user_interactions import UserInteractions
from models.query import CONTENT, Query
from tests.models.engine_fixture import EngineFixture, generate_catalog, generate_events


def generate_items(rng, item_ids):
    """Every title has the word "shop", and many titles are equal."""
    return {
        item_id: Item(
            " ".join(["shop", *(f"w{word}" for word in rng.zipf(1.6, rng.integers(1, 4)))]),
            attributes={"brand": f"b{rng.integers(3)}", "price": 1.0},
        )
        for item_id in item_ids
    }


def rank_similar(fixture, item_ids, list_size=10):
    items = fixture.vocabulary.get_indices(item_ids)
    query = Query(UserInteractions.empty(item_ids), list_size=list_size, similar_to=items)
    return fixture.decode_lists(fixture.rank(query))


@pytest.mark.parametrize("seed", range(3))
def test_lists_do_not_depend_on_arrival_order_or_earlier_entries(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    item_ids = [*generate_catalog(), *(f"new {index}" for index in range(1500))]
    catalog, events = generate_items(rng, item_ids), generate_events(rng, 1500)
    batch = EngineFixture().add_events(events)
    batch.engine.set_items(catalog)
    batch.refresh_fully()

    monkeypatch.setattr(index_module, "_BATCH_SIZE", 200)
    monkeypatch.setattr(index_module, "_SHIFTS_PER_STEP", 20_000)
    incremental, deleted_ids = EngineFixture(), [f"deleted {index}" for index in range(300)]
    updates = [
        *generate_items(rng, rng.permutation(item_ids[::2] + deleted_ids).tolist()).items(),
        *((item_id, None) for item_id in deleted_ids + item_ids[::7]),
        *((item_id, catalog[item_id]) for item_id in rng.permutation(item_ids).tolist()),
    ]
    for start in range(0, len(updates), 50):
        incremental.engine.set_items(dict(updates[start : start + 50]))
        for _ in range(rng.integers(12)):
            incremental.engine.refresh(0.0)
        rank_similar(incremental, incremental.vocabulary.ids[-3:])
    incremental.add_events(events).refresh_fully()

    expected = rank_similar(batch, item_ids)
    assert sum(row[0][2] == CONTENT for row in expected) > 1000
    assert rank_similar(incremental, item_ids) == expected
    user_ids = sorted(batch.events)
    batch_lists, incremental_lists = (
        fixture.decode_lists(fixture.rank(Query(fixture.get_interactions(user_ids))))
        for fixture in (batch, incremental)
    )
    assert incremental_lists == batch_lists


def test_scores_are_proportional_to_the_squared_tf_idf_cosine():
    catalog = generate_items(np.random.default_rng(0), [f"i{index}" for index in range(60)])
    fixture = EngineFixture()
    fixture.engine.set_items(catalog)
    fixture.refresh_fully()
    terms = {
        item_id: set(extract_terms(get_description(item))) for item_id, item in catalog.items()
    }
    frequencies = Counter(term for item_terms in terms.values() for term in item_terms)

    def sum_squares(summed_terms):
        return sum(
            (index_module.FIELD_WEIGHTS[term[0]] * math.log(61 / max(frequencies[term], 2))) ** 2
            for term in summed_terms
        )

    ratios = [
        score
        * sum_squares(terms[seed])
        * sum_squares(terms[item])
        / sum_squares(terms[seed] & terms[item]) ** 2
        for seed, row in zip(catalog, rank_similar(fixture, list(catalog), 1), strict=True)
        for item, score, _, _ in row
    ]
    # The first item of a list may have been promoted over an equal one, by 0.1%.
    assert ratios == pytest.approx([ratios[0]] * 60, rel=0.002)


def test_the_candidates_are_limited_when_every_term_is_common():
    fixture = EngineFixture()
    titles = "red shop mug", "blue shop bowl"
    fixture.engine.set_items({f"i{index}": Item(titles[index % 2]) for index in range(6000)})
    [row] = rank_similar(fixture.refresh_fully(), ["i3000"], 1000)
    neighbors = [item for item, _, source, _ in row if source == CONTENT]
    assert 50 < len(neighbors) <= 256
    assert all(int(item[1:]) % 2 == 0 for item in neighbors)


def test_price_and_stock_changes_queue_no_work():
    fixture = EngineFixture()
    item = Item("red mug", attributes={"brand": "Acme", "price": 3, "stores": ("a",)})
    fixture.engine.set_items({"mug": item})
    index = fixture.refresh_fully().engine._content
    attributes = {"stores": (), "price": 4, "brand": "Acme", "stock_level": "low"}
    fixture.engine.set_items({"mug": item._replace(attributes=attributes, available=False)})
    assert not list(index.catch_up())
    fixture.engine.set_items({"mug": item._replace(attributes={"brand": "Other"})})
    assert list(index.catch_up())


def test_a_catalog_without_titles_allocates_no_index():
    fixture = EngineFixture()
    empty_size = fixture.engine._content.nbytes
    fixture.engine.set_items(generate_catalog())
    assert fixture.refresh_fully().engine._content.nbytes == empty_size


def test_catch_up_indexes_earlier_changes_and_ends_under_load():
    fixture = EngineFixture()
    engine = fixture.engine
    engine.set_items({"a": Item("red mug"), "b": Item("blue mug"), "c": Item("wallet")})
    for step_count, _ in enumerate(engine.catch_up()):
        assert step_count < 100
        engine.set_items({f"later {step_count}": Item(f"word{step_count}")})
    assert rank_similar(fixture, ["a"])[0][0][::2] == ("b", CONTENT)


def test_the_engine_version_increases_when_a_title_is_indexed():
    fixture = EngineFixture()
    fixture.engine.set_items({"a": Item("red mug")})
    version = fixture.engine.version
    fixture.engine._content.refresh(math.inf)
    assert fixture.engine.version > version

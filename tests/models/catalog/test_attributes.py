"""The columns, against a dictionary of entries."""

import random

import numpy as np
import pytest

from models.catalog import list_column
from models.catalog.catalog import Catalog
from models.catalog.change_log import CHANGE_LOG_CAPACITY, ChangeLog
from models.catalog.item import Item
from models.kernels.vocabulary import Vocabulary

STORES = [f"s{index}" for index in range(30)]


@pytest.fixture
def catalog():
    return Catalog(Vocabulary(1), "never")


def generate_item(rng):
    values = {
        "price": rng.choice([0, 1, 2.5, -(2**53), 1e300]),
        "adult": rng.random() < 0.5,
        "brand": rng.choice(["", "é", *STORES]),
        "stores": tuple(rng.choices(STORES, k=rng.choice([0, 1, 4]))),
    }
    attributes = {name: value for name, value in values.items() if rng.random() < 0.7}
    return Item(attributes=attributes, added_time=rng.choice([0.0, 7.5]))


def assert_columns_match(catalog, items, rng):
    store, entries = catalog.attributes, [items.get(id) for id in catalog.vocabulary.ids]
    assert [catalog.get_item(index) for index in range(len(entries))] == entries
    assert catalog.added_times.tolist() == [item.added_time if item else 0 for item in entries]
    rows = [item.attributes if item else {} for item in entries]
    assert list(store.get_types()) == sorted(set().union(*rows))
    for name in ("price", "adult"):
        np.testing.assert_array_equal(store.get_numbers(name), [r.get(name, np.nan) for r in rows])
    texts = store.get_texts("brand")
    brands = [texts[code] if code >= 0 else None for code in store.get_codes("brand")]
    assert brands == [row.get("brand") for row in rows]
    assert store.has_list("stores").tolist() == ["stores" in row for row in rows]
    for text in rng.sample(STORES, 6):
        assert (store.find_code("brand", text) >= 0) == (text in brands)
        expected = np.array([text in row.get("stores", ()) for row in rows], bool)
        for count in (1, len(rows)):
            indices = np.array(rng.choices(range(len(rows)), k=count), np.int32)
            assert store.contains("stores", text, indices).tolist() == expected[indices].tolist()
        assert store.find_items_containing("stores", text).tolist() == [*np.flatnonzero(expected)]


@pytest.mark.parametrize(("seed", "bitmap_count"), [(0, 512), (1, 512), (2, 8)])
def test_columns_and_the_change_log_track_random_updates(catalog, monkeypatch, seed, bitmap_count):
    monkeypatch.setattr(list_column, "_MAX_BITMAP_COUNT", bitmap_count)
    rng, items = random.Random(seed), {"0": Item()}
    catalog.update(items)
    for step in range(200):
        item_ids = map(str, rng.sample(range(4 + step // 5), 3))
        update = {id: generate_item(rng) if rng.random() < 0.8 else None for id in item_ids}
        version = catalog.version
        catalog.update(update)
        changed_ids = catalog.vocabulary.get_ids(catalog.get_changed_items(version))
        assert sorted(changed_ids) == sorted(id for id in update if update[id] != items.get(id))
        items |= update
        assert_columns_match(catalog, items, rng)


def test_unused_codes_and_columns_are_freed(catalog):
    for index in range(100):
        catalog.update({"a": Item(attributes={"url": str(index), "tags": (str(index),)})})
    assert [len(catalog.attributes.get_texts(name)) for name in ("url", "tags")] == [2, 2]
    catalog.update({"a": Item()})
    assert catalog.attributes.get_value_counts() == {}


def test_true_replaces_1(catalog):
    for value, expected_type in [(1, "number"), (True, "boolean"), (1, "number")]:
        catalog.update({"a": Item(attributes={"flag": value})})
        assert catalog.attributes.get_types() == {"flag": expected_type}
        assert catalog.attributes.get_value("flag", 0) is value


def test_a_transient_type_conflict_loses_no_value(catalog):
    sizes = {"a": "XL", "b": "S", "c": 42}
    catalog.update({id: Item(attributes={"size": size}) for id, size in sizes.items()})
    assert catalog.attributes.get_type("size") == "text"
    catalog.update({"a": None, "b": Item()})
    assert catalog.attributes.get_type("size") == "number"
    np.testing.assert_array_equal(catalog.attributes.get_numbers("size"), [np.nan, np.nan, 42])


def test_the_index_of_an_unknown_id_has_no_entry():
    catalog = Catalog(Vocabulary(1))
    catalog.update(dict.fromkeys("ab", Item("Mug", attributes={"price": 1})))
    assert catalog.vocabulary.capacity == 2
    assert (catalog.find_item("c"), catalog.get_title(-1)) == (None, None)
    assert catalog.attributes.get_values(-1) == {}


def test_the_change_log_reports_none_past_its_capacity():
    log = ChangeLog()
    log.append_items([5, 6])
    log.append_items([7] * (CHANGE_LOG_CAPACITY - 1))
    assert log.get_changed_items(0) is None
    assert log.get_changed_items(1).tolist() == [6, 7]
    assert log.get_changed_items(log.version).tolist() == []


def test_the_change_log_reports_none_when_the_catalog_becomes_loaded():
    catalog = Catalog(Vocabulary())
    catalog.update({str(index): Item("Mug") for index in range(99)})
    version = catalog.version
    catalog.update({"last": Item("Mug")})
    assert catalog.get_changed_items(version) is None

from random import Random

import numpy as np
import pytest

from models.catalog.catalog import Catalog
from models.catalog.item import Item
from models.expressions import filter_cache, scan
from models.expressions.expression import BoundExpression, parse_expression
from models.expressions.filter_cache import FilterCache
from models.kernels.vocabulary import Vocabulary
from tests.models.expressions.generators import PARAMETERS, generate_expression, generate_item


def bind_filter(catalog: Catalog, text: str) -> BoundExpression:
    return parse_expression(text).bind(catalog, PARAMETERS, "boolean", strict=False)


def create_catalog(item_count: int) -> Catalog:
    catalog = Catalog(Vocabulary())
    attributes = ({"price": index, "brand": f"b{index % 2}"} for index in range(item_count))
    catalog.update({f"i{i}": Item(attributes=values) for i, values in enumerate(attributes)})
    return catalog


@pytest.mark.parametrize("seed", range(3))
def test_cached_items_match_fresh_evaluation_under_random_updates(
    seed: int, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(scan, "_BLOCK_SIZE", 64)
    monkeypatch.setattr(scan, "_SAMPLE_SIZE", 16)
    random, catalog = Random(seed), Catalog(Vocabulary())
    cache = FilterCache(catalog)
    catalog.update({f"i{index}": generate_item(random) for index in range(100)})
    filter_sets = [
        [generate_expression(random, "boolean", random.randrange(3)) for _ in range(count % 4)]
        for count in range(20)
    ]
    filter_sets.append(["ARRAY_CONTAINS(stores, :store) AND price = 1", "brand != 'Bolt'"])
    for step in range(80):
        ids = [f"i{random.randrange(100 + 3 * step)}" for _ in range(random.choice((0, 1, 4, 70)))]
        catalog.update({id: generate_item(random) if random.random() < 0.8 else None for id in ids})
        if random.random() < 0.3:
            catalog.vocabulary.intern([f"no entry {step}"])
        indices = np.arange(len(catalog.vocabulary), dtype=np.int32)
        for texts in random.sample(filter_sets, 12):
            filters = [bind_filter(catalog, text) for text in texts]
            context_item, expected = random.randrange(-1, 2), np.ones(len(indices), np.bool_)
            for bound in filters:
                expected &= bound.evaluate(indices, np.full_like(indices, context_item))
            passing = cache.get_passing_items(filters, context_item)
            assert passing.mask.tolist() == expected.tolist(), texts
            assert passing.count == expected.sum()
            if random.random() < 0.7:
                assert passing.items.tolist() == indices[expected].tolist()


def test_an_update_evaluates_only_the_changed_items(monkeypatch: pytest.MonkeyPatch) -> None:
    catalog = create_catalog(200)
    cache, filters = FilterCache(catalog), [bind_filter(catalog, "price < 2")]
    assert cache.get_passing_items(filters).items.tolist() == [0, 1]
    monkeypatch.delattr(filter_cache, "scan_catalog")
    catalog.update({"i0": Item(attributes={"price": 9}), "i7": Item(attributes={"price": 1})})
    assert cache.get_passing_items(filters).items.tolist() == [1, 7]


def test_an_expired_change_log_causes_a_scan(monkeypatch: pytest.MonkeyPatch) -> None:
    catalog = create_catalog(5)
    cache, filters = FilterCache(catalog), [bind_filter(catalog, "price < 2")]
    assert cache.get_passing_items(filters).count == 2
    catalog.update({"i0": None})
    monkeypatch.setattr(catalog, "get_changed_items", lambda _: None)
    assert cache.get_passing_items(filters).items.tolist() == [1]


def test_a_change_of_type_invalidates_unchanged_items() -> None:
    catalog = create_catalog(5)
    cache, filters = FilterCache(catalog), [bind_filter(catalog, "price >= 0")]
    assert cache.get_passing_items(filters).count == 5
    catalog.update({f"i{index}": Item(attributes={"price": True}) for index in range(3)})
    assert cache.get_passing_items(filters).count == 0


def test_context_items_with_equal_values_share_an_entry() -> None:
    catalog = create_catalog(4)
    cache, filters = FilterCache(catalog), [bind_filter(catalog, "brand = context_item.brand")]
    assert cache.get_passing_items(filters, 0) is cache.get_passing_items(filters, 2)
    assert cache.get_passing_items(filters, 1).items.tolist() == [1, 3]


def test_the_least_recently_used_entries_are_evicted_at_max_bytes() -> None:
    catalog = create_catalog(1000)
    cache = FilterCache(catalog, max_bytes=50_000)
    frequent, rare = ([bind_filter(catalog, f"price {symbol} 5")] for symbol in "<=")
    frequent_items, rare_items = map(cache.get_passing_items, (frequent, rare))
    for limit in range(900, 930):
        assert cache.get_passing_items([bind_filter(catalog, f"price < {limit}")]).count == limit
        assert cache.get_passing_items(frequent) is frequent_items
        assert 0 < cache.byte_count <= 50_000
    assert cache.get_passing_items(rare) is not rare_items

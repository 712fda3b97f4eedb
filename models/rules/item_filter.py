"""The conditions on an item's catalog entry that a list's items must meet."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from models.catalog.catalog import Catalog
from models.expressions.filter_cache import FilterCache
from models.expressions.lru_cache import LruCache
from models.expressions.passing_items import PassingItems
from models.expressions.rows import substitute_context_item
from models.kernels.arrays import BoolArray, Int32Array
from models.kernels.vocabulary import Vocabulary
from models.placement import CATEGORY_CAP_KEY
from models.rules.recent_keys import RecentKeys
from models.rules.resolution import ExpressionRule

type CapValue = tuple[str, Any]
"""A key of `Placement.max_per`, and a value, list element or category path."""

_MAX_UNION_BYTES = 32 << 20
_UNION_ENTRY_BYTES = 1000


class ItemFilter(NamedTuple):
    rules: tuple[ExpressionRule, ...] = ()
    categories: tuple[str, ...] = ()
    full_values: frozenset[CapValue] = frozenset()
    """Values whose cap is reached. An item that has one fails."""

    @property
    def uses_context_item(self) -> bool:
        return any(rule.expression.uses_context_item for rule in self.rules)

    def drop_context_rules(self) -> ItemFilter:
        rules = tuple(rule for rule in self.rules if not rule.expression.uses_context_item)
        return ItemFilter(rules, self.categories)


NO_FILTER = ItemFilter()


class FilterEvaluator:
    """Evaluates an `ItemFilter`, apart from availability, and caches the items that pass."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._filter_cache = catalog, FilterCache(catalog)
        self._category_unions: LruCache[Int32Array] = LruCache(_MAX_UNION_BYTES)
        self.recent_rules = RecentKeys[tuple[ExpressionRule, ...]]()

    def apply_catalog_changes(self) -> None:
        for rules in self.recent_rules.advance():
            self._filter_cache.get_passing_items([rule.expression for rule in rules])

    def get_cache_key(self, item_filter: ItemFilter, context_item: int) -> Hashable:
        """Context items share a key if they agree on the values that `item_filter` reads."""
        terms = [
            substitute_context_item(rule.expression.term, self._catalog, context_item)
            for rule in item_filter.rules
        ]
        return frozenset(terms), item_filter.categories, item_filter.full_values

    def get_passing_items(
        self, rules: tuple[ExpressionRule, ...], context_item: int = -1
    ) -> PassingItems:
        expressions = [rule.expression for rule in rules]
        if not any(expression.uses_context_item for expression in expressions):
            self.recent_rules.record_use(rules)
        return self._filter_cache.get_passing_items(expressions, context_item)

    def get_category_items(self, categories: tuple[str, ...]) -> Int32Array:
        """Return the ascending indices of the items in any of `categories`."""
        catalog = self._catalog
        if len(categories) == 1:
            return catalog.get_category_items(categories[0])
        key = catalog.categories_version, categories
        if (items := self._category_unions.get(key)) is None:
            mask = np.zeros(len(catalog.vocabulary), np.bool_)
            for category in categories:
                mask[catalog.get_category_items(category)] = True
            items = np.flatnonzero(mask).astype(np.int32)
            key_bytes = _UNION_ENTRY_BYTES + sum(map(len, categories))
            self._category_unions.put(key, items, key_bytes + items.nbytes)
        return items

    def evaluate(
        self, item_filter: ItemFilter, items: Int32Array, context_items: Int32Array | int = -1
    ) -> BoolArray:
        """Return whether each of `items` passes, in time proportional to their count."""
        mask = np.ones(len(items), np.bool_)
        for rule in item_filter.rules:
            mask &= rule.expression.evaluate(items, context_items)
        if item_filter.categories:
            mask &= find_members(self.get_category_items(item_filter.categories), items)
        for name in {name for name, _ in item_filter.full_values}:
            values = [value for key, value in item_filter.full_values if key == name]
            mask &= ~self._has_any_value(name, values, items)
        return mask

    def evaluate_unknown_ids(
        self, item_filter: ItemFilter, item_ids: list[str], context_item: int
    ) -> BoolArray:
        """Like `evaluate`, for ids outside the vocabulary. All their attributes are NULL."""
        mask = np.full(len(item_ids), not item_filter.categories)
        if item_filter.rules:
            catalog = Catalog(Vocabulary())
            items = catalog.vocabulary.intern([_make_internable(id) for id in item_ids])
            for rule in item_filter.rules:
                term = substitute_context_item(rule.expression.term, self._catalog, context_item)
                mask &= rule.expression._replace(catalog=catalog, term=term).evaluate(items)
        return mask

    def find_items(self, item_filter: ItemFilter, context_item: int) -> Int32Array:
        """Return the ascending indices of all items that pass."""
        rules, categories, full_values = item_filter
        if rules:
            items = self.get_passing_items(rules, context_item).items
            remaining = ItemFilter((), categories, full_values)
        elif categories:
            items, remaining = self.get_category_items(categories), ItemFilter((), (), full_values)
        else:
            items, remaining = np.arange(len(self._catalog.vocabulary), dtype=np.int32), item_filter
        return items if remaining == NO_FILTER else items[self.evaluate(remaining, items)]

    def _has_any_value(self, name: str, values: list[Any], items: Int32Array) -> BoolArray:
        attributes = self._catalog.attributes
        if name == CATEGORY_CAP_KEY:
            index = self._catalog.category_index
            is_full = np.isin(index.set_leaves, list(map(self._catalog.tree.find_category, values)))
            full_counts = np.concatenate(([0], is_full.cumsum()))
            return (np.diff(full_counts[index.set_starts]) > 0)[index.item_set_ids[items]]
        match attributes.get_type(name):
            case "text":
                codes = [attributes.find_code(name, text) for text in values]
                return np.isin(attributes.get_codes(name)[items], codes)
            case "list":
                mask = np.zeros(len(items), np.bool_)
                for text in values:
                    mask |= attributes.contains(name, text, items)
                return mask
        return np.isin(attributes.get_numbers(name)[items], values)


def _make_internable(item_id: str) -> str:
    """Replace surrogates and NUL characters, which `Vocabulary.intern` rejects."""
    return item_id.encode(errors="replace").decode().replace("\0", "?")


def find_members(sorted_items: Int32Array, items: Int32Array) -> BoolArray:
    """Return whether each of `items` is in `sorted_items`."""
    if not len(sorted_items):
        return np.zeros(len(items), np.bool_)
    mask: BoolArray = sorted_items.take(sorted_items.searchsorted(items), mode="clip") == items
    return mask

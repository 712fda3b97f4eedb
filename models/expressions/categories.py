"""Tests of an item's categories, through cached masks by category set."""

import sys
from collections.abc import Callable, Hashable, Iterable
from weakref import WeakKeyDictionary

import numpy as np

from models.catalog.catalog import Catalog
from models.catalog.item import LEVEL_SEPARATOR, CategoryPath
from models.expressions.lru_cache import LruCache
from models.expressions.patterns import compile_pattern
from models.expressions.rows import Rows
from models.kernels.arrays import BoolArray

_MAX_CACHE_BYTES = 8 << 20
_ENTRY_BYTES = 2000
_set_masks: WeakKeyDictionary[Catalog, LruCache[BoolArray]] = WeakKeyDictionary()


def match_category_paths(rows: Rows, paths: Iterable[CategoryPath | None]) -> BoolArray:
    """Return whether each row has a path that starts with one of `paths`."""
    found = {rows.catalog.tree.find_category(path) for path in paths if path}
    categories = frozenset(found - {-1})
    return _match_categories(rows, categories, lambda: list(categories))


def match_category_pattern(rows: Rows, pattern: str, ignore_case: bool) -> BoolArray:
    """Return whether each row has a path through a category whose path is LIKE `pattern`."""

    def find_categories() -> list[int]:
        is_match, paths = compile_pattern(pattern, ignore_case), rows.catalog.tree.paths
        return [index for index, path in enumerate(paths) if is_match(LEVEL_SEPARATOR.join(path))]

    return _match_categories(rows, (pattern, ignore_case), find_categories)


def _match_categories(
    rows: Rows, key: Hashable, find_categories: Callable[[], list[int]]
) -> BoolArray:
    if (cache := _set_masks.get(rows.catalog)) is None:
        cache = _set_masks[rows.catalog] = LruCache(_MAX_CACHE_BYTES)
    index = rows.catalog.category_index
    set_count = len(index.set_starts) - 1
    # Category sets are immutable and append-only, so only a new set invalidates a mask.
    if (set_mask := cache.get(key)) is None or len(set_mask) != set_count:
        category_mask = np.zeros(len(index.parents), np.bool_)
        category_mask[find_categories()] = True
        all_sets = index._replace(item_set_ids=np.arange(set_count, dtype=np.int32))
        set_mask = all_sets.get_descendant_item_mask(category_mask)
        cache.put(key, set_mask, _ENTRY_BYTES + 2 * sys.getsizeof(key) + set_mask.nbytes)
    return set_mask.take(rows.gather(index.item_set_ids))

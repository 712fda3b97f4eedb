"""The best items that pass a filter, by any score, cached and updated from catalog changes."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from models.catalog.catalog import Catalog
from models.catalog.eligibility import is_known
from models.expressions.lru_cache import LruCache
from models.interactions.sample_store import SampleStore
from models.kernels.arrays import Float64Array, Int32Array, Int64Array
from models.kernels.jit import jit, jit_without_refcounts
from models.kernels.string_array import StringArray, is_less_than
from models.rules.boost import find_updated_items
from models.rules.item_filter import FilterEvaluator, ItemFilter, find_members

_MAX_CACHE_BYTES = 32 << 20
_ENTRY_BYTES = 3000
_MIN_CAPACITY = 512
_SAMPLE_STRIDE = 8
_MAX_UPDATE_SIZE = 50_000
"""With more changed items, a rebuild is about as fast as an update."""


class ItemScorer(NamedTuple):
    key: Hashable
    version: int
    """Increases when a score may have changed although the item's entry has not."""
    compute_scores: Callable[[Int32Array], Float64Array]
    """A score of NaN omits the item."""


@dataclass(slots=True)
class _Pool:
    """Every allowed item that passes the filter and ranks no lower than the last of `items`."""

    items: Int32Array
    scores: Float64Array
    capacity: int
    is_complete: bool
    build_versions: tuple[int, int]
    catalog_version: int
    item_count: int


class ItemPools:
    def __init__(self, catalog: Catalog, samples: SampleStore, filters: FilterEvaluator) -> None:
        self._catalog, self._samples, self._filters = catalog, samples, filters
        self._pools: LruCache[_Pool] = LruCache(_MAX_CACHE_BYTES)

    def get_top_items(
        self, scorer: ItemScorer, item_filter: ItemFilter, count: int, context_item: int = -1
    ) -> tuple[Int32Array, Float64Array]:
        """Return the best `count` recommendable items that pass, and their scores.

        Ties are broken by item id. Only a cache miss reads all items that pass.
        """
        catalog = self._catalog
        key = scorer.key, self._filters.get_cache_key(item_filter, context_item)
        versions = scorer.version, catalog.attributes.types_version
        eligibility = catalog.get_eligibility(self._samples.item_counts)
        capacity, pool = max(2 * count, _MIN_CAPACITY), self._pools.get(key)
        if pool and not (
            pool.build_versions == versions
            and self._update_pool(pool, scorer, item_filter, context_item)
        ):
            pool = None
        while True:
            if pool:
                positions = is_known(eligibility, pool.items).nonzero()[0][:count]
                if len(positions) == count or pool.is_complete:
                    return pool.items[positions], pool.scores[positions]
                capacity = max(capacity, 4 * len(pool.items))
            items = self._filters.find_items(item_filter, context_item)
            items, scores = self._score_items(scorer, items)
            state = catalog.version, len(catalog.vocabulary)
            pool = _Pool(items, scores, capacity, True, versions, *state)
            self._sort_pool(pool)
            key_bytes = sum(rule.expression.term.estimate_bytes() for rule in item_filter.rules)
            self._pools.put(key, pool, _ENTRY_BYTES + key_bytes + 12 * capacity)

    def _update_pool(
        self, pool: _Pool, scorer: ItemScorer, item_filter: ItemFilter, context_item: int
    ) -> bool:
        """Apply the catalog's changes to `pool`. Return False if it must be rebuilt."""
        catalog, ids = self._catalog, self._catalog.vocabulary.ids
        if (pool.catalog_version, pool.item_count) == (catalog.version, len(ids)):
            return True
        changed = find_updated_items(catalog, pool.catalog_version, pool.item_count)
        if changed is None or len(changed) > _MAX_UPDATE_SIZE:
            return False
        items, scores = self._score_items(scorer, changed)
        if not pool.is_complete:
            if not len(pool.items):
                return False
            is_inside = scores > pool.scores[-1]
            ties, last_id = (scores == pool.scores[-1]).nonzero()[0], ids[pool.items[-1]]
            is_inside[ties] = [ids[item] <= last_id for item in items[ties].tolist()]
            items, scores = items[is_inside], scores[is_inside]
        is_unchanged = ~find_members(changed, pool.items)
        pool.items, pool.scores = pool.items[is_unchanged], pool.scores[is_unchanged]
        if len(items) and (mask := self._filters.evaluate(item_filter, items, context_item)).any():
            pool.items = np.concatenate((pool.items, items[mask]))
            pool.scores = np.concatenate((pool.scores, scores[mask]))
            self._sort_pool(pool)
        pool.catalog_version, pool.item_count = catalog.version, len(ids)
        return True

    def _score_items(
        self, scorer: ItemScorer, items: Int32Array
    ) -> tuple[Int32Array, Float64Array]:
        items = items[self._catalog.allowed_mask[items]]
        scores = scorer.compute_scores(items)
        has_score = ~np.isnan(scores)
        return items[has_score], scores[has_score]

    def _sort_pool(self, pool: _Pool) -> None:
        items, scores, ids = pool.items, pool.scores, self._catalog.vocabulary.strings
        pool.is_complete &= len(items) <= pool.capacity
        if len(items) > _SAMPLE_STRIDE * pool.capacity:
            # Without a threshold, ascending scores would each pass through the heap.
            threshold = np.sort(scores[::_SAMPLE_STRIDE])[-pool.capacity]
            positions = (scores >= threshold).nonzero()[0]
            items, scores = items[positions], scores[positions]
        positions = _find_top_positions(items, scores, pool.capacity, ids)
        pool.items, pool.scores = items[positions], scores[positions]


@jit
def _find_top_positions(
    items: Int32Array, scores: Float64Array, count: int, ids: StringArray
) -> Int64Array:
    """Return the positions of the best `count` items, best first, from a heap of the worst."""
    size = min(count, len(items))
    heap = np.arange(size)
    for root in range(size // 2 - 1, -1, -1):
        _sift_down(heap, root, size, items, scores, ids)
    for position in range(size, len(items)):
        if _ranks_before(position, heap[0], items, scores, ids):
            heap[0] = position
            _sift_down(heap, 0, size, items, scores, ids)
    for end in range(size - 1, 0, -1):
        heap[0], heap[end] = heap[end], heap[0]
        _sift_down(heap, 0, end, items, scores, ids)
    return heap


@jit_without_refcounts
def _sift_down(
    heap: Int64Array, root: int, end: int, items: Int32Array, scores: Float64Array, ids: StringArray
) -> None:
    parent = np.int64(root)
    while 2 * parent + 1 < end:
        child = 2 * parent + 1
        if child + 1 < end and _ranks_before(heap[child], heap[child + 1], items, scores, ids):
            child += 1
        if not _ranks_before(heap[parent], heap[child], items, scores, ids):
            return
        heap[parent], heap[child] = heap[child], heap[parent]
        parent = child


@jit_without_refcounts
def _ranks_before(
    left: int, right: int, items: Int32Array, scores: Float64Array, ids: StringArray
) -> bool:
    if scores[left] != scores[right]:
        return bool(scores[left] > scores[right])
    return is_less_than(ids, items[left], items[right])

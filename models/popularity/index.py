"""The most popular items, overall and by category, rebuilt in short steps."""

from collections.abc import Iterator
from time import perf_counter
from typing import NamedTuple, Self

import numpy as np

from models.catalog.catalog import Catalog
from models.catalog.category_tree import CategoryIndex
from models.catalog.eligibility import ALL_ITEMS, is_recommendable
from models.config import PopularConfig
from models.interactions.sample_store import SampleStore
from models.kernels.arrays import BoolArray, Float32Array, Int32Array, StructuredArray
from models.kernels.jit import jit_inline, jit_without_refcounts
from models.kernels.string_array import StringArray
from models.kernels.top_k import SCORED_ITEM_DTYPE, insert_sorted
from models.popularity.decayed_counts import (
    ITEM_FACTORS_DTYPE,
    DecayedCounts,
    PopularityStats,
    score_item,
)

TOP_LIST_SIZE = 32
TRENDING_LIST = 0
"""The index of the top list of trending items. Category c has list c + 1."""
_TOP_ITEM_COUNT = 256
_ITEMS_PER_STEP = 4096
_ITEMS_PER_CHANGE = 4
"""Under load, a rebuild needs one change per this many items, so its amortized cost is constant."""
_ITEMS_PER_CHANGE_IF_DEPLETED = 64
_DEPLETED_SHARE = 0.5
"""A top list is depleted once this share of its capacity is withdrawn items."""


class PopularitySnapshot(NamedTuple):
    """Recommendable items by descending score. It excludes later items and categories.

    A restocked item is inserted in place. A withdrawn one remains until the next rebuild, so the
    recommendable items of a list are always a prefix of the exact ranking.
    """

    popularity: Float32Array
    item_factors: StructuredArray
    top_items: StructuredArray
    top_lists: StructuredArray
    top_list_ends: Int32Array
    """List i is `top_lists[i * TOP_LIST_SIZE : top_list_ends[i]]`."""

    @classmethod
    def allocate(cls, item_count: int, category_count: int) -> Self:
        return cls(
            np.empty(item_count, np.float32),
            np.empty(item_count, ITEM_FACTORS_DTYPE),
            np.empty(min(item_count, _TOP_ITEM_COUNT), SCORED_ITEM_DTYPE),
            np.empty((category_count + 1) * TOP_LIST_SIZE, SCORED_ITEM_DTYPE),
            np.arange(category_count + 1, dtype=np.int32) * TOP_LIST_SIZE,
        )


class _Rebuild(NamedTuple):
    stats: PopularityStats
    recommendable_mask: BoolArray
    """The items that were offered to the top lists, of which some may since be withdrawn."""
    categories: CategoryIndex
    snapshot: PopularitySnapshot
    last_items: Int32Array
    """By category, the last item inserted, because several paths of one item may share it."""
    scratch: StructuredArray


class _CatalogVersions(NamedTuple):
    entries: int
    availability: int
    structure: int
    """The set of entries and their categories. Any change requires a rebuild."""

    @classmethod
    def capture(cls, catalog: Catalog) -> Self:
        structure = catalog.membership_version + catalog.categories_version
        return cls(catalog.version, catalog.availability_change_count, structure)


class PopularityIndex:
    """A change of title or attributes costs nothing, and one of availability only its lists."""

    def __init__(self, config: PopularConfig, samples: SampleStore, catalog: Catalog) -> None:
        self.samples, self.catalog = samples, catalog
        self.decayed_counts = DecayedCounts(config, samples)
        self.snapshot = PopularitySnapshot.allocate(0, 0)
        self.version = self.rebuild_count = self._change_count = 0
        self._applied = self._rebuilt = _CatalogVersions.capture(catalog)
        """At the last `apply_catalog_changes`, and at the start of the last rebuild."""
        self._withdrawn_share = 0.0
        """The largest share of withdrawn items that a top list has had since its rebuild."""
        self._has_missed_changes = False
        self._last_rebuild: _Rebuild | None = None
        self._rebuild_steps: Iterator[bool] | None = None

    @property
    def nbytes(self) -> int:
        arrays: list[StructuredArray] = [*self.snapshot]
        if rebuild := self._last_rebuild:
            arrays += (*rebuild.stats[:2], rebuild.recommendable_mask)
        return self.decayed_counts.nbytes + sum(array.nbytes for array in arrays)

    def record_changes(self, changes: StructuredArray) -> None:
        self.decayed_counts.record_changes(changes)
        self._change_count += len(changes)

    def apply_catalog_changes(self) -> None:
        """Insert restocked items into `snapshot`, and record whether it needs a rebuild."""
        catalog, rebuild, previous = self.catalog, self._last_rebuild, self._applied
        self._applied = _CatalogVersions.capture(catalog)
        if rebuild is None or previous.availability == self._applied.availability:
            return
        if (items := catalog.get_changed_items(previous.entries)) is None:
            self._has_missed_changes = True
            return
        items = items[items < len(rebuild.recommendable_mask)]
        is_eligible = is_recommendable(catalog.get_eligibility(self.samples.item_counts), items)
        was_eligible = rebuild.recommendable_mask[items]
        if len(restocked := items[is_eligible & ~was_eligible]):
            rebuild.recommendable_mask[restocked] = True
            rebuild.last_items[:] = -1
            top_items, ids = rebuild.snapshot.top_items, catalog.vocabulary.strings
            top_count = _insert_items(restocked, rebuild, ids, len(self.snapshot.top_items))
            self.snapshot = rebuild.snapshot._replace(top_items=top_items[:top_count])
            self.version += 1
        if len(withdrawn := items[was_eligible & ~is_eligible]):
            share = _get_max_withdrawn_share(
                withdrawn, self.snapshot, rebuild.categories, catalog.allowed_mask
            )
            self._withdrawn_share = max(self._withdrawn_share, share)

    def refresh(self, deadline: float, exact: bool) -> bool:
        while self._rebuild_steps or self._is_stale(exact):
            if self._run_step() and perf_counter() >= deadline:
                return False
        return True

    def catch_up(self) -> Iterator[None]:
        """Step until `snapshot` reflects every change so far, regardless of later changes."""
        target_count = self.rebuild_count + (self._rebuild_steps is not None)
        target_count += self._is_stale(exact=True)
        while self.rebuild_count < target_count:
            self._run_step()
            yield

    def _is_stale(self, exact: bool) -> bool:
        self.apply_catalog_changes()
        applied, rebuilt = self._applied, self._rebuilt
        if self._has_missed_changes or applied.structure != rebuilt.structure:
            return True
        change_count = self._change_count
        if self._withdrawn_share or self.catalog.depends_on_coverage:
            change_count += applied.availability - rebuilt.availability
        if exact:
            return change_count > 0
        is_depleted = self._withdrawn_share >= _DEPLETED_SHARE
        divisor = _ITEMS_PER_CHANGE_IF_DEPLETED if is_depleted else _ITEMS_PER_CHANGE
        return change_count > len(self.samples.vocabulary) // divisor

    def _run_step(self) -> bool:
        """Run one step of a rebuild; return False if it was the last."""
        self._rebuild_steps = self._rebuild_steps or self._rebuild_snapshot()
        if not next(self._rebuild_steps, False):
            self._rebuild_steps = None
        return self._rebuild_steps is not None

    def _rebuild_snapshot(self) -> Iterator[bool]:
        catalog, stats = self.catalog, self.decayed_counts.refresh_stats()
        catalog.update_coverage(stats.sample_counts)
        self._rebuilt, self._change_count = _CatalogVersions.capture(catalog), 0
        self._withdrawn_share, self._has_missed_changes = 0.0, False
        mask = is_recommendable(catalog.get_eligibility(stats.sample_counts), ALL_ITEMS)
        snapshot, top_count = PopularitySnapshot.allocate(len(mask), len(catalog.tree.paths)), 0
        last_items = np.full(len(catalog.tree.paths), -1, np.int32)
        scratch = np.empty(1, SCORED_ITEM_DTYPE)
        rebuild = _Rebuild(stats, mask, catalog.category_index, snapshot, last_items, scratch)
        for first_item in range(0, len(mask), _ITEMS_PER_STEP):
            yield True
            items = np.arange(first_item, min(first_item + _ITEMS_PER_STEP, len(mask)), dtype="i4")
            top_count = _insert_items(items, rebuild, catalog.vocabulary.strings, top_count)
        self.snapshot = snapshot._replace(top_items=snapshot.top_items[:top_count])
        self.version += 1
        self.rebuild_count += 1
        # The changes during the rebuild were applied only to the previous snapshot.
        self._last_rebuild, self._applied, self._withdrawn_share = rebuild, self._rebuilt, 0.0
        self.apply_catalog_changes()


@jit_without_refcounts
def _insert_items(items: Int32Array, rebuild: _Rebuild, ids: StringArray, top_count: int) -> int:
    """Score `items`, and insert them into their top lists. Return the length of `top_items`."""
    stats, recommendable_mask, categories, snapshot, last_items, scratch = rebuild
    item_set_ids, set_starts, set_leaves, parents = categories
    popularity, item_factors, top_items, top_lists, ends = snapshot
    scored = scratch[0]
    for position in range(len(items)):
        item = items[position]
        popularity[item], category_score, trending = score_item(stats, item, item_factors[item])
        if not recommendable_mask[item]:
            continue
        scored["item"], scored["score"] = item, popularity[item]
        top_count = insert_sorted(top_items, 0, top_count, len(top_items), scored, ids)
        scored["score"] = trending
        if scored["score"] > 0:
            end = ends[TRENDING_LIST]
            ends[TRENDING_LIST] = insert_sorted(top_lists, 0, end, TOP_LIST_SIZE, scored, ids)
        # `item_set_ids` is a live view. A set that is newer than this rebuild waits for the next.
        set_id, scored["score"] = item_set_ids[item], category_score
        if set_id + 1 >= len(set_starts):
            continue
        for path in range(set_starts[set_id], set_starts[set_id + 1]):
            category = set_leaves[path]
            while category >= 0 and last_items[category] != item:
                begin, end = (category + 1) * TOP_LIST_SIZE, ends[category + 1]
                limit = begin + TOP_LIST_SIZE
                ends[category + 1] = insert_sorted(top_lists, begin, end, limit, scored, ids)
                last_items[category], category = item, parents[category]
    return top_count


@jit_inline
def _count_withdrawn(top_list: StructuredArray, item: int, allowed_mask: BoolArray) -> int:
    """Return the number of withdrawn items in `top_list`, or 0 if `item` is not in it."""
    count, is_listed = 0, False
    for position in range(len(top_list)):
        is_listed |= top_list[position]["item"] == item
    for position in range(len(top_list) * is_listed):
        count += not allowed_mask[top_list[position]["item"]]
    return count


@jit_without_refcounts
def _get_max_withdrawn_share(
    items: Int32Array,
    snapshot: PopularitySnapshot,
    categories: CategoryIndex,
    allowed_mask: BoolArray,
) -> float:
    """Return the largest withdrawn share of the capacity of a top list that has one of `items`."""
    item_set_ids, set_starts, set_leaves, parents = categories
    top_lists, ends = snapshot.top_lists, snapshot.top_list_ends
    overall_count = list_count = 0
    for position in range(len(items)):
        item = items[position]
        overall_count = max(overall_count, _count_withdrawn(snapshot.top_items, item, allowed_mask))
        trending = top_lists[: ends[TRENDING_LIST]]
        list_count = max(list_count, _count_withdrawn(trending, item, allowed_mask))
        set_id = item_set_ids[item]
        if set_id + 1 >= len(set_starts):
            continue
        for path in range(set_starts[set_id], set_starts[set_id + 1]):
            category = set_leaves[path]
            while category >= 0:
                top_list = top_lists[(category + 1) * TOP_LIST_SIZE : ends[category + 1]]
                list_count = max(list_count, _count_withdrawn(top_list, item, allowed_mask))
                category = parents[category]
    return max(overall_count / _TOP_ITEM_COUNT, list_count / TOP_LIST_SIZE)

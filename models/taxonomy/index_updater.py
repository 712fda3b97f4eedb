"""Incremental updates of the RDF index from changes to the samples and the catalog."""

from collections.abc import Iterator

import numpy as np

from models.catalog.catalog import Catalog
from models.catalog.category_tree import NO_CATEGORY_SET
from models.interactions.sample_store import SampleStore
from models.kernels.arrays import Int32Array, Int64Array, compute_offsets, grow_array
from models.kernels.dirty_queue import DirtyQueue
from models.kernels.ragged_array import RaggedArray
from models.taxonomy.profile_builder import ProfileBuilder
from models.taxonomy.profiles import Profiles, gather_ranges
from models.taxonomy.rdf.index import RdfIndex

_ENTRIES_PER_STEP = 1 << 14


class ProfileIndexUpdater:
    def __init__(
        self, builder: ProfileBuilder, catalog: Catalog, samples: SampleStore, index: RdfIndex
    ) -> None:
        self._builder, self._catalog, self._samples, self._index = builder, catalog, samples, index
        self.dirty_users = DirtyQueue()
        self._dirty_items = DirtyQueue()
        """Items whose users are not yet in `dirty_users`."""
        self._indexed_hashes = np.zeros(0, np.uint64)
        """By user index, the hash of the user whose profile is stored, or 0."""
        self._is_active = False
        """False until an item has a category. Its users are then queued through `_dirty_items`."""
        self._last_categories = (-1, np.zeros(0, np.int32), np.zeros(0))

    @property
    def nbytes(self) -> int:
        return self._indexed_hashes.nbytes

    def mark_users_dirty(self, user_indices: Int32Array) -> None:
        if not self._is_active:
            return
        samples = self._samples
        self._indexed_hashes = grow_array(self._indexed_hashes, len(samples.user_ids))
        hashes = self._indexed_hashes[user_indices]
        is_empty = samples.rows.row_ranges["length"][user_indices] == 0
        is_removed = (hashes != 0) & (is_empty | (samples.user_hashes[user_indices] != hashes))
        if is_removed.any():
            self._index.store.remove_profiles(user_indices[is_removed])
            self._indexed_hashes[user_indices[is_removed]] = 0
        self.dirty_users.add(user_indices)

    def catch_up(self) -> Iterator[None]:
        """Step until the index reflects every change so far, regardless of later changes."""
        self._queue_changed_items()
        for queue in (self._dirty_items, self.dirty_users):
            target_count = queue.taken_count + len(queue)
            while queue.taken_count < target_count:
                self.run_step(exact=False)
                yield

    def run_step(self, exact: bool) -> bool:
        """Run one short step. Return False if there was no work."""
        samples, item_users = self._samples, self._samples.item_users
        self._queue_changed_items()
        if self._index.run_step(exact and not self.dirty_users and not self._dirty_items):
            return True
        if self._dirty_items:
            items = self._dirty_items.take(samples.item_counts, _ENTRIES_PER_STEP)
            self.dirty_users.add(_gather_rows(item_users.values, item_users, items)[1])
            return True
        if self.dirty_users:
            users = self.dirty_users.take(samples.rows.row_ranges["length"], _ENTRIES_PER_STEP)
            self._indexed_hashes = grow_array(self._indexed_hashes, len(samples.user_ids))
            self._indexed_hashes[users] = hashes = samples.user_hashes[users]
            self._index.store.set_profiles(users, hashes, self.build_user_profiles(users))
            return True
        return False

    def build_user_profiles(self, user_indices: Int32Array) -> Profiles:
        return self._builder.build_profiles(*self.get_user_items(user_indices))

    def get_user_items(self, user_indices: Int32Array) -> tuple[Int64Array, Int32Array]:
        rows = self._samples.rows
        return _gather_rows(rows.values["item"], rows, user_indices)

    def take_changed_items(self) -> Int64Array:
        """Return the items whose categories, or whose categories' weights, have changed."""
        version, old_set_ids, old_ratios = self._last_categories
        if version == self._catalog.categories_version:
            return np.zeros(0, np.int64)
        index = self._catalog.category_index
        ratios = self._builder.get_category_weights().parent_weight_ratios
        is_reweighted = np.ones(len(ratios), np.bool_)
        is_reweighted[: len(old_ratios)] = ratios[: len(old_ratios)] != old_ratios
        is_changed = index.item_set_ids != NO_CATEGORY_SET
        is_changed[: len(old_set_ids)] = index.item_set_ids[: len(old_set_ids)] != old_set_ids
        if is_reweighted.any():
            is_changed |= index.get_descendant_item_mask(is_reweighted)
        self._last_categories = self._catalog.categories_version, index.item_set_ids.copy(), ratios
        return np.flatnonzero(is_changed)

    def _queue_changed_items(self) -> None:
        if len(items := self.take_changed_items()):
            self._is_active = True
            self._dirty_items.add(items[self._samples.item_counts[items] > 0].astype(np.int32))


def _gather_rows(
    values: Int32Array, table: RaggedArray, rows: Int32Array
) -> tuple[Int64Array, Int32Array]:
    ranges = table.row_ranges.take(rows)
    starts = compute_offsets(ranges["length"])
    return starts, gather_ranges(values, ranges["start"].copy(), starts)

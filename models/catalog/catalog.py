"""Item titles, categories, availability and attributes, by item index."""

from collections.abc import Mapping

import numpy as np

from models.catalog.attributes import AttributeChanges, AttributeStore
from models.catalog.category_tree import NO_CATEGORY_SET, CategoryIndex, CategoryTree
from models.catalog.change_log import ChangeLog
from models.catalog.eligibility import ALL_ITEMS, ItemEligibility, is_known
from models.catalog.item import NO_ATTRIBUTES, CategoryPath, Item, parse_category
from models.catalog.title_index import TitleIndex
from models.kernels.arrays import BoolArray, Float64Array, Int32Array, resize_array
from models.kernels.vocabulary import Vocabulary

_MAX_CACHED_CATEGORIES = 256
_MIN_LOADED_ENTRIES = 10
"""With fewer available entries, a catalog is never considered loaded."""
_MIN_DESCRIBED_ENTRIES = 100
"""With this many available entries that have a title or a category, it always is."""


class Catalog:
    """The masks that it returns are read-only views, with one element per vocabulary item."""

    def __init__(self, vocabulary: Vocabulary, catalog_only: str = "auto") -> None:
        self.vocabulary, self._catalog_only = vocabulary, catalog_only
        self.tree = CategoryTree()
        self.attributes = AttributeStore(vocabulary)
        self.categories_version = self.categorized_item_count = 0
        self.membership_version = 0
        """Increases when an entry is created or deleted, or `inferred` or `is_loaded` changes."""
        self.availability_change_count = 0
        self._covers_samples = False
        self._entry_count = self._available_entry_count = self._described_entry_count = 0
        self._change_log = ChangeLog()
        self._titles: list[str | None] = []
        self._title_index = TitleIndex(vocabulary)
        self._categories: list[tuple[CategoryPath, ...]] = []
        self._added_times: Float64Array = np.zeros(0)
        self._known_count, self._known_count_versions = 0, (0, 0)
        self._interned: dict[tuple[CategoryPath, ...], tuple[tuple[CategoryPath, ...], int]] = {}
        self._available, self._has_entry = np.zeros((2, 0), np.bool_)
        self._declared, self._declared_available = np.zeros((2, 0), np.bool_)
        """A declared item has an entry that is not inferred."""
        self._set_ids: Int32Array = np.zeros(0, np.int32)
        self._category_items_cache: dict[int, Int32Array] = {}
        self._copy_tree_arrays()
        vocabulary.on_resize(self._resize)

    def __len__(self) -> int:
        return self._entry_count

    @property
    def version(self) -> int:
        """Increases with every changed entry, and when `is_loaded` changes."""
        return self._change_log.version

    def get_changed_items(self, since_version: int) -> Int32Array | None:
        """Return the ascending indices of the entries that changed after `since_version`.

        None means that any item may have: the log is too short, or `is_loaded` has changed.
        """
        return self._change_log.get_changed_items(since_version)

    def update(self, items: Mapping[str, Item | None]) -> None:
        """Replace the entries of the ids in `items`. A value of None deletes the entry."""
        item_ids = [
            item_id
            for item_id, item in items.items()
            if item is not None or self.vocabulary.get_index(item_id) >= 0
        ]
        item_indices = self.vocabulary.intern(item_ids).tolist()
        was_loaded, set_count = self.is_loaded, len(self.tree.set_starts)
        changed_items, attribute_changes, titles = [], AttributeChanges(), dict[int, str | None]()
        for item_id, item_index in zip(item_ids, item_indices, strict=True):
            old, new = self.get_item(item_index), items[item_id]
            old_attributes = old.attributes if old else NO_ATTRIBUTES
            new_attributes = new.attributes if new else NO_ATTRIBUTES
            if attribute_changes.add_item(item_index, old_attributes, new_attributes) or old != new:
                changed_items.append(item_index)
                if (title := new.title if new else None) != self._titles[item_index]:
                    self._titles[item_index] = titles[item_index] = title
                self._set_entry(item_index, old, new)
        self.attributes.apply_changes(attribute_changes)
        if titles:
            self._title_index.set_titles(titles)
        self._change_log.append_items(changed_items)
        if len(self.tree.set_starts) != set_count:
            self._copy_tree_arrays()
        self._record_loaded_change(was_loaded)

    @property
    def is_loaded(self) -> bool:
        """Whether the entries are the shop's complete catalog, not only a few withdrawals."""
        if self._catalog_only != "auto":
            return self._catalog_only == "always"
        return self._described_entry_count >= _MIN_DESCRIBED_ENTRIES or (
            self._available_entry_count >= _MIN_LOADED_ENTRIES and self._covers_samples
        )

    @property
    def depends_on_coverage(self) -> bool:
        """Whether `update_coverage` can change `is_loaded`."""
        return (
            self._catalog_only == "auto"
            and self._available_entry_count >= _MIN_LOADED_ENTRIES
            and self._described_entry_count < _MIN_DESCRIBED_ENTRIES
        )

    def update_coverage(self, sample_counts: Int32Array) -> None:
        """Record whether declared items have half the `sample_counts` of all available items."""
        was_loaded, total_count = self.is_loaded, sample_counts.sum(where=self.available_mask)
        covered_count = sample_counts.sum(where=self._declared_available[: len(sample_counts)])
        self._covers_samples = bool(2 * covered_count >= total_count)
        self._record_loaded_change(was_loaded)

    def count_known_items(self, sample_counts: Int32Array, samples_version: int) -> int:
        """Count the items in a sample or with an entry; cached until either set may change."""
        if (versions := (samples_version, self.membership_version)) != self._known_count_versions:
            mask = is_known(self.get_eligibility(sample_counts), ALL_ITEMS)
            self._known_count, self._known_count_versions = int(np.count_nonzero(mask)), versions
        return self._known_count

    def count_items_outside(self, item_indices: Int32Array) -> int:
        """Return how many of `item_indices` are not declared; 0 if no catalog is loaded."""
        return int(np.count_nonzero(~self._declared[item_indices])) if self.is_loaded else 0

    def get_item(self, item_index: int) -> Item | None:
        """Assemble the entry from every column. To read one field, use its own accessor."""
        if item_index < 0 or not self._has_entry.item(item_index):
            return None
        return Item(
            self._titles[item_index],
            self._categories[item_index],
            self._available.item(item_index),
            not self._declared.item(item_index),
            self.attributes.get_values(item_index),
            self._added_times.item(item_index),
        )

    def find_item(self, item_id: str) -> Item | None:
        return self.get_item(self.vocabulary.get_index(item_id))

    def get_title(self, item_index: int) -> str | None:
        return self._titles[item_index] if item_index >= 0 else None

    def get_categories(self, item_index: int) -> tuple[CategoryPath, ...]:
        return self._categories[item_index] if item_index >= 0 else ()

    @property
    def added_times(self) -> Float64Array:
        """`Item.added_time` by item; 0 for an item with no entry."""
        return self._added_times[: len(self.vocabulary)]

    @property
    def available_mask(self) -> BoolArray:
        """False only for items whose entry is marked unavailable."""
        return self._available[: len(self.vocabulary)]

    @property
    def allowed_mask(self) -> BoolArray:
        """False for unavailable items, and for items outside a loaded catalog."""
        mask = self._declared_available if self.is_loaded else self._available
        return mask[: len(self.vocabulary)]

    @property
    def has_entry_mask(self) -> BoolArray:
        return self._has_entry[: len(self.vocabulary)]

    @property
    def category_index(self) -> CategoryIndex:
        return CategoryIndex(self._set_ids[: len(self.vocabulary)], *self._tree_arrays)

    def get_eligibility(self, sample_counts: Int32Array) -> ItemEligibility:
        item_count = len(self.vocabulary)
        return ItemEligibility(self.allowed_mask, self.has_entry_mask, sample_counts[:item_count])

    def get_category_items(self, prefix: str | CategoryPath) -> Int32Array:
        """Return the ascending indices of the items with a path that starts with `prefix`."""
        path = parse_category(prefix) if isinstance(prefix, str) else prefix
        category, cache = self.tree.find_category(path), self._category_items_cache
        if category < 0:
            return np.zeros(0, np.int32)
        if category not in cache:
            if len(cache) == _MAX_CACHED_CATEGORIES:
                del cache[next(iter(cache))]
            category_mask = np.arange(len(self.tree.paths)) == category
            item_mask = self.category_index.get_descendant_item_mask(category_mask)
            cache[category] = np.flatnonzero(item_mask).astype(np.int32)
        return cache[category]

    def search_titles(
        self, text: str, limit: int = 20, item_indices: Int32Array | None = None
    ) -> list[int]:
        """Return items whose title has every word of `text`: prefix matches, then the shortest.

        `item_indices`, which must be distinct, restricts the search.
        """
        if item_indices is None:
            item_indices = np.arange(len(self.vocabulary), dtype=np.int32)
        return self._title_index.search(text, limit, item_indices)

    def _record_loaded_change(self, was_loaded: bool) -> None:
        if self.is_loaded != was_loaded:
            self._change_log.record_global_change()
            self.membership_version += 1

    def _set_entry(self, item_index: int, old: Item | None, item: Item | None) -> None:
        """Store everything but the title and the attributes."""
        self._count_entry(old, -1)
        self._count_entry(item, 1)
        declared = item is not None and not item.inferred
        available = item is None or item.available
        self.membership_version += old is None or item is None or old.inferred != item.inferred
        was_available = old is None or old.available
        self.availability_change_count += available != was_available
        self._available[item_index], self._has_entry[item_index] = available, item is not None
        self._declared[item_index] = declared
        self._declared_available[item_index] = declared and available
        self._added_times[item_index] = item.added_time if item else 0.0
        # Every decoded entry has its own copy of each category name; keep only one.
        if (interned := self._interned.get(paths := item.categories if item else ())) is None:
            interned = self._interned[paths] = paths, self.tree.intern_set(paths)
        self._categories[item_index], set_id = interned
        old_set_id = self._set_ids.item(item_index)
        if set_id != old_set_id:
            self.tree.move_item(old_set_id, set_id)
            self._set_ids[item_index] = set_id
            self.categorized_item_count += old_set_id == NO_CATEGORY_SET
            self.categorized_item_count -= set_id == NO_CATEGORY_SET
            self.categories_version += 1
            self._category_items_cache.clear()

    def _count_entry(self, item: Item | None, delta: int) -> None:
        self._entry_count += delta * (item is not None)
        if item is not None and item.available and not item.inferred:
            self._available_entry_count += delta
            self._described_entry_count += delta * bool(item.title or item.categories)

    def _copy_tree_arrays(self) -> None:
        columns = self.tree.set_starts, self.tree.set_leaves, self.tree.parents
        self._tree_arrays = tuple(map(np.array, columns))

    def _resize(self, capacity: int) -> None:
        self._available = resize_array(self._available, capacity, True)
        self._has_entry = resize_array(self._has_entry, capacity)
        self._declared = resize_array(self._declared, capacity)
        self._declared_available = resize_array(self._declared_available, capacity)
        self._set_ids = resize_array(self._set_ids, capacity, NO_CATEGORY_SET)
        self._added_times = resize_array(self._added_times, capacity)
        self._titles += [None] * (capacity - len(self._titles))
        self._categories += [()] * (capacity - len(self._categories))

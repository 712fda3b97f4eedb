"""The tree of the categories that the catalog's items have."""

from array import array
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from models.catalog.item import CategoryPath
from models.kernels.arrays import BoolArray, Int32Array

NO_CATEGORY_SET = 0
"""The category set id of items without categories."""


class CategoryIndex(NamedTuple):
    """Every item's categories, as arrays for kernels.

    With `s = item_set_ids[item]`, the item's paths end, in the order of its entry, at the
    categories `set_leaves[set_starts[s] : set_starts[s + 1]]`. A root's parent is -1.
    """

    item_set_ids: Int32Array
    set_starts: Int32Array
    set_leaves: Int32Array
    parents: Int32Array

    def get_descendant_item_mask(self, category_mask: BoolArray) -> BoolArray:
        """Return, by item, whether it has a path through a category in `category_mask`."""
        subtrees = category_mask
        while (children := ~subtrees & subtrees[self.parents] & (self.parents >= 0)).any():
            subtrees = subtrees | children
        match_counts = np.concatenate(([0], np.cumsum(subtrees[self.set_leaves])))
        return (np.diff(match_counts[self.set_starts]) > 0)[self.item_set_ids]


class CategoryTree:
    """Interned categories and category sets. A set is a list of paths that items share.

    Ids follow arrival order and are never reused, so no result may depend on them. A category
    exists while an item has a path through it.
    """

    def __init__(self) -> None:
        self.paths: list[CategoryPath] = []
        self.parents = array("i")
        """By category, its parent, which has a smaller id; -1 for a root."""
        self.child_counts = array("i")
        """By category, the number of its children that exist."""
        self.max_depth = 0
        self.set_starts = array("i", [0, 0])
        self.set_leaves = array("i")
        self._category_ids: dict[CategoryPath, int] = {}
        self._set_ids: dict[tuple[CategoryPath, ...], int] = {(): NO_CATEGORY_SET}
        self._set_item_counts = [0]
        self._reference_counts: list[int] = []

    def __len__(self) -> int:
        return len(self._reference_counts) - self._reference_counts.count(0)

    def find_category(self, path: CategoryPath) -> int:
        """Return the id of the category at `path`, or -1 if it does not exist."""
        category = self._category_ids.get(path, -1)
        return category if category >= 0 and self._reference_counts[category] else -1

    def get_child_names(self, category: int) -> Iterator[str]:
        children = np.flatnonzero(np.array(self.parents) == category).tolist()
        return (self.paths[child][-1] for child in children if self._reference_counts[child])

    def intern_set(self, categories: Iterable[CategoryPath]) -> int:
        paths = tuple(dict.fromkeys(filter(None, categories)))
        set_id = self._set_ids.get(paths)
        if set_id is None:
            set_id = self._set_ids[paths] = len(self._set_ids)
            self.set_leaves.extend([self._intern_category(path) for path in paths])
            self.set_starts.append(len(self.set_leaves))
            self._set_item_counts.append(0)
        return set_id

    def move_item(self, old_set_id: int, new_set_id: int) -> None:
        self._set_item_counts[new_set_id] += 1
        if self._set_item_counts[new_set_id] == 1:
            self._update_reference_counts(new_set_id, 1)
        self._set_item_counts[old_set_id] -= 1
        if self._set_item_counts[old_set_id] == 0:
            self._update_reference_counts(old_set_id, -1)

    def _intern_category(self, path: CategoryPath) -> int:
        parent, self.max_depth = -1, max(self.max_depth, len(path))
        for depth in range(1, len(path) + 1):
            category = self._category_ids.setdefault(path[:depth], len(self.paths))
            if category == len(self.paths):
                self.paths.append(path[:depth])
                self.parents.append(parent)
                self.child_counts.append(0)
                self._reference_counts.append(0)
            parent = category
        return parent

    def _update_reference_counts(self, set_id: int, delta: int) -> None:
        for leaf in self.set_leaves[self.set_starts[set_id] : self.set_starts[set_id + 1]]:
            category = leaf
            while category >= 0:
                existed = self._reference_counts[category] > 0
                self._reference_counts[category] += delta
                parent = self.parents[category]
                if parent >= 0:
                    self.child_counts[parent] += (self._reference_counts[category] > 0) - existed
                category = parent

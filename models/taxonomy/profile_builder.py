"""Taxonomy profiles (Ziegler, Lausen and Schmidt-Thieme 2004, who call a category a topic).

Each of a user's categorized items gets an equal share of the profile, split equally among its
category paths. Along a path the leaf has weight 1 and each parent has
κ · (its child's weight) / (its number of children); the weights are scaled to the path's share.
"""

from typing import NamedTuple

import numpy as np

from models.catalog.catalog import Catalog
from models.catalog.category_tree import CategoryIndex
from models.kernels.arrays import Float64Array, Int32Array, Int64Array
from models.kernels.jit import jit
from models.taxonomy.profiles import PROFILE_TOTAL, Profiles


class CategoryWeights(NamedTuple):
    parent_weight_ratios: Float64Array
    """By category, its parent's weight divided by its own."""
    leaf_shares: Float64Array
    """By category, its share of the weight of a path that ends at it."""
    max_depth: int
    categories_version: int


class ProfileBuilder:
    """Builds profiles from the current state of `catalog`."""

    def __init__(self, catalog: Catalog, kappa: float) -> None:
        self._catalog, self._kappa = catalog, kappa
        self._cached_weights = CategoryWeights(np.zeros(0), np.zeros(0), 0, -1)

    def build_profiles(self, starts: Int64Array, item_indices: Int32Array) -> Profiles:
        """Return one profile for each range `item_indices[starts[r] : starts[r + 1]]`."""
        index, weights = self._catalog.category_index, self.get_category_weights()
        return Profiles(*_build_profiles(starts, item_indices, index, weights))

    def build_item_profiles(self, item_indices: Int32Array) -> tuple[Profiles, Int64Array]:
        """Return the profiles of the items' dummy users, one per category set, and their rows."""
        index = self._catalog.category_index
        set_ids = index.item_set_ids[item_indices]
        set_items = np.full(len(index.set_starts), -1, np.int32)
        set_items[set_ids] = item_indices
        used_set_ids = np.flatnonzero(set_items >= 0)
        set_rows = np.empty(len(set_items), np.int64)
        set_rows[used_set_ids] = np.arange(len(used_set_ids))
        profiles = self.build_profiles(np.arange(len(used_set_ids) + 1), set_items[used_set_ids])
        return profiles, set_rows[set_ids]

    def get_category_weights(self) -> CategoryWeights:
        version = self._catalog.categories_version
        if self._cached_weights.categories_version != version:
            tree, parents = self._catalog.tree, self._catalog.category_index.parents
            sibling_counts = np.maximum(np.array(tree.child_counts)[parents], 1)
            ratios = np.where(parents >= 0, self._kappa / sibling_counts, 0.0)
            path_totals = np.ones(len(parents))
            for _ in range(tree.max_depth - 1):
                path_totals = 1 + ratios * path_totals[parents]
            self._cached_weights = CategoryWeights(ratios, 1 / path_totals, tree.max_depth, version)
        return self._cached_weights


@jit
def _build_profiles(
    starts: Int64Array, items: Int32Array, index: CategoryIndex, category_weights: CategoryWeights
) -> tuple[Int64Array, Int32Array, Int32Array, Int64Array]:
    item_set_ids, set_starts, set_leaves, parents = index
    parent_weight_ratios, leaf_shares, max_depth, _ = category_weights
    row_count, path_count, entry_count = len(starts) - 1, 0, 0
    for item in items:
        path_count += set_starts[item_set_ids[item] + 1] - set_starts[item_set_ids[item]]
    categories = np.empty(min(path_count * max_depth, row_count * len(parents)) + 1, np.int32)
    weights, sums = np.empty(len(categories), np.int32), np.zeros(len(parents), np.int64)
    row_starts, squared_norms = np.zeros(row_count + 1, np.int64), np.zeros(row_count, np.int64)
    for row in range(row_count):
        categorized_count = 0
        for position in range(starts[row], starts[row + 1]):
            set_id = item_set_ids[items[position]]
            begin, end = set_starts[set_id], set_starts[set_id + 1]
            categorized_count += end > begin
            for path in range(begin, end):
                category = set_leaves[path]
                weight = PROFILE_TOTAL * leaf_shares[category] / (end - begin)
                while category >= 0 and weight >= 1:
                    # Always written, and kept only if new: a branch would be mispredicted.
                    categories[entry_count] = category
                    entry_count += sums[category] == 0
                    sums[category] += int(weight)
                    weight *= parent_weight_ratios[category]
                    category = parents[category]
        for position in range(row_starts[row], entry_count):
            mean = int(sums[categories[position]] / categorized_count)
            sums[categories[position]], weights[position] = 0, mean
            squared_norms[row] += mean * mean
        row_starts[row + 1] = entry_count
    return row_starts, categories[:entry_count].copy(), weights[:entry_count].copy(), squared_norms

"""How close items are to the categories of a list's newest seed items."""

import numpy as np

from models.candidates.generator import Models, RankingContext
from models.catalog.category_tree import CategoryIndex
from models.interactions.flags import DISLIKED
from models.interactions.user_interactions import InteractionArray
from models.kernels.arrays import Int32Array, Int64Array, UInt8Array
from models.kernels.jit import jit_without_refcounts

UNRELATED, SAME_PARENT, SAME_CATEGORY = range(3)
_MAX_SEEDS = 32


def compute_affinities(
    models: Models, context: RankingContext, rows: Int64Array, items: Int32Array
) -> UInt8Array:
    """Return `UNRELATED`, `SAME_PARENT` or `SAME_CATEGORY` for each of `rows` and `items`."""
    categories, seeds = models.catalog.category_index, context.seeds
    marks = context.scratch.get_array("category_marks", np.uint8, len(categories.parents))
    affinities = np.zeros((len(rows), len(items)), np.uint8)
    _fill_affinities(seeds.offsets, seeds.values, rows, items, categories, marks, affinities)
    return affinities


@jit_without_refcounts
def _fill_affinities(
    offsets: Int64Array,
    interactions: InteractionArray,
    rows: Int64Array,
    items: Int32Array,
    categories: CategoryIndex,
    marks: UInt8Array,
    affinities: UInt8Array,
) -> None:
    item_set_ids, set_starts, set_leaves, parents = categories
    for index, row in enumerate(rows):
        seeds = interactions[max(offsets[row], offsets[row + 1] - _MAX_SEEDS) : offsets[row + 1]]
        _mark_categories(seeds, categories, marks, True)
        for column, item in enumerate(items):
            for path in range(set_starts[item_set_ids[item]], set_starts[item_set_ids[item] + 1]):
                leaf = set_leaves[path]
                parent_mark = min(marks[parents[leaf]], SAME_PARENT) if parents[leaf] >= 0 else 0
                affinities[index, column] = max(affinities[index, column], marks[leaf], parent_mark)
        _mark_categories(seeds, categories, marks, False)


@jit_without_refcounts
def _mark_categories(
    seeds: InteractionArray, categories: CategoryIndex, marks: UInt8Array, is_set: bool
) -> None:
    item_set_ids, set_starts, set_leaves, parents = categories
    for position in range(len(seeds)):
        if seeds[position]["flags"] & DISLIKED or seeds[position]["weight"] <= 0:
            continue
        set_id = item_set_ids[seeds[position]["item"]]
        for leaf in set_leaves[set_starts[set_id] : set_starts[set_id + 1]]:
            marks[leaf] = SAME_CATEGORY * is_set
            if parents[leaf] >= 0:
                marks[parents[leaf]] = max(marks[parents[leaf]], SAME_PARENT) * is_set

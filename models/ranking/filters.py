"""The exclusions that do not depend on the catalog: a user's history, and requested ids."""

import numpy as np

from models.catalog.eligibility import ItemEligibility
from models.interactions.flags import DISLIKED, EXCLUDED
from models.interactions.user_interactions import InteractionArray
from models.kernels.arrays import Int32Array, Int64Array
from models.kernels.jit import jit, jit_inline
from models.kernels.vocabulary import Vocabulary
from models.query import Query
from models.rules.constraints import ItemConstraints


def build_constraints(
    query: Query, eligibility: ItemEligibility, vocabulary: Vocabulary, includes_history: bool
) -> ItemConstraints:
    """With `includes_history`, only the disliked items of each history are excluded."""
    interactions = query.interactions
    offsets, items = _find_exclusions(interactions.offsets, interactions.values, includes_history)
    constraints = ItemConstraints(eligibility, offsets, items)
    if (seed_items := query.similar_to) is not None:
        constraints = constraints.exclude_by_row(np.arange(len(seed_items) + 1), seed_items)
    if query.excluded_ids:
        items = vocabulary.get_indices(query.excluded_ids)
        constraints = constraints.exclude_items(items[items >= 0])
    return constraints


def exclude_history(constraints: ItemConstraints, query: Query) -> ItemConstraints:
    offsets, values = query.interactions.offsets, query.interactions.values
    return constraints.exclude_by_row(*_find_exclusions(offsets, values, False))


@jit_inline
def is_excluded(flags: int, is_newest: bool) -> bool:
    """Return whether a user's lists omit an item whose interactions have `flags`."""
    return (flags & (EXCLUDED | DISLIKED) != 0) | is_newest


def get_excluded_items(history: InteractionArray) -> Int32Array:
    """Return the items that are omitted from the lists of the user with `history`."""
    return _find_exclusions(np.array([0, len(history)]), history, False)[1]


@jit
def _find_exclusions(
    offsets: Int64Array, interactions: InteractionArray, dislikes_only: bool
) -> tuple[Int64Array, Int32Array]:
    item_offsets, items = np.zeros(len(offsets), np.int64), np.empty(len(interactions), np.int32)
    count = 0
    for row in range(len(offsets) - 1):
        for position in range(offsets[row], offsets[row + 1]):
            items[count] = interactions[position]["item"]
            flags, is_newest = interactions[position]["flags"], position == offsets[row + 1] - 1
            count += flags & DISLIKED != 0 if dislikes_only else is_excluded(flags, is_newest)
        item_offsets[row + 1] = count
    return item_offsets, items[:count]

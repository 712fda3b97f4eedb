"""Whether an item is known and recommendable, for both kernels and NumPy callers.

In a kernel, `items` is one item index. In Python, it is an index array or `ALL_ITEMS`.
"""

from typing import Any, NamedTuple

from numba.extending import register_jitable

from models.kernels.arrays import BoolArray, Int32Array

ALL_ITEMS = slice(None)


class ItemEligibility(NamedTuple):
    allowed_mask: BoolArray
    has_entry_mask: BoolArray
    sample_counts: Int32Array


def is_known(eligibility: ItemEligibility, items: Any) -> BoolArray:
    """Return whether `items` are in a sample or have a catalog entry."""
    mask: BoolArray = (eligibility.sample_counts[items] > 0) | eligibility.has_entry_mask[items]
    return mask


def is_recommendable(eligibility: ItemEligibility, items: Any) -> BoolArray:
    mask: BoolArray = eligibility.allowed_mask[items] & is_known(eligibility, items)
    return mask


for _predicate in (is_known, is_recommendable):
    register_jitable(inline="always")(_predicate)

"""The items that a query's lists may contain: written by filters, enforced by selection."""

from typing import NamedTuple, Self

import numpy as np

from models.catalog.eligibility import ItemEligibility
from models.kernels.arrays import Int32Array, Int64Array

_NO_ITEMS = np.zeros(0, np.int32)


class ItemConstraints(NamedTuple):
    """Each method returns a stricter copy, so filters compose in any order."""

    eligibility: ItemEligibility
    row_offsets: Int64Array
    row_exclusions: Int32Array = _NO_ITEMS
    """List `i` excludes `row_exclusions[row_offsets[i] : row_offsets[i + 1]]`."""
    shared_exclusions: Int32Array = _NO_ITEMS
    has_subset: bool = False
    subset: Int32Array = _NO_ITEMS

    def require_subset(self, items: Int32Array) -> Self:
        """Allow only `items`, which must be ascending."""
        subset = np.intersect1d(self.subset, items) if self.has_subset else items
        return self._replace(has_subset=True, subset=subset)

    def exclude_items(self, items: Int32Array) -> Self:
        return self._replace(shared_exclusions=np.concatenate((self.shared_exclusions, items)))

    def exclude_by_row(self, offsets: Int64Array, items: Int32Array) -> Self:
        """Exclude `items[offsets[i] : offsets[i + 1]]` from list `i`."""
        if len(self.row_exclusions):
            positions = self.row_offsets[1:].repeat(np.diff(offsets))
            items = np.insert(self.row_exclusions, positions, items)
        return self._replace(row_offsets=self.row_offsets + offsets, row_exclusions=items)

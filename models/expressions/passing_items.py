"""The set of the items that pass a filter, as a mask and as sorted indices."""

import numpy as np

from models.kernels.arrays import BoolArray, Int32Array, grow_array

_MAX_PENDING_ITEMS = 16
"""With more pending changes than this, rebuilding `items` from the mask is faster."""


class PassingItems:
    """Callers must not modify its arrays, which the next update changes in place."""

    def __init__(self, mask: BoolArray) -> None:
        self.mask = self._mask_buffer = mask
        self.count = int(np.count_nonzero(mask))
        self._item_buffer: Int32Array | None = None
        self._pending_items: set[int] = set()
        """The items whose membership differs between `mask` and `_item_buffer`."""
        self._buffered_count = 0

    @property
    def items(self) -> Int32Array:
        """The ascending indices. They are updated on access, with one memory move per change."""
        if self._item_buffer is None:
            self._item_buffer = np.empty(self._get_item_capacity(), np.int32)
            self._item_buffer[: self.count] = np.flatnonzero(self.mask)
        elif self._pending_items:
            self._apply_pending_items(self._item_buffer)
        self._pending_items.clear()
        self._buffered_count = self.count
        return self._item_buffer[: self.count]

    @property
    def byte_count(self) -> int:
        """The size of the arrays, including `items` even if it has not been accessed yet."""
        capacity = (
            self._get_item_capacity() if self._item_buffer is None else len(self._item_buffer)
        )
        return self._mask_buffer.nbytes + 4 * capacity

    def extend_mask(self, item_count: int) -> None:
        """Append failing items up to `item_count`."""
        self._mask_buffer = grow_array(self._mask_buffer, item_count)
        self.mask = self._mask_buffer[:item_count]

    def update_items(self, items: Int32Array, passes: BoolArray) -> None:
        """Set the membership of `items`, which are distinct."""
        changed_items = items[self.mask[items] != passes]
        if not len(changed_items):
            return
        self.count += len(changed_items) - 2 * int(np.count_nonzero(self.mask[changed_items]))
        self.mask[items] = passes
        if self._item_buffer is not None:
            self._pending_items.symmetric_difference_update(changed_items.tolist())
            if len(self._pending_items) > _MAX_PENDING_ITEMS or self._buffered_count + len(
                self._pending_items
            ) > len(self._item_buffer):
                self._item_buffer = None
                self._pending_items.clear()

    def _get_item_capacity(self) -> int:
        return self.count + self.count // 16 + 4 * _MAX_PENDING_ITEMS

    def _apply_pending_items(self, buffer: Int32Array) -> None:
        view, count = buffer.data, self._buffered_count
        for item in self._pending_items:
            index = int(buffer[:count].searchsorted(np.int32(item)))
            if self.mask[item]:
                view[index + 1 : count + 1] = view[index:count]
                buffer[index] = item
                count += 1
            else:
                view[index : count - 1] = view[index + 1 : count]
                count -= 1

"""The items of the most recent catalog changes."""

from collections.abc import Sequence

import numpy as np

from models.kernels.arrays import Int32Array, Int64Array

CHANGE_LOG_CAPACITY = 1 << 17


class ChangeLog:
    """A ring buffer. Each change of one item takes one version."""

    def __init__(self) -> None:
        self.version = self._oldest_version = 0
        self._items = np.zeros(CHANGE_LOG_CAPACITY, np.int32)

    def append_items(self, item_indices: Sequence[int]) -> None:
        self.version += len(item_indices)
        retained = item_indices[-CHANGE_LOG_CAPACITY:]
        self._items[self._get_positions(self.version - len(retained))] = retained
        self._oldest_version = max(self._oldest_version, self.version - CHANGE_LOG_CAPACITY)

    def record_global_change(self) -> None:
        """Take one version for a change that may affect any item."""
        self.version = self._oldest_version = self.version + 1

    def get_changed_items(self, since_version: int) -> Int32Array | None:
        if since_version < self._oldest_version:
            return None
        return np.unique(self._items[self._get_positions(since_version)])

    def _get_positions(self, since_version: int) -> Int64Array:
        return np.arange(since_version, self.version) % CHANGE_LOG_CAPACITY

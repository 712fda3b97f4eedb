"""A FIFO queue of the user or item indices whose derived data is stale."""

from collections import deque

import numpy as np

from models.kernels.arrays import BoolArray, Int32Array, grow_array
from models.kernels.jit import jit

_MAX_BATCHES_PER_TAKE = 64
"""Dequeuing a batch costs several microseconds, whatever its length."""


class DirtyQueue:
    """An index that is added while it is queued keeps its position."""

    def __init__(self) -> None:
        self._batches: deque[Int32Array] = deque()
        self._queued_mask = np.zeros(0, np.bool_)
        self._size = self.taken_count = 0

    def __len__(self) -> int:
        return self._size

    def add(self, indices: Int32Array) -> None:
        self._queued_mask = grow_array(self._queued_mask, int(indices.max(initial=-1)) + 1)
        if len(new_indices := _mark_queued(indices, self._queued_mask)):
            self._batches.append(new_indices)
            self._size += len(new_indices)

    def take(self, costs: Int32Array, budget: int) -> Int32Array:
        """Dequeue indices until the sum of `max(costs[index], 1)` reaches `budget`."""
        taken: list[Int32Array] = []
        while self._batches and budget > 0 and len(taken) < _MAX_BATCHES_PER_TAKE:
            batch = self._batches.popleft()
            cumulative_costs = np.maximum(costs[batch[:budget]], 1).cumsum()
            count = min(int(cumulative_costs.searchsorted(budget)) + 1, len(cumulative_costs))
            budget -= int(cumulative_costs[count - 1])
            taken.append(batch[:count])
            if count < len(batch):
                self._batches.appendleft(batch[count:])
        indices = np.concatenate(taken)
        self._queued_mask[indices] = False
        self._size -= len(indices)
        self.taken_count += len(indices)
        return indices


@jit
def _mark_queued(indices: Int32Array, queued_mask: BoolArray) -> Int32Array:
    new_indices, count = np.empty(len(indices), np.int32), 0
    for index in indices:
        new_indices[count] = index
        count += not queued_mask[index]
        queued_mask[index] = True
    return new_indices[:count].copy()

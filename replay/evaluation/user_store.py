"""Every user's state in memory: the offline equivalent of the worker's user table."""

import numpy as np

from models.interactions.sampler import Sampler
from models.interactions.user_interactions import (
    INTERACTION_DTYPE,
    InteractionArray,
    UserInteractions,
)
from models.kernels.arrays import Int64Array, compute_offsets
from models.kernels.jit import jit
from models.kernels.ragged_array import RaggedArray
from replay.evaluation.splits import EventBatch


class InMemoryUserStore:
    def __init__(self, sampler: Sampler, user_count: int) -> None:
        self._sampler, self._rows = sampler, RaggedArray(INTERACTION_DTYPE)
        self._rows.ensure_row_count(user_count)

    def apply_events(self, batch: EventBatch) -> UserInteractions:
        """Store the events of `batch`, and return their users' aggregated interactions."""
        states, rows = self._merge_events(batch), self._rows
        rows.reserve(batch.user_indices, states.lengths.astype(np.int32))
        rows.row_ranges["length"][batch.user_indices] = states.lengths
        starts = rows.row_ranges["start"][batch.user_indices]
        _copy_ranges(states.values, states.offsets, rows.values, starts, states.lengths)
        return self._sampler.aggregate_by_item(states)

    def preview_events(self, batch: EventBatch) -> UserInteractions:
        """Like `apply_events`, but store nothing. A user may occur more than once in `batch`."""
        return self._sampler.aggregate_by_item(self._merge_events(batch))

    def _merge_events(self, batch: EventBatch) -> UserInteractions:
        ranges = self._rows.row_ranges[batch.user_indices]
        offsets = compute_offsets(ranges["length"])
        values = np.empty(offsets[-1], INTERACTION_DTYPE)
        states = UserInteractions(batch.events.user_ids, offsets, values)
        _copy_ranges(self._rows.values, ranges["start"].copy(), values, offsets, states.lengths)
        return self._sampler.merge(batch.events, states) if len(batch.events.values) else states


@jit
def _copy_ranges(
    source: InteractionArray,
    source_starts: Int64Array,
    target: InteractionArray,
    target_starts: Int64Array,
    lengths: Int64Array,
) -> None:
    for row, length in enumerate(lengths):
        for offset in range(length):
            target[target_starts[row] + offset] = source[source_starts[row] + offset]

"""Each item's most similar items, rebuilt incrementally from the samples.

No pair counts are stored. A row is recomputed from its item's users once `rebuild_share` of them
have changed, so the amortized cost per event is constant and an eviction needs no bookkeeping.
"""

from collections import deque
from collections.abc import Iterator
from time import perf_counter
from typing import NamedTuple

import numpy as np

from models.config import IbcfConfig
from models.interactions.sample_store import SampleStore
from models.item_similarity import similarity
from models.item_similarity.similarity import RowAccumulator, SampleArrays, SimilarityParameters
from models.kernels.arrays import (
    Float32Array,
    Int32Array,
    Int64Array,
    StructuredArray,
    resize_array,
)
from models.kernels.jit import jit, jit_without_refcounts
from models.kernels.ragged_array import RaggedArray
from models.kernels.string_array import StringArray
from models.kernels.top_k import HISTOGRAM_SIZE, SCORED_ITEM_DTYPE

_ROW_STATE_DTYPE = np.dtype([("version", "i8"), ("pending_changes", "i4"), ("is_queued", "i4")])
"""`version` is that of the samples when the row's last build began."""

_USERS_PER_STEP = 1500
"""The samples that one kernel call reads, in a few tenths of a millisecond."""
_ROW_COST_IN_USERS = 10


class _RowTable(NamedTuple):
    neighbors: StructuredArray
    row_ranges: StructuredArray
    position_trends: Float32Array
    states: StructuredArray
    progress: Int64Array


class ItemSimilarityIndex:
    """`rows.get_row(item)` has the item's neighbors as unordered (item, score) records."""

    def __init__(
        self, config: IbcfConfig, offset_weights: Float32Array, samples: SampleStore
    ) -> None:
        self.samples, self._rebuild_share = samples, config.rebuild_share
        self.rows = RaggedArray(SCORED_ITEM_DTYPE, keeps_capacity=True)
        self.position_trends: Float32Array = np.zeros(0, np.float32)
        self.version = self._full_pass_version = 0
        self._is_ordered = len(offset_weights) > 0
        limit = config.neighbours if self._is_ordered else config.cosine_neighbours
        self._parameters = SimilarityParameters(offset_weights, np.zeros(0, np.float32), limit)
        self._states = np.zeros(0, _ROW_STATE_DTYPE)
        self._accumulator = RowAccumulator(
            np.zeros(0, np.int64),
            np.zeros(0, np.int32),
            np.zeros(0, SCORED_ITEM_DTYPE),
            np.zeros(HISTOGRAM_SIZE, np.int32),
        )
        self._progress = np.array([-1, 0, 0], np.int64)
        """The item whose row is unfinished (or -1), its users read, and the items touched."""
        self._dirty_queue: deque[Int32Array] = deque()
        self._full_pass_queue: deque[Int32Array] = deque()
        samples.vocabulary.on_resize(self._resize)
        self._reserve_rows(np.flatnonzero(samples.item_counts).astype(np.int32))
        self._states["pending_changes"] = samples.item_counts

    @property
    def nbytes(self) -> int:
        arrays = self.rows, self.position_trends, self._states, self._parameters.count_factors
        return sum(array.nbytes for array in (*arrays, *self._accumulator[:2]))

    def get_staleness(self) -> tuple[int, float]:
        """Return the number of queued rows, and the pending changes per sample entry, up to 1."""
        share = int(self._states["pending_changes"].sum()) / max(self.samples.entry_count, 1)
        return int(self._states["is_queued"].sum()), min(share, 1.0)

    def record_changes(self, changes: StructuredArray) -> None:
        """Count `changes` against their rows, and queue the rows that reach `rebuild_share`."""
        self._reserve_rows(changes["item"].copy())
        items = _count_changes(changes, self._states, self.samples.item_counts, self._rebuild_share)
        if len(items):
            self._dirty_queue.append(items)

    def refresh(self, deadline: float, exact: bool) -> bool:
        """Rebuild queued rows, and with `exact` all stale rows. Return False at `deadline`."""
        while self._dirty_queue or self._progress[0] >= 0 or (exact and self._queue_full_pass()):
            is_full_pass = exact and not self._dirty_queue
            self._run_step(self._full_pass_queue if is_full_pass else self._dirty_queue)
            if perf_counter() >= deadline:
                return False
        return True

    def rebuild_stale_rows(
        self, item_indices: Int32Array, min_versions: Int64Array | int
    ) -> Iterator[None]:
        """Instead of `refresh`, rebuild the given rows if dirty or older than `min_versions`."""
        self._dirty_queue.clear()
        states, user_counts = self._states[item_indices], self.samples.item_counts[item_indices]
        change_counts = states["pending_changes"]
        is_dirty = (change_counts > 0) & (change_counts >= self._rebuild_share * user_counts)
        return self._rebuild_rows(item_indices[is_dirty | (states["version"] < min_versions)])

    def catch_up(self, min_versions: Int64Array | int) -> Iterator[None]:
        """Rebuild every row that is older than `min_versions`: one version, or one per item."""
        is_stale = (self._states["version"] < min_versions)[: len(self.samples.vocabulary)]
        return self._rebuild_rows(np.flatnonzero(is_stale).astype(np.int32))

    def _rebuild_rows(self, item_indices: Int32Array) -> Iterator[None]:
        queue = deque([item_indices] if len(item_indices) else [])
        while queue:
            self._run_step(queue)
            yield
        # Other callers may begin further rows meanwhile, so wait for this one only.
        unfinished_item = self._progress[0]
        while self._progress[0] == unfinished_item >= 0:
            self._run_step(queue)
            yield

    def _queue_full_pass(self) -> bool:
        if not self._full_pass_queue and self._full_pass_version != self.samples.version:
            self._full_pass_version = self.samples.version
            self._full_pass_queue.append(np.arange(len(self.samples.vocabulary), dtype=np.int32))
        return bool(self._full_pass_queue)

    def _reserve_rows(self, items: Int32Array) -> None:
        user_counts, max_neighbors = self.samples.item_counts[items], self._parameters.max_neighbors
        self.rows.reserve(items, _get_row_limits(user_counts, max_neighbors, self._is_ordered))

    def _resize(self, capacity: int) -> None:
        self.rows.ensure_row_count(capacity)
        self.position_trends = resize_array(self.position_trends, capacity)
        self._states = resize_array(self._states, capacity)
        # The kernels write an item before they test whether it is new, so one element is spare.
        sums, touched, scored = (resize_array(part, capacity + 1) for part in self._accumulator[:3])
        self._accumulator = RowAccumulator(sums, touched, scored, self._accumulator.histogram)

    def _run_step(self, queue: deque[Int32Array]) -> None:
        samples, rows, item_users = self.samples, self.rows, self.samples.item_users
        if len(self._parameters.count_factors) <= len(samples):
            factors = similarity.compute_count_factors(2 * len(samples) + 1, self._is_ordered)
            self._parameters = self._parameters._replace(count_factors=factors)
        items = queue.popleft() if queue else np.zeros(0, np.int32)
        sample_arrays = SampleArrays(
            samples.rows.values, samples.rows.row_ranges, item_users.values, item_users.row_ranges,
            samples.item_counts,
        )  # fmt: skip
        table = _RowTable(
            rows.values, rows.row_ranges, self.position_trends, self._states, self._progress
        )
        started_count = _build_rows(
            items, sample_arrays, samples.version, self._parameters, samples.vocabulary.strings,
            self._accumulator, table,
        )  # fmt: skip
        if started_count < len(items):
            queue.appendleft(items[started_count:])
        self.version += 1


@jit
def _get_row_limits(user_counts: Int32Array, max_neighbors: int, is_ordered: bool) -> Int32Array:
    limits = np.empty_like(user_counts)
    for position, user_count in enumerate(user_counts):
        limits[position] = similarity.get_row_limit(user_count, max_neighbors, is_ordered)
    return limits


@jit
def _count_changes(
    changes: StructuredArray, states: StructuredArray, item_counts: Int32Array, rebuild_share: float
) -> Int32Array:
    dirty_items, dirty_count = np.empty(len(changes), np.int32), 0
    for position in range(len(changes)):
        item = changes[position]["item"]
        state = states[item]
        state["pending_changes"] += 1
        if not state["is_queued"] and state["pending_changes"] >= rebuild_share * item_counts[item]:
            state["is_queued"], dirty_items[dirty_count] = 1, item
            dirty_count += 1
    return dirty_items[:dirty_count].copy()


@jit_without_refcounts
def _build_rows(
    items: Int32Array,
    samples: SampleArrays,
    samples_version: int,
    parameters: SimilarityParameters,
    item_ids: StringArray,
    accumulator: RowAccumulator,
    table: _RowTable,
) -> int:
    """For one step, resume the unfinished row and then build `items`. Return how many began.

    A row whose build spans a change of the samples keeps the earlier version, so it stays stale.
    """
    neighbors, row_ranges, position_trends, states, progress = table
    item, read_count, touched_count = progress[0], progress[1], progress[2]
    started_count, budget, is_ordered = 0, _USERS_PER_STEP, len(parameters.offset_weights) > 0
    while budget > 0 and (item >= 0 or started_count < len(items)):
        if item < 0:
            state, budget = states[items[started_count]], budget - 1
            if state["version"] != samples_version:
                item, read_count, touched_count = np.int64(items[started_count]), 0, 0
            state["version"], state["pending_changes"], state["is_queued"] = samples_version, 0, 0
            started_count += 1
            continue
        start, user_count = samples.item_user_ranges[item]["start"], samples.item_counts[item]
        read_end = min(user_count, read_count + budget)
        users = samples.item_users[start + read_count : start + read_end]
        touched_count = similarity.accumulate_pairs(
            item, users, samples, parameters.offset_weights, accumulator, touched_count
        )
        read_count, budget = read_end, budget - len(users) - _ROW_COST_IN_USERS
        if read_count == user_count:
            if is_ordered:
                position_sum = accumulator.pair_sums[item]
                position_trends[item] = similarity.compute_position_trend(position_sum, user_count)
            row_range = row_ranges[item]
            limit = similarity.get_row_limit(user_count, parameters.max_neighbors, is_ordered)
            row = neighbors[row_range["start"] :][: min(row_range["capacity"], limit)]
            row_range["length"] = similarity.write_row(
                item, accumulator, touched_count, samples.item_counts, parameters, item_ids, row
            )
            item = -1
    progress[0], progress[1], progress[2] = item, read_count, touched_count
    return started_count

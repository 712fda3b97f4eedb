"""RDF with reference categories: the default search. Its results equal those of the full scan.

A reference category is a reference user whose profile has only that category. The distance from it
follows from a profile's norm and one weight. These references are orthogonal, so their bounds add,
whereas the paper's ranges can only be intersected. With each weight quantized upward to a byte,

    dist(q, v)² = |q|² + |v|² − 2 q·v ≥ |q|² + |v|² − 2 Σ q[c] · quantized(v[c])

is a tight lower bound that reads only the query's categories. The users with the lowest bounds are
examined first, and after them only those whose bound does not exceed the n-th best distance.
"""

from weakref import WeakKeyDictionary

import numpy as np
from numba.typed import List

from models.kernels.arrays import Int32Array, StructuredArray
from models.kernels.jit import jit
from models.kernels.prefetch import prefetch
from models.taxonomy.profiles import Profiles, scatter_row
from models.taxonomy.rdf.best_n import FullScan, NeighborQuery, examine_rows
from models.taxonomy.rdf.profile_store import MAX_BLOCK_ROWS, Block, ProfileStore
from models.taxonomy.rdf.sketch import BOUND_SHIFT, Sketch, build_sketch, compute_lower_bounds

type IndexedBlock = tuple[Sketch, StructuredArray, Profiles]

_GROUP_SIZE = 128
"""Rows are skipped in groups of this size."""
_MAX_BOUND = np.iinfo(np.int32).max


class ReferenceCategorySearch(FullScan):
    def __init__(self, store: ProfileStore) -> None:
        super().__init__(store)
        self._sketches: WeakKeyDictionary[Block, Sketch] = WeakKeyDictionary()
        self._cached_blocks: tuple[int, list[IndexedBlock]] | None = None
        """A `layout_version` of the store, and its blocks in a Numba typed list."""

    @property
    def nbytes(self) -> int:
        return sum(np.asarray(part).nbytes for sketch in self._sketches.values() for part in sketch)

    def run_step(self, exact: bool) -> bool:
        if self._cached_blocks and self._cached_blocks[0] != self._store.layout_version:
            self._cached_blocks = None
        for block in reversed(self._store.blocks.values()):
            if block not in self._sketches:
                self._index_block(block)
                return True
        return False

    def run_query(self, query: NeighborQuery) -> None:
        if not self._store.blocks:
            return
        if self._cached_blocks is None or self._cached_blocks[0] != self._store.layout_version:
            blocks = list(map(self._index_block, self._store.blocks.values()))
            typed_list = _create_typed_list(blocks[0])
            for block in blocks:
                _append_block(typed_list, block)
            self._cached_blocks = self._store.layout_version, typed_list
        _search_blocks(self._cached_blocks[1], query)

    def _index_block(self, block: Block) -> IndexedBlock:
        if block not in self._sketches:
            self._sketches[block] = build_sketch(block.profiles)
        return self._sketches[block], block.users, block.profiles


# Calling a typed list's own methods from Python would compile them again in every process.
@jit
def _create_typed_list(example: IndexedBlock) -> list[IndexedBlock]:
    """Return an empty list, so that a warm-up with one block also runs `_append_block`."""
    blocks: list[IndexedBlock] = List()
    blocks.append(example)
    blocks.clear()
    return blocks


@jit
def _append_block(blocks: list[IndexedBlock], block: IndexedBlock) -> None:
    blocks.append(block)


@jit
def _estimate_limit(bounds: Int32Array, row_count: int) -> int:
    """Return a limit that `row_count` rows meet: the largest minimum of that many segments."""
    if len(bounds) < row_count:
        return _MAX_BOUND
    limit, width = -_MAX_BOUND, len(bounds) // row_count
    for segment in range(row_count):
        minimum = np.int32(_MAX_BOUND)
        for offset in range(width):
            minimum = min(minimum, bounds[np.uint64(segment * width + offset)])
        limit = max(limit, int(minimum))
    return limit


@jit
def _select_rows(bounds: Int32Array, row_count: int, low: int, high: int, rows: Int32Array) -> int:
    """Write the rows with a bound in (`low`, `high`] to `rows`. `bounds` is padded by a group."""
    selected_count = 0
    for begin in range(0, row_count, _GROUP_SIZE):
        minimum = np.int32(_MAX_BOUND)
        for offset in range(_GROUP_SIZE):
            minimum = min(minimum, bounds[np.uint64(begin + offset)])
        if minimum <= high:
            for row in range(np.uint64(begin), np.uint64(min(begin + _GROUP_SIZE, row_count))):
                if low < bounds[row] <= high:
                    rows[selected_count] = row
                    selected_count += 1
    return selected_count


@jit
def _prefetch_rows(rows: Int32Array, users: StructuredArray, stored: Profiles) -> None:
    starts, categories, weights, squared_norms = stored
    for row in rows:
        prefetch(users, row)
        prefetch(squared_norms, row)
        for position in (starts[row], starts[row + 1] - 1):
            prefetch(categories, position)
            prefetch(weights, position)


@jit
def _search_blocks(blocks: list[IndexedBlock], query: NeighborQuery) -> None:
    profiles, dense = query.profiles, query.dense_profile
    bounds = np.empty(MAX_BLOCK_ROWS + _GROUP_SIZE, np.int32)
    rows, terms = np.empty(MAX_BLOCK_ROWS, np.int32), np.empty((len(dense) + 4, 2), np.int32)
    for sketch, users, stored in blocks:
        row_count = len(users)
        bounds[row_count : row_count + _GROUP_SIZE] = _MAX_BOUND
        for search, squared_norm in enumerate(profiles.squared_norms):
            if squared_norm == 0:
                continue
            compute_lower_bounds(sketch, profiles, search, terms, bounds)
            scatter_row(profiles, search, dense, 1)
            nearest, examined_limit = query.nearest[search], -_MAX_BOUND
            while True:
                max_bound = (nearest[-1]["squared_distance"] - squared_norm) >> BOUND_SHIFT
                limit = min(max_bound, _MAX_BOUND)
                if limit <= examined_limit:
                    break
                if examined_limit == -_MAX_BOUND and limit == _MAX_BOUND:
                    limit = _estimate_limit(bounds[:row_count], len(nearest) + 1)
                selected = rows[: _select_rows(bounds, row_count, examined_limit, limit, rows)]
                _prefetch_rows(selected, users, stored)
                examine_rows(selected, users, stored, query, search)
                examined_limit = limit
            scatter_row(profiles, search, dense, 0)

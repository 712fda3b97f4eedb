"""Relative distance filtering as published (Weng, Xu, Li and Nayak 2008, section 4).

Two close users have similar distances from any third user. So a search examines only the users
whose distance from every reference user is within ϑ of the query user's (equation 4).
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from models.kernels.arrays import BoolArray, Float64Array, StructuredArray
from models.kernels.jit import jit
from models.taxonomy.profiles import (
    Profiles,
    compute_distance_matrix,
    concatenate_profiles,
    scatter_row,
)
from models.taxonomy.rdf.best_n import FullScan, NeighborQuery, examine_rows, is_eligible
from models.taxonomy.rdf.profile_store import Block, ProfileStore

_MAX_CHANGES_PER_USER = 0.5
"""References are selected again above this. Replacing a profile counts as two changes."""


class PivotDistances(NamedTuple):
    """The paper's searching cache for one block. Axis 0 is the reference user."""

    distances: Float64Array
    sorted_rows: NDArray[np.uint16]


@dataclass
class ReferenceUsers:
    users: StructuredArray
    profiles: Profiles
    thetas: Float64Array
    change_count: int
    """The store's `change_count` when they were selected."""
    pivots: WeakKeyDictionary[Block, PivotDistances] = field(default_factory=WeakKeyDictionary)

    def index_block(self, block: Block) -> PivotDistances:
        if block not in self.pivots:
            matrix = compute_distance_matrix(self.profiles, block.profiles)
            self.pivots[block] = PivotDistances(matrix, matrix.argsort(axis=1).astype(np.uint16))
        return self.pivots[block]


class ReferenceUserSearch(FullScan):
    """Falls back to a full scan until the first reference users are selected."""

    def __init__(self, store: ProfileStore, reference_count: int, theta: float) -> None:
        super().__init__(store)
        self.references: ReferenceUsers | None = None
        self._reference_count, self._theta = reference_count, theta
        self._rebuild_steps: Iterator[bool] = iter(())

    @property
    def nbytes(self) -> int:
        cached = self.references.pivots.values() if self.references else ()
        return sum(array.nbytes for pivots in cached for array in pivots)

    def run_step(self, exact: bool) -> bool:
        if self.references and self._index_next_block(self.references):
            return True
        if next(self._rebuild_steps, False):
            return True
        if self._is_stale(exact):
            self._rebuild_steps = self._rebuild_references()
            return True
        return False

    def run_query(self, query: NeighborQuery) -> None:
        if (references := self.references) is None:
            super().run_query(query)
            return
        distances = compute_distance_matrix(query.profiles, references.profiles)
        for block in self._store.blocks.values():
            pivots = references.index_block(block)
            _search_block(pivots, distances, references.thetas, block.users, block.profiles, query)

    def _is_stale(self, exact: bool) -> bool:
        if self.references is None:
            return self._store.user_count > 0
        if not self._store.is_current(self.references.users).all():
            return True  # the profile may be that of an erased user
        change_count = self._store.change_count - self.references.change_count
        return change_count > (0 if exact else _MAX_CHANGES_PER_USER * self._store.user_count)

    def _index_next_block(self, references: ReferenceUsers) -> bool:
        for block in self._store.blocks.values():
            if block not in references.pivots:
                references.index_block(block)
                return True
        return False

    def _rebuild_references(self) -> Iterator[bool]:
        """Select reference users and index one block per step; then replace `references`.

        Section 4.2: the first is the user with the smallest hash (the paper draws one at random).
        Each subsequent one has the largest sum of distances from its predecessors.
        """
        change_count = self._store.change_count
        blocks: list[tuple[Block, BoolArray, Float64Array]] = []
        for block in list(self._store.blocks.values()):
            blocks.append((block, self._store.is_current(block.users), np.zeros(len(block.users))))
            yield True
        users, profiles, max_distances = [], [], []
        for _ in range(self._reference_count):
            candidates = []
            for block_index, (block, is_current, sums) in enumerate(blocks):
                if (max_sum := sums.max(initial=-np.inf, where=is_current)) >= 0:
                    rows = np.flatnonzero(is_current & (sums == max_sum))
                    row = rows[block.users["hash"][rows].argmin()]
                    candidates.append((-sums[row], block.users["hash"][row], block_index, row))
                yield True
            if not candidates:
                break
            *_, block_index, row = min(candidates)
            block, is_current, sums = blocks[block_index]
            users.append(block.users[[row]])
            profiles.append(block.profiles.take(np.array([row])))
            sums[row] = -np.inf
            max_distances.append(0.0)
            for block, is_current, sums in blocks:
                distances = compute_distance_matrix(profiles[-1], block.profiles)[0]
                sums += distances
                max_distances[-1] = distances.max(initial=max_distances[-1], where=is_current)
                yield True
        blocks.clear()
        references = None
        if users:
            thetas, merged = self._theta * np.array(max_distances), concatenate_profiles(profiles)
            references = ReferenceUsers(np.concatenate(users), merged, thetas, change_count)
            while self._index_next_block(references):
                yield True
        self.references = references
        self.filter_version += 1
        yield True


@jit
def _bisect_rows(pivots: PivotDistances, reference: int, center: float, offset: float) -> int:
    """Return the first position in `sorted_rows` whose distance minus `center` is ≥ `offset`."""
    distances, sorted_rows = pivots.distances[reference], pivots.sorted_rows[reference]
    low, high = 0, len(sorted_rows)
    while low < high:
        middle = (low + high) // 2
        if distances[sorted_rows[middle]] - center < offset:
            low = middle + 1
        else:
            high = middle
    return low


@jit
def _search_block(
    pivots: PivotDistances,
    query_distances: Float64Array,
    thetas: Float64Array,
    users: StructuredArray,
    stored: Profiles,
    query: NeighborQuery,
) -> None:
    """Section 4.3: take the narrowest range, filter it by the others, and keep the best n."""
    distances, sorted_rows = pivots
    rows, revisions = np.empty(len(users), np.int32), query.revisions
    for search, squared_norm in enumerate(query.profiles.squared_norms):
        if squared_norm == 0:
            continue
        centers, narrowest, begin, end = query_distances[search], 0, 0, len(users)
        for reference, theta in enumerate(thetas):
            low = _bisect_rows(pivots, reference, centers[reference], -theta)
            high = _bisect_rows(pivots, reference, centers[reference], theta)
            if high - low < end - begin:
                narrowest, begin, end = reference, low, high
        # Visit rows in storage order: in distance order, nearly every row is a cache miss.
        in_range, range_count, row_count = np.zeros(len(users), np.bool_), 0, 0
        for position in range(begin, end):
            in_range[sorted_rows[narrowest, position]] = True
        for row in range(len(users)):
            rows[range_count] = row
            range_count += in_range[row]
        for row in rows[:range_count]:
            passes = is_eligible(users[row], query.user_indices[search], revisions)
            for reference in range(len(thetas)):
                passes &= abs(distances[reference, row] - centers[reference]) < thetas[reference]
            rows[row_count] = row
            row_count += passes
        scatter_row(query.profiles, search, query.dense_profile, 1)
        examine_rows(rows[:row_count], users, stored, query, search)
        scatter_row(query.profiles, search, query.dense_profile, 0)

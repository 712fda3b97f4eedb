"""Best-n selection, which is the last stage of every search, and the unfiltered full scan."""

from typing import NamedTuple

import numpy as np

from models.kernels.arrays import Int32Array, Int64Array, StructuredArray
from models.kernels.jit import jit, jit_inline, jit_without_refcounts
from models.taxonomy.profiles import Profiles, compute_dot_product, scatter_row
from models.taxonomy.rdf.profile_store import ProfileStore

_NEIGHBOR_DTYPE = np.dtype([("squared_distance", "i8"), ("hash", "u8"), ("index", "i8")])
NO_NEIGHBOR = np.array([(1 << 60, 0, -1)], _NEIGHBOR_DTYPE)


class NeighborQuery(NamedTuple):
    """A batch of searches, one per row of `profiles`, and their partial results."""

    profiles: Profiles
    user_indices: Int32Array
    """The user to exclude from each search, or -1."""
    nearest: StructuredArray
    examined_counts: Int64Array
    revisions: Int32Array
    dense_profile: Int32Array
    """The profile of the running search, by category. It is all zero between searches."""


class FullScan:
    """Examines every user. Subclasses add a filter."""

    def __init__(self, store: ProfileStore) -> None:
        self._store = store
        self.filter_version = 0
        """Increases when the filter is replaced by one that may pass other users."""

    @property
    def nbytes(self) -> int:
        return 0

    def run_step(self, exact: bool) -> bool:
        """Run one short step of indexing. Return False if there was no work."""
        return False

    def run_query(self, query: NeighborQuery) -> None:
        for block in self._store.blocks.values():
            _scan_block(block.users, block.profiles, query)


@jit_inline
def _is_nearer(squared_distance: int, user: np.void, other: np.void) -> bool:
    """Compare by distance, and break a tie in favor of the smaller hash."""
    if squared_distance == other["squared_distance"]:
        return bool(user["hash"] < other["hash"])
    return bool(squared_distance < other["squared_distance"])


@jit
def _insert_neighbor(nearest: StructuredArray, squared_distance: int, user: np.void) -> None:
    """Insert `user`, who must be nearer than the last element, into the sorted `nearest`."""
    position = len(nearest) - 1
    while position > 0 and _is_nearer(squared_distance, user, nearest[position - 1]):
        nearest[position] = nearest[position - 1]
        position -= 1
    entry = nearest[position]
    entry["squared_distance"] = squared_distance
    entry["hash"], entry["index"] = user["hash"], user["index"]


@jit_without_refcounts
def examine_rows(
    rows: Int32Array, users: StructuredArray, stored: Profiles, query: NeighborQuery, search: int
) -> None:
    """Merge `rows` of a block into `query.nearest[search]`, using `query.dense_profile`."""
    starts, categories, weights, squared_norms = stored
    query_profiles, user_indices, all_nearest, examined_counts, revisions, dense = query
    query_norm, query_user = query_profiles.squared_norms[search], user_indices[search]
    nearest, farthest = all_nearest[search], all_nearest[search, -1]
    for row in rows:
        product = compute_dot_product(dense, categories, weights, starts[row], starts[row + 1])
        distance, user = query_norm + squared_norms[row] - 2 * product, users[row]
        if _is_nearer(distance, user, farthest) and is_eligible(user, query_user, revisions):
            _insert_neighbor(nearest, distance, user)
    examined_counts[search] += len(rows)


@jit_inline
def is_eligible(user: np.void, query_user: int, revisions: Int32Array) -> bool:
    """Return whether the row of `user` is current and does not belong to `query_user`."""
    return bool((user["index"] != query_user) & (revisions[user["index"]] == user["revision"]))


@jit
def _scan_block(users: StructuredArray, stored: Profiles, query: NeighborQuery) -> None:
    rows, revisions = np.empty(len(users), np.int32), query.revisions
    for search, squared_norm in enumerate(query.profiles.squared_norms):
        if squared_norm > 0:
            query_user, row_count = query.user_indices[search], 0
            for row in range(len(users)):
                rows[row_count] = row
                row_count += is_eligible(users[row], query_user, revisions)
            scatter_row(query.profiles, search, query.dense_profile, 1)
            examine_rows(rows[:row_count], users, stored, query, search)
            scatter_row(query.profiles, search, query.dense_profile, 0)

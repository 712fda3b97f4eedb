"""User profiles in immutable blocks, as in a log-structured merge tree.

A changed user gets a row in a new block, and the old row is ignored until its block is compacted.
So writes are sequential, each block is indexed once, and no step grows with the number of users.
A user's block depends on arrival order; no result does.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from models.kernels.arrays import BoolArray, Int32Array, StructuredArray, UInt64Array, grow_array
from models.taxonomy.profiles import Profiles, concatenate_profiles

_USER_DTYPE = np.dtype([("index", "i4"), ("revision", "i4"), ("hash", "u8")])
"""The user of a row. The row is current while `revision` equals `revisions[index]`."""

MAX_BLOCK_ROWS = 1 << 15
_MAX_BLOCK_ENTRIES = 1 << 19
"""Merging or indexing a block of this size takes about 2 ms."""
_MIN_BLOCK_ROWS = 256
"""A smaller block costs more to search than to merge."""
_MAX_STALE_SHARE = 0.3


@dataclass(eq=False)
class Block:
    users: StructuredArray
    profiles: Profiles
    current_row_count: int


class ProfileStore:
    def __init__(self) -> None:
        self.blocks: dict[int, Block] = {}
        self.revisions: Int32Array = np.zeros(0, np.int32)
        self.user_count = self.change_count = 0
        """`change_count` is the total number of profiles added and removed."""
        self.layout_version = 0
        """Increases whenever a block is added or removed."""
        self._block_ids: Int32Array = np.zeros(0, np.int32)
        """By user index, the id of its block, or 0."""
        self._is_compact = True

    @property
    def nbytes(self) -> int:
        arrays = [part for block in self.blocks.values() for part in (block.users, *block.profiles)]
        return sum(array.nbytes for array in (*arrays, self.revisions, self._block_ids))

    def is_current(self, users: StructuredArray) -> BoolArray:
        mask: BoolArray = self.revisions[users["index"]] == users["revision"]
        return mask

    def remove_profiles(self, user_indices: Int32Array) -> None:
        """Remove any profiles of the distinct `user_indices`."""
        min_length = int(user_indices.max(initial=-1)) + 1
        self.revisions = grow_array(self.revisions, min_length)
        self._block_ids = grow_array(self._block_ids, min_length)
        for block_id, count in enumerate(np.bincount(self._block_ids[user_indices]).tolist()):
            if block_id and count:
                self.blocks[block_id].current_row_count -= count
                self.user_count -= count
                self.change_count += count
                self._is_compact = False
        self._block_ids[user_indices] = 0
        self.revisions[user_indices] += 1

    def set_profiles(self, indices: Int32Array, hashes: UInt64Array, profiles: Profiles) -> None:
        """Replace the profiles of up to `MAX_BLOCK_ROWS` distinct users; drop empty profiles."""
        self.remove_profiles(indices)
        users = np.empty(len(indices), _USER_DTYPE)
        users["index"], users["revision"], users["hash"] = indices, self.revisions[indices], hashes
        users, profiles = _filter_rows(users, profiles, profiles.squared_norms > 0)
        self._add_block(users, profiles)
        self.user_count += len(users)
        self.change_count += len(users)

    def compact(self) -> bool:
        """Merge two blocks of similar size or rewrite a stale one. Return False if none did."""
        block_ids = [] if self._is_compact else self._select_blocks_to_compact()
        self._is_compact = not block_ids
        if block_ids:
            parts = [
                _filter_rows(block.users, block.profiles, self.is_current(block.users))
                for block in map(self.blocks.pop, block_ids)
            ]
            users, rows = zip(*parts, strict=True)
            self._add_block(np.concatenate(users, dtype=_USER_DTYPE), concatenate_profiles(rows))
        return bool(block_ids)

    def _select_blocks_to_compact(self) -> list[int]:
        by_size = sorted(self.blocks.items(), key=lambda pair: pair[1].current_row_count)
        for (small_id, small), (large_id, large) in pairwise(by_size):
            if (
                large.current_row_count <= max(2 * small.current_row_count, _MIN_BLOCK_ROWS)
                and small.current_row_count + large.current_row_count <= MAX_BLOCK_ROWS
                and len(small.profiles.weights) + len(large.profiles.weights) <= _MAX_BLOCK_ENTRIES
            ):
                return [large_id, small_id]
        for block_id, block in by_size:
            if block.current_row_count < (1 - _MAX_STALE_SHARE) * len(block.users):
                return [block_id]
        return []

    def _add_block(self, users: StructuredArray, profiles: Profiles) -> None:
        self.layout_version += 1
        if len(users):
            block_id = min(set(range(1, len(self.blocks) + 2)) - self.blocks.keys())
            self.blocks[block_id] = Block(users, profiles, len(users))
            self._block_ids[users["index"]] = block_id
            self._is_compact = False


def _filter_rows(
    users: StructuredArray, profiles: Profiles, mask: BoolArray
) -> tuple[StructuredArray, Profiles]:
    rows = mask.nonzero()[0]
    return (users, profiles) if len(rows) == len(users) else (users.take(rows), profiles.take(rows))

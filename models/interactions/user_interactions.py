"""Interactions grouped by user in one array: the layout of events, user states and samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from models.interactions.flags import EXCLUDED
from models.kernels.arrays import BoolArray, Float64Array, Int32Array, Int64Array, compute_offsets
from models.kernels.jit import jit

INTERACTION_DTYPE = np.dtype(
    [("item", "<i4"), ("weight", "<f4"), ("time", "<f8"), ("seq", "<i8"), ("flags", "u1")]
)
RAW_INTERACTION_DTYPE = np.dtype((np.void, INTERACTION_DTYPE.itemsize))
"""An interaction as opaque bytes, which NumPy copies whole instead of field by field."""
type InteractionArray = NDArray[np.void]


def make_interactions(
    items: Int32Array,
    times: ArrayLike = 0.0,
    seqs: ArrayLike = 0,
    weights: ArrayLike = 1.0,
    flags: ArrayLike = EXCLUDED,
) -> InteractionArray:
    values = np.empty(len(items), INTERACTION_DTYPE)
    values["item"], values["time"], values["seq"] = items, times, seqs
    values["weight"], values["flags"] = weights, flags
    return values


@dataclass(frozen=True, slots=True)
class UserInteractions:
    """The interactions of `user_ids[i]` are `values[offsets[i] : offsets[i + 1]]`."""

    user_ids: list[str]
    offsets: Int64Array
    values: InteractionArray

    @classmethod
    def empty(cls, user_ids: Sequence[str] = ()) -> Self:
        offsets = np.zeros(len(user_ids) + 1, np.int64)
        return cls(list(user_ids), offsets, np.empty(0, INTERACTION_DTYPE))

    @classmethod
    def from_user(cls, user_id: str, values: InteractionArray) -> Self:
        return cls([user_id], np.array([0, len(values)], np.int64), values)

    @classmethod
    def group_by_user(
        cls, user_ids: list[str], user_indices: Int32Array, values: InteractionArray
    ) -> Self:
        """Assign `values[k]` to `user_ids[user_indices[k]]`, preserving their order."""
        grouped = np.empty_like(values)
        return cls(user_ids, _group_by_user(len(user_ids), user_indices, values, grouped), grouped)

    def __len__(self) -> int:
        return len(self.user_ids)

    def __getitem__(self, index: int) -> InteractionArray:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    @property
    def lengths(self) -> Int64Array:
        return self.offsets[1:] - self.offsets[:-1]

    def filter(self, mask: BoolArray) -> UserInteractions:
        """Keep every user, and the interactions that `mask` selects."""
        kept = np.empty(np.count_nonzero(mask), INTERACTION_DTYPE)
        return UserInteractions(self.user_ids, _filter(self.offsets, self.values, mask, kept), kept)

    def slice_users(self, users: slice) -> UserInteractions:
        """Return a range of users, as a view of `values`."""
        offsets = self.offsets[users.start : users.stop + 1]
        values = self.values[offsets[0] : offsets[-1]]
        return UserInteractions(self.user_ids[users], offsets - offsets[0], values)

    def drop_empty(self) -> UserInteractions:
        lengths = self.lengths
        return self if lengths.all() else self.take(np.flatnonzero(lengths))

    def take(self, indices: ArrayLike) -> UserInteractions:
        """Return the users at `indices`, in that order."""
        users = np.array(indices, np.int64)
        offsets = compute_offsets(self.offsets[users + 1] - self.offsets[users])
        values = np.empty(offsets[-1], INTERACTION_DTYPE)
        _take(self.offsets, self.values, users, values)
        return UserInteractions([self.user_ids[user] for user in users.tolist()], offsets, values)

    def get_latest_times(self) -> Float64Array:
        """Return the time of each user's last interaction, or 0 for a user with none."""
        if not len(self.values):
            return np.zeros(len(self))
        return np.where(self.lengths > 0, self.values["time"][self.offsets[1:] - 1], 0.0)


@jit
def _group_by_user(
    user_count: int, user_indices: Int32Array, values: InteractionArray, output: InteractionArray
) -> Int64Array:
    offsets = np.zeros(user_count + 2, np.int64)
    for user in user_indices:
        offsets[user + 2] += 1
    for user in range(user_count):
        offsets[user + 2] += offsets[user + 1]
    for i, user in enumerate(user_indices):
        output[offsets[user + 1]] = values[i]
        offsets[user + 1] += 1
    return offsets[:-1]


@jit
def _filter(
    offsets: Int64Array, values: InteractionArray, mask: BoolArray, output: InteractionArray
) -> Int64Array:
    output_offsets, end = np.zeros(len(offsets), np.int64), 0
    for user in range(len(offsets) - 1):
        for i in range(offsets[user], offsets[user + 1]):
            if mask[i]:
                output[end] = values[i]
                end += 1
        output_offsets[user + 1] = end
    return output_offsets


@jit
def _take(
    offsets: Int64Array, values: InteractionArray, users: Int64Array, output: InteractionArray
) -> None:
    end = 0
    for user in users:
        for i in range(offsets[user], offsets[user + 1]):
            output[end] = values[i]
            end += 1

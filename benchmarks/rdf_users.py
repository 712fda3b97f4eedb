"""Synthetic users whose interactions resemble those of a real dataset."""

import numpy as np
from numpy.typing import NDArray

from models.interactions.user_interactions import UserInteractions, make_interactions
from models.kernels.arrays import compute_offsets


def generate_users(
    users: NDArray[np.int32], items: NDArray[np.int32], user_count: int, seed: int
) -> UserInteractions:
    """Generate `user_count` users by random walks on the edges `(users[k], items[k])`.

    A generated user takes as many steps as a random real user has items, from a random real
    interaction. Each step goes from one of their items so far to one of its real users, and on
    to one of that user's items. This preserves item popularity and category mixes without copying
    any real user.
    """
    rng = np.random.default_rng(seed)
    items_by_user, user_starts = items[users.argsort()], compute_offsets(np.bincount(users))
    users_by_item, item_starts = users[items.argsort()], compute_offsets(np.bincount(items))

    def draw_positions(starts: NDArray[np.int64], rows: NDArray[np.int32]) -> NDArray[np.int64]:
        return rng.integers(starts[rows], starts[rows + 1])

    step_counts = rng.choice(np.diff(user_starts), user_count)
    starts = compute_offsets(step_counts)
    visited_items = np.empty(starts[-1], np.int32)
    visited_items[starts[:-1]] = rng.choice(items, user_count)
    for step in range(1, step_counts.max()):
        begins = starts[:-1][step_counts > step]
        origins = visited_items[begins + rng.integers(step, size=len(begins))]
        related_users = users_by_item[draw_positions(item_starts, origins)]
        visited_items[begins + step] = items_by_user[draw_positions(user_starts, related_users)]
    pairs = np.sort(np.arange(user_count).repeat(step_counts) << 32 | visited_items)
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    user_ids = [f"generated-{index}" for index in range(user_count)]
    interactions = make_interactions((pairs & 0xFFFFFFFF).astype(np.int32))
    return UserInteractions(user_ids, compute_offsets(np.bincount(pairs >> 32)), interactions)

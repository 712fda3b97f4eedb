"""TPR's candidates and their weights (Weng et al. 2008, equations 2 and 3)."""

from typing import NamedTuple

import numpy as np

from models.interactions.user_interactions import UserInteractions
from models.kernels.arrays import Float32Array, Float64Array, Int32Array, Int64Array
from models.kernels.jit import jit
from models.taxonomy.profile_builder import ProfileBuilder
from models.taxonomy.profiles import PROFILE_TOTAL, Profiles, compute_distances

_ABSENT, _IN_HISTORY = -1, -2


class Neighborhoods(NamedTuple):
    """A row of `distances` per history, and the sampled items of each neighbor in that order."""

    distances: Float64Array
    item_starts: Int64Array
    item_indices: Int32Array


class TprCandidates(NamedTuple):
    """History h has the unordered `item_indices` and `scores` at `starts[h] : starts[h + 1]`."""

    starts: Int64Array
    item_indices: Int32Array
    scores: Float32Array


def score_candidates(
    builder: ProfileBuilder,
    histories: UserInteractions,
    profiles: Profiles,
    neighborhoods: Neighborhoods,
    scratch: Int32Array,
) -> TprCandidates:
    """Map equation 3's weight w, which is at most 0, to the score 1 / (2 − 2w).

    w is 0 for an item at distance 0, and for the items of a neighbor at distance 0. Those ties
    score above ½, ordered by the number of neighbors that have the item, then by the nonzero
    distance. That number also orders other scores that are equal to five digits.
    """
    starts, items, user_counts, distance_sums = _collect_candidates(
        histories.offsets, histories.values["item"].copy(), neighborhoods, scratch
    )
    item_profiles, rows = builder.build_item_profiles(items)
    # An item without categories has the distance of an item with a unique category.
    item_profiles.squared_norms[item_profiles.squared_norms == 0] = PROFILE_TOTAL**2
    item_distances = compute_distances(profiles, starts, item_profiles, rows)
    user_distances = distance_sums / user_counts
    costs = item_distances * user_distances
    tie_scores = 1 - 0.5 / (user_counts + 0.5 / (1 + item_distances + user_distances))
    scores = np.where(costs == 0, tie_scores, (0.5 - 1e-5 / user_counts) / (1 + costs))
    return TprCandidates(starts, items, scores.astype(np.float32))


@jit
def _collect_candidates(
    history_starts: Int64Array,
    history_items: Int32Array,
    neighborhoods: Neighborhoods,
    item_positions: Int32Array,
) -> tuple[Int64Array, Int32Array, Int32Array, Float64Array]:
    """Equation 2, with each item's number of neighbors and the sum of their distances."""
    distances, sample_starts, sample_items = neighborhoods
    starts, items = np.zeros(len(history_starts), np.int64), np.empty(len(sample_items), np.int32)
    user_counts, distance_sums = np.zeros(len(items), np.int32), np.zeros(len(items))
    count = neighbor = 0
    for history in range(len(distances)):
        for position in range(history_starts[history], history_starts[history + 1]):
            item_positions[history_items[position]] = _IN_HISTORY
        for distance in distances[history]:
            if distance == np.inf:
                break
            for position in range(sample_starts[neighbor], sample_starts[neighbor + 1]):
                item = sample_items[position]
                if item_positions[item] == _ABSENT:
                    item_positions[item], items[count] = count - starts[history], item
                    count += 1
                if item_positions[item] >= 0:
                    user_counts[starts[history] + item_positions[item]] += 1
                    distance_sums[starts[history] + item_positions[item]] += distance
            neighbor += 1
        for position in range(history_starts[history], history_starts[history + 1]):
            item_positions[history_items[position]] = _ABSENT
        for position in range(starts[history], count):
            item_positions[items[position]] = _ABSENT
        starts[history + 1] = count
    return starts, items[:count], user_counts[:count], distance_sums[:count]

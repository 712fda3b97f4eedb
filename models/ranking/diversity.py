"""Topic diversification (Ziegler, McNee, Konstan and Lausen 2005).

Keep the top item. Then repeatedly select the candidate with the smallest
(1 − Θ) · original rank + Θ · rank by dissimilarity to the selected items.
"""

import numpy as np

from models.kernels.arrays import Int32Array
from models.taxonomy.profile_builder import ProfileBuilder
from models.taxonomy.profiles import compute_dot_products, compute_norms


def diversify_lists(
    builder: ProfileBuilder, items: Int32Array, list_size: int, theta: float
) -> Int32Array:
    """Return `list_size` positions in each row of `items`, which is best first. -1 pads both.

    Similarity is the cosine between an item's profile and the sum of the selected profiles. An
    item without categories uses its position among the remaining items as its dissimilarity rank.
    """
    list_count, pool_size = shape = items.shape
    positions = np.full((list_count, list_size), -1, np.int32)
    remaining = items >= 0
    if not remaining.any():
        return positions
    unpadded_items = np.where(remaining, items, items.max()).ravel()
    profiles, profile_rows = builder.build_item_profiles(unpadded_items)
    offsets = np.arange(list_count + 1) * pool_size
    rows, original_ranks = np.arange(list_count), np.arange(pool_size)
    norms = compute_norms(profiles.squared_norms[profile_rows]).reshape(shape)
    dot_products, ranks = np.zeros(shape, np.int64), np.empty(shape, np.int64)
    for step in range(min(list_size, pool_size)):
        categorized, uncategorized = remaining & (norms > 0), remaining & (norms == 0)
        similarity = np.divide(dot_products, norms, out=np.full(shape, np.inf), where=categorized)
        # Categorized candidates permute the ranks that they occupy among the remaining ones.
        current_ranks = remaining.cumsum(axis=1) - 1
        occupied_ranks = np.sort(np.where(categorized, current_ranks, pool_size), axis=1)
        ranks[rows[:, None], similarity.argsort(axis=1, kind="stable")] = occupied_ranks
        costs = (1 - theta) * original_ranks + theta * np.where(uncategorized, current_ranks, ranks)
        # Rounding lets the original order break a tie, instead of floating-point error.
        selected = np.where(remaining, costs.round(9), np.inf).argmin(axis=1)
        positions[:, step] = np.where(remaining[rows, selected], selected, -1)
        remaining[rows, selected] = False
        added = profiles.take(profile_rows[offsets[:-1] + selected])
        dot_products += compute_dot_products(added, offsets, profiles, profile_rows).reshape(shape)
    return positions

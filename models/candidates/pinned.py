"""Pinned items as candidates, so that the same filters apply to them."""

from collections.abc import Sequence

import numpy as np

from models.candidates.generator import CandidateGenerator, Models, RankingContext
from models.kernels.arrays import Int64Array
from models.query import PINNED, CandidateBatch, broadcast_candidates, make_candidates


class PinnedItemsGenerator(CandidateGenerator):
    def __init__(self, items: Sequence[int]) -> None:
        """The scores preserve the order of `items`."""
        scores = np.arange(len(items), 0, -1, dtype=np.float32)
        self._candidates = make_candidates(np.array(items, np.int32), scores, PINNED)

    def generate_candidates(
        self, models: Models, context: RankingContext, rows: Int64Array
    ) -> CandidateBatch:
        return broadcast_candidates(self._candidates, len(rows))

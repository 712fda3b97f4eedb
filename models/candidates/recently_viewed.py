"""The user's own items, newest first."""

import numpy as np

from models.candidates.generator import CandidateGenerator, Models, RankingContext
from models.kernels.arrays import Int64Array
from models.query import VIEWED, CandidateBatch, make_candidates


class RecentlyViewedGenerator(CandidateGenerator):
    """Includes bought items: a user's state does not tell them from events with no type."""

    includes_history = True

    def generate_candidates(
        self, models: Models, context: RankingContext, rows: Int64Array
    ) -> CandidateBatch:
        history = context.query.interactions.take(rows)
        history = history.filter(history.values["weight"] > 0)
        starts, ends = history.offsets[:-1], history.offsets[1:]
        ranks = ends.repeat(history.lengths) - np.arange(len(history.values))
        scores = (1 / ranks).astype(np.float32)
        return CandidateBatch(starts, ends, make_candidates(history.values["item"], scores, VIEWED))

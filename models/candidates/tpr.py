"""Candidates from the users with the nearest taxonomy profiles."""

from models.candidates.generator import CandidateGenerator, Models, RankingContext
from models.kernels.arrays import Int64Array
from models.query import TPR, CandidateBatch, make_candidates


class TprGenerator(CandidateGenerator):
    requires_categories = True

    def generate_candidates(
        self, models: Models, context: RankingContext, rows: Int64Array
    ) -> CandidateBatch:
        seeds, item_marks = context.seeds.take(rows), context.scratch.item_marks.values
        offsets, items, scores = models.tpr.generate_candidates(seeds, item_marks)
        return CandidateBatch(offsets[:-1], offsets[1:], make_candidates(items, scores, TPR))

"""Item-based collaborative filtering: candidates are the neighbors of the seed items."""

from collections.abc import Iterator

import numpy as np

from models.candidates.accumulator import PARTIAL_SCORE_DTYPE, ScoreAccumulator
from models.candidates.blend import BlendModel, BlendWeights, score_lists
from models.candidates.generator import CandidateGenerator, Models, RankingContext
from models.candidates.similarity_indexes import SimilarityMeasure
from models.kernels.arrays import Int64Array
from models.query import CANDIDATE_DTYPE, CandidateBatch, Query

_MIN_OUTPUT_LENGTH = 1 << 16


class ItemBasedGenerator(CandidateGenerator):
    def __init__(self, weights: BlendWeights, measure: SimilarityMeasure = "order_aware") -> None:
        self._weights, self.measure = weights, measure

    def prepare_query(self, models: Models, query: Query) -> Iterator[None]:
        if models.similarity.by_measure.get(self.measure) is not models.similarity.maintained:
            items = query.get_seeds().values["item"]
            if self._weights.trending:
                # A candidate's position trend is computed with its own row.
                items = np.arange(len(models.samples.vocabulary), dtype=np.int32)
            yield from models.similarity.build_rows(self.measure, items)

    def generate_candidates(
        self, models: Models, context: RankingContext, rows: Int64Array
    ) -> CandidateBatch:
        query, seeds, scratch = context.query, context.seeds, context.scratch
        if (index := models.similarity.by_measure.get(self.measure)) is None:
            raise RuntimeError(f"engine {query.engine!r} requires prepare_query before rank")
        weights, categories = self._weights, models.catalog.category_index
        if query.is_basket:
            weights = weights._replace(is_ordered=False)
        if query.similar_to is not None:
            weights = weights._replace(trending=0.0)
        neighbors = index.rows.values, index.rows.row_ranges, index.position_trends
        model = BlendModel(weights, *neighbors, models.popularity.snapshot, categories)
        accumulator = ScoreAccumulator(
            scratch.get_item_array("partial_scores", PARTIAL_SCORE_DTYPE),
            scratch.get_item_array("candidate_items", np.int32),
            scratch.get_array("seed_counts", np.float32, len(categories.set_starts)),
        )
        offsets, done_count = np.zeros(len(rows) + 1, np.int64), 0
        while done_count < len(rows):
            length = max(offsets[done_count] + len(categories.item_set_ids), _MIN_OUTPUT_LENGTH)
            output = scratch.get_array("candidates", CANDIDATE_DTYPE, length)
            remaining = rows[done_count:], offsets[done_count:]
            done_count += score_lists(
                seeds.offsets, seeds.values, model, accumulator, *remaining, output
            )
        return CandidateBatch(offsets[:-1], offsets[1:], output)

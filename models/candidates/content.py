"""Item-based candidates, with content neighbors where an item is in few samples."""

import numpy as np

from models.candidates.generator import Models, RankingContext
from models.candidates.item_based import ItemBasedGenerator
from models.content.scoring import (
    SCORED_ITEMS_LENGTH,
    SEED_DTYPE,
    ContentScratch,
    ContentWeights,
    ItemAges,
    merge_neighbors,
    select_seeds,
)
from models.content.terms import MAX_TERMS
from models.kernels.arrays import Int64Array, grow_array
from models.kernels.top_k import SCORED_ITEM_DTYPE
from models.query import CandidateBatch

USER_WEIGHTS = ContentWeights(
    weight=1.5, warm_count=4, posting_budget=64, prior_floor=0.2, prior_count=64.0
)
SIMILAR_WEIGHTS = ContentWeights(
    weight=3.0,
    warm_count=16,
    posting_budget=256,
    prior_floor=0.5,
    prior_count=32.0,
    promotion_threshold=0.25,
)


class ContentBlendGenerator(ItemBasedGenerator):
    def generate_candidates(
        self, models: Models, context: RankingContext, rows: Int64Array
    ) -> CandidateBatch:
        batch = super().generate_candidates(models, context, rows)
        if not models.content.item_count:
            return batch
        query, histories, scratch = context.query, context.seeds, context.scratch
        is_similar, sample_counts = query.similar_to is not None, models.samples.item_counts
        weights = SIMILAR_WEIGHTS if is_similar else USER_WEIGHTS
        seeds = scratch.get_array("content_seeds", SEED_DTYPE, len(rows))
        options = weights.warm_count, query.is_basket, is_similar, *scratch.vocabulary.strings
        seed_count = select_seeds(
            histories.offsets, histories.values, rows, sample_counts, *options, seeds
        )
        if not seed_count:
            return batch
        seeds, content, budget = seeds[:seed_count], models.content.snapshot, weights.posting_budget
        content_scratch = ContentScratch(
            scratch.get_array("content_seed_weights", np.float32, len(content.term_stats)),
            scratch.get_array("content_term_order", np.int64, MAX_TERMS),
            scratch.get_array("content_neighbors", np.int32, budget)[:budget],
            scratch.item_marks.values,
            scratch.get_array("content_scored_items", SCORED_ITEM_DTYPE, SCORED_ITEMS_LENGTH),
        )
        free_start, lengths = int(batch.ends[-1]), batch.ends - batch.starts
        capacity = free_start + int(lengths[seeds["index"]].sum()) + seed_count * budget
        # `starts` and `ends` may be views of one array.
        values = grow_array(batch.values, capacity)
        batch = CandidateBatch(batch.starts.copy(), batch.ends.copy(), values)
        # Not the query's constraints: an item's score must not depend on the filters.
        eligibility = models.catalog.get_eligibility(sample_counts)
        ages = ItemAges(models.catalog.added_times, models.popularity.decayed_counts.latest_time)
        merge_neighbors(
            seeds, content, weights, ages, eligibility, content_scratch, batch, free_start
        )
        return batch

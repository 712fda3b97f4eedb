"""Popular items: the fallback of every engine but `recently_viewed`."""

from collections.abc import Hashable

import numpy as np

from models.candidates.generator import CandidateGenerator, Models, RankingContext
from models.expressions.rows import substitute_context_item
from models.kernels.arrays import (
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    compute_offsets,
)
from models.query import POPULAR, CandidateBatch, broadcast_candidates, make_candidates
from models.rules.boost import MIN_SCORE, compute_factors
from models.rules.item_filter import NO_FILTER, ItemFilter
from models.rules.item_pools import ItemScorer

MAX_UNCACHED_ITEMS = 1024
"""Up to this many items are scored for each query, which is faster than updating a pool."""


class TopItemsGenerator(CandidateGenerator):
    is_prefix_of_next = True

    def generate_candidates(
        self, models: Models, context: RankingContext, rows: Int64Array
    ) -> CandidateBatch:
        top_items = models.popularity.snapshot.top_items
        candidates = make_candidates(top_items["item"], top_items["score"], POPULAR)
        return broadcast_candidates(candidates, len(rows))


class AllItemsGenerator(CandidateGenerator):
    """The best of all items that pass the filter, so that a selective one cannot shorten a list."""

    applies_filter = True

    def generate_candidates(
        self, models: Models, context: RankingContext, rows: Int64Array
    ) -> CandidateBatch:
        constraints = context.constraints
        row_exclusion_counts = constraints.row_offsets[rows + 1] - constraints.row_offsets[rows]
        count = context.depth + int(row_exclusion_counts.max()) + len(constraints.shared_exclusions)
        if context.context_items is None:
            items = _find_items(models, context, count, -1)
            candidates = make_candidates(items, _get_popularity(models, items), POPULAR)
            return broadcast_candidates(candidates, len(rows))
        context_items, groups = np.unique(context.context_items[rows], return_inverse=True)
        parts = [_find_items(models, context, count, item) for item in context_items.tolist()]
        items, offsets = np.concatenate(parts), compute_offsets(np.array(list(map(len, parts))))
        candidates = make_candidates(items, _get_popularity(models, items), POPULAR)
        return CandidateBatch(offsets[groups], offsets[groups + 1], candidates)


def _find_items(
    models: Models, context: RankingContext, count: int, context_item: int
) -> Int32Array:
    """Return items that pass the filter, including the best `count` by boosted popularity."""
    item_filter, boost, filters = context.item_filter, context.boost, models.filters
    subset = context.constraints.subset
    if context.constraints.has_subset and len(subset) <= MAX_UNCACHED_ITEMS:
        return subset[filters.evaluate(item_filter, subset, context_item)]
    if item_filter.rules:
        passing = filters.get_passing_items(item_filter.rules, context_item)
        if passing.count <= MAX_UNCACHED_ITEMS:
            items, remaining = passing.items, ItemFilter((), *item_filter[1:])
            return items if remaining == NO_FILTER else items[filters.evaluate(remaining, items)]

    def compute_scores(items: Int32Array) -> Float64Array:
        scores = np.maximum(_get_popularity(models, items), MIN_SCORE, dtype=np.float64)
        return scores * compute_factors(boost, items, context_item) if boost else scores

    key: Hashable = boost and substitute_context_item(boost.term, models.catalog, context_item)
    scorer = ItemScorer(("popular", key), models.popularity.rebuild_count, compute_scores)
    return models.pools.get_top_items(scorer, item_filter, count, context_item)[0]


def _get_popularity(models: Models, items: Int32Array) -> Float32Array:
    """Items that are newer than the snapshot score 0."""
    popularity = models.popularity.snapshot.popularity
    if not len(popularity):
        return np.zeros(len(items), np.float32)
    return popularity.take(items, mode="clip") * (items < len(popularity))

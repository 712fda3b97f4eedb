"""The first stages of the pipeline: generate, filter, boost, and select the best candidates."""

from collections.abc import Sequence

import numpy as np

from models.candidates.generator import CandidateGenerator, Models, RankingContext
from models.candidates.popular import MAX_UNCACHED_ITEMS
from models.expressions.passing_items import PassingItems
from models.kernels.arrays import Float64Array, Int32Array, Int64Array, StructuredArray
from models.query import CANDIDATE_DTYPE, NO_ITEM
from models.ranking.boosted_selection import (
    BOOSTED_DTYPE,
    GatheredCandidates,
    gather_candidates,
    merge_candidates,
)
from models.ranking.selection import select_candidates
from models.rules.boost import MIN_SCORE, compute_factors
from models.rules.item_filter import NO_FILTER, ItemFilter

_CHUNK_SIZE = 64
"""Lists per kernel call: enough to amortize the call, few enough to stay in the CPU cache."""
_MIN_LISTS_FOR_MASK = 16
"""With fewer lists, a filter with parameters is evaluated on the candidates, not on all items."""
_FALLBACK_MARGIN = 1 - 1e-9
_NO_MASK = np.zeros(0, np.bool_)
_PADDING = np.array([(NO_ITEM, 0.0, NO_ITEM, 0)], CANDIDATE_DTYPE)
_BOOSTED_PADDING = _PADDING.astype(BOOSTED_DTYPE)


def allocate_lists(list_count: int, length: int) -> StructuredArray:
    return _PADDING.repeat(list_count * length).reshape(list_count, length)


def retrieve_candidates(
    generators: Sequence[CandidateGenerator],
    models: Models,
    context: RankingContext,
    rows: Int64Array,
) -> StructuredArray:
    """Return the best `context.depth` candidates of each of `rows`, padded with `NO_ITEM`.

    The result for a smaller depth is a prefix of it, and that for a stricter filter a subsequence.
    """
    if context.boost or context.item_filter.rules or context.item_filter.full_values:
        return _retrieve_with_expressions(generators, models, context, rows)
    depth, constraints, scratch = context.depth, context.constraints, context.scratch
    selected, lengths = allocate_lists(len(rows), depth), np.zeros(len(rows), np.int64)
    state = scratch.vocabulary.strings, scratch.item_marks.values, selected, lengths
    slots = np.arange(len(rows))
    for generator in generators:
        for chunk_slots, chunk_rows in _split_chunks(slots, rows):
            batch = generator.generate_candidates(models, context, chunk_rows)
            select_candidates(chunk_rows, chunk_slots, batch, constraints, *state)
        if sum(lengths.tolist()) == depth * len(rows):
            break
        slots = (lengths < depth).nonzero()[0]
    return selected


def _retrieve_with_expressions(
    generators: Sequence[CandidateGenerator],
    models: Models,
    context: RankingContext,
    rows: Int64Array,
) -> StructuredArray:
    """A generator's scores are scaled to below the lowest score of the one before it.

    A boost can then lift a fallback item above earlier candidates. One that uses the context item
    has no bound to cache, so it only reorders the candidates of each generator.
    """
    depth, boost, scratch = context.depth, context.boost, context.scratch
    can_displace = boost is not None and not boost.uses_context_item
    max_factor = models.boost_bounds.get_max_factor(boost) if boost and can_displace else 0.0
    passing, unmasked_filter = _split_filter(models, context)
    passing_mask = passing.mask if passing else _NO_MASK
    # Skipping a prefix changes no result, unless the boost reorders each generator separately.
    has_prefixes = can_displace or boost is None
    if has_prefixes and passing and passing.count <= MAX_UNCACHED_ITEMS:
        generators = [generator for generator in generators if not generator.is_prefix_of_next]
    selected = _BOOSTED_PADDING.repeat(len(rows) * (depth + 1)).reshape(len(rows), depth + 1)
    scores, lengths = selected["score"], np.zeros(len(rows), np.int64)
    scales, fallback_bounds = np.ones(len(rows)), np.ones(len(rows))
    marks, slots = scratch.item_marks.values, np.arange(len(rows), dtype=np.int64)
    state = scales, can_displace, scratch.vocabulary.strings, marks, selected, lengths
    for generator in generators:
        item_filter = NO_FILTER if generator.applies_filter else unmasked_filter
        for chunk_slots, chunk_rows in _split_chunks(slots, rows):
            batch = generator.generate_candidates(models, context, chunk_rows)
            gathered = GatheredCandidates(*gather_candidates(batch, passing_mask))
            fallback_bounds[chunk_slots] = scales[chunk_slots] * gathered.min_scores
            factors = _evaluate_rules(models, context, item_filter, chunk_rows, gathered)
            if factors is not None:
                offsets, positions, _, _ = gathered
                candidates = chunk_rows, chunk_slots, batch.values, offsets, positions, factors
                merge_candidates(*(*candidates, context.constraints, *state))
        if generator is generators[-1]:
            break
        # An incomplete list's last score is 0.
        slots = slots[scores[slots, depth - 1] <= fallback_bounds[slots] * max_factor]
        if not len(slots):
            break
        if has_prefixes and generator.is_prefix_of_next:
            continue
        if can_displace:
            np.multiply(fallback_bounds, _FALLBACK_MARGIN, out=scales)
        else:
            last_scores = np.maximum(scores[slots, lengths[slots] - 1], MIN_SCORE)
            scales[slots] = np.where(lengths[slots] > 0, last_scores, 1.0)
    if boost and not can_displace:
        np.minimum.accumulate(scores, axis=1, out=scores)
    lists = np.empty((len(rows), depth), CANDIDATE_DTYPE)
    for field in ("item", "score", "explanation_item", "source"):  # Faster than a structured cast.
        lists[field] = selected[field][:, :depth]
    return lists


def _split_chunks(slots: Int64Array, rows: Int64Array) -> list[tuple[Int64Array, Int64Array]]:
    """Return the ascending `slots`, which are indices into `rows`, and their rows, in chunks."""
    if 0 < len(slots) == len(rows) <= _CHUNK_SIZE:
        return [(slots, rows)]
    chunks = [slots[start : start + _CHUNK_SIZE] for start in range(0, len(slots), _CHUNK_SIZE)]
    return [(chunk, rows[chunk]) for chunk in chunks]


def _split_filter(
    models: Models, context: RankingContext
) -> tuple[PassingItems | None, ItemFilter]:
    """Return the cached result of some expressions, and a filter with the other conditions.

    The filter omits the categories, which `context.constraints` enforces.
    """
    rules, _, full_values = context.item_filter
    is_batch = len(context.query.interactions) >= _MIN_LISTS_FOR_MASK
    if rules and rules in models.filters.recent_rules:
        return models.filters.get_passing_items(rules), ItemFilter((), (), full_values)
    masked, unmasked = [], []
    for rule in rules:
        if rule.expression.uses_context_item or (rule.has_parameters and not is_batch):
            unmasked.append(rule)
        else:
            masked.append(rule)
    passing = models.filters.get_passing_items(tuple(masked)) if masked else None
    return passing, ItemFilter(tuple(unmasked), (), full_values)


def _evaluate_rules(
    models: Models,
    context: RankingContext,
    item_filter: ItemFilter,
    rows: Int64Array,
    gathered: GatheredCandidates,
) -> Float64Array | None:
    """Return each candidate's factor, 0 if it fails `item_filter`; None if no candidate passes."""
    if not len(items := gathered.items):
        return None
    context_items: Int32Array | int = NO_ITEM
    if context.context_items is not None:
        row_items = context.context_items[rows]
        is_single = len(rows) == 1
        context_items = (
            row_items.item() if is_single else row_items.repeat(np.diff(gathered.offsets))
        )
    mask = None
    if item_filter.rules or item_filter.full_values:
        mask = models.filters.evaluate(item_filter, items, context_items)
        if not mask.any():
            return None
    if context.boost is None:
        return np.ones(len(items)) if mask is None else mask.astype(np.float64)
    factors = compute_factors(context.boost, items, context_items)
    return factors if mask is None else factors * mask

"""The scoring kernel of the item-based engines. The newest items of a history are its seeds.

Each seed adds to its neighbors a short-term score, weighted by recency, and a long-term score that
favors novel items. `blend` also adds the top items of the seeds' categories and the trending items,
and scales each total by the item's trend and by the fraction of seeds in its category set.
"""

from typing import NamedTuple

import numpy as np

from models.candidates.accumulator import (
    ScoreAccumulator,
    accumulate_scores,
    decode_tag,
    encode_tag,
)
from models.catalog.category_tree import NO_CATEGORY_SET, CategoryIndex
from models.interactions.flags import DISLIKED
from models.interactions.user_interactions import InteractionArray
from models.item_similarity.similarity import compute_time_proximity
from models.kernels.arrays import Float32Array, Int64Array, StructuredArray
from models.kernels.jit import jit_inline, jit_without_refcounts, to_unsigned
from models.kernels.prefetch import prefetch
from models.popularity.index import TOP_LIST_SIZE, TRENDING_LIST, PopularitySnapshot
from models.query import POPULAR, TAXONOMY

_MAX_SEEDS = 16
_MAX_CATEGORY_SEEDS = 3
_RECENCY_DECAY = 0.72
_PARENT_DECAY = 0.2
_CATEGORY_SET_BOOST = 0.65
_PREFETCH_DISTANCE = 2


class BlendWeights(NamedTuple):
    source: int
    is_ordered: bool = True
    """If false, every item of a history is a seed, with no recency decay."""
    long_term: float = 0.0
    category: float = 0.0
    trending: float = 0.0
    """The weight of trending items. 0 also disables the trend factors."""


class BlendModel(NamedTuple):
    weights: BlendWeights
    neighbors: StructuredArray
    row_ranges: StructuredArray
    position_trends: Float32Array
    popularity: PopularitySnapshot
    categories: CategoryIndex


@jit_without_refcounts
def score_lists(
    history_offsets: Int64Array,
    interactions: InteractionArray,
    model: BlendModel,
    accumulator: ScoreAccumulator,
    rows: Int64Array,
    output_offsets: Int64Array,
    output: StructuredArray,
) -> int:
    """Append the candidates of `rows` to `output` while it has capacity; return the rows done."""
    for index, row in enumerate(rows):
        start = output_offsets[index]
        if start + len(model.categories.item_set_ids) > len(output):
            return index
        history = interactions[history_offsets[row] : history_offsets[row + 1]]
        output_offsets[index + 1] = start + _score_list(history, model, accumulator, output[start:])
    return len(rows)


@jit_without_refcounts
def _score_list(
    history: InteractionArray,
    model: BlendModel,
    accumulator: ScoreAccumulator,
    output: StructuredArray,
) -> int:
    """Write the candidates for `history` to `output`; return their count."""
    weights, neighbors, row_ranges, _, popularity, categories = model
    for position in range(max(len(history) - _MAX_SEEDS, 0), len(history)):
        prefetch(row_ranges, history[position]["item"])
    for position in range(max(len(history) - _PREFETCH_DISTANCE, 0), len(history)):
        _prefetch_row(row_ranges[history[position]["item"]], neighbors)
    count, seed_count, position = 0, 0, len(history)
    recency, latest_time, order_weight = 1.0, 0.0, 1.0
    while position > 0 and (seed_count < _MAX_SEEDS or not weights.is_ordered):
        position -= 1
        _prefetch_row(row_ranges[history[max(position - _PREFETCH_DISTANCE, 0)]["item"]], neighbors)
        item, time = history[position]["item"], history[position]["time"]
        if history[position]["flags"] & DISLIKED or history[position]["weight"] <= 0:
            continue
        weight = np.float64(np.sqrt(history[position]["weight"]))
        if not seed_count:
            latest_time, order_weight = time, _compute_order_weight(history, time)
        elif weights.is_ordered:
            is_same_order, interval = time == latest_time > 0, abs(latest_time - time)
            weight *= order_weight if is_same_order else compute_time_proximity(interval)
            recency *= _RECENCY_DECAY
        start, tag = row_ranges[item]["start"], encode_tag(position, weights.source)
        row = neighbors[start : start + row_ranges[item]["length"]]
        short_term, long_term = weight * recency, weight * weights.long_term
        count = accumulate_scores(row, short_term, long_term, tag, accumulator, count)
        set_id = categories.item_set_ids[item]
        if weights.category and set_id != NO_CATEGORY_SET:
            accumulator.seed_counts[set_id] += 1
            if seed_count < _MAX_CATEGORY_SEEDS or not weights.is_ordered:
                weight *= recency * weights.category
                count = _accumulate_categories(set_id, weight, position, model, accumulator, count)
        seed_count += 1
    if weights.trending and count:
        row = popularity.top_lists[: popularity.top_list_ends[TRENDING_LIST]]
        tag = encode_tag(-1, POPULAR)
        count = accumulate_scores(row, weights.trending, 0.0, tag, accumulator, count)
    _finalize_scores(history, seed_count, model, accumulator, output[:count])
    for seed_position in range(position, len(history)):
        accumulator.seed_counts[categories.item_set_ids[history[seed_position]["item"]]] = 0
    return count


@jit_inline
def _prefetch_row(row_range: np.void, neighbors: StructuredArray) -> None:
    """Rows are seldom in the CPU cache, and the misses take longer than the accumulation."""
    for position in range(row_range["start"], row_range["start"] + row_range["length"], 8):
        prefetch(neighbors, position)


@jit_without_refcounts
def _compute_order_weight(history: InteractionArray, time: float) -> float:
    """Return the weight of the other items in the order placed at `time`: lower if it is large."""
    order_size = 0
    for position in range(max(len(history) - _MAX_SEEDS, 0), len(history)):
        order_size += history[position]["time"] == time
    return float(max(order_size, 1) ** -0.4)


@jit_without_refcounts
def _accumulate_categories(
    set_id: int,
    weight: float,
    seed_position: int,
    model: BlendModel,
    accumulator: ScoreAccumulator,
    count: int,
) -> int:
    """Divide `weight` among the top items of the categories in `set_id`; return the new `count`.

    A category with fewer than `TOP_LIST_SIZE` items also passes a share to its parent.
    """
    categories, tag = model.categories, encode_tag(seed_position, TAXONOMY)
    top_lists, top_list_ends = model.popularity.top_lists, model.popularity.top_list_ends
    start, end = categories.set_starts[set_id], categories.set_starts[set_id + 1]
    for leaf_position in range(start, end):
        category, share = np.int64(categories.set_leaves[leaf_position]), weight / (end - start)
        while category >= 0:
            if category + 1 < len(top_list_ends):
                row = top_lists[(category + 1) * TOP_LIST_SIZE : top_list_ends[category + 1]]
                total_score = 0.0
                for position in range(len(row)):
                    total_score += row[position]["score"]
                row_weight = share / max(total_score, 1e-30) * len(row) / (len(row) + 8)
                count = accumulate_scores(row, row_weight, 0.0, tag, accumulator, count)
                if len(row) == TOP_LIST_SIZE:
                    break
            category, share = categories.parents[category], share * _PARENT_DECAY
    return count


@jit_without_refcounts
def _finalize_scores(
    history: InteractionArray,
    seed_count: int,
    model: BlendModel,
    accumulator: ScoreAccumulator,
    output: StructuredArray,
) -> None:
    """Fill `output` with the accumulated candidates, and reset their partial scores."""
    item_factors, item_set_ids = model.popularity.item_factors, model.categories.item_set_ids
    boost = np.float32(_CATEGORY_SET_BOOST / max(seed_count, 1))
    for position in range(len(output)):
        item, candidate = to_unsigned(accumulator.items[position]), output[position]
        partial = accumulator.partial_scores[item]
        score = partial["short_term"]
        seed_position, source = decode_tag(partial["strongest"])
        if accumulator.items[position] < len(item_factors):
            factors = item_factors[item]
            score += partial["long_term"] * factors["novelty_factor"]
            if model.weights.trending > 0:
                score *= factors["trend_factor"] * (np.float32(1) + model.position_trends[item])
        matching_seeds = accumulator.seed_counts[to_unsigned(item_set_ids[item])]
        candidate["score"] = score + score * boost * matching_seeds
        candidate["item"], candidate["source"] = item, source
        seed_item = history[to_unsigned(seed_position)]["item"] if seed_position >= 0 else -1
        candidate["explanation_item"] = seed_item
        partial["short_term"] = partial["long_term"] = partial["strongest"] = 0

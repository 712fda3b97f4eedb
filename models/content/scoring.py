"""Merges the content neighbors of one seed item into each list's behavioral candidates.

A cold seed, one in few samples, adds a score to each of its neighbors. A list of similar items also
promotes the new items that closely match its seed, to every fourth rank. An item is new if it is in
no sample, or if it is cold and was added recently and after the seed; the latter kind comes first.
"""

from typing import NamedTuple

import numpy as np

from models.catalog.eligibility import ItemEligibility, is_recommendable
from models.content.similarity import (
    ContentSnapshot,
    clear_seed,
    compute_squared_cosine,
    find_candidates,
    load_seed,
)
from models.interactions.flags import DISLIKED
from models.interactions.user_interactions import InteractionArray
from models.kernels.arrays import (
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    StructuredArray,
    UInt8Array,
)
from models.kernels.jit import jit_without_refcounts, to_unsigned
from models.kernels.string_array import StringArray, is_less_than
from models.kernels.top_k import insert_sorted
from models.query import CONTENT, CandidateBatch

SEED_DTYPE = np.dtype([("index", "i4"), ("item", "i4"), ("weight", "f4")])
"""`index` selects a list of the batch. `weight` is 0 if the item is not cold."""
_MAX_PROMOTIONS = 6
_RANKS_PER_PROMOTION = 3
_TOP_LENGTH = _MAX_PROMOTIONS * _RANKS_PER_PROMOTION + 1
SCORED_ITEMS_LENGTH = 1 + _MAX_PROMOTIONS + _TOP_LENGTH
_MIN_SQUARED_COSINE = 0.01
_MAX_NEW_AGE_SECONDS = 30 * 86400
_BULK_LOAD_SECONDS = 60
"""Entries that were added this close together are equally old."""


class ContentWeights(NamedTuple):
    weight: float
    warm_count: int
    """The sample count from which an item is not cold."""
    posting_budget: int
    prior_floor: float
    """The popularity factor of a neighbor in no sample. It is halfway to 1 at `prior_count`."""
    prior_count: float
    promotion_threshold: float = np.inf
    """The minimum squared cosine of a promoted item."""


class ItemAges(NamedTuple):
    added_times: Float64Array
    latest_event_time: int


class ContentScratch(NamedTuple):
    seed_weights: Float32Array
    """By term, all zero between lists."""
    term_order: Int64Array
    neighbors: Int32Array
    item_marks: Int32Array
    scored_items: StructuredArray


@jit_without_refcounts
def select_seeds(
    history_offsets: Int64Array,
    interactions: InteractionArray,
    rows: Int64Array,
    sample_counts: Int32Array,
    warm_count: int,
    is_basket: bool,
    includes_warm: bool,
    id_data: UInt8Array,
    id_offsets: Int64Array,
    seeds: StructuredArray,
) -> int:
    """Write each history's newest item, or a basket's coldest, to `seeds`; return their count."""
    ids, seed_count = StringArray(id_data, id_offsets), 0
    for index, row in enumerate(rows):
        best, weight = -1, 0.0
        for position in range(history_offsets[row + 1] - 1, history_offsets[row] - 1, -1):
            if interactions[position]["flags"] & DISLIKED or interactions[position]["weight"] <= 0:
                continue
            item = interactions[position]["item"]
            if (
                best < 0
                or sample_counts[item] < sample_counts[best]
                or (sample_counts[item] == sample_counts[best] and is_less_than(ids, item, best))
            ):
                best, weight = item, np.sqrt(interactions[position]["weight"])
            if not is_basket:
                break
        if best >= 0 and (includes_warm or sample_counts[best] < warm_count):
            seed = seeds[seed_count]
            seed["index"], seed["item"] = index, best
            seed["weight"] = weight * max(1 - sample_counts[best] / warm_count, 0.0)
            seed_count += 1
    return seed_count


@jit_without_refcounts
def merge_neighbors(
    seeds: StructuredArray,
    content: ContentSnapshot,
    weights: ContentWeights,
    ages: ItemAges,
    eligibility: ItemEligibility,
    scratch: ContentScratch,
    batch: CandidateBatch,
    free_start: int,
) -> None:
    """Move each list of `seeds` that gains candidates to `batch.values[free_start:]`.

    That must have capacity for those lists, and `len(scratch.neighbors)` more items for each.
    """
    for seed in seeds:
        index, output = seed["index"], batch.values[free_start:]
        count, match_count = _score_neighbors(
            seed, content, weights, ages, eligibility, scratch, output
        )
        if not count:
            continue
        behavioral = batch.values[batch.starts[index] : batch.ends[index]]
        output = output[: _add_candidates(behavioral, scratch.item_marks, output, count)]
        if match_count:
            _promote_matches(
                seed["item"], match_count, eligibility, content.postings.ids, scratch, output
            )
        for position in range(count):
            scratch.item_marks[output[position]["item"]] = -1
        batch.starts[index], batch.ends[index] = free_start, free_start + len(output)
        free_start += len(output)


@jit_without_refcounts
def _score_neighbors(
    seed: np.void,
    content: ContentSnapshot,
    weights: ContentWeights,
    ages: ItemAges,
    eligibility: ItemEligibility,
    scratch: ContentScratch,
    output: StructuredArray,
) -> tuple[int, int]:
    """Write neighbors to `output`, and their positions there to `scratch.item_marks`.

    Return their count, and that of the close matches in `scratch.scored_items[1:]`.
    """
    seed_weights, term_order, neighbors, item_marks, scored_items = scratch
    seed_item, seed_weight = seed["item"], seed["weight"] * weights.weight
    neighbor_count = find_candidates(content, seed_item, term_order, item_marks, neighbors)
    squared_norm = load_seed(content, seed_item, seed_weights)
    count, match_count, match, matches = 0, 0, scored_items[0], scored_items[1:]
    min_added_time = max(
        ages.added_times[seed_item] + _BULK_LOAD_SECONDS,
        ages.latest_event_time - _MAX_NEW_AGE_SECONDS,
    )
    for position in range(neighbor_count):
        item = neighbors[position]
        sample_count = eligibility.sample_counts[to_unsigned(item)]
        is_recent = sample_count < weights.warm_count and ages.added_times[item] > min_added_time
        is_new = is_recent or sample_count == 0
        if seed_weight == 0 and not is_new:
            continue
        similarity = compute_squared_cosine(content, item, seed_weights, squared_norm)
        is_match = is_new and similarity >= weights.promotion_threshold
        if is_match and is_recommendable(eligibility, item):
            match["item"], match["score"] = item, (similarity + is_recent) / 2
            ids = content.postings.ids
            match_count = insert_sorted(matches, 0, match_count, _MAX_PROMOTIONS, match, ids)
        elif seed_weight == 0 or similarity < _MIN_SQUARED_COSINE:
            continue
        prior = 1 - (1 - weights.prior_floor) / (1 + sample_count / weights.prior_count)
        candidate = output[count]
        candidate["item"], candidate["score"] = item, seed_weight * similarity * prior
        candidate["source"], candidate["explanation_item"] = CONTENT, seed_item
        item_marks[item] = count
        count += 1
    clear_seed(content, seed_item, seed_weights)
    return count, match_count


@jit_without_refcounts
def _add_candidates(
    behavioral: StructuredArray, item_marks: Int32Array, output: StructuredArray, count: int
) -> int:
    """Add `behavioral` to the `count` neighbors in `output`; return the new `count`."""
    for position in range(len(behavioral)):
        candidate = behavioral[position]
        mark = item_marks[to_unsigned(candidate["item"])]
        if mark < 0:
            output[to_unsigned(count)] = candidate
            count += 1
            continue
        content_score = output[mark]["score"]
        if candidate["score"] > content_score:
            output[mark] = candidate
        output[mark]["score"] = content_score + candidate["score"]
    return count


@jit_without_refcounts
def _promote_matches(
    seed_item: int,
    match_count: int,
    eligibility: ItemEligibility,
    ids: StringArray,
    scratch: ContentScratch,
    candidates: StructuredArray,
) -> None:
    """Raise the score of match k, from 1, above that of the candidate at rank 3k + 1."""
    scored, matches = scratch.scored_items[0], scratch.scored_items[1:]
    top, top_count = matches[_MAX_PROMOTIONS:], 0
    limit, min_score = match_count * _RANKS_PER_PROMOTION + 1, np.float32(1e-30)
    for position in range(len(candidates)):
        item, score = candidates[position]["item"], candidates[position]["score"]
        if score >= min_score and item != seed_item and is_recommendable(eligibility, item):
            scored["item"], scored["score"] = item, score
            top_count = insert_sorted(top, 0, top_count, limit, scored, ids)
            if top_count == limit:
                min_score = top[limit - 1]["score"]
    for index in range(match_count):
        rank, match = (index + 1) * _RANKS_PER_PROMOTION, matches[index]
        if rank < top_count:
            score = top[rank]["score"] * 1.001
        else:
            score = match["score"] * (top[top_count - 1]["score"] * 0.999 if top_count else 1.0)
        candidate = candidates[scratch.item_marks[match["item"]]]
        if score > candidate["score"]:
            candidate["score"], candidate["source"] = score, CONTENT

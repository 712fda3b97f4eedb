"""Cosine similarity of TF-IDF vectors with binary term frequencies.

Weights are computed from the current document frequencies at query time, so a catalog change
invalidates nothing. Sums follow the order of an item's terms, which only its entry determines.
"""

import math
from typing import NamedTuple

import numpy as np

from models.content.postings import Postings, find_position
from models.kernels.arrays import Float32Array, Int32Array, Int64Array, StructuredArray
from models.kernels.jit import jit_inline, jit_without_refcounts, to_unsigned

TERM_DTYPE = np.dtype([("field_weight", "f4"), ("log_frequency", "f4")])


class ContentSnapshot(NamedTuple):
    postings: Postings
    item_terms: Int32Array
    item_ranges: StructuredArray
    term_stats: StructuredArray
    log_item_count: float


@jit_without_refcounts
def update_frequencies(
    term_stats: StructuredArray, row_ranges: StructuredArray, terms: Int32Array
) -> None:
    """A term of one item is weighted like a term of two, the rarest kind that can match."""
    for term in terms:
        term_stats[term]["log_frequency"] = math.log(max(row_ranges[term]["length"], 2))


@jit_inline
def get_terms(content: ContentSnapshot, item: int) -> Int32Array:
    row_range = content.item_ranges[to_unsigned(item)]
    return content.item_terms[row_range["start"] : row_range["start"] + row_range["length"]]


@jit_inline
def _compute_squared_weight(content: ContentSnapshot, term: int) -> np.float32:
    stats = content.term_stats[to_unsigned(term)]
    inverse_frequency = np.float32(content.log_item_count) - stats["log_frequency"]
    weight: np.float32 = stats["field_weight"] * inverse_frequency
    return weight * weight


@jit_inline
def load_seed(content: ContentSnapshot, seed: int, seed_weights: Float32Array) -> np.float32:
    """Write the squared weights of `seed` to `seed_weights`, by term; return its squared norm."""
    squared_norm = np.float32(0)
    for term in get_terms(content, seed):
        seed_weights[term] = _compute_squared_weight(content, term)
        squared_norm += seed_weights[term]
    return squared_norm


@jit_inline
def clear_seed(content: ContentSnapshot, seed: int, seed_weights: Float32Array) -> None:
    for term in get_terms(content, seed):
        seed_weights[term] = 0


@jit_inline
def compute_squared_cosine(
    content: ContentSnapshot, item: int, seed_weights: Float32Array, seed_squared_norm: np.float32
) -> np.float32:
    """Compare `item` with the seed that `load_seed` loaded."""
    product = squared_norm = np.float32(0)
    row_range = content.item_ranges[to_unsigned(item)]
    for position in range(row_range["start"], row_range["start"] + row_range["length"]):
        term = content.item_terms[to_unsigned(position)]
        product += seed_weights[to_unsigned(term)]
        squared_norm += _compute_squared_weight(content, term)
    return product * product / max(squared_norm * seed_squared_norm, np.float32(1e-30))


@jit_without_refcounts
def find_candidates(
    content: ContentSnapshot,
    seed: int,
    term_order: Int64Array,
    item_marks: Int32Array,
    output: Int32Array,
) -> int:
    """Write distinct items that share a term with `seed` to `output`; return their count.

    At most `len(output)` postings are read. Each term, rarest first, may read half of the unread
    budget; a longer list is read in a window around `seed`.
    """
    postings, terms = content.postings, get_terms(content, seed)
    for index in range(len(terms)):
        key, position = np.int64(postings.row_ranges[terms[index]]["length"]) << 32 | index, index
        while position and term_order[position - 1] > key:
            term_order[position] = term_order[position - 1]
            position -= 1
        term_order[position] = key
    count, budget, item_marks[seed] = 0, len(output), 1
    for index in range(len(terms)):
        row_range = postings.row_ranges[terms[term_order[index] & 0xFFFFFFFF]]
        start, length = row_range["start"], int(row_range["length"])
        width = min(length, budget if index == len(terms) - 1 else budget // 2)
        if width < 2:
            continue
        if width < length:
            center = find_position(postings, start, start + length, seed)
            start = min(max(center - width // 2, start), start + length - width)
        budget -= width
        for position in range(start, start + width):
            item = postings.items[to_unsigned(position)]
            output[to_unsigned(count)] = item
            count += item_marks[to_unsigned(item)] < 0
            item_marks[to_unsigned(item)] = 1
    for position in range(count):
        item_marks[output[position]] = -1
    item_marks[seed] = -1
    return count

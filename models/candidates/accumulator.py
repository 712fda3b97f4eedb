"""A sparse accumulator of partial scores by item. It is all zero between lists."""

from typing import NamedTuple

import numpy as np

from models.kernels.arrays import Float32Array, Int32Array, StructuredArray
from models.kernels.jit import jit_inline, to_unsigned
from models.query import SOURCES

PARTIAL_SCORE_DTYPE = np.dtype([("short_term", "f4"), ("long_term", "f4"), ("strongest", "i8")])
"""`strongest` packs the largest contribution's bits above its tag, so one `max` updates both."""

_SOURCE_BITS = (len(SOURCES) - 1).bit_length()
_MIN_CONTRIBUTION = 1e-30
"""Prevents underflow to 0, which marks an item that has no contribution."""


class ScoreAccumulator(NamedTuple):
    partial_scores: StructuredArray
    items: Int32Array
    """The distinct items with a contribution. The branchless append needs one extra element."""
    seed_counts: Float32Array
    """The number of seed items in each category set."""


@jit_inline
def accumulate_scores(
    scored_items: StructuredArray,
    short_term_weight: float,
    long_term_weight: float,
    tag: int,
    accumulator: ScoreAccumulator,
    candidate_count: int,
) -> int:
    """Add the weighted `scored_items` to `accumulator`; return the new `candidate_count`."""
    partial_scores, items, _ = accumulator
    for position in range(len(scored_items)):
        item, score = scored_items[position]["item"], scored_items[position]["score"]
        partial = partial_scores[to_unsigned(item)]
        contribution = np.float32(short_term_weight) * score + np.float32(_MIN_CONTRIBUTION)
        strongest = partial["strongest"]
        items[to_unsigned(candidate_count)] = item
        candidate_count += strongest == 0
        partial["short_term"] += contribution
        partial["long_term"] += np.float32(long_term_weight) * score
        bits = np.int64(np.float32(contribution).view(np.int32)) & 0x7FFFFFFF  # a NaN has any sign
        partial["strongest"] = max(strongest, bits << 32 | tag)
    return candidate_count


@jit_inline
def encode_tag(seed_position: int, source: int) -> int:
    """Pack `seed_position` (-1 for no seed) and `source`, so that the newer seed wins a tie."""
    return (seed_position + 1) << _SOURCE_BITS | source


@jit_inline
def decode_tag(strongest: int) -> tuple[int, int]:
    tag = strongest & 0xFFFFFFFF
    return (tag >> _SOURCE_BITS) - 1, tag & ((1 << _SOURCE_BITS) - 1)

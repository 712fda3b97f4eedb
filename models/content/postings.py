"""Posting lists: the items of each term, sorted by signature and then by id.

A signature is a MinHash of an item's terms, so items with similar terms tend to be adjacent. The
order does not depend on item indices, and so neither does a window of a list.
"""

from typing import NamedTuple

import numpy as np

from models.kernels.arrays import Int32Array, Int64Array, StructuredArray, UInt64Array
from models.kernels.jit import jit, jit_inline, jit_without_refcounts
from models.kernels.string_array import StringArray, is_less_than, mix_bits

_MINHASH_COUNT = 4
_MINHASH_BITS = 64 // _MINHASH_COUNT


class Postings(NamedTuple):
    items: Int32Array
    row_ranges: StructuredArray
    """By term. A row's length is the term's document frequency."""
    signatures: UInt64Array
    ids: StringArray


@jit
def compute_signatures(offsets: Int64Array, term_hashes: UInt64Array) -> UInt64Array:
    """Return the signature of each `term_hashes[offsets[i] : offsets[i + 1]]`."""
    signatures = np.zeros(len(offsets) - 1, np.uint64)
    for row in range(len(signatures)):
        for seed in range(_MINHASH_COUNT):
            minimum = ~np.uint64(0)
            for position in range(offsets[row], offsets[row + 1]):
                minimum = min(minimum, mix_bits(term_hashes[position] + np.uint64(seed)))
            low_bits = minimum & np.uint64((1 << _MINHASH_BITS) - 1)
            signatures[row] = signatures[row] << np.uint64(_MINHASH_BITS) | low_bits
    return signatures


@jit_inline
def find_position(postings: Postings, start: int, end: int, item: int) -> int:
    """Return the first position in `postings.items[start:end]` that is not before `item`."""
    signature = postings.signatures[item]
    while start < end:
        middle = (start + end) >> 1
        other = postings.items[middle]
        other_signature = postings.signatures[other]
        if other_signature < signature or (
            other_signature == signature and is_less_than(postings.ids, other, item)
        ):
            start = middle + 1
        else:
            end = middle
    return start


@jit_without_refcounts
def insert_postings(
    postings: Postings, terms: Int32Array, offsets: Int64Array, items: Int32Array
) -> None:
    """Merge the sorted `items[offsets[i] : offsets[i + 1]]` into the list of `terms[i]`.

    The lists must have the capacity.
    """
    values = postings.items
    for index, term in enumerate(terms):
        row_range = postings.row_ranges[term]
        end = row_range["start"] + row_range["length"]
        for shift in range(offsets[index + 1] - offsets[index], 0, -1):
            item = items[offsets[index] + shift - 1]
            position = find_position(postings, row_range["start"], end, item)
            source, target = values[position:end], values[position + shift : end + shift]
            for offset in range(len(source) - 1, -1, -1):
                target[np.uint64(offset)] = source[np.uint64(offset)]
            values[position + shift - 1], end = item, position
        row_range["length"] += offsets[index + 1] - offsets[index]


@jit_without_refcounts
def remove_postings(
    postings: Postings, terms: Int32Array, offsets: Int64Array, items: Int32Array
) -> None:
    """Remove the sorted `items[offsets[i] : offsets[i + 1]]` from the list of `terms[i]`."""
    values = postings.items
    for index, term in enumerate(terms):
        row_range, removed = postings.row_ranges[term], items[offsets[index] : offsets[index + 1]]
        end = row_range["start"] + row_range["length"]
        position = find_position(postings, row_range["start"], end, removed[0])
        for shift in range(1, len(removed) + 1):
            next_position = end
            if shift < len(removed):
                next_position = find_position(postings, position + 1, end, removed[shift])
            source, target = values[position + 1 : next_position], values[position + 1 - shift :]
            for offset in range(len(source)):
                target[offset] = source[offset]
            position = next_position
        row_range["length"] -= len(removed)

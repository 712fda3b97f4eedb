"""Evaluates a conjunction on the whole catalog, starting from its most selective term."""

from collections.abc import Iterable

import numpy as np

from models.catalog.catalog import Catalog
from models.expressions.evaluator import evaluate_filter
from models.expressions.rows import Rows
from models.expressions.terms import Term
from models.kernels.arrays import BoolArray, Int32Array

_BLOCK_SIZE = 1 << 15
"""Items evaluated at once, which bounds the size of the intermediate arrays."""
_SAMPLE_SIZE = 256
_GATHER_COST = 8
"""The cost of evaluating an item by index, relative to evaluating it in a contiguous block."""


def scan_catalog(catalog: Catalog, conjuncts: Iterable[Term]) -> BoolArray:
    """Return, by item, whether all `conjuncts` are TRUE."""
    item_count = len(catalog.vocabulary)
    mask, remaining = np.ones(item_count, np.bool_), []
    for term in conjuncts:
        if (term_mask := _look_up_mask(catalog, term)) is None:
            remaining.append(term)
        else:
            mask &= term_mask
    if len(remaining) > 1 and item_count > _BLOCK_SIZE:
        sample = Rows(catalog, np.arange(0, item_count, item_count // _SAMPLE_SIZE, dtype=np.int32))
        remaining.sort(key=lambda term: np.count_nonzero(evaluate_filter(term, sample)))
    while remaining and np.count_nonzero(mask) * _GATHER_COST >= item_count:
        term = remaining.pop(0)
        for start in range(0, item_count, _BLOCK_SIZE):
            block = slice(start, min(start + _BLOCK_SIZE, item_count))
            mask[block] &= evaluate_filter(term, Rows(catalog, block))
    if remaining:
        passing_items = np.flatnonzero(mask).astype(np.int32)
        for start in range(0, len(passing_items), _BLOCK_SIZE):
            items = passing_items[start : start + _BLOCK_SIZE]
            mask[items] = evaluate_conjuncts(catalog, remaining, items)
    return mask


def evaluate_conjuncts(catalog: Catalog, conjuncts: Iterable[Term], items: Int32Array) -> BoolArray:
    """Return, for each of `items`, whether all `conjuncts` are TRUE."""
    rows, passes = Rows(catalog, items), np.ones(len(items), np.bool_)
    for term in conjuncts:
        passes &= evaluate_filter(term, rows)
    return passes


def _look_up_mask(catalog: Catalog, term: Term) -> BoolArray | None:
    """Return, by item, whether `term` is TRUE; None if no inverted index has the answer."""
    if term.operator != "array_contains":
        return None
    column, member = term.operands
    if member.operator != "constant" or member.value is None:
        return None
    return catalog.attributes.get_containing_mask(column.value.name, member.value)

"""The input, output and working memory of the ranking pipeline."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from models.interactions.flags import DISLIKED
from models.interactions.user_interactions import UserInteractions, make_interactions
from models.kernels.arrays import (
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    StructuredArray,
    UInt8Array,
    grow_array,
    resize_array,
)
from models.kernels.vocabulary import ItemScratch, Vocabulary
from models.placement import Placement

SOURCES = (
    *("ibcf", "cosine", "taxonomy", "tpr", "popular", "content"),
    *("new", "viewed", "pinned", "explore", "candidate"),
)
IBCF, COSINE, TAXONOMY, TPR, POPULAR, CONTENT, NEW, VIEWED, PINNED, EXPLORE, CANDIDATE = range(
    len(SOURCES)
)
NO_ITEM = -1
FIRST_UNKNOWN_CANDIDATE = -2
"""In a list, `candidate_ids[i]` is this value minus `i` if it is not in the vocabulary."""
CANDIDATE_DTYPE = np.dtype(
    [("item", "i4"), ("score", "f4"), ("explanation_item", "i4"), ("source", "i4")]
)


class Query(NamedTuple):
    """A request for one list per user of `interactions`. None selects the configured default."""

    interactions: UserInteractions
    """Aggregated by item, oldest first. An interaction of weight 0 only excludes its item."""
    engine: str | None = None
    list_size: int | None = None
    categories: Sequence[str] = ()
    """Category path prefixes, with levels joined by " > ". An item must be in one of them."""
    excluded_ids: Sequence[str] = ()
    diversity: float | None = None
    is_basket: bool = False
    """Whether to ignore the order of `interactions`."""
    similar_to: Int32Array | None = None
    """One seed item per list. If given, `interactions` only exclude items."""
    placement: str | Placement | None = None
    """The name of a stored placement (None is `default`), or a draft."""
    draft_name: str | None = None
    """The stored placement that a draft replaces. It only matters if it is `default`."""
    filter: str | None = None
    boost: str | None = None
    parameters: Mapping[str, str] = MappingProxyType({})
    """The values of the expressions' `:NAME` parameters."""
    offset: int = 0
    candidate_ids: Sequence[str] | None = None
    """If given, each list ranks these items and no others."""
    now: float | None = None
    """The Unix time that decides which pins are active. None reads the clock."""

    def get_seeds(self) -> UserInteractions:
        """Return the interactions from which candidates are generated."""
        if (items := self.similar_to) is None:
            return self.interactions
        offsets = np.arange(len(items) + 1)
        return UserInteractions([""] * len(items), offsets, make_interactions(items))

    def get_context_items(self) -> Int32Array:
        """Return each list's `context_item`: `similar_to`, or the newest seed, or `NO_ITEM`."""
        if self.similar_to is not None:
            return self.similar_to
        offsets, values = self.interactions.offsets, self.interactions.values
        is_seed = (values["weight"] > 0) & (values["flags"] & DISLIKED == 0)
        positions = np.concatenate(([-1], is_seed.nonzero()[0]))
        newest = positions[positions.searchsorted(offsets[1:]) - 1]
        items = np.full(len(newest), NO_ITEM, np.int32)
        has_seed = newest >= offsets[:-1]
        items[has_seed] = values["item"][newest[has_seed]]
        return items


class RankedLists(NamedTuple):
    """One row per list, best first, padded with item -1. Scores compare only within a row."""

    items: Int32Array
    scores: Float32Array
    sources: UInt8Array
    """Indices into `SOURCES`."""
    explanation_items: Int32Array
    """The seed item that contributed most to each score, or -1."""

    def take(self, rows: Int64Array) -> RankedLists:
        items, scores, sources, explanation_items = self
        return RankedLists(items[rows], scores[rows], sources[rows], explanation_items[rows])

    def get_item_ids(self, row: int, query: Query, vocabulary: Vocabulary) -> list[str]:
        """Return the ids in list `row`, including those that only `query.candidate_ids` has."""
        candidate_ids = query.candidate_ids or ()
        return [
            vocabulary.ids[item] if item >= 0 else candidate_ids[FIRST_UNKNOWN_CANDIDATE - item]
            for item in self.items[row].tolist()
            if item != NO_ITEM
        ]


class CandidateBatch(NamedTuple):
    """List `i` has the distinct, unfiltered candidates `values[starts[i] : ends[i]]`."""

    starts: Int64Array
    ends: Int64Array
    values: StructuredArray


def make_candidates(items: Int32Array, scores: Float32Array, source: int) -> StructuredArray:
    candidates = np.empty(len(items), CANDIDATE_DTYPE)
    candidates["item"], candidates["score"] = items, scores
    candidates["explanation_item"], candidates["source"] = -1, source
    return candidates


def broadcast_candidates(candidates: StructuredArray, list_count: int) -> CandidateBatch:
    starts = np.zeros(list_count, np.int64)
    return CandidateBatch(starts, starts + len(candidates), candidates)


def make_candidate_matrix(items: Int32Array, scores: Float64Array, source: int) -> CandidateBatch:
    """Give every list the same `items`, with its own row of `scores`."""
    offsets, flat_scores = (
        np.arange(len(scores) + 1) * len(items),
        scores.ravel().astype(np.float32),
    )
    candidates = make_candidates(np.tile(items, len(scores)), flat_scores, source)
    return CandidateBatch(offsets[:-1], offsets[1:], candidates)


class ScratchBuffers:
    """One caller's reusable arrays, so that a query allocates nothing per vocabulary item."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary, self.item_marks = vocabulary, ItemScratch(vocabulary)
        self._item_arrays: dict[str, StructuredArray] = {}
        self._arrays: dict[str, StructuredArray] = {}
        vocabulary.on_resize(self._resize)

    def get_item_array(self, name: str, dtype: DTypeLike) -> StructuredArray:
        """Return the array `name`, initially zero, with one element per item and one extra."""
        if name not in self._item_arrays:
            self._item_arrays[name] = np.zeros(self.vocabulary.capacity + 1, dtype)
        return self._item_arrays[name]

    def get_array(self, name: str, dtype: DTypeLike, min_length: int) -> StructuredArray:
        """Return the array `name`, padded with zeros to at least `min_length` elements."""
        array = self._arrays[name] if name in self._arrays else np.zeros(0, dtype)
        self._arrays[name] = grow_array(array, min_length)
        return self._arrays[name]

    def _resize(self, capacity: int) -> None:
        for name, array in self._item_arrays.items():
            self._item_arrays[name] = resize_array(array, capacity + 1)

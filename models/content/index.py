"""The inverted index of the catalog's terms, updated in short steps."""

import math
from collections.abc import Iterator, Mapping
from itertools import chain, pairwise
from time import perf_counter

import numpy as np

from models.catalog.catalog import Catalog
from models.catalog.item import Item
from models.content.postings import Postings, compute_signatures, insert_postings, remove_postings
from models.content.similarity import TERM_DTYPE, ContentSnapshot, update_frequencies
from models.content.terms import (
    ATTRIBUTE_FIELD,
    CATEGORY_FIELD,
    WORD_FIELD,
    extract_terms,
    get_description,
)
from models.kernels.arrays import (
    Int32Array,
    Int64Array,
    UInt64Array,
    compute_offsets,
    resize_array,
)
from models.kernels.dirty_queue import DirtyQueue
from models.kernels.ragged_array import RaggedArray
from models.kernels.vocabulary import Vocabulary

FIELD_WEIGHTS = {WORD_FIELD: 1.0, ATTRIBUTE_FIELD: 1.0, CATEGORY_FIELD: 2.0}
_BATCH_SIZE = 4096
"""Items per merge. A merge shifts each affected posting list once, whatever the item count."""
_ITEMS_PER_STEP = 128
_SHIFTS_PER_STEP = 1 << 20
_SHIFTS_PER_SEARCH = 512
"""The cost of a binary search, in shifted postings."""


class ContentIndex:
    """It allocates nothing until an entry has a title or a descriptive attribute."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._terms = catalog, Vocabulary()
        self.version = self.item_count = 0
        self._item_terms = RaggedArray(np.int32)
        self._postings = RaggedArray(np.int32, slack=0.25, keeps_capacity=True)
        self._term_stats = np.zeros(0, TERM_DTYPE)
        self._signatures: UInt64Array = np.zeros(0, np.uint64)
        self._fingerprints: Int64Array = np.zeros(0, np.int64)
        """By item, the hash of its latest description, or 0 if it has none."""
        self._queue, self._indexed_count = DirtyQueue(), 0
        self._batch_steps: Iterator[bool] | None = None
        self._terms.on_resize(self._resize_terms)

    @property
    def nbytes(self) -> int:
        arrays = self._item_terms, self._postings, self._term_stats, self._signatures
        return self._fingerprints.nbytes + sum(array.nbytes for array in arrays)

    @property
    def snapshot(self) -> ContentSnapshot:
        """Valid until the next change, and only if `item_count` is positive."""
        item_terms, log_item_count = self._item_terms, math.log(self.item_count + 1)
        rows = item_terms.values, item_terms.row_ranges
        return ContentSnapshot(self._get_postings(), *rows, self._term_stats, log_item_count)

    def record_changes(self, items: Mapping[str, Item | None]) -> None:
        """Queue those of `items`, which the catalog already has, whose description changed."""
        descriptions = map(get_description, items.values())
        hashes = [hash(description) if description else 0 for description in descriptions]
        if not len(self._fingerprints):
            if not any(hashes):
                return
            self._catalog.vocabulary.on_resize(self._resize_items)
        indices = self._catalog.vocabulary.get_indices(list(items))
        fingerprints = np.array(hashes, np.int64)
        is_changed = (indices >= 0) & (self._fingerprints[indices] != fingerprints)
        if is_changed.any():
            self._fingerprints[indices[is_changed]] = fingerprints[is_changed]
            self._queue.add(indices[is_changed])

    def refresh(self, deadline: float) -> bool:
        """Take at least one step, and stop at `deadline`; return True if no work remains."""
        while self._batch_steps or self._queue:
            if self._run_step() and perf_counter() >= deadline:
                return False
        return True

    def catch_up(self) -> Iterator[None]:
        """Step until the index reflects every change so far, regardless of later changes."""
        target_count = self._queue.taken_count + len(self._queue)
        while self._indexed_count < target_count:
            self._run_step()
            yield

    def _run_step(self) -> bool:
        """Run one step of a batch; return False if no work remains."""
        self._batch_steps = self._batch_steps or self._index_batch()
        if not next(self._batch_steps, False):
            self._batch_steps = None
        return bool(self._batch_steps or self._queue)

    def _index_batch(self) -> Iterator[bool]:
        unit_costs = np.broadcast_to(np.int32(1), len(self._fingerprints))
        items = self._queue.take(unit_costs, _BATCH_SIZE)
        term_arrays, lengths = [], np.zeros(len(items), np.int32)
        for start in range(0, len(items), _ITEMS_PER_STEP):
            rows = list(map(self._extract_terms, items[start : start + _ITEMS_PER_STEP].tolist()))
            term_arrays.append(self._intern_terms(list(chain.from_iterable(rows))))
            lengths[start : start + len(rows)] = list(map(len, rows))
            yield True
        # The old postings are found by the old signatures, so they are removed first.
        yield from self._update_postings(items, is_insertion=False)
        self._set_terms(items, lengths, np.concatenate(term_arrays))
        yield True
        yield from self._update_postings(items, is_insertion=True)
        self._indexed_count += len(items)
        self.version += 1

    def _extract_terms(self, item_index: int) -> list[str]:
        description = get_description(self._catalog.get_item(item_index))
        return extract_terms(description) if description else []

    def _intern_terms(self, terms: list[str]) -> Int32Array:
        old_count, indices = len(self._terms), self._terms.intern(terms)
        weights = [FIELD_WEIGHTS[term[0]] for term in self._terms.ids[old_count:]]
        self._term_stats["field_weight"][old_count : len(self._terms)] = weights
        return indices

    def _set_terms(self, items: Int32Array, lengths: Int32Array, terms: Int32Array) -> None:
        rows = self._item_terms
        old_count = np.count_nonzero(rows.row_ranges["length"][items])
        self.item_count += int(np.count_nonzero(lengths) - old_count)
        rows.reserve(items, lengths)
        rows.row_ranges["length"][items] = lengths
        rows.values[self._get_term_positions(items)] = terms
        offsets = compute_offsets(lengths)
        self._signatures[items] = compute_signatures(offsets, self._terms.hashes[terms])

    def _get_term_positions(self, items: Int32Array) -> Int64Array:
        """Return the concatenated positions of the rows `items` in `_item_terms.values`."""
        ranges = self._item_terms.row_ranges[items]
        offsets = compute_offsets(ranges["length"])
        shifts: Int64Array = (ranges["start"] - offsets[:-1]).repeat(ranges["length"])
        return shifts + np.arange(offsets[-1])

    def _update_postings(self, items: Int32Array, is_insertion: bool) -> Iterator[bool]:
        """Insert `items` into the posting lists of their current terms, or remove them."""
        items = items[self._item_terms.row_ranges["length"][items] > 0]
        if not len(items):
            return
        ids = self._catalog.vocabulary.get_ids(items)
        items = items[sorted(range(len(ids)), key=ids.__getitem__)]
        items = items[np.argsort(self._signatures[items], kind="stable")]
        yield True
        terms, offsets, term_items = self._group_by_term(items)
        counts, lengths = np.diff(offsets), self._postings.row_ranges["length"][terms]
        if is_insertion:
            self._postings.reserve(terms, (lengths + counts).astype(np.int32))
        steps = np.cumsum(lengths + counts * _SHIFTS_PER_SEARCH) // _SHIFTS_PER_STEP
        bounds = [0, *(np.flatnonzero(np.diff(steps)) + 1).tolist(), len(terms)]
        update = insert_postings if is_insertion else remove_postings
        for start, end in pairwise(bounds):
            yield True
            update(self._get_postings(), terms[start:end], offsets[start : end + 1], term_items)
            update_frequencies(self._term_stats, self._postings.row_ranges, terms[start:end])

    def _group_by_term(self, items: Int32Array) -> tuple[Int32Array, Int64Array, Int32Array]:
        """Return the distinct terms of `items`, offsets, and each term's items in their order."""
        terms = self._item_terms.values[self._get_term_positions(items)].astype(np.int64)
        ranks = np.arange(len(items)).repeat(self._item_terms.row_ranges["length"][items])
        pairs = np.sort(terms << 32 | ranks)
        offsets = np.flatnonzero(np.diff(pairs >> 32, prepend=-1, append=-1))
        return (pairs[offsets[:-1]] >> 32).astype(np.int32), offsets, items[pairs & 0xFFFFFFFF]

    def _get_postings(self) -> Postings:
        rows, ids = self._postings, self._catalog.vocabulary.strings
        return Postings(rows.values, rows.row_ranges, self._signatures, ids)

    def _resize_items(self, capacity: int) -> None:
        self._item_terms.ensure_row_count(capacity)
        self._signatures = resize_array(self._signatures, capacity)
        self._fingerprints = resize_array(self._fingerprints, capacity)

    def _resize_terms(self, capacity: int) -> None:
        self._postings.ensure_row_count(capacity)
        self._term_stats = resize_array(self._term_stats, capacity)

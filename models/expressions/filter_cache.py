"""The items that pass each recently used filter, updated from the catalog's changes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from models.catalog.catalog import Catalog
from models.expressions.expression import BoundExpression
from models.expressions.lru_cache import LruCache
from models.expressions.passing_items import PassingItems
from models.expressions.rows import substitute_context_item
from models.expressions.scan import evaluate_conjuncts, scan_catalog
from models.expressions.terms import Term, split_conjuncts

DEFAULT_MAX_BYTES = 128 << 20
_ENTRY_BYTES = 3000
_MAX_UPDATED_SHARE = 1 / 8
"""If a larger share of the items has changed, a scan is faster than an update."""
_MIN_SCANNED_ITEMS = 1000


@dataclass(slots=True)
class _Entry:
    passing: PassingItems
    catalog_version: int
    key_bytes: int


class FilterCache:
    """Entries are keyed by the values that the filters use, so context items can share one."""

    def __init__(self, catalog: Catalog, max_bytes: int = DEFAULT_MAX_BYTES) -> None:
        self._catalog = catalog
        self._entries: LruCache[_Entry] = LruCache(max_bytes)

    @property
    def byte_count(self) -> int:
        return self._entries.byte_count

    def get_passing_items(
        self, filters: Sequence[BoundExpression], context_item: int = -1
    ) -> PassingItems:
        """Return the vocabulary's items, available or not, for which all `filters` are TRUE.

        The result is valid until the catalog or the vocabulary changes.
        """
        catalog = self._catalog
        terms = [substitute_context_item(bound.term, catalog, context_item) for bound in filters]
        conjuncts = frozenset(conjunct for term in terms for conjunct in split_conjuncts(term))
        # A change of an attribute's type affects items whose entries have not changed.
        get_type = catalog.attributes.get_type
        types = frozenset((name, get_type(name)) for f in filters for name in f.attribute_names)
        entry = self._entries.get((conjuncts, types))
        if (
            entry is not None
            and entry.catalog_version == catalog.version
            and len(entry.passing.mask) == len(catalog.vocabulary)
        ):
            return entry.passing
        if entry is None or not self._update_entry(entry, conjuncts):
            key_bytes = _ENTRY_BYTES + sum(term.estimate_bytes() for term in conjuncts)
            passing = PassingItems(scan_catalog(catalog, conjuncts))
            entry = _Entry(passing, catalog.version, key_bytes)
        self._entries.put((conjuncts, types), entry, entry.key_bytes + entry.passing.byte_count)
        return entry.passing

    def _update_entry(self, entry: _Entry, conjuncts: Collection[Term]) -> bool:
        """Evaluate the changed and the new items. Return False if a scan is needed instead."""
        catalog, passing = self._catalog, entry.passing
        old_count, item_count = len(passing.mask), len(catalog.vocabulary)
        if (items := catalog.get_changed_items(entry.catalog_version)) is None:
            return False
        max_count = max(_MAX_UPDATED_SHARE * item_count, _MIN_SCANNED_ITEMS)
        if len(items) + item_count - old_count > max_count:
            return False
        if item_count > old_count:
            passing.extend_mask(item_count)
            items = np.union1d(items, np.arange(old_count, item_count, dtype=np.int32))
        passing.update_items(items, evaluate_conjuncts(catalog, conjuncts, items))
        entry.catalog_version = catalog.version
        return True

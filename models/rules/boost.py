"""Converts the values of a boost expression to factors, and caches their upper bound."""

import numpy as np

from models.catalog.catalog import Catalog
from models.expressions.expression import BoundExpression
from models.expressions.lru_cache import LruCache
from models.expressions.terms import Term
from models.kernels.arrays import Float64Array, Int32Array
from models.rules.recent_keys import RecentKeys

MIN_SCORE = 1e-30
"""Replaces a lower score before it is boosted, so that factors order items whose score is 0."""
MIN_FACTOR = 1e-150
"""Replaces 0 and negative values: such items come last, and keep their relative order."""
MAX_FACTOR = 1e12
_MAX_CACHE_BYTES = 4 << 20
_ENTRY_BYTES = 500


def compute_factors(
    boost: BoundExpression, items: Int32Array, context_items: Int32Array | int = -1
) -> Float64Array:
    """Return a factor from `MIN_FACTOR` to `MAX_FACTOR` for each of `items`. NULL is 1."""
    factors: Float64Array = boost.evaluate(items, context_items)
    factors[np.isnan(factors)] = 1.0
    np.maximum(factors, MIN_FACTOR, out=factors)
    return np.minimum(factors, MAX_FACTOR, out=factors)


def find_updated_items(catalog: Catalog, version: int, item_count: int) -> Int32Array | None:
    """Return the ascending items that changed after `version` or follow the first `item_count`.

    None means that any item may have changed.
    """
    items = catalog.get_changed_items(version)
    if items is None or item_count == len(catalog.vocabulary):
        return items
    new_items = np.arange(item_count, len(catalog.vocabulary), dtype=np.int32)
    return np.concatenate((items[items < item_count], new_items))


def _find_max_constant(term: Term) -> float | None:
    """Return the largest result of a constant or a CASE of constants; None for any other `term`."""
    if term.operator == "constant":
        return 1.0 if term.value is None else float(term.value)
    if term.operator not in ("case", "simple_case"):
        return None
    *branches, default = term.operands[term.operator == "simple_case" :]
    results = list(map(_find_max_constant, [default, *branches[1::2]]))
    return None if None in results else max(result or 0.0 for result in results)


class BoostBounds:
    """A bound only lets the pipeline skip a fallback, so a loose one changes no list."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._entries: LruCache[tuple[float, int, int]] = LruCache(_MAX_CACHE_BYTES)
        self._recent_boosts = RecentKeys[BoundExpression]()

    def get_max_factor(self, boost: BoundExpression) -> float:
        """Return an upper bound of the factors of `boost`, which must not use the context item."""
        if (constant := _find_max_constant(boost.term)) is not None:
            return min(max(constant, 1.0), MAX_FACTOR)
        self._recent_boosts.record_use(boost)
        return self._update_bound(boost)

    def apply_catalog_changes(self) -> None:
        for boost in self._recent_boosts.advance():
            self._update_bound(boost)

    def _update_bound(self, boost: BoundExpression) -> float:
        catalog, item_count = self._catalog, len(self._catalog.vocabulary)
        key, items = (boost.term, catalog.attributes.types_version), None
        if entry := self._entries.get(key):
            if entry[1:] == (catalog.version, item_count):
                return entry[0]
            items = find_updated_items(catalog, *entry[1:])
        bound = MIN_FACTOR if entry is None or items is None else entry[0]
        if items is None:
            items = np.arange(item_count, dtype=np.int32)
        bound = float(compute_factors(boost, items).max(initial=bound))
        byte_count = _ENTRY_BYTES + boost.term.estimate_bytes()
        self._entries.put(key, (bound, catalog.version, item_count), byte_count)
        return bound

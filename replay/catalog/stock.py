"""Reads rows of item and store into each item's `stores`, and merges them with Kafka's."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from replay.catalog.attributes import make_type_conflict_error
from replay.catalog.entries import Entry
from replay.catalog.rows import CatalogRows
from replay.catalog.stored import StoredCatalog
from replay.files.workspace import FileFormatError, Workspace
from streams.messages.attributes import validate_attributes
from streams.messages.items import ItemPatch
from streams.messages.validation import ValidationError

STORES = "stores"


class StockUpdate:
    """Changes the (item, store) pairs that have a row, and no store that the file does not name.

    If `is_complete`, a pair with no row is out of stock in the stores that the file names.
    """

    def __init__(
        self, workspace: Workspace, rows: CatalogRows, stored: StoredCatalog, is_complete: bool
    ) -> None:
        if (stored_type := stored.types.get(STORES, "list")) != "list":
            raise make_type_conflict_error(STORES, stored_type, "a store column gives a list")
        self._workspace, self._rows, self._stored = workspace, rows, stored
        self._is_complete = is_complete
        workspace.db.execute(f"""CREATE OR REPLACE TABLE store_indices AS
            SELECT store, (row_number() OVER (ORDER BY store) - 1)::INT store_index
            FROM (SELECT DISTINCT store FROM {rows.table_name} WHERE store IS NOT NULL)""")
        query = "SELECT store FROM store_indices ORDER BY store_index"
        self._store_ids = [store_id for (store_id,) in workspace.fetch_rows(query)]
        self._named_stores = frozenset(self._store_ids)

    def update_entries(self) -> None:
        """Set `stores` and `available` in the entries of the file's items."""
        entries, kept_count = self._rows.entries, 0
        for item_id, in_stock, listed in self._iter_item_stores():
            stores, previous = in_stock, self._get_stored_stores(item_id)
            if previous:
                unlisted = set(previous).difference(listed)
                if self._is_complete:
                    unlisted -= self._named_stores
                kept_count += not unlisted.isdisjoint(self._named_stores)
                stores = sorted([*unlisted, *in_stock])
            _set_stores(item_id, entries[item_id], tuple(stores), bool(in_stock))
        unavailable_count = sum(entry.available is False for entry in entries.values())
        self._workspace.log_message(
            f"stock of {len(entries):,} items in {len(self._store_ids):,} stores; "
            f"{unavailable_count:,} items are in stock nowhere, and so are withdrawn"
        )
        if kept_count:
            self._workspace.log_message(
                f"{kept_count:,} items stay in stock in a store that the file names but has no row "
                "of theirs for; `forebay catalog --replace` removes such stock"
            )

    def make_removal_patches(self) -> dict[str, ItemPatch]:
        """Return patches that remove the file's stores from the stocked items that it lacks."""
        patches = {}
        for item_id in self._stored.items.keys() - self._rows.entries.keys():
            if previous := self._get_stored_stores(item_id):
                stores = tuple(store for store in previous if store not in self._named_stores)
                patch = ItemPatch(item_id, inferred=True, attributes={STORES: stores})
                if not stores:
                    patch.available = False
                if len(stores) < len(previous):
                    patches[item_id] = patch
        return patches

    def is_stocked_elsewhere(self, item_id: str) -> bool:
        return not self._named_stores.issuperset(self._get_stored_stores(item_id))

    def _get_stored_stores(self, item_id: str) -> tuple[str, ...]:
        stores = self._stored.get_attributes(item_id).get(STORES)
        return stores if isinstance(stores, tuple) else ()

    def _iter_item_stores(self) -> Iterator[tuple[str, list[str], list[str]]]:
        """Yield an item id, its stores in stock, and all stores for which it has a valid row."""
        arrays: dict[str, Any] = self._workspace.db.execute(f"""
            SELECT item_index, store_index, bool_or(is_in_stock) is_in_stock
            FROM {self._rows.table_name} JOIN store_indices USING (store)
            WHERE is_in_stock IS NOT NULL GROUP BY ALL ORDER BY item_index, store_index
            """).fetchnumpy()
        items, store_indices, in_stock_mask = arrays.values()
        store_ids = np.array(self._store_ids, object)
        starts = np.flatnonzero(np.diff(items, prepend=-1)).tolist()
        for start, end in pairwise([*starts, len(items)]):
            listed = store_ids[store_indices[start:end]]
            in_stock = listed[in_stock_mask[start:end]]
            yield self._rows.item_ids[items[start]], in_stock.tolist(), listed.tolist()


def _set_stores(item_id: str, entry: Entry, stores: tuple[str, ...], has_new_stock: bool) -> None:
    try:
        validate_attributes({STORES: stores})
    except ValidationError as error:
        raise FileFormatError(
            f"item {item_id[:40]!r}: {error.detail}; check --store-column. Nothing was sent"
        ) from None
    entry.attributes[STORES] = stores
    # Stock in a store that has no row is no reason to lift a withdrawal.
    entry.available = None if stores and not has_new_stock else has_new_stock

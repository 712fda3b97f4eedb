"""The items in a placement's published lists, and the attributes that were published with them."""

import msgspec
import numpy as np

from models.catalog.catalog import Catalog
from models.kernels.arrays import BoolArray, Int32Array, UInt64Array, grow_array

MAX_LIST_ATTRIBUTE_BYTES = 2**20
_MAX_COMPARED_ITEMS = 1000
"""After more changes than this, items count as changed without a comparison of their values."""
_EMPTY_ATTRIBUTES = msgspec.Raw(b"{}")
_encode = msgspec.json.Encoder().encode


class ListedItems:
    """Its arrays are indexed by item index + 1, so that the padding -1 has an element."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._catalog_version = catalog, catalog.version
        self.fields: tuple[str, ...] = ()
        self._list_size = 0
        self._is_listed: BoolArray = np.zeros(1, np.bool_)
        """A superset: an item is cleared only by `pop_listed`."""
        self._hashes: UInt64Array = np.zeros(1, np.uint64)
        """The hash of each item's encoded `fields`; 0 if it has not been computed."""
        self._outdated_items: list[Int32Array] = []
        self.has_oversized_list = False

    def set_fields(self, fields: tuple[str, ...]) -> None:
        if fields != self.fields:
            self.fields, self.has_oversized_list = fields, False
            self._hashes, self._outdated_items = np.zeros(1, np.uint64), []

    def record_lists(self, items: Int32Array) -> UInt64Array | int:
        """Mark `items` as listed. Return a digest of each row's `fields`, or 0 without fields."""
        if items.shape[1] != self._list_size:
            self._list_size, self.has_oversized_list = items.shape[1], False
        self._is_listed = grow_array(self._is_listed, len(self._catalog.vocabulary) + 1)
        self._is_listed[indices := items + 1] = True
        if not self.fields:
            return 0
        self._detect_changes()
        if len(unhashed := np.unique(items[(self._hashes[indices] == 0) & (items >= 0)])):
            self._hashes[unhashed + 1] = self._compute_hashes(unhashed)
        weights = np.arange(1, 2 * items.shape[1], 2, dtype=np.uint64)
        digests: UInt64Array = (self._hashes[indices] * weights).sum(axis=1, dtype=np.uint64)
        return digests

    def select_listed(self, item_indices: Int32Array | None) -> Int32Array:
        """Return those of `item_indices`, or of all items if None, that may be in a list."""
        if item_indices is None:
            return np.flatnonzero(self._is_listed[1:]).astype(np.int32)
        item_indices = item_indices[item_indices < len(self._is_listed) - 1]
        return item_indices[self._is_listed[item_indices + 1]]

    def pop_listed(self, item_indices: Int32Array) -> Int32Array:
        """Return and clear the listed `item_indices`. The caller must rank their lists again."""
        listed_items = self.select_listed(item_indices)
        self._is_listed[listed_items + 1] = False
        return listed_items

    def pop_outdated_items(self) -> Int32Array:
        """Return the listed items whose `fields` have changed since the last call."""
        if self.fields:
            self._detect_changes()
        outdated_items, self._outdated_items = self._outdated_items, []
        return np.concatenate([np.zeros(0, np.int32), *outdated_items])

    def encode_attributes(self, items: Int32Array) -> list[msgspec.Raw] | None:
        """Return the `attributes` of each of `items` but the padding, in row-major order.

        They are empty in a row where they exceed `MAX_LIST_ATTRIBUTE_BYTES` in total.
        """
        if not self.fields:
            return None
        rows, columns = np.nonzero(items >= 0)
        distinct_items, indices = np.unique(items[rows, columns], return_inverse=True)
        values = [*map(msgspec.Raw, self._encode_items(distinct_items)), _EMPTY_ATTRIBUTES]
        byte_counts = np.fromiter(map(len, values), np.int64, len(values))
        is_oversized = np.bincount(rows, byte_counts[indices]) > MAX_LIST_ATTRIBUTE_BYTES
        self.has_oversized_list |= bool(is_oversized.any())
        indices[is_oversized[rows]] = -1
        return [values[index] for index in indices.tolist()]

    def _detect_changes(self) -> None:
        catalog = self._catalog
        self._hashes = grow_array(self._hashes, len(catalog.vocabulary) + 1)
        if self._catalog_version == catalog.version:
            return
        changed = catalog.get_changed_items(self._catalog_version)
        self._catalog_version = catalog.version
        if changed is None:
            changed = np.flatnonzero(self._hashes[1:]).astype(np.int32)
        changed = changed[self._hashes[changed + 1] != 0]
        hashes = self._compute_hashes(changed) if len(changed) <= _MAX_COMPARED_ITEMS else 0
        if len(outdated := changed[self._hashes[changed + 1] != hashes]):
            self._outdated_items.append(outdated)
        self._hashes[changed + 1] = hashes

    def _compute_hashes(self, item_indices: Int32Array) -> UInt64Array:
        hashes = [hash(value) | 1 for value in self._encode_items(item_indices)]
        return np.array(hashes, np.int64).view(np.uint64)

    def _encode_items(self, item_indices: Int32Array) -> list[bytes]:
        select_values = self._catalog.attributes.select_values
        return [_encode(select_values(index, self.fields)) for index in item_indices.tolist()]

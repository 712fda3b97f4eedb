"""String interning: ids to dense indices, in an open-addressing hash table."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from weakref import WeakMethod

import numpy as np
from numpy.typing import NDArray

from models.kernels.arrays import Int32Array, StructuredArray, UInt8Array, UInt64Array, resize_array
from models.kernels.jit import jit_inline, jit_without_refcounts, to_unsigned
from models.kernels.prefetch import prefetch
from models.kernels.string_array import (
    StringArray,
    encode_strings,
    hash_bytes,
    mix_bits,
    read_word,
    split_strings,
)

_SLOT_DTYPE = np.dtype([("key", "u8"), ("index", "i8")])
"""A slot alone resolves the lookup of a short id, in one cache miss. `index` is -1 if empty."""
_PREFETCH_DISTANCE = 12


class Vocabulary:
    """Append-only. Indices depend on arrival order, so no result may depend on them.

    Every array that is indexed by item has `capacity` rows and is resized through `on_resize`.
    Only the `intern` methods mutate the vocabulary.
    """

    def __init__(self, expected_size: int = 64) -> None:
        self.capacity = capacity = 1 << expected_size.bit_length()
        self.ids: list[str] = []
        self.strings = StringArray(np.zeros(8 * capacity, np.uint8), np.zeros(capacity + 1, "i8"))
        self.hashes: UInt64Array = np.zeros(capacity, np.uint64)
        self._slots = _allocate_slots(capacity)
        self._id_array: NDArray[np.object_] = np.empty(capacity + 1, object)
        """`ids`, padded with at least one None, which the index -1 selects."""
        self._resize_callbacks: list[WeakMethod[Callable[[int], None]]] = []

    def __len__(self) -> int:
        return len(self.ids)

    def on_resize(self, callback: Callable[[int], None]) -> None:
        """Call the bound method `callback` with `capacity`, now and whenever that grows.

        The reference is weak, so a vocabulary does not keep discarded models alive.
        """
        self._resize_callbacks.append(WeakMethod(callback))
        callback(self.capacity)

    def get_ids(self, indices: Int32Array) -> list[Any]:
        """Return the id at each of `indices`, and None for -1."""
        ids: list[Any] = self._id_array.take(indices).tolist()
        return ids

    def get_index(self, id: str) -> int:
        """Return the index of `id`, or -1 if it is absent."""
        return int(self.get_indices([id])[0])

    def get_indices(self, ids: Sequence[str] | StringArray) -> Int32Array:
        """Return the index of each of `ids`, or -1 where it is absent."""
        if not isinstance(ids, StringArray):
            # No interned id contains a NUL, a surrogate, or the byte 0xFF that replaces a NUL.
            encoded = (id.encode(errors="surrogatepass").replace(b"\0", b"\xff") for id in ids)
            ids = split_strings(b"\0".join([*encoded, b""]))
        return self._resolve(ids, insert=False)

    def intern(self, ids: Sequence[str]) -> Int32Array:
        """Return the index of each of `ids`, adding those that are absent."""
        return self.intern_strings(encode_strings(ids))

    def intern_strings(self, ids: StringArray) -> Int32Array:
        """`intern` for encoded `ids`, which must be valid UTF-8."""
        return self._resolve(ids, insert=True)

    def _resolve(self, ids: StringArray, insert: bool) -> Int32Array:
        count = len(ids.offsets) - 1
        batch = _Batch(*ids, np.empty(count, np.uint64), np.empty(count, np.int32))
        position, size = 0, len(self)
        while True:
            table = _HashTable(*self.strings, self.hashes, self._slots)
            position, size = _resolve_batch(batch, position, table, size, insert)
            if position == count:
                break
            self._grow(size)
        if insert and size > len(self):
            data, offsets = self.strings
            new_ids = data[offsets[len(self)] : offsets[size] - 1].tobytes().decode().split("\0")
            self._id_array[len(self) : size] = new_ids
            self.ids += new_ids
        return batch.indices

    def _grow(self, size: int) -> None:
        data, offsets = self.strings
        if size < self.capacity:
            self.strings = StringArray(resize_array(data, 2 * len(data)), offsets)
            return
        self.capacity = capacity = 2 * size
        self.strings = StringArray(data, resize_array(offsets, capacity + 1))
        self.hashes = resize_array(self.hashes, capacity)
        self._id_array = np.concatenate((self._id_array, np.empty(size, object)))
        old_slots, self._slots = self._slots, _allocate_slots(capacity)
        _rehash(old_slots, self._slots)
        for reference in self._resize_callbacks:
            if callback := reference():
                callback(capacity)


class ItemScratch:
    """A kernel's working array, by item index. `values` must be all -1 between kernel calls."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        vocabulary.on_resize(self._resize)

    def _resize(self, capacity: int) -> None:
        self.values: Int32Array = np.full(capacity, -1, np.int32)


class _HashTable(NamedTuple):
    data: UInt8Array
    offsets: NDArray[np.int64]
    hashes: UInt64Array
    slots: StructuredArray


class _Batch(NamedTuple):
    data: UInt8Array
    offsets: NDArray[np.int64]
    keys: UInt64Array
    indices: Int32Array


def _allocate_slots(capacity: int) -> StructuredArray:
    return np.full(4 * capacity * _SLOT_DTYPE.itemsize, 255, np.uint8).view(_SLOT_DTYPE)


@jit_without_refcounts
def _compute_keys(batch: _Batch) -> None:
    """An id of up to 8 bytes is its own key. Any other key is a hash whose low byte is 0."""
    data, offsets, keys, _ = batch
    for i in range(len(keys)):
        begin, length = offsets[i], offsets[i + 1] - 1 - offsets[i]
        if 0 < length <= 8:
            keys[i] = read_word(data, begin) & ~np.uint64(0) >> np.uint64(64 - 8 * length)
        else:
            keys[i] = hash_bytes(data, begin, begin + length) << np.uint64(8)


@jit_inline
def _get_first_probe(key: np.uint64, slots: StructuredArray) -> int:
    return int(np.int64(mix_bits(key)) & (len(slots) - 1))


@jit_without_refcounts
def _is_equal(data: UInt8Array, start: int, source: UInt8Array, begin: int, end: int) -> bool:
    for i in range(end - begin):
        if data[to_unsigned(start + i)] != source[to_unsigned(begin + i)]:
            return False
    return bool(data[start + end - begin] == 0)


@jit_without_refcounts
def _resolve_batch(
    batch: _Batch, position: int, table: _HashTable, size: int, insert: bool
) -> tuple[int, int]:
    """Fill `batch.indices` from `position` until `table` is full. Return (position, size)."""
    source, source_offsets, keys, indices = batch
    data, offsets, hashes, slots = table
    if not position:
        _compute_keys(batch)
    for i in range(to_unsigned(position), to_unsigned(len(keys))):
        ahead = min(i + to_unsigned(_PREFETCH_DISTANCE), to_unsigned(len(keys) - 1))
        prefetch(slots, _get_first_probe(keys[ahead], slots))
        begin, end, key = source_offsets[i], source_offsets[i + to_unsigned(1)] - 1, keys[i]
        probe = _get_first_probe(key, slots)
        while True:
            slot = slots[to_unsigned(probe)]
            if slot["index"] < 0:
                break
            if slot["key"] == key:
                is_short = key & np.uint64(255) != 0
                if is_short or _is_equal(data, offsets[slot["index"]], source, begin, end):
                    break
            probe = (probe + 1) & (len(slots) - 1)
        if slot["index"] < 0 and insert:
            if size == len(hashes) or offsets[size] + end - begin >= len(data):
                return int(np.int64(i)), size
            for k in range(end - begin):
                data[offsets[size] + k] = source[begin + k]
            offsets[size + 1] = offsets[size] + end - begin + 1
            hashes[size] = hash_bytes(source, begin, end)
            slot["key"], slot["index"] = key, size
            size += 1
        indices[i] = slot["index"]
    return len(keys), size


@jit_without_refcounts
def _rehash(old_slots: StructuredArray, slots: StructuredArray) -> None:
    for i in range(len(old_slots)):
        if old_slots[i]["index"] >= 0:
            probe = _get_first_probe(old_slots[i]["key"], slots)
            while slots[probe]["index"] >= 0:
                probe = (probe + 1) & (len(slots) - 1)
            slots[probe] = old_slots[i]

"""Strings as concatenated UTF-8 bytes, which kernels can compare and hash."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from models.errors import ForebayError
from models.kernels.arrays import Int64Array, UInt8Array, UInt64Array
from models.kernels.jit import jit, jit_inline, to_unsigned


class StringArray(NamedTuple):
    """String i is `data[offsets[i] : offsets[i + 1] - 1]`, and a NUL terminates it."""

    data: UInt8Array
    offsets: Int64Array


def encode_strings(ids: Sequence[str]) -> StringArray:
    strings = split_strings(("\0".join(ids) + "\0").encode() if ids else b"")
    if len(strings.offsets) != len(ids) + 1:
        raise ForebayError("an id contains a NUL character")
    return strings


def split_strings(buffer: bytes) -> StringArray:
    """Index the NUL-terminated strings in `buffer`."""
    data = np.frombuffer(bytearray(buffer), np.uint8)
    return StringArray(data, _find_offsets(data))


@jit
def _find_offsets(data: UInt8Array) -> Int64Array:
    count = 0
    for byte in data:
        count += byte == 0
    offsets = np.zeros(count + 1, np.int64)
    count = 1
    for position in range(len(data)):
        if data[position] == 0:
            offsets[count] = position + 1
            count += 1
    return offsets


@jit_inline
def is_less_than(strings: StringArray, left: int, right: int) -> bool:
    """Return whether the string at index `left` sorts before that at `right`, as in Python."""
    data, i, j = strings.data, strings.offsets[left], strings.offsets[right]
    while data[i] == data[j] and data[i] != 0:
        i += 1
        j += 1
    return bool(data[i] < data[j])


@jit_inline
def mix_bits(value: np.uint64) -> np.uint64:
    """Apply the SplitMix64 finalizer."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@jit_inline
def hash_bytes(data: UInt8Array, begin: int, end: int) -> np.uint64:
    """FNV-1a, then `mix_bits`. Stored reservoirs depend on it, so it must never change."""
    value = np.uint64(0xCBF29CE484222325)
    for position in range(begin, end):
        value = (value ^ np.uint64(data[position])) * np.uint64(0x100000001B3)
    return mix_bits(value)


def hash_strings(ids: Sequence[str]) -> UInt64Array:
    """Return a hash of each id that is the same in every process."""
    return _hash_strings(*encode_strings(ids))


@jit
def _hash_strings(data: UInt8Array, offsets: Int64Array) -> UInt64Array:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for i in range(len(hashes)):
        hashes[i] = hash_bytes(data, offsets[i], offsets[i + 1] - 1)
    return hashes


@jit_inline
def read_word(data: UInt8Array, begin: int) -> np.uint64:
    """Read 8 little-endian bytes in one load. Bytes past the end of `data` are 0."""
    word = np.uint64(0)
    if begin + 8 <= len(data):
        for i in range(8):
            word |= np.uint64(data[to_unsigned(begin + i)]) << np.uint64(8 * i)
    else:
        for i in range(len(data) - begin):
            word |= np.uint64(data[to_unsigned(begin + i)]) << np.uint64(8 * i)
    return word

"""The default partitioner of Kafka's Java client, for ids in bulk."""

from collections.abc import Sequence

import numpy as np

from models.kernels.arrays import Int64Array, UInt8Array
from models.kernels.jit import jit
from models.kernels.string_array import encode_strings

_MULTIPLIER = 0x5BD1E995
_UINT32_MASK = 0xFFFFFFFF


def hash_ids(ids: Sequence[str]) -> Int64Array:
    return compute_murmur2(*encode_strings(ids))


def get_partition(id: str, partition_count: int) -> int:
    return int(hash_ids([id])[0]) % partition_count


@jit
def compute_murmur2(data: UInt8Array, offsets: Int64Array) -> Int64Array:
    """Return Kafka's non-negative 31-bit hash of each string of a `StringArray`."""
    hashes = np.empty(len(offsets) - 1, np.int64)
    for i in range(len(hashes)):
        position, end = offsets[i], offsets[i + 1] - 1
        value = 0x9747B28C ^ (end - position)
        while position < end:
            word = np.int64(0)
            for k in range(min(4, end - position)):
                word |= np.int64(data[position + k]) << 8 * k
            if end - position >= 4:
                word = word * _MULTIPLIER & _UINT32_MASK
                value = (value * _MULTIPLIER ^ (word ^ word >> 24) * _MULTIPLIER) & _UINT32_MASK
            else:
                value = (value ^ word) * _MULTIPLIER & _UINT32_MASK
            position += 4
        value = (value ^ value >> 13) * _MULTIPLIER & _UINT32_MASK
        hashes[i] = (value ^ value >> 15) & 0x7FFFFFFF
    return hashes

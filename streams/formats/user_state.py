"""The binary format of user states and samples.

    version u8 | kind u8 | count u32 | count × INTERACTION_DTYPE | item ids

A stored `item` is the byte length of its id, or -1 - i to repeat the item of interaction i.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from models.errors import ForebayError
from models.interactions.reservoir import extract_samples
from models.interactions.sampler import aggregate_by_item
from models.interactions.user_interactions import (
    INTERACTION_DTYPE,
    InteractionArray,
    UserInteractions,
)
from models.kernels.arrays import Int32Array, Int64Array, UInt8Array
from models.kernels.jit import jit, jit_inline, jit_without_refcounts, to_unsigned
from models.kernels.string_array import StringArray, read_word
from models.kernels.vocabulary import ItemScratch, Vocabulary
from streams.formats.identity import USER_TABLE, is_identity_entry
from streams.formats.version import MAX_WEIGHT, USER_STATE_FORMAT

ERASURE_HEADERS = [("erased", b"1")]
"""The Kafka headers of a sample that an erasure changed."""
_VERSION = USER_STATE_FORMAT.version
_USER_STATE_KIND = 0
_HEADER_SIZE = 6
_INTERACTION_SIZE = INTERACTION_DTYPE.itemsize
_UNKNOWN_ITEM_ID = ""
"""No decoder accepts an empty id, so this item is never in a sample or in the catalog."""

type _Values = Sequence[bytes | None]


def get_max_encoded_size(item_count: int, interactions_per_item: int, id_size: int) -> int:
    return _HEADER_SIZE + item_count * (interactions_per_item * _INTERACTION_SIZE + id_size)


class UserStateCodec:
    """Encodes and decodes one value per user; None is an empty state. Decoding interns item ids."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._scratch = ItemScratch(vocabulary)

    def encode(self, interactions: UserInteractions) -> list[bytes | None]:
        data, value_offsets = _encode_values(
            interactions.offsets, interactions.values, self.vocabulary.strings, self._scratch.values
        )
        encoded = data.tobytes()
        return [encoded[begin:end] or None for begin, end in pairwise(value_offsets.tolist())]

    def decode(
        self, user_ids: list[str], values: _Values, source: str = USER_TABLE
    ) -> UserInteractions:
        states, item_ids = _parse_values(user_ids, values, source)
        _remap_items(states.values, self.vocabulary.intern_strings(item_ids))
        return states

    def decode_aggregated(self, user_ids: list[str], values: _Values) -> UserInteractions:
        """Decode `values` of the user table for ranking. An alias is an empty state."""
        states = self.decode(user_ids, _drop_aliases(values))
        return aggregate_by_item(states, self._scratch.values)

    def encode_samples(self, keys: list[bytes], values: _Values) -> list[bytes | None]:
        """Return the encoded sample of each of `values` of the user table."""
        aggregated = self.decode_aggregated([key.decode() for key in keys], values)
        return self.encode(extract_samples(aggregated))


@dataclass(frozen=True)
class DecodedStates:
    interactions: UserInteractions
    _local_ids: StringArray
    _local_indices: Int32Array

    @cached_property
    def item_ids(self) -> list[str]:
        """The stored id of each of `interactions.values`, including those of unknown items."""
        ids = self._local_ids.data.tobytes().decode().split("\0")
        return [ids[index] for index in self._local_indices.tolist()]


class ReadOnlyStateDecoder:
    """`UserStateCodec.decode_aggregated` for reads: `decode` writes to no shared state.

    All ids that `vocabulary` lacks map to one reserved index, which is never recommended.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        [self._unknown_index] = vocabulary.intern([_UNKNOWN_ITEM_ID])

    def decode(self, user_ids: list[str], values: _Values) -> DecodedStates:
        states, item_ids = _parse_values(user_ids, _drop_aliases(values), USER_TABLE)
        indices = self._vocabulary.get_indices(item_ids)
        indices[indices < 0] = self._unknown_index
        aggregated = aggregate_by_item(states, np.full(len(indices), -1, np.int32))
        local_indices = aggregated.values["item"].copy()
        _remap_items(aggregated.values, indices)
        return DecodedStates(aggregated, item_ids, local_indices)


def _drop_aliases(values: _Values) -> _Values:
    return [None if is_identity_entry(value) else value for value in values]


def _parse_values(
    user_ids: list[str], values: _Values, source: str
) -> tuple[UserInteractions, StringArray]:
    """Validate `values`. Return their states, and the ids that the states' `item` fields index."""
    buffers = [value or b"" for value in values]
    data = np.frombuffer(bytearray().join(buffers), np.uint8)
    sizes = np.fromiter(map(len, buffers), np.int64, len(buffers))
    interactions = np.empty(len(data) // _INTERACTION_SIZE, INTERACTION_DTYPE)
    offsets, item_ids, invalid = _decode_values(data, sizes, interactions)
    if invalid >= 0:
        USER_STATE_FORMAT.check_version(buffers[invalid][0], source)
    elif not _are_valid_ids(item_ids):
        if len(values) > 1:  # Find the user to name in the error.
            for user_id, value in zip(user_ids, values, strict=True):
                _parse_values([user_id], [value], source)
    else:
        return UserInteractions(user_ids, offsets, interactions[: offsets[-1]]), item_ids
    raise ForebayError(f"{source} holds a corrupt value for the user {user_ids[invalid]!r}")


def _are_valid_ids(ids: StringArray) -> bool:
    try:
        str(ids.data.data, "utf-8")
    except UnicodeDecodeError:
        return False
    return len(ids.data) - int(np.count_nonzero(ids.data)) == len(ids.offsets) - 1


@jit
def _encode_values(
    offsets: Int64Array, interactions: InteractionArray, ids: StringArray, scratch: Int32Array
) -> tuple[UInt8Array, Int64Array]:
    max_size = _HEADER_SIZE * len(offsets) + 8
    for i in range(len(interactions)):
        item = to_unsigned(interactions[i]["item"])
        max_size += _INTERACTION_SIZE + ids.offsets[item + to_unsigned(1)] - ids.offsets[item]
    output = np.empty(max_size, np.uint8), np.zeros(len(offsets), np.int64)
    _write_values(offsets, interactions, interactions.view(np.uint8), ids, scratch, output)
    return output[0][: output[1][-1]], output[1]


@jit_without_refcounts
def _write_values(
    offsets: Int64Array,
    interactions: InteractionArray,
    interaction_bytes: UInt8Array,
    ids: StringArray,
    first_positions: Int32Array,
    output: tuple[UInt8Array, Int64Array],
) -> None:
    (data, value_offsets), (id_data, id_offsets) = output, ids
    for user in range(len(offsets) - 1):
        state, begin = interactions[offsets[user] : offsets[user + 1]], value_offsets[user]
        if not len(state):
            value_offsets[user + 1] = begin
            continue
        header = np.uint64(_VERSION | _USER_STATE_KIND << 8 | len(state) << 16)
        _write_word(data, begin, header, _HEADER_SIZE)
        begin += _HEADER_SIZE
        end = begin + len(state) * _INTERACTION_SIZE
        _copy_bytes(interaction_bytes[offsets[user] * _INTERACTION_SIZE :], data[begin:end])
        for i in range(len(state)):
            item = to_unsigned(state[i]["item"])
            stored_item = np.int64(-1 - first_positions[item])
            if first_positions[item] < 0:
                first_positions[item] = i
                stored_item = id_offsets[item + to_unsigned(1)] - id_offsets[item] - 1
                _copy_words(id_data, id_offsets[item], data, end, stored_item)
                end += stored_item
            _write_word(data, begin + i * _INTERACTION_SIZE, np.uint64(stored_item), 4)
        for i in range(len(state)):
            first_positions[to_unsigned(state[i]["item"])] = -1
        value_offsets[user + 1] = end


@jit
def _decode_values(
    data: UInt8Array, sizes: Int64Array, interactions: InteractionArray
) -> tuple[Int64Array, StringArray, int]:
    """Fill `interactions`. Return their offsets, their ids, and the first invalid value or -1."""
    offsets, id_count = np.zeros(len(sizes) + 1, np.int64), 0
    # The ids are compacted in place, over interactions that have already been copied out.
    ids = StringArray(data, np.empty(len(interactions) + 1, np.int64))
    ids.offsets[0] = 0
    interaction_bytes, end = interactions.view(np.uint8), 0
    for user, size in enumerate(sizes):
        position, end, first, count = end, end + size, offsets[user], 0
        if size:
            header = read_word(data, position)
            if size < _HEADER_SIZE or np.uint16(header) != _VERSION | _USER_STATE_KIND << 8:
                return offsets, ids, user
            count = int(np.int64(np.uint32(header >> np.uint64(16))))
            position += _HEADER_SIZE
        ids_begin = position + count * _INTERACTION_SIZE
        if ids_begin > end:
            return offsets, ids, user
        output = interaction_bytes[first * _INTERACTION_SIZE : (first + count) * _INTERACTION_SIZE]
        _copy_bytes(data[position:], output)
        state = interactions[first : first + count]
        id_count = _read_ids(state, ids_begin, end, ids, id_count)
        if id_count < 0:
            return offsets, ids, user
        offsets[user + 1] = first + count
    return offsets, StringArray(ids.data[: ids.offsets[id_count]], ids.offsets[: id_count + 1]), -1


@jit_without_refcounts
def _read_ids(
    state: InteractionArray, begin: int, end: int, ids: StringArray, id_count: int
) -> int:
    """Append the ids in `ids.data[begin:end]` to `ids`, and point `state` at them.

    Return the new `id_count`, or -1 if `state` is invalid.
    """
    id_end = ids.offsets[id_count]
    for i in range(len(state)):
        interaction, stored_item = state[i], int(np.int64(state[i]["item"]))
        if not (0 <= interaction["weight"] <= MAX_WEIGHT and abs(interaction["time"]) < np.inf):
            return -1
        if 0 < stored_item <= end - begin:
            _copy_words(ids.data, begin, ids.data, id_end, stored_item)
            begin, id_end = begin + stored_item, id_end + stored_item + 1
            ids.data[to_unsigned(id_end - 1)], ids.offsets[to_unsigned(id_count + 1)] = 0, id_end
            interaction["item"] = id_count
            id_count += 1
        elif 0 <= -1 - stored_item < i:
            interaction["item"] = state[-1 - stored_item]["item"]
        else:
            return -1
    return id_count if begin == end else -1


@jit_without_refcounts
def _remap_items(interactions: InteractionArray, indices: Int32Array) -> None:
    for i in range(len(interactions)):
        interactions[i]["item"] = indices[to_unsigned(interactions[i]["item"])]


@jit_inline
def _write_word(data: UInt8Array, begin: int, word: np.uint64, size: int) -> None:
    for i in range(size):
        data[to_unsigned(begin + i)] = word >> np.uint64(8 * i) & np.uint64(255)


@jit_inline
def _copy_words(source: UInt8Array, begin: int, target: UInt8Array, start: int, size: int) -> None:
    """Copy `size` bytes in whole words, to avoid a branch. `target` needs 7 spare bytes."""
    for i in range(0, size, 8):
        _write_word(target, start + i, read_word(source, begin + i), 8)


@jit_without_refcounts
def _copy_bytes(source: UInt8Array, target: UInt8Array) -> None:
    # LLVM vectorizes a plain loop from zero, but not Numba's slice assignment.
    for i in range(len(target)):
        target[i] = source[i]

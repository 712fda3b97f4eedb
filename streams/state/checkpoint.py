"""A snapshot of the changed user state, and of the input positions that it reflects."""

import sys
from bisect import bisect_left
from typing import NamedTuple

from streams.formats.identity import MIN_USER_KEY
from streams.formats.user_state import ERASURE_HEADERS, UserStateCodec
from streams.runtime.scheduling import iterate_chunks
from streams.state.offset_tracker import Positions
from streams.state.partition import PartitionState

_CHUNK_COUNT = 100
_MIN_CHUNK_SIZE = 8


class StateChunk(NamedTuple):
    partition: PartitionState
    keys: list[bytes]
    values: list[bytes | None]
    erased_keys: set[bytes]

    async def produce_records(self, codec: UserStateCodec) -> None:
        """Add the changelog records and the users' samples to the partition's transaction."""
        produce = self.partition.producer.produce
        await produce("users-changelog", self.keys, self.values)
        first_user = bisect_left(self.keys, MIN_USER_KEY)
        user_keys, states = self.keys[first_user:], self.values[first_user:]
        async for chunk in iterate_chunks(states):
            samples = codec.encode_samples(user_keys[chunk], states[chunk])
            if self.erased_keys.isdisjoint(user_keys[chunk]):
                await produce("sampled", user_keys[chunk], samples)
                continue
            for key, sample in zip(user_keys[chunk], samples, strict=True):
                headers = ERASURE_HEADERS if key in self.erased_keys else None
                await produce("sampled", [key], [sample], headers)


class Checkpoint:
    """Committed in chunks, so that it delays no list for long."""

    def __init__(self, partitions: list[PartitionState], positions: Positions) -> None:
        self.positions = positions
        self._partitions = partitions
        self._snapshots = [partition.store.begin_checkpoint() for partition in partitions]
        # An erasure marker must be committed before the state that it empties, as only the
        # marker has the cutoff time. Its key sorts first.
        self._keys = [sorted(snapshot.changes) for snapshot in self._snapshots]
        self._max_key_count = max(map(len, self._keys), default=0)
        self._next_index = 0
        self.has_erasure = any(snapshot.erased_keys for snapshot in self._snapshots)

    @property
    def is_started(self) -> bool:
        return self._next_index > 0

    @property
    def is_complete(self) -> bool:
        return self._next_index >= self._max_key_count

    def take_chunks(self, take_all: bool) -> list[StateChunk]:
        """Return the next chunk of each partition that has keys left."""
        start, chunk_size = self._next_index, self._max_key_count // _CHUNK_COUNT
        self._next_index = sys.maxsize if take_all else start + max(_MIN_CHUNK_SIZE, chunk_size)
        return [
            StateChunk(partition, keys, [changes[key] for key in keys], erased_keys)
            for partition, (changes, erased_keys), all_keys in zip(
                self._partitions, self._snapshots, self._keys, strict=True
            )
            if (keys := all_keys[start : self._next_index])
        ]

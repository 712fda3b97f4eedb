"""At-least-once output: events repartitioned by user, rejected records and reports."""

import asyncio
from collections.abc import Sequence
from itertools import batched

import numpy as np

from models.interactions.user_interactions import (
    RAW_INTERACTION_DTYPE,
    InteractionArray,
    UserInteractions,
)
from models.kernels.arrays import Int64Array, UInt8Array
from models.kernels.jit import jit
from models.kernels.string_array import StringArray, encode_strings
from models.kernels.vocabulary import Vocabulary
from streams.formats.partitioning import compute_murmur2, hash_ids
from streams.formats.routed import RoutedMessage, UserCommand, encode_routed
from streams.kafka.connection import Connection
from streams.kafka.producer import DeliveryTracker, create_producer

_MAX_BATCH_SIZE = 4096
"""With ids of the maximum length, this many events or commands fit `MAX_MESSAGE_BYTES`."""
_MAX_IN_FLIGHT_BYTES = 32 * 2**20


class RepartitionProducer:
    def __init__(self, connection: Connection, partition_count: int) -> None:
        self._connection = connection
        self._partition_count = partition_count
        self._producer = create_producer(connection, **{"linger.ms": 0})
        self._unawaited_tracker = DeliveryTracker(self._producer)
        self._trackers = [DeliveryTracker(self._producer)]
        """Each `flush` appends one, which tracks the messages that are sent after it."""

    def send_events(
        self,
        user_ids: StringArray,
        item_ids: StringArray,
        interactions: InteractionArray,
        received_at: float,
        hops: int = 0,
    ) -> None:
        target_partitions = compute_murmur2(*user_ids) % self._partition_count
        rows = interactions.view(RAW_INTERACTION_DTYPE)
        for partition_id in np.flatnonzero(np.bincount(target_partitions)).tolist():
            indices = np.flatnonzero(target_partitions == partition_id)
            for start in range(0, len(indices), _MAX_BATCH_SIZE):
                chunk = indices[start : start + _MAX_BATCH_SIZE]
                users = gather_strings(*user_ids, chunk).tobytes()
                items = gather_strings(*item_ids, chunk).tobytes()
                routed = RoutedMessage(
                    users, items, rows.take(chunk).tobytes(), [], received_at, hops
                )
                self.send_message("routed", None, encode_routed(routed), partition_id)

    def send_user_interactions(
        self, interactions: UserInteractions, vocabulary: Vocabulary, received_at: float, hops: int
    ) -> None:
        """Send `interactions` as events of the users in `interactions.user_ids`."""
        user_indices = np.repeat(np.arange(len(interactions)), interactions.lengths).tolist()
        user_ids = encode_strings([interactions.user_ids[index] for index in user_indices])
        item_ids = encode_strings(vocabulary.get_ids(interactions.values["item"]))
        self.send_events(user_ids, item_ids, interactions.values, received_at, hops)

    def send_commands(self, commands: Sequence[UserCommand], hops: int = 0) -> None:
        user_ids = [command.user_id for command in commands]
        target_partitions = hash_ids(user_ids) % self._partition_count
        for partition_id in set(target_partitions.tolist()):
            indices = np.flatnonzero(target_partitions == partition_id).tolist()
            for chunk in batched(indices, _MAX_BATCH_SIZE, strict=False):
                routed = RoutedMessage(b"", b"", b"", [commands[i] for i in chunk], 0.0, hops)
                self.send_message("routed", None, encode_routed(routed), partition_id)

    def send_message(
        self,
        topic_suffix: str,
        key: bytes | None,
        value: bytes | None,
        partition: int = 0,
        is_awaited: bool = True,
    ) -> None:
        """Unless `is_awaited`, the message has no effect on `flush` and `is_idle`."""
        tracker = self._trackers[-1] if is_awaited else self._unawaited_tracker
        tracker.produce(self._connection.get_topic(topic_suffix), key, value, partition=partition)

    def poll(self) -> None:
        """Process the delivery reports. After one failed delivery, every call raises."""
        self._producer.poll(0)
        for tracker in (self._unawaited_tracker, *self._trackers):
            if tracker.error:
                raise tracker.error

    def close(self) -> None:
        self._producer.flush(5)

    @property
    def is_idle(self) -> bool:
        self.poll()
        return not any(tracker.pending_count for tracker in self._trackers)

    @property
    def _in_flight_bytes(self) -> int:
        return sum(tracker.pending_bytes for tracker in (self._unawaited_tracker, *self._trackers))

    async def wait_for_capacity(self) -> None:
        self.poll()
        while self._in_flight_bytes > _MAX_IN_FLIGHT_BYTES:
            await asyncio.sleep(0.005)
            self.poll()

    async def flush(self) -> None:
        """Wait for the delivery of the messages sent before this call, but not of later ones."""
        self.poll()  # raises before a tracker with an error could be dropped
        pending_trackers = [tracker for tracker in self._trackers if tracker.pending_count]
        self._trackers = [*pending_trackers, DeliveryTracker(self._producer)]
        for tracker in pending_trackers:
            await tracker.wait_for_delivery(self.poll)


@jit
def gather_strings(data: UInt8Array, offsets: Int64Array, indices: Int64Array) -> UInt8Array:
    """Concatenate the strings at `indices` of the `StringArray` `(data, offsets)`."""
    size = 0
    for index in indices:
        size += offsets[index + 1] - offsets[index]
    result = np.empty(size, np.uint8)
    size = 0
    for index in indices:
        for position in range(offsets[index], offsets[index + 1]):
            result[size] = data[position]
            size += 1
    return result

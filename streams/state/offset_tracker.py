"""An assignment's offsets and lag, which determine whether it has a backlog."""

from collections.abc import Callable, Iterable
from time import monotonic

from aiokafka import TopicPartition

from streams.adapters.batch_consumer import RecordBatch
from streams.state.partition import PartitionState

type Positions = dict[TopicPartition, int]

# A partition with more lag than this is a backlog: throughput then has priority over latency.
_BACKLOG_INPUT_LAG = 5000
_BACKLOG_ROUTED_LAG = 50
_MAX_BUFFERED_EVENTS = 6_000_000
_MAX_BUFFER_SECONDS = 30.0


class OffsetTracker:
    def __init__(
        self,
        routed_topic: str,
        partitions: dict[int, PartitionState],
        on_activity: Callable[[], None],
    ) -> None:
        self._routed_topic = routed_topic
        self._partitions = partitions
        self._on_activity = on_activity
        self._positions: Positions = {}
        """How far each partition has been processed. The next checkpoint commits these."""
        self._restore_ends: Positions = {}
        self._lags: dict[TopicPartition, int] = {}
        self._buffered: dict[int, RecordBatch] = {}
        """For each event buffer in use, an empty batch with the consumed position in `routed`."""
        self.has_backlog = False
        """The lag is high, or the events that were buffered while it was are not yet applied."""
        self.last_active_at = 0.0

    @property
    def is_restored(self) -> bool:
        return all(
            self._positions[key] >= self._restore_ends.get(key, 0) for key in self._positions
        )

    def set_start(self, positions: Positions, restore_ends: Positions) -> None:
        """`restore_ends` are the offsets of `routed` to reach before `is_restored` is true."""
        self._positions, self._restore_ends = positions, restore_ends

    def get_positions(self) -> Positions:
        return dict(self._positions)

    def get_buffered_batches(self) -> list[RecordBatch]:
        return list(self._buffered.values())

    def sum_lag(self, topics: list[str]) -> int:
        return sum(lag for (topic, _), lag in self._lags.items() if topic in topics)

    def mark_paused(self, topic_partitions: Iterable[TopicPartition]) -> None:
        """Reset the lag of `topic_partitions`, so that it delays no other topic's events."""
        self._lags.update(dict.fromkeys(topic_partitions, 0))

    def mark_consumed(self, batches: list[RecordBatch]) -> None:
        """Advance the positions of input topics. Those of `routed` wait for `mark_flushed`."""
        for batch in batches:
            topic_partition = TopicPartition(batch.topic, batch.partition)
            self._lags[topic_partition] = batch.lag
            if batch.topic == self._routed_topic:
                self._buffered[batch.partition] = batch._replace(records=[])
            else:
                self._positions[topic_partition] = batch.position
        self.record_activity()

    def mark_flushed(self, partition_id: int) -> None:
        position = self._buffered.pop(partition_id).position
        self._positions[TopicPartition(self._routed_topic, partition_id)] = position
        self.record_activity()

    def record_activity(self) -> None:
        self.has_backlog = self._is_lagging() or (self.has_backlog and bool(self._buffered))
        self.last_active_at = monotonic()
        self._on_activity()

    def get_partitions_to_flush(self) -> list[PartitionState]:
        """Return all that have buffered events; in a backlog, only those that reach a limit."""
        buffered = [self._partitions[partition_id] for partition_id in self._buffered]
        if not self._is_lagging():
            return buffered
        # Readiness waits for these events, so they must not wait for the backlog after them.
        if restored := [p for p in buffered if self._completes_restore(p.partition_id)]:
            return restored
        if sum(p.event_buffer.event_count for p in buffered) > _MAX_BUFFERED_EVENTS:
            return [max(buffered, key=lambda partition: partition.event_buffer.event_count)]
        cutoff = monotonic() - _MAX_BUFFER_SECONDS
        return [
            p for p in buffered if p.event_buffer.is_full or p.event_buffer.first_added_at < cutoff
        ]

    def _completes_restore(self, partition_id: int) -> bool:
        key, batch = TopicPartition(self._routed_topic, partition_id), self._buffered[partition_id]
        return self._positions[key] < self._restore_ends[key] <= batch.position

    def _is_lagging(self) -> bool:
        return any(
            lag > (_BACKLOG_ROUTED_LAG if topic == self._routed_topic else _BACKLOG_INPUT_LAG)
            for (topic, _), lag in self._lags.items()
        )

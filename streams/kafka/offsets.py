"""Partition offsets, and the committed offsets of the consumer group."""

from collections.abc import Iterable, Mapping

from confluent_kafka import Consumer, IsolationLevel, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from streams.formats.report import TopicOffsets
from streams.kafka.admin_client import ADMIN_TIMEOUT_SECONDS, call_with_retry, require_topics

EARLIEST, LATEST = -2, -1


def fetch_offsets(
    admin: AdminClient, topics: Iterable[str], timestamp: int = LATEST, committed_only: bool = False
) -> TopicOffsets:
    """Return offsets at `timestamp`: EARLIEST, LATEST or epoch ms; -1 if no record is as recent."""
    return fetch_partition_offsets(admin, require_topics(admin, topics), timestamp, committed_only)


def fetch_partition_offsets(
    admin: AdminClient, counts: Mapping[str, int], timestamp: int, committed_only: bool
) -> TopicOffsets:
    """`fetch_offsets` without the metadata request. `counts` has each topic's partition count."""
    specs = {EARLIEST: OffsetSpec.earliest(), LATEST: OffsetSpec.latest()}  # type: ignore[no-untyped-call]
    spec = specs.get(timestamp) or OffsetSpec.for_timestamp(timestamp)
    level = IsolationLevel.READ_COMMITTED if committed_only else IsolationLevel.READ_UNCOMMITTED
    request = {TopicPartition(topic, i): spec for topic in counts for i in range(counts[topic])}

    def list_offsets() -> TopicOffsets:
        offsets: TopicOffsets = {topic: {} for topic in counts}
        for topic_partition, future in admin.list_offsets(
            request, isolation_level=level, request_timeout=ADMIN_TIMEOUT_SECONDS
        ).items():
            offsets[topic_partition.topic][topic_partition.partition] = future.result().offset
        return offsets

    # A partition is briefly leaderless after its creation or a broker failure.
    return call_with_retry(list_offsets, KafkaException, backoff_seconds=0.1) if request else {}


def find_lagging_topic(offsets: TopicOffsets, end_offsets: TopicOffsets) -> str | None:
    """Return a topic that has a partition where `offsets` is less than `end_offsets`."""
    for topic, ends in end_offsets.items():
        if any(offsets[topic].get(partition_id, 0) < end for partition_id, end in ends.items()):
            return topic
    return None


def has_other_topic_id(committed: TopicPartition, topic_id: str) -> bool:
    """Return whether the offset `committed` has metadata that differs from `topic_id`.

    confluent-kafka may return arbitrary bytes after the metadata, so only a prefix is compared.
    """
    try:
        metadata = (committed.metadata or "").encode()
    except UnicodeDecodeError as error:
        metadata = error.object
    return len(metadata) >= len(topic_id) and not metadata.startswith(topic_id.encode())


def fetch_committed_offsets(
    consumer: Consumer, partitions: TopicOffsets, topic_ids: Mapping[str, str] | None = None
) -> TopicOffsets:
    """Return the committed offsets of `partitions`, except any that contradict `topic_ids`."""
    request = [TopicPartition(topic, i) for topic in partitions for i in partitions[topic]]
    offsets: TopicOffsets = {topic: {} for topic in partitions}
    for committed in consumer.committed(request, ADMIN_TIMEOUT_SECONDS):
        is_stale = topic_ids and has_other_topic_id(committed, topic_ids[committed.topic])
        if committed.offset >= 0 and not is_stale:
            offsets[committed.topic][committed.partition] = committed.offset
    return offsets

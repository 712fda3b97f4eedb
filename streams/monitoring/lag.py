"""Consumer lag: end offsets minus committed offsets, over every partition."""

from collections.abc import Collection, Mapping

from confluent_kafka import Consumer
from confluent_kafka.admin import AdminClient
from msgspec import Struct

from streams.formats.report import Report, TopicOffsets, get_live_reports
from streams.kafka.admin_client import fetch_partition_counts, fetch_topic_ids
from streams.kafka.connection import Connection
from streams.kafka.manifest import (
    Manifest,
    ManifestEntry,
    StartOffsets,
    get_start_offsets,
    read_manifest_entries,
)
from streams.kafka.offsets import EARLIEST, fetch_committed_offsets, fetch_offsets
from streams.kafka.topics import TOPIC_SPECS

CATALOG_INPUT_SUFFIXES = ("items", "item-updates")


class Lag(Struct, frozen=True):
    """Offsets that are not yet committed, whether or not their partition has an owner."""

    event_records: int
    """In the interactions topic and the source topics."""
    catalog_records: int
    """In the catalog's input topics."""
    routed_messages: int
    """In the routed topic, where one message holds a batch of events."""
    topics: dict[str, int]
    """`input_records`, by topic."""

    @property
    def input_records(self) -> int:
        return self.event_records + self.catalog_records


def select_latest_reports(reports: Mapping[str, Report], now: float) -> list[Report]:
    """Return the live workers' reports or, if no worker is live, the newest report."""
    newest = sorted(reports.values(), key=lambda report: report.time)[-1:]
    return get_live_reports(reports, now) or newest


def count_unread(position: int | None, earliest: int, end: int) -> int:
    """A `position` past `end` belongs to a deleted topic of the same name, and is ignored."""
    return end - (earliest if position is None or position > end else max(position, earliest))


class LagMeter:
    """Measures lag with blocking calls. Only one thread may use an instance."""

    def __init__(self, connection: Connection, admin: AdminClient, consumer: Consumer) -> None:
        self._connection, self._admin, self._consumer = connection, admin, consumer
        self._routed_topic = connection.get_topic("routed")
        self._catalog_topics = set(map(connection.get_topic, CATALOG_INPUT_SUFFIXES))
        self._manifest_entries: tuple[TopicOffsets, list[ManifestEntry]] = ({}, [])
        self._zero_lag_offsets: TopicOffsets = {}
        """The end offsets at the last measurement, if it found no lag."""

    def measure_lag(self, reports: Collection[Report]) -> Lag:
        """`reports`, which may be empty, provide the source topics and the catalog's offsets."""
        existing_topics = fetch_partition_counts(self._admin).keys()
        if reports:
            inputs = {topic for report in reports for topic in report.inputs}
        else:
            inputs = self._find_manifest_sources(existing_topics)
        inputs.add(self._connection.get_topic("interactions"))
        topics = sorted({*inputs, *self._catalog_topics, self._routed_topic} & existing_topics)
        if self._zero_lag_offsets and self._zero_lag_offsets == fetch_offsets(self._admin, topics):
            return self._summarize_lag(dict.fromkeys(topics, 0))

        # The end offsets are read last, so that no valid position exceeds them.
        earliest = fetch_offsets(self._admin, topics, EARLIEST)
        positions = self._read_positions(earliest, reports, existing_topics)
        ends = fetch_offsets(self._admin, topics)
        unread = {
            topic: sum(
                count_unread(positions[topic].get(index), earliest[topic].get(index, 0), end)
                for index, end in ends[topic].items()
            )
            for topic in topics
        }
        self._zero_lag_offsets = {} if any(unread.values()) else ends
        return self._summarize_lag(unread)

    def _summarize_lag(self, unread: dict[str, int]) -> Lag:
        catalog = sum(unread.get(topic, 0) for topic in self._catalog_topics)
        inputs = {topic: count for topic, count in unread.items() if topic != self._routed_topic}
        routed = unread.get(self._routed_topic, 0)
        return Lag(sum(inputs.values()) - catalog, catalog, routed, inputs)

    def _read_positions(
        self,
        partitions: TopicOffsets,
        reports: Collection[Report],
        existing_topics: Collection[str],
    ) -> TopicOffsets:
        if self._routed_topic not in existing_topics:  # no worker has run, so there is no group
            return {topic: {} for topic in partitions}
        topic_ids = fetch_topic_ids(self._admin, partitions)
        positions = fetch_committed_offsets(self._consumer, partitions, topic_ids)
        for topic in self._catalog_topics & partitions.keys():
            reported = [report.catalog_input_offsets.get(topic) for report in reports]
            if offsets := [offset for offset in reported if offset is not None]:
                positions[topic] = {0: max(offsets)}
        sources = partitions.keys() - set(map(self._connection.get_topic, TOPIC_SPECS))
        if any(partitions[topic].keys() - positions[topic].keys() for topic in sources):
            entries = self._read_manifest_entries(existing_topics)
            for topic, starts in get_start_offsets(entries, topic_ids).items():
                positions[topic] = starts | positions[topic]
        return positions

    def _find_manifest_sources(self, existing_topics: Collection[str]) -> set[str]:
        sources: set[str] = set()
        for entry in self._read_manifest_entries(existing_topics):
            if isinstance(entry, Manifest):
                sources.update(entry.inherited_topics)
            elif isinstance(entry, StartOffsets):
                sources.add(entry.topic)
        return sources

    def _read_manifest_entries(self, existing_topics: Collection[str]) -> list[ManifestEntry]:
        topic = self._connection.get_topic("manifest")
        if topic not in existing_topics:
            return []
        if (ends := fetch_offsets(self._admin, [topic])) != self._manifest_entries[0]:
            self._manifest_entries = (ends, read_manifest_entries(self._connection))
        return self._manifest_entries[1]

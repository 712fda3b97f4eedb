"""The manifest topic: the settings and topic ids that a deployment's stored state depends on.

Entries have unique keys and the first of each type wins, so concurrently starting workers agree.
"""

import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from confluent_kafka.admin import AdminClient
from msgspec import Struct, field

from models.errors import ForebayError
from streams.formats.report import TopicOffsets
from streams.formats.version import MANIFEST_FORMAT
from streams.kafka.admin_client import fetch_partition_counts, fetch_topic_ids
from streams.kafka.connection import Connection
from streams.kafka.consumer import read_to_end
from streams.kafka.offsets import fetch_offsets
from streams.kafka.producer import produce_messages

STATE_SUFFIXES = ("routed", "users-changelog", "sampled", "catalog", "placements")
_SINGLE_PARTITION_TOPIC_ENDINGS = (".catalog", ".placements")


class Manifest(Struct, frozen=True, tag="manifest"):
    version: int
    id: str
    partition_count: int = field(name="partitions")
    record_config: dict[str, Any] = field(name="record")
    topic_ids: dict[str, str]
    inherited_topics: tuple[str, ...] = field(default=(), name="inherited")
    """After a rebuild: the input topics of earlier deployments, consumed while they exist."""


class _OffsetsEntry(Struct, frozen=True):
    version: int
    topic: str
    topic_id: str
    offsets: dict[int, int]


class StartOffsets(_OffsetsEntry, frozen=True, tag="start"):
    """The initial position in an input topic, which applies until offsets are committed."""


class AcceptedTrim(_OffsetsEntry, frozen=True, tag="accepted-trim"):
    """The log start offsets of a trimmed state topic, as accepted with --skip-lost-input."""


ManifestEntry = Manifest | StartOffsets | AcceptedTrim


def read_manifest_entries(connection: Connection) -> list[ManifestEntry]:
    topic = connection.get_topic("manifest")
    values = [message.value() for batch in read_to_end(connection, topic) for message in batch]
    return [MANIFEST_FORMAT.decode_json(value, ManifestEntry, topic) for value in values]


def read_manifest(connection: Connection) -> Manifest | None:
    entries = read_manifest_entries(connection)
    return next((entry for entry in entries if isinstance(entry, Manifest)), None)


def append_manifest_entries(connection: Connection, entries: Iterable[ManifestEntry]) -> None:
    messages = [(uuid.uuid4().hex, msgspec.json.encode(entry)) for entry in entries]
    produce_messages(connection, connection.get_topic("manifest"), messages)


def create_manifest(
    admin: AdminClient, connection: Connection, partition_count: int, record_config: Struct
) -> Manifest:
    topic_ids = fetch_topic_ids(admin, map(connection.get_topic, STATE_SUFFIXES))
    settings = msgspec.structs.asdict(record_config)
    return Manifest(MANIFEST_FORMAT.version, uuid.uuid4().hex, partition_count, settings, topic_ids)


def get_or_create_manifest(
    admin: AdminClient, connection: Connection, partition_count: int, record_config: Struct
) -> Manifest:
    """Return the deployment's manifest; raise if it does not match `record_config`."""
    changelog = connection.get_topic("users-changelog")
    has_state = any(fetch_offsets(admin, [changelog])[changelog].values())
    while (manifest := read_manifest(connection)) is None:
        if has_state:
            raise ForebayError(
                f"{changelog} holds records, but {connection.get_topic('manifest')} has no "
                "manifest: it was deleted, or a rebuild did not finish. Copy the records with "
                "`forebay rebuild --to NEW_NAME`, or repeat that rebuild under a new name."
            )
        new_manifest = create_manifest(admin, connection, partition_count, record_config)
        append_manifest_entries(connection, [new_manifest])
    for name, value in msgspec.structs.asdict(record_config).items():
        if (stored_value := manifest.record_config[name]) != value:
            raise ForebayError(
                f"the stored records were made with --{name} {stored_value}, not {value}. "
                f"Keep that, or copy them with `forebay rebuild --to NEW_NAME --{name} {value}`."
            )
    check_topics(admin, manifest, {})
    return manifest


def check_topics(
    admin: AdminClient, manifest: Manifest, input_topic_ids: Mapping[str, str]
) -> None:
    """Raise if an input or state topic was deleted or recreated, or state was repartitioned."""
    counts = fetch_partition_counts(admin)
    current_ids = fetch_topic_ids(admin, counts.keys() & {*input_topic_ids, *manifest.topic_ids})
    for topic, topic_id in input_topic_ids.items():
        if topic not in current_ids:
            raise ForebayError(
                f"{topic} was deleted. Start the worker again; if it is a --source-topic, first "
                "create it again or remove that option. A new topic is read from its beginning."
            )
        if current_ids[topic] != topic_id:
            raise ForebayError(
                f"{topic} was deleted and created again. Start the worker again, with the same "
                "options: it will read the new topic from its beginning."
            )
    for topic, topic_id in manifest.topic_ids.items():
        if topic not in current_ids:
            change = "was deleted"
        elif current_ids[topic] != topic_id:
            change = "was deleted and created again"
        elif counts[topic] != manifest.partition_count and not topic.endswith(
            _SINGLE_PARTITION_TOPIC_ENDINGS
        ):
            change = f"now has {counts[topic]} partitions, not {manifest.partition_count}"
        else:
            continue
        raise ForebayError(
            f"{topic} {change}, so the stored state is inconsistent. Copy the remaining records "
            "with `forebay rebuild --to NEW_NAME`, or start a new deployment under a new --name."
        )


def get_start_offsets(
    entries: Iterable[ManifestEntry], topic_ids: Mapping[str, str]
) -> TopicOffsets:
    """Return the start offsets of the topics in `topic_ids` that have a `StartOffsets` entry.

    A topic whose entries all have another id was recreated. Its result is empty, which means
    offset 0 in every partition, regardless of --start-from.
    """
    starts = [e for e in entries if isinstance(e, StartOffsets) and e.topic in topic_ids]
    return {start.topic: {} for start in starts} | {
        start.topic: start.offsets
        for start in reversed(starts)
        if start.topic_id == topic_ids[start.topic]
    }


def get_or_create_start_offsets(
    admin: AdminClient, connection: Connection, topics: list[str], timestamp: int
) -> TopicOffsets:
    """Return the start offsets of `topics`, storing those at `timestamp` for each new topic."""
    if not topics:
        return {}
    topic_ids = fetch_topic_ids(admin, topics)
    while True:
        start_offsets = get_start_offsets(read_manifest_entries(connection), topic_ids)
        new_topics = [topic for topic in topics if topic not in start_offsets]
        if not new_topics:
            return start_offsets
        end_offsets = fetch_offsets(admin, new_topics)
        for topic, offsets in fetch_offsets(admin, new_topics, timestamp).items():
            offsets = end_offsets[topic] | {i: offsets[i] for i in offsets if offsets[i] >= 0}
            entry = StartOffsets(MANIFEST_FORMAT.version, topic, topic_ids[topic], offsets)
            append_manifest_entries(connection, [entry])

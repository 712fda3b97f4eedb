"""Blocking reads and writes of NAME.placements."""

from collections.abc import Mapping

from confluent_kafka.admin import AdminClient

from models.placement import Placement
from streams.formats.placements import encode_placement_record, make_placement_key
from streams.kafka.admin_client import fetch_partition_counts
from streams.kafka.connection import Connection
from streams.kafka.consumer import read_to_end
from streams.kafka.producer import KeyValue, produce_messages
from streams.kafka.topics import ReplicationConfig, ensure_placement_topic, ensure_placements_topic
from streams.placements.state import PlacementState
from streams.placements.validation import check_counts, check_syntax, validate_name

_DEFAULT_CONFIG = ReplicationConfig()
# A new idempotent producer waits 0.5 s for its id, and a duplicate message has no effect here.
_PRODUCER_CONFIG = {"enable.idempotence": False, "acks": "all", "max.in.flight": 1}


def read_placements(connection: Connection) -> dict[str, Placement]:
    """Return the placements that are in force; none if the topic does not exist."""
    return read_placement_state(connection.connect_admin(), connection).placements


def read_placement_state(admin: AdminClient, connection: Connection) -> PlacementState:
    state = PlacementState(topic := connection.get_topic("placements"))
    if topic in fetch_partition_counts(admin):
        for batch in read_to_end(connection, topic):
            for message in batch:
                state.apply_message(message.key(), message.value(), message.offset() or 0)
    return state


def write_placements(
    connection: Connection,
    changes: Mapping[str, Placement | None],
    config: ReplicationConfig = _DEFAULT_CONFIG,
) -> list[str]:
    """Store `changes`, in which None deletes, and return the names whose stored value differed.

    Nothing is written if one is invalid. The caller validates attributes against the catalog.
    """
    for name, placement in changes.items():
        validate_name(name)
        if placement is not None:
            check_syntax(name, placement)
    state = read_placement_state(admin := connection.connect_admin(), connection)
    check_counts(state.placements, changes)
    published = {name for name, placement in changes.items() if placement and placement.publish}
    # Before the first worker has run, the partition count is unknown: it creates these topics.
    if published and connection.get_topic("routed") in fetch_partition_counts(admin):
        for name in sorted(published):
            ensure_placement_topic(admin, connection, name, config)
    names = [n for n in changes if changes[n] != state.placements.get(n) or n in state.errors]
    if not names:
        return names
    ensure_placements_topic(admin, connection, config)
    topic, ever_published = connection.get_topic("placements"), state.ever_published | published
    records: list[KeyValue] = [
        (make_placement_key(name), encode_placement_record(changes[name], name in ever_published))
        for name in names
    ]
    produce_messages(connection, topic, records, **_PRODUCER_CONFIG)
    # Only after their replacements are acknowledged may the superseded messages be removed.
    if tombstones := [(key, None) for name in names for key in state.keys.get(name, ())]:
        produce_messages(connection, topic, tombstones, **_PRODUCER_CONFIG)
    return names

"""Reads the catalog outside a worker."""

import heapq
from collections.abc import Iterable, Iterator
from contextlib import suppress

from confluent_kafka import Message

from models.catalog.item import Item
from streams.catalog.inputs import INPUT_SUFFIXES, CatalogChanges
from streams.catalog.schema import count_attribute_values
from streams.formats.catalog import InputPosition, decode_catalog_records
from streams.kafka.admin_client import fetch_partition_counts, fetch_topic_ids
from streams.kafka.connection import Connection
from streams.kafka.consumer import read_to_end
from streams.kafka.offsets import fetch_offsets
from streams.messages.validation import ValidationError


def read_catalog(connection: Connection) -> dict[str, Item]:
    """Return NAME.catalog, with the inputs that the writer has not yet applied."""
    admin = connection.connect_admin()
    existing_topics = fetch_partition_counts(admin)
    items: dict[str, Item] = {}
    positions: dict[str, InputPosition] = {}
    if (catalog_topic := connection.get_topic("catalog")) in existing_topics:
        # Past this offset, a read could end between a transaction's entries and its positions.
        end_offset = fetch_offsets(admin, [catalog_topic], committed_only=True)[catalog_topic][0]
        for batch in read_to_end(connection, catalog_topic):
            messages = (message for message in batch if (message.offset() or 0) < end_offset)
            positions = apply_catalog_messages(items, messages, catalog_topic) or positions
    inputs = []
    for suffix in INPUT_SUFFIXES:
        if (topic := connection.get_topic(suffix)) in existing_topics:
            stored, start_offset = positions.get(topic), None
            if stored is not None and stored.topic_id == fetch_topic_ids(admin, [topic])[topic]:
                start_offset = stored.offset
            inputs.append(_read_input(connection, suffix, start_offset))
    changes = CatalogChanges(items.get, count_attribute_values(items.values()))
    for suffix, message in heapq.merge(*inputs, key=lambda pair: pair[1].timestamp()[1]):
        with suppress(ValidationError):  # the writer reports it
            changes.apply_message(suffix, message.key(), message.value(), message.timestamp()[1])
    _apply_changes(items, changes.entries)
    return items


def apply_catalog_messages(
    items: dict[str, Item], messages: Iterable[Message], topic: str
) -> dict[str, InputPosition] | None:
    """Update `items` from messages of NAME.catalog. Return their last input positions, if any."""
    changes, positions = decode_catalog_records(((m.key(), m.value()) for m in messages), topic)
    _apply_changes(items, changes)
    return positions


def _apply_changes(items: dict[str, Item], changes: dict[str, Item | None]) -> None:
    for item_id, item in changes.items():
        if item is None:
            items.pop(item_id, None)
        else:
            items[item_id] = item


def _read_input(
    connection: Connection, suffix: str, start_offset: int | None
) -> Iterator[tuple[str, Message]]:
    start_offsets = None if start_offset is None else {0: start_offset}
    for batch in read_to_end(connection, connection.get_topic(suffix), start_offsets):
        for message in batch:
            yield suffix, message

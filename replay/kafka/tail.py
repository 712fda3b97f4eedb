"""Follows a placement's topic of published lists."""

import time
from collections.abc import Iterator

import msgspec
from confluent_kafka import Consumer, Message, TopicPartition
from confluent_kafka.admin import AdminClient

from models.catalog.item import Item
from models.errors import ForebayError
from models.placement import DEFAULT_PLACEMENT
from replay.kafka.placements import find_published_placement
from replay.kafka.topic_reader import format_list, replace_control_characters
from streams.catalog.reader import apply_catalog_messages
from streams.formats.report import TopicOffsets
from streams.kafka.connection import Connection
from streams.kafka.consumer import open_consumer, read_to_end
from streams.kafka.offsets import fetch_offsets

_INITIAL_LIST_COUNT = 10
_BATCH_SIZE = 10_000
_POLL_SECONDS = 0.1


def tail_lists(
    connection: Connection,
    user_id: str | None,
    as_json: bool,
    placement_name: str = DEFAULT_PLACEMENT,
) -> Iterator[str]:
    """Yield the most recent lists, or the current list of `user_id`, and then each new one."""
    placement = find_published_placement(connection, placement_name)
    lists_topic = connection.get_topic(placement.topic_suffix)
    catalog_topic = connection.get_topic("catalog")
    topics = [lists_topic] if as_json else [catalog_topic, lists_topic]
    admin = connection.connect_admin()
    offsets = fetch_offsets(admin, topics, committed_only=True)
    user_key = None if user_id is None else user_id.encode(errors="surrogateescape")
    catalog: dict[str, Item] = {}

    def process_batch(batch: list[Message]) -> Iterator[Message]:
        """Advance `offsets`, update `catalog`, and yield the lists to display."""
        for message in batch:
            topic, partition = message.topic() or "", message.partition() or 0
            offsets[topic][partition] = max(offsets[topic][partition], (message.offset() or 0) + 1)
            if topic == catalog_topic:
                apply_catalog_messages(catalog, [message], topic)
            elif message.key() is not None and user_key in (None, message.key()):
                yield message

    # Rewind by twice the list count, because transaction markers occupy offsets too.
    rewound = {p: max(0, end - 2 * _INITIAL_LIST_COUNT) for p, end in offsets[lists_topic].items()}
    latest: dict[bytes | None, Message] = {}
    for topic in topics:
        start_offsets = rewound if topic == lists_topic and user_id is None else None
        for batch in read_to_end(connection, topic, start_offsets):
            latest.update((message.key(), message) for message in process_batch(batch))
    current = sorted((m for m in latest.values() if m.value()), key=Message.timestamp)
    for message in current[-_INITIAL_LIST_COUNT:]:
        yield _format_message(message, catalog, as_json)
    with open_consumer(connection) as consumer:
        for batch in _consume_forever(consumer, admin, offsets):
            for message in process_batch(batch):
                yield _format_message(message, catalog, as_json)


def _consume_forever(
    consumer: Consumer, admin: AdminClient, offsets: TopicOffsets
) -> Iterator[list[Message]]:
    partitions = [TopicPartition(t, p, offset) for t in offsets for p, offset in offsets[t].items()]
    consumer.assign(partitions)
    while True:
        while batch := consumer.consume(_BATCH_SIZE, _POLL_SECONDS):
            for message in batch:
                if error := message.error():
                    raise ForebayError(f"cannot read {message.topic()}: {error.str()}")
            yield batch
        end_offsets = fetch_offsets(admin, offsets, committed_only=True)
        if all(
            max(tp.offset, offsets[tp.topic][tp.partition]) >= end_offsets[tp.topic][tp.partition]
            for tp in consumer.position(partitions)
        ):
            # The embedded broker answers an empty fetch at once, so an idle consumer would spin.
            consumer.pause(partitions)
            while fetch_offsets(admin, offsets, committed_only=True) == end_offsets:
                time.sleep(_POLL_SECONDS)
            consumer.resume(partitions)


def _format_message(message: Message, catalog: dict[str, Item], as_json: bool) -> str:
    if value := message.value():
        return value.decode() if as_json else format_list(value, catalog) + "\n"
    user_id = (message.key() or b"").decode(errors="replace")
    if as_json:
        return msgspec.json.encode({"user": user_id, "items": [], "erased": True}).decode()
    return f"User {replace_control_characters(user_id)} was erased\n"

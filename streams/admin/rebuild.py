"""Copies a deployment's stored state to a new name, with other state sizes or partition counts.

The source workers may keep running. Committed offsets are read before the state that they
produced, so the target workers consume again whatever the copy lacks.
"""

import asyncio
from collections.abc import Iterator
from itertools import batched
from typing import NamedTuple

import numpy as np
from confluent_kafka import Message
from msgspec.structs import replace

from models.config import UserStateConfig
from models.errors import ForebayError
from models.interactions.sampler import Sampler
from models.interactions.user_interactions import INTERACTION_DTYPE
from models.kernels.string_array import split_strings
from models.kernels.vocabulary import Vocabulary
from streams.catalog.reader import read_catalog
from streams.formats.catalog import encode_catalog_entry
from streams.formats.identity import MARKER_PREFIX, get_marker_hash, is_identity_entry, is_user_key
from streams.formats.partitioning import get_partition, hash_ids
from streams.formats.routed import decode_routed
from streams.formats.user_state import UserStateCodec
from streams.formats.version import MANIFEST_FORMAT
from streams.kafka import manifest
from streams.kafka.admin_client import fetch_partition_counts, fetch_topic_ids, require_topics
from streams.kafka.connection import Connection
from streams.kafka.consumer import open_consumer, read_to_end
from streams.kafka.offsets import (
    EARLIEST,
    fetch_committed_offsets,
    fetch_offsets,
    find_lagging_topic,
)
from streams.kafka.repartition_producer import RepartitionProducer
from streams.kafka.topics import TopicsConfig, ensure_topics
from streams.placements.store import read_placements, write_placements


class RebuildResult(NamedTuple):
    partition_count: int
    source_topics: list[str]
    """The --source-topic values that the target workers should keep consuming."""


async def rebuild_deployment(
    source: Connection,
    target: Connection,
    record_config: UserStateConfig,
    topics_config: TopicsConfig,
) -> RebuildResult:
    admin = source.connect_admin()
    routed, changelog = source.get_topic("routed"), source.get_topic("users-changelog")
    require_topics(admin, [changelog])
    existing_topics = fetch_partition_counts(admin).keys()
    target_topics = map(target.get_topic, ("users-changelog", "catalog", "manifest"))
    target_offsets = fetch_offsets(admin, existing_topics & target_topics)
    if any(any(offsets.values()) for offsets in target_offsets.values()):
        raise ForebayError(f"the name {target.name} has been used already; give --to a new one")
    partition_count = ensure_topics(admin, target, topics_config)

    # 1. Read the offsets, inputs first: an input offset is committed only after `routed` has it.
    has_manifest = source.get_topic("manifest") in existing_topics
    entries = manifest.read_manifest_entries(source) if has_manifest else []
    input_topics = {entry.topic for entry in entries if isinstance(entry, manifest.StartOffsets)}
    input_topics.add(source.get_topic("interactions"))
    topic_ids = fetch_topic_ids(admin, sorted(input_topics & existing_topics))
    inputs = {topic: {0: 0} for topic in topic_ids} | manifest.get_start_offsets(entries, topic_ids)
    with open_consumer(source) as consumer:
        committed = fetch_committed_offsets(consumer, fetch_offsets(admin, inputs), topic_ids)
        inputs = {topic: inputs[topic] | committed[topic] for topic in inputs}
        earliest = fetch_offsets(admin, [routed], EARLIEST)
        routed_offsets = earliest[routed] | fetch_committed_offsets(consumer, earliest)[routed]
    # Offsets are committed shortly before their transaction is visible to consumers.
    end_offsets = fetch_offsets(admin, [changelog])
    while find_lagging_topic(fetch_offsets(admin, [changelog], committed_only=True), end_offsets):
        await asyncio.sleep(0.1)

    # 2. Copy the user state, the catalog, the unapplied routed messages and the placements.
    producer, vocabulary = RepartitionProducer(target, partition_count), Vocabulary()
    sampler, codec = Sampler(record_config, vocabulary), UserStateCodec(vocabulary)
    for batch in read_to_end(source, changelog):
        for output in _convert_changelog_batch(batch, sampler, codec, partition_count):
            producer.send_message(*output)
        await producer.wait_for_capacity()
    # Without input positions, the target's catalog writer reads its inputs from the beginning.
    for catalog_entries in batched(read_catalog(source).items(), 10_000, strict=False):
        for item_id, item in catalog_entries:
            producer.send_message("catalog", item_id.encode(), encode_catalog_entry(item))
        await producer.wait_for_capacity()
    for batch in read_to_end(source, routed, routed_offsets):
        for message in (decode_routed(record.value(), routed) for record in batch):
            producer.send_commands(message.commands)
            users, items = split_strings(message.user_ids), split_strings(message.item_ids)
            events = np.frombuffer(message.interactions, INTERACTION_DTYPE)
            producer.send_events(users, items, events, message.received_time, message.hop_count)
            await producer.wait_for_capacity()
    await producer.flush()
    # Those applied to the target beforehand take precedence.
    placements, existing_placements = read_placements(source), read_placements(target)
    missing = {name: p for name, p in placements.items() if name not in existing_placements}
    write_placements(target, missing, topics_config)

    # 3. Write the manifest last: no worker starts on a copy that has none.
    starts = [
        manifest.StartOffsets(MANIFEST_FORMAT.version, topic, topic_ids[topic], offsets)
        for topic, offsets in inputs.items()
    ]
    earlier = next((e.inherited_topics for e in entries if isinstance(e, manifest.Manifest)), ())
    inherited = (*earlier, source.get_topic("interactions"))
    target_manifest = manifest.create_manifest(admin, target, partition_count, record_config)
    target_manifest = replace(target_manifest, inherited_topics=inherited)
    manifest.append_manifest_entries(target, [*starts, target_manifest])
    return RebuildResult(partition_count, [topic for topic in inputs if topic not in inherited])


def _convert_changelog_batch(
    batch: list[Message], sampler: Sampler, codec: UserStateCodec, partition_count: int
) -> Iterator[tuple[str, bytes, bytes | None, int]]:
    """Yield `(topic_suffix, key, value, partition_id)` for each record of the target."""
    latest = {message.key() or b"": message.value() for message in batch}
    keys = list(filter(is_user_key, latest))
    user_ids = [key.decode() for key in keys]
    values = [None if is_identity_entry(latest[key]) else latest[key] for key in keys]
    # A user's state is a set of events, so merging it again draws a reservoir of the new size.
    states = codec.encode(sampler.merge(codec.decode(user_ids, values, "the changelog")))
    samples = codec.encode_samples(keys, states)
    partition_ids = (hash_ids(user_ids) % partition_count).tolist()
    for key, state, sample, partition_id in zip(keys, states, samples, partition_ids, strict=True):
        yield "users-changelog", key, state or latest[key], partition_id
        yield "sampled", key, sample, partition_id
    for key in latest.keys() - keys:
        if key.startswith(MARKER_PREFIX):
            partition_id = get_marker_hash(key) % partition_count
        else:
            partition_id = get_partition(key[1 : key.index(0)].decode(), partition_count)
        yield "users-changelog", key, latest[key], partition_id

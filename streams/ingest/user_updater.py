"""Merges routed events into the user state of a partition."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from itertools import compress, groupby

import numpy as np

from models.catalog.catalog import Catalog
from models.interactions.sampler import Sampler
from models.interactions.user_interactions import UserInteractions
from streams.adapters.batch_consumer import RecordBatch
from streams.formats.identity import (
    MAX_ALIAS_HOPS,
    decode_alias,
    is_identity_entry,
    make_marker_keys,
)
from streams.formats.report import Counts
from streams.formats.routed import decode_routed
from streams.formats.user_state import UserStateCodec
from streams.ingest.erasure import get_erased_mask
from streams.ingest.user_commands import UserCommandHandler
from streams.kafka.repartition_producer import RepartitionProducer
from streams.runtime.scheduling import split_into_chunks
from streams.state.event_buffer import EventBuffer
from streams.state.partition import PartitionState
from streams.state.user_store import UserStateStore


class UserStateUpdater:
    def __init__(
        self,
        sampler: Sampler,
        codec: UserStateCodec,
        catalog: Catalog,
        producer: RepartitionProducer,
        counts: Counts,
        wait_for_capacity: Callable[[], Awaitable[bool]],
    ) -> None:
        """`wait_for_capacity` applies backpressure. If it returns False, the update stops."""
        self._sampler = sampler
        self._codec = codec
        self._catalog = catalog
        self._producer = producer
        self._counts = counts
        self._wait_for_capacity = wait_for_capacity
        self._command_handler = UserCommandHandler(sampler, codec, producer, counts)

    async def process_batch(self, partition: PartitionState, batch: RecordBatch) -> None:
        """Apply the commands and forwarded events in `batch`, and buffer the other events."""
        messages = [decode_routed(record.value, batch.topic) for record in batch.records]
        for (has_commands, hop_count), group in groupby(
            messages, lambda message: (bool(message.commands), message.hop_count)
        ):
            if has_commands:
                commands = [command for message in group for command in message.commands]
                earlier_events = partition.event_buffer.pop_users([c.user_id for c in commands])
                await self._apply_events(partition, earlier_events, 0)
                if await self._wait_for_capacity():
                    await self._command_handler.apply_commands(partition, commands, hop_count)
            elif hop_count:
                forwarded_events = EventBuffer(self._sampler.vocabulary)
                forwarded_events.add_messages(list(group))
                await self.flush_buffer(partition, forwarded_events, hop_count)
            else:
                partition.event_buffer.add_messages(list(group))

    async def flush_buffer(
        self, partition: PartitionState, buffer: EventBuffer, hop_count: int = 0
    ) -> None:
        if event_count := buffer.event_count:
            mean_timestamp = buffer.mean_timestamp
            await self._apply_events(partition, buffer.pop_all(), hop_count)
            partition.dirty_users.track_events(mean_timestamp, event_count)

    async def _apply_events(
        self, partition: PartitionState, chunks: Iterator[UserInteractions], hop_count: int
    ) -> None:
        for index, chunk in enumerate(chunks):
            if index:
                await asyncio.sleep(0)
            if not await self._wait_for_capacity():
                return
            events = self._apply_markers(partition.store, chunk, hop_count)
            keys = [user_id.encode() for user_id in events.user_ids]
            first_events = events.values[events.offsets[:-1]]
            prediction_count, hit_count = partition.user_lists.count_hits(
                keys, first_events["item"].copy(), first_events["time"].copy()
            )
            self._counts.predictions += prediction_count
            self._counts.hits += hit_count
            # Only this agent writes a user's value, so `stored` stays current across the yields.
            stored = partition.store.get_values(keys)
            for rows in split_into_chunks(stored, events.values.nbytes):
                if rows.start:
                    await asyncio.sleep(0)
                user_events = events.slice_users(rows)
                self._merge_events(partition, user_events, keys[rows], stored[rows], hop_count)
            self._counts.applied += len(chunk.values)
            if not hop_count:
                item_indices = chunk.values["item"]
                self._counts.outside_catalog += self._catalog.count_items_outside(item_indices)

    def _apply_markers(
        self, store: UserStateStore, events: UserInteractions, hop_count: int
    ) -> UserInteractions:
        """Return `events` without erased ones, and without those from before an id was shared."""
        if not (store.erasure_markers or store.shared_ids):
            return events.drop_empty()
        keep_mask = np.ones(len(events.values), np.bool_)
        for index, key in enumerate(make_marker_keys(events.user_ids)):
            erasure, shared = store.erasure_markers.get(key), store.shared_ids.get(key)
            if not (erasure or shared):
                continue
            user_events = events[index]
            user_mask = keep_mask[events.offsets[index] : events.offsets[index + 1]]
            if erasure:
                user_mask &= ~get_erased_mask(erasure, user_events)
            if shared:
                if (login := shared.first_login) and hop_count < MAX_ALIAS_HOPS:
                    owned = user_events[user_mask & (user_events["time"] <= login.time)]
                    self._forward_events(
                        UserInteractions.from_user(login.user_id, owned), hop_count
                    )
                user_mask &= user_events["time"] > shared.shared_time
        return events.filter(keep_mask).drop_empty()

    def _merge_events(
        self,
        partition: PartitionState,
        events: UserInteractions,
        keys: list[bytes],
        stored: list[bytes | None],
        hop_count: int,
    ) -> None:
        """Merge `events` into the `stored` values of `keys`. Forward the events of aliases."""
        alias_mask = list(map(is_identity_entry, stored))
        if hop_count >= MAX_ALIAS_HOPS:
            stored = [None if is_identity_entry(value) else value for value in stored]
        elif any(alias_mask):
            forwarded = events.take(np.flatnonzero(alias_mask))
            aliases = map(decode_alias, compress(stored, alias_mask))
            forwarded.user_ids[:] = [alias.user_id for alias in aliases if alias]
            self._forward_events(forwarded, hop_count)
            rows = np.flatnonzero(np.logical_not(alias_mask)).tolist()
            events = events.take(rows)
            keys, stored = [keys[row] for row in rows], [stored[row] for row in rows]
        states = self._sampler.merge(events, self._codec.decode(events.user_ids, stored))
        values = zip(keys, stored, self._codec.encode(states), strict=True)
        partition.update_users(keys, states, {key: new for key, old, new in values if new != old})

    def _forward_events(self, events: UserInteractions, hop_count: int) -> None:
        vocabulary = self._sampler.vocabulary
        self._producer.send_user_interactions(events, vocabulary, time.time(), hop_count + 1)

"""Erases, merges and expires users. Every command is idempotent, so redelivery is safe."""

import asyncio
import time
from dataclasses import dataclass

from msgspec.structs import replace

from models.interactions.sampler import Sampler
from streams.formats.identity import (
    SharedIdMarker,
    UserAlias,
    decode_alias,
    encode_identity_entry,
    make_marker_keys,
    make_reverse_alias_key,
)
from streams.formats.report import Counts
from streams.formats.routed import (
    MAX_CLAIMED_TIMES,
    EraseUser,
    ExpireUser,
    MergeUser,
    RegisterAlias,
    RemoveAlias,
    UserCommand,
)
from streams.formats.user_state import UserStateCodec
from streams.ingest.erasure import NO_ERASURE, extend_erasure, get_erased_mask
from streams.kafka.repartition_producer import RepartitionProducer
from streams.state.partition import PartitionState
from streams.state.user_store import UserStateStore

_COMMANDS_PER_CHUNK = 32
_MAX_SHARING_ACCOUNTS = 256


@dataclass
class UserCommandHandler:
    """The method for each command returns its follow-up commands."""

    sampler: Sampler
    codec: UserStateCodec
    producer: RepartitionProducer
    counts: Counts

    async def apply_commands(
        self, partition: PartitionState, commands: list[UserCommand], hop_count: int
    ) -> None:
        follow_ups: list[UserCommand] = []
        marker_keys = make_marker_keys([command.user_id for command in commands])
        for count, (command, marker_key) in enumerate(zip(commands, marker_keys, strict=True), 1):
            match command:
                case EraseUser():
                    follow_ups += self._erase_user(partition, command, marker_key)
                case MergeUser():
                    follow_ups += self._merge_user(partition, command, marker_key)
                case ExpireUser():
                    follow_ups += self._expire_user(partition, command)
                case RegisterAlias():
                    follow_ups += _register_alias(partition.store, command, marker_key)
                case RemoveAlias():
                    _remove_alias(partition.store, command, marker_key)
            if count % _COMMANDS_PER_CHUNK == 0:
                # A checkpoint may begin here, and must not store a change without its follow-ups.
                self.producer.send_commands(follow_ups, hop_count + 1)
                follow_ups = []
                await asyncio.sleep(0)
        self.producer.send_commands(follow_ups, hop_count + 1)

    def _erase_user(
        self, partition: PartitionState, command: EraseUser, marker_key: bytes
    ) -> list[UserCommand]:
        store, user_id, key = partition.store, command.user_id, command.user_id.encode()
        alias = decode_alias(value := store.get_value(key))
        state = self.codec.decode([user_id], [None if alias else value])
        previous = store.erasure_markers.get(marker_key, NO_ERASURE)
        marker = extend_erasure(previous, command, state.values)
        erased_mask = get_erased_mask(marker, state.values)
        is_new = command.request_time > previous.request_time
        self.counts.forgotten += is_new
        store.put_erasure_marker(marker_key, marker)

        shared = store.shared_ids.get(marker_key)
        if not shared and alias and command.account_id not in ("", alias.user_id):
            shared = SharedIdMarker(max(command.request_time, alias.time), None, (alias.user_id,))
        follow_ups: list[UserCommand] = []
        if shared:
            alias, accounts = None, shared.account_ids
            if is_new and erased_mask.all():
                follow_ups, accounts = [RemoveAlias(account, user_id) for account in accounts], ()
            accounts = tuple(account for account in accounts if account != command.account_id)
            store.put_shared_id(marker_key, SharedIdMarker(shared.shared_time, None, accounts))

        # Merged ids belong to one person, so erasing any of them erases them all.
        cutoff, claimed = marker.cutoff_time, marker.claimed_milliseconds[-MAX_CLAIMED_TIMES:]
        max_alias_time = max(cutoff, command.max_event_time) if is_new else cutoff
        erase = replace(command, cutoff_time=cutoff, claimed_milliseconds=claimed)
        for alias_id in _pop_aliases(store, user_id, max_alias_time):
            follow_ups.append(replace(erase, user_id=alias_id, account_id=user_id))
        if alias and is_new and not command.account_id:
            follow_ups.append(replace(erase, user_id=alias.user_id))
        if not alias or alias.time <= max_alias_time:
            remaining = self.sampler.merge(state.filter(~erased_mask))
            partition.reset_user(key, self.codec.encode(remaining)[0])
            if len(remaining.values) < len(state.values):
                store.mark_erased(key)
            if len(remaining.values):
                partition.dirty_users.add_users([key])
        return follow_ups

    def _merge_user(
        self, partition: PartitionState, command: MergeUser, marker_key: bytes
    ) -> list[UserCommand]:
        """Alias an id to its first account. A second one makes it shared, and gets no events."""
        store, key, target_id = partition.store, command.user_id.encode(), command.target_id
        alias = decode_alias(value := store.get_value(key))
        if command.time <= store.erasure_markers.get(marker_key, NO_ERASURE).cutoff_time:
            return []
        registration = RegisterAlias(target_id, command.user_id, command.time)
        shared = store.shared_ids.get(marker_key)
        if not shared and alias and alias.user_id != target_id:
            first_login = alias if alias.time < command.time else None
            shared = SharedIdMarker(max(command.time, alias.time), first_login, (alias.user_id,))
        if shared:
            if target_id not in shared.account_ids:
                accounts = (*shared.account_ids, target_id)[-_MAX_SHARING_ACCOUNTS:]
                store.put_shared_id(marker_key, replace(shared, account_ids=accounts))
            if alias:
                store.put_values({key: None})
            return [registration]
        if alias or store.get_value(make_reverse_alias_key(command.user_id, target_id)):
            return []  # already merged, in either direction
        state = self.codec.decode([target_id], [value])
        self.producer.send_user_interactions(state, self.codec.vocabulary, time.time(), 1)
        partition.reset_user(key, encode_identity_entry(UserAlias(target_id, command.time)))
        self.counts.merged += 1
        return [registration]

    def _expire_user(self, partition: PartitionState, command: ExpireUser) -> list[UserCommand]:
        user_id, key, cutoff = command.user_id, command.user_id.encode(), command.cutoff_time
        alias = decode_alias(value := partition.store.get_value(key))
        if alias or self.codec.decode([user_id], [value]).get_latest_times()[0] >= cutoff:
            return []
        if value is not None:
            partition.reset_user(key, None)
            self.counts.expired += 1
        alias_ids = _pop_aliases(partition.store, user_id, cutoff)
        return [RemoveAlias(alias_id, user_id) for alias_id in alias_ids]


def _register_alias(
    store: UserStateStore, command: RegisterAlias, marker_key: bytes
) -> list[UserCommand]:
    marker = store.erasure_markers.get(marker_key)
    if marker and command.time <= (cutoff := marker.cutoff_time):
        return [EraseUser(command.alias_id, marker.request_time, cutoff, cutoff, command.user_id)]
    value = encode_identity_entry(UserAlias(command.alias_id, command.time))
    store.put_reverse_alias(make_reverse_alias_key(command.user_id, command.alias_id), value)
    return []


def _remove_alias(store: UserStateStore, command: RemoveAlias, marker_key: bytes) -> None:
    key, target_id = command.user_id.encode(), command.target_id
    if (alias := decode_alias(store.get_value(key))) and alias.user_id == target_id:
        store.put_values({key: None})
    if store.get_value(reverse_key := make_reverse_alias_key(command.user_id, target_id)):
        store.put_values({reverse_key: None})
    if (shared := store.shared_ids.get(marker_key)) and target_id in shared.account_ids:
        accounts = tuple(account for account in shared.account_ids if account != target_id)
        store.put_shared_id(marker_key, SharedIdMarker(shared.shared_time, None, accounts))


def _pop_aliases(store: UserStateStore, user_id: str, max_time: float) -> list[str]:
    """Delete the reverse aliases of `user_id` created up to `max_time`, and return their ids."""
    alias_ids = []
    for key, value in store.get_aliases(make_reverse_alias_key(user_id)).items():
        if (alias := decode_alias(value)) and alias.time <= max_time:
            store.put_values({key: None})
            alias_ids.append(alias.user_id)
    return alias_ids

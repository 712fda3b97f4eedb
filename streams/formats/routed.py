"""A message of the `routed` topic: a batch of events or commands for one user partition."""

import msgspec
import numpy as np
from msgspec import Struct

from models.interactions.user_interactions import INTERACTION_DTYPE
from streams.formats.version import (
    MAX_WEIGHT,
    ROUTED_FORMAT,
    FiniteTime,
    Id,
    Milliseconds,
    make_decode_error,
)

MAX_CLAIMED_TIMES = 32
"""Per `EraseUser`, so that a message of them fits the size limit."""


class EraseUser(Struct, frozen=True, array_like=True, tag=0):
    user_id: Id
    request_time: FiniteTime
    cutoff_time: FiniteTime
    max_event_time: FiniteTime
    """Stored events up to this time are erased too: they arrived earlier, from a fast clock."""
    account_id: Id = ""
    """If `user_id` is erased as an alias of this account, no other account is erased with it."""
    claimed_milliseconds: tuple[Milliseconds, ...] = ()
    """The times that a fast client clock assigned to erased events."""


class MergeUser(Struct, frozen=True, array_like=True, tag=1):
    """Move the state of `user_id`, an anonymous id, to `target_id`."""

    user_id: Id
    target_id: Id
    time: FiniteTime


class RegisterAlias(Struct, frozen=True, array_like=True, tag=2):
    """Record that `alias_id` was merged into `user_id`."""

    user_id: Id
    alias_id: Id
    time: FiniteTime


class RemoveAlias(Struct, frozen=True, array_like=True, tag=3):
    """Delete what `user_id` stores about `target_id`, an expired user or an erased shared id."""

    user_id: Id
    target_id: Id


class ExpireUser(Struct, frozen=True, array_like=True, tag=4):
    """Delete `user_id` if their latest event is still older than `cutoff_time`."""

    user_id: Id
    cutoff_time: FiniteTime


UserCommand = EraseUser | MergeUser | RegisterAlias | RemoveAlias | ExpireUser


class RoutedMessage(Struct, frozen=True, array_like=True):
    """Either events, as three columns, or commands."""

    user_ids: bytes
    """One NUL-terminated id per event, as in `item_ids`."""
    item_ids: bytes
    interactions: bytes
    commands: list[UserCommand]
    received_time: FiniteTime
    """The mean timestamp of the input records, in seconds."""
    hop_count: int
    """The number of follow-up commands, or of aliases followed, since the input record."""


_decoder = msgspec.msgpack.Decoder(RoutedMessage)


def encode_routed(message: RoutedMessage) -> bytes:
    return bytes([ROUTED_FORMAT.version]) + msgspec.msgpack.encode(message)


def decode_routed(value: bytes | None, source: str) -> RoutedMessage:
    """Decode and validate `value`: the kernels that read the columns have no bounds checks."""
    message = ROUTED_FORMAT.decode_msgpack(value, 1, _decoder, source)
    try:
        events = np.frombuffer(message.interactions, INTERACTION_DTYPE)
        for column in (message.user_ids, message.item_ids):
            column.decode()
            is_nul = np.frombuffer(b"\0" + column, np.uint8) == 0
            if np.count_nonzero(is_nul) != len(events) + 1 or not is_nul[-1]:
                raise ValueError(f"a column does not have {len(events)} NUL-terminated ids")
            if np.count_nonzero(is_nul[1:] & is_nul[:-1]):
                raise ValueError("an id is empty")
        weights = events["weight"].copy()
        is_valid = np.isfinite(events["time"]) & (weights >= 0) & (weights <= MAX_WEIGHT)
        if np.count_nonzero(is_valid) != len(events):
            raise ValueError(f"a time is not finite, or a weight is not from 0 to {MAX_WEIGHT}")
    except ValueError as error:
        raise make_decode_error(source, error) from None
    return message

"""Which events an erasure covers, including those with times from a clock that runs ahead."""

import time

import numpy as np

from models.interactions.user_interactions import InteractionArray
from models.kernels.arrays import BoolArray
from streams.formats.identity import ErasureMarker
from streams.formats.routed import EraseUser
from streams.messages.times import MAX_CLOCK_SKEW_SECONDS, get_claimed_milliseconds, is_clamped

NO_ERASURE = ErasureMarker(-1.0, -1.0, 0.0)
_MAX_STORED_CLAIMED_TIMES = 2**16
"""More than a user's state holds, and few enough for one Kafka message."""


def extend_erasure(
    previous: ErasureMarker, command: EraseUser, events: InteractionArray
) -> ErasureMarker:
    """Return `previous` extended by `command`, given the `events` that arrived before it.

    The cutoff time exceeds the request time by at most `MAX_CLOCK_SKEW_SECONDS`, so the user's
    next event is kept. The times of later `events` are stored individually.
    """
    now, times, seqs = time.time(), events["time"], events["seq"]
    cutoff = max(command.cutoff_time, previous.cutoff_time)
    # A redelivered command must not erase events that arrived after its first delivery.
    max_time = command.max_event_time if command.request_time > previous.request_time else cutoff
    max_cutoff = min(max_time, command.request_time + MAX_CLOCK_SKEW_SECONDS)
    cutoff = float(times.max(where=times <= max_cutoff, initial=cutoff))
    is_skewed = is_clamped(seqs) | (times > now + MAX_CLOCK_SKEW_SECONDS)
    claimed = get_claimed_milliseconds(times, seqs)[is_skewed & (times <= max(max_time, cutoff))]
    all_claimed = {*claimed.tolist(), *previous.claimed_milliseconds, *command.claimed_milliseconds}
    claimed_times = tuple(sorted(all_claimed)[-_MAX_STORED_CLAIMED_TIMES:])
    request_time = max(command.request_time, previous.request_time)
    return ErasureMarker(request_time, cutoff, now, claimed_times)


def get_erased_mask(marker: ErasureMarker, events: InteractionArray) -> BoolArray:
    erased_mask: BoolArray = events["time"] <= marker.cutoff_time
    if marker.claimed_milliseconds:
        claimed = get_claimed_milliseconds(events["time"], events["seq"])
        erased_mask |= np.isin(claimed, marker.claimed_milliseconds)
    return erased_mask

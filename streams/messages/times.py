"""Event times in epoch seconds, validated against and clamped to their time of receipt."""

import struct
import time
from math import nan
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streams.messages.time_formats import (
    COMPACT_TIME_RANGE,
    MIN_EPOCH_MILLISECONDS,
    AmbiguousDateError,
    convert_epochs,
    parse_time,
)
from streams.messages.validation import ValidationError

MAX_SECONDS_AHEAD = 3600
MAX_CLOCK_SKEW_SECONDS = 2.0
"""A record timestamp further than this ahead of the worker's clock is not trusted."""
_CLAMPED_SEQ_BASE = -(2**63)
_SEQ_BITS = 20
MIN_SEQ = _CLAMPED_SEQ_BASE // 2
"""Lower values of `seq` are reserved for clamped events."""
# 1 ms, the resolution of a record timestamp, less the rounding error of epoch seconds in float64.
_MIN_CLAMP_SECONDS = 0.001 - 5e-7


class EventTimes(NamedTuple):
    times: NDArray[np.float64]
    clamped_rows: NDArray[np.intp]
    claimed_times: NDArray[np.float64]
    """For each of `clamped_rows`, the time that its time of receipt replaced."""


def encode_clamped_seq(
    claimed_times: NDArray[np.float64], seqs: NDArray[np.int64]
) -> NDArray[np.int64]:
    """Return the `seq` of events whose `claimed_times` were replaced by their time of receipt.

    It orders them by claimed time and then by `seqs`, before any other event of the same time. It
    also lets an erasure recognize an event that is sent again with a later time of receipt.
    """
    milliseconds = np.rint(claimed_times * 1000).astype(np.int64)
    low_bits = seqs & (1 << _SEQ_BITS) - 1
    return np.asarray(_CLAMPED_SEQ_BASE + (milliseconds << _SEQ_BITS) + low_bits, np.int64)


def is_clamped(seqs: NDArray[np.int64]) -> NDArray[np.bool_]:
    return seqs < _CLAMPED_SEQ_BASE // 2


def get_claimed_milliseconds(
    times: NDArray[np.float64], seqs: NDArray[np.int64]
) -> NDArray[np.int64]:
    """Return the time that each event's sender gave it, in epoch milliseconds."""
    unclamped = np.rint(times * 1000).astype(np.int64)
    return np.where(is_clamped(seqs), (seqs - _CLAMPED_SEQ_BASE) >> _SEQ_BITS, unclamped)


def resolve_event_times(
    raw_times: list[float | str | None],
    timestamps: NDArray[np.int64],
    record_indices: NDArray[np.intp],
    errors: dict[int, ValidationError],
) -> EventTimes:
    """Return each event's time, or else its record's timestamp, clamped to its time of receipt.

    `timestamps` has every record of the batch, and `record_indices` indexes it for each event.
    Invalid times are added to `errors`, by row.
    """
    times = _parse_times(raw_times, errors)
    now = time.time()
    recorded = np.where(timestamps < 0, now, timestamps / 1000)
    # A producer sets the record's timestamp too, so it must be checked against the local clock.
    is_untrusted = recorded > now + MAX_CLOCK_SKEW_SECONDS
    received = recorded
    if is_untrusted.any():
        trusted_times = recorded[~is_untrusted & (timestamps >= 0)]
        received = np.where(
            is_untrusted, trusted_times.max() if len(trusted_times) else now, recorded
        )
    recorded, received = recorded[record_indices], received[record_indices]

    times = np.where(np.isnan(times), recorded, times)
    seconds_ahead = times - np.minimum(recorded, now)
    for row in np.flatnonzero(times < 0).tolist():
        errors.setdefault(row, ValidationError("bad_time", "`time` is before 1970"))
    for row in np.flatnonzero(seconds_ahead > MAX_SECONDS_AHEAD).tolist():
        detail = (
            f"the event is dated {seconds_ahead[row]:.6g} s after it was sent; "
            f"the limit is {MAX_SECONDS_AHEAD} s"
        )
        errors.setdefault(row, ValidationError("future_time", detail))

    rows = np.flatnonzero(
        (times - received >= _MIN_CLAMP_SECONDS) & (seconds_ahead <= MAX_SECONDS_AHEAD)
    )
    claimed_times = times[rows]
    times[rows] = received[rows]
    return EventTimes(times, rows, claimed_times)


def _parse_times(
    raw_times: list[float | str | None], errors: dict[int, ValidationError]
) -> NDArray[np.float64]:
    """Return `raw_times` in epoch seconds, with NaN for a missing time."""
    try:
        # Unlike NumPy, struct rejects text that looks like a number.
        numbers = np.frombuffer(struct.pack(f"{len(raw_times)}d", *raw_times))
        texts = {}
    except struct.error:
        numbers = np.array([value if type(value) is float else nan for value in raw_times])
        texts = {row: value for row, value in enumerate(raw_times) if type(value) is str}
    times: NDArray[np.float64]
    if (numbers >= MIN_EPOCH_MILLISECONDS).any():
        times = convert_epochs(numbers)
        is_compact = (numbers >= COMPACT_TIME_RANGE[0]) & (numbers < COMPACT_TIME_RANGE[1])
        texts |= {row: str(int(numbers[row])) for row in np.flatnonzero(is_compact).tolist()}
    else:
        times = numbers.copy()
    for row, text in texts.items():
        try:
            times[row] = parse_time(text)
        except AmbiguousDateError:
            detail = f"`time` {text[:40]!r} could be day-first or month-first; use ISO 8601"
            errors.setdefault(row, ValidationError("bad_time", detail))
        except ValueError:
            detail = f"`time` must be an epoch time or a date such as ISO 8601, not {text[:40]!r}"
            errors.setdefault(row, ValidationError("bad_time", detail))
    return times

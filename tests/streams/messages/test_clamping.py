"""No event is dated after its time of receipt."""

import time

from streams.messages.config import InputConfig
from streams.messages.decoded_batch import ForgetRequest, MergeRequest
from streams.messages.decoder import EventDecoder
from streams.messages.times import get_claimed_milliseconds, is_clamped
from tests.streams.messages.batches import SENT_TIME, decode_records, encode_record, get_reasons

EVENT = {"user": "u", "item": "i"}


def decode_with_timestamps(events, timestamps):
    return EventDecoder(InputConfig()).decode("shop", list(map(encode_record, events)), timestamps)


def test_a_time_one_millisecond_or_more_ahead_is_clamped():
    offsets = [-1, 0, 0.000999, 0.001, 3540]
    decoded = decode_records(
        *(EVENT | {"time": SENT_TIME + offset, "seq": 7} for offset in offsets)
    )
    assert decoded.times.tolist() == [
        SENT_TIME - 1,
        SENT_TIME,
        SENT_TIME + 0.000999,
        SENT_TIME,
        SENT_TIME,
    ]
    assert is_clamped(decoded.seqs).tolist() == [False, False, False, True, True]
    claimed = get_claimed_milliseconds(decoded.times, decoded.seqs)[3:]
    assert (claimed - SENT_TIME * 1000).tolist() == [1, 3_540_000]


def test_clamped_events_keep_their_claimed_order():
    claims = [(9, 0), (5, 2), (5, 1)]
    decoded = decode_records(
        *(EVENT | {"time": SENT_TIME + offset, "seq": seq} for offset, seq in claims)
    )
    assert decoded.seqs.argsort().tolist() == [2, 1, 0]


def test_an_untrusted_timestamp_is_replaced_by_the_greatest_trusted_one():
    future_timestamp = round(time.time() + 600) * 1000
    events = [EVENT, b"invalid", EVENT, EVENT | {"time": 5}, EVENT]
    decoded = decode_with_timestamps(
        events, [SENT_TIME * 1000, (SENT_TIME + 9) * 1000, future_timestamp, future_timestamp, -1]
    )
    assert decoded.times[:3].tolist() == [SENT_TIME, SENT_TIME + 9, 5]
    assert is_clamped(decoded.seqs).tolist() == [False, True, False, False]
    assert get_claimed_milliseconds(decoded.times, decoded.seqs)[1] == future_timestamp


def test_without_a_trusted_timestamp_the_time_of_receipt_is_now():
    start = time.time()
    assert start <= decode_records(EVENT, sent_time=int(start) + 600).times[0] <= time.time()


def test_a_timestamp_within_the_clock_skew_is_trusted():
    timestamp = int(time.time()) + 2
    decoded = decode_records(EVENT, sent_time=timestamp)
    assert (decoded.times.tolist(), decoded.seqs.tolist()) == ([timestamp], [0])


def test_merges_and_forgets_are_clamped():
    request = {"user": "u", "time": SENT_TIME + 60}
    decoded = decode_records(request | {"type": "forget"}, request | {"type": "merge", "from": "x"})
    assert decoded.forgets == [
        ForgetRequest("u", SENT_TIME, has_explicit_time=False, preceding_event_count=0)
    ]
    assert decoded.merges == [MergeRequest("u", "x", SENT_TIME)]


def test_a_seq_in_the_clamped_range_is_rejected():
    decoded = decode_records(EVENT | {"seq": -(2**62)}, EVENT | {"seq": -(2**62) - 1})
    assert get_reasons(decoded) == [(1, "wrong_type")]
    assert is_clamped(decoded.seqs).tolist() == [False]

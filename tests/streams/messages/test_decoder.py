import subprocess
import sys
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from models.interactions.flags import DISLIKED, EXCLUDED
from streams.messages.decoded_batch import ForgetRequest, MergeRequest
from streams.messages.event_types import EventType
from streams.messages.validation import MAX_NESTING_DEPTH, MAX_RECORD_BYTES
from tests.streams.messages.batches import (
    SENT_TIME,
    decode_records,
    encode_record,
    get_pairs,
    get_reasons,
    get_rows,
)


def make_event(**fields):
    return {"user": "u", "item": "i", **fields}


def make_nested_record(levels):
    return b'{"user":"u","item":"i","x":' + b"[" * (levels - 1) + b"]" * (levels - 1) + b"}"


def test_an_event_becomes_a_row():
    decoded = decode_records(
        make_event(time=1_600_000_000.5, type="cart", seq=7, extra={"from": [1]})
    )
    assert get_rows(decoded) == [("u", "i", 1_600_000_000.5, 7, 3.0, EXCLUDED)]
    columns = (decoded.times, decoded.seqs, decoded.weights, decoded.flags)
    assert [column.dtype.str for column in columns] == ["<f8", "<i8", "<f4", "|u1"]


def test_an_empty_batch_has_no_rows():
    assert get_rows(decode_records()) == []


def test_ids_are_converted_to_text_verbatim():
    ids = [42, "007", -1, 2**64, "a/b é", " x ", "\u00a0", "é" * 128, "x" * 256, "😀"]
    decoded = decode_records(*({"user": value, "item": value} for value in ids))
    assert decoded.user_ids == decoded.item_ids == list(map(str, ids))


@pytest.mark.parametrize(
    ("raw_time", "seconds"),
    [
        (0, 0),
        (1_600_000_000, 1_600_000_000),
        (1_600_000_000_250, 1_600_000_000.25),
        ("1600000000250", 1_600_000_000.25),
        ("1600000000.5", 1_600_000_000.5),
        ("2020-09-13T12:26:40Z", 1_600_000_000),
        ("2020-09-13T14:26:40.5+02:00", 1_600_000_000.5),
        ("2020-09-13 12:26:40", 1_600_000_000),
        ("20200913T122640Z", 1_600_000_000),
        ("2020-09-13", 1_599_955_200),
        (None, SENT_TIME),
        (SENT_TIME + 3600, SENT_TIME),
    ],
)
def test_times_convert_to_epoch_seconds(raw_time, seconds):
    assert decode_records(make_event(time=raw_time)).times.tolist() == [seconds]


def test_a_future_record_timestamp_is_not_trusted():
    next_week = int(time.time()) + 7 * 86400
    decoded = decode_records(
        make_event(), make_event(time=next_week), make_event(time=SENT_TIME), sent_time=next_week
    )
    assert get_reasons(decoded) == [(0, "future_time"), (1, "future_time")]


def test_a_missing_record_timestamp_defaults_to_now():
    before = time.time()
    assert before <= decode_records(make_event(), sent_time=-1).times[0] <= time.time()


def test_built_in_types_have_default_weights_and_flags():
    type_names = [None, "view", "cart", "purchase", "dislike", "hover", "share"]
    decoded = decode_records(*(make_event(type=type_name) for type_name in type_names))
    assert decoded.weights.tolist() == [1, 1, 3, 5, 1, 1, 1]
    assert decoded.flags.tolist() == [EXCLUDED, 0, EXCLUDED, EXCLUDED, EXCLUDED | DISLIKED, 0, 0]
    assert decoded.unknown_types == {"hover": 1, "share": 1}


def test_a_configured_type_overrides_only_the_given_fields():
    types = {
        "purchase": EventType(excludes=False),
        "cart": EventType(weight=2),
        "wish": EventType(excludes=True),
        "view": EventType(weight=0.5),
        "none": EventType(excludes=False),
    }
    type_names = ["purchase", "cart", "wish", "hover", None]
    decoded = decode_records(
        *(make_event(type=type_name) for type_name in type_names), event_types=types
    )
    assert decoded.weights.tolist() == [5, 2, 0.5, 0.5, 1]
    assert decoded.flags.tolist() == [0, EXCLUDED, EXCLUDED, 0, 0]
    assert decoded.unknown_types == {"hover": 1}


def test_forgets_and_merges_are_not_interactions():
    decoded = decode_records(
        {"user": "a", "type": "forget"},
        make_event(),
        {"user": 7, "type": "forget", "time": 5},
        {"user": "a", "type": "merge", "from": 9, "time": 8},
        {"user": "a", "type": "merge", "from": "9", "time": 6},
        {"user": "a", "type": "merge", "from": "a"},
    )
    assert get_pairs(decoded) == [("u", "i")]
    assert decoded.forgets == [
        ForgetRequest("a", SENT_TIME, False, preceding_event_count=0),
        ForgetRequest("7", 5, True, preceding_event_count=1),
    ]
    assert decoded.merges == [MergeRequest("a", "9", 6), MergeRequest("a", "9", 8)]
    assert (decoded.rejections, decoded.unknown_types) == ([], {})


def test_merges_are_the_earliest_and_latest_of_each_pair_in_time_order():
    logins = [("a", 7), ("c", 5), ("b", 5), ("a", 9), ("a", 3), ("c", 5)]
    decoded = decode_records(
        *({"user": u, "type": "merge", "from": "x", "time": t} for u, t in logins)
    )
    expected = [("a", 3), ("c", 5), ("b", 5), ("a", 9)]
    assert [(merge.user_id, merge.time) for merge in decoded.merges] == expected


@pytest.mark.parametrize("sources", [(), ("shop",)])
def test_a_forget_may_carry_an_anonymous_id(sources):
    forget, expected = {"user": "7", "type": "forget"}, ForgetRequest("7", SENT_TIME, False, 0)
    decoded = decode_records(forget | {"anonymous_id": "X"}, source_topic=sources)
    assert decoded.forgets == [expected, ForgetRequest("X", SENT_TIME, False, 0, account_id="7")]
    for ignored_id in (7, "7", "", "a\nb", {"id": 1}, True):
        decoded = decode_records(forget | {"anonymous_id": ignored_id}, source_topic=sources)
        assert (decoded.forgets, decoded.rejections) == ([expected], [])


INVALID_RECORDS = {
    "not_json": [
        None,
        b"",
        b"hello",
        b'{"user":"u","item":"i","time":NaN}',
        b'{"user":"u","item":"i"}\n{"user":"v","item":"j"}',
        b'{"user":"\xff","item":"i"}',
        b'{"user":"\\ud800","item":"i"}',
        b'{"user":"\\udc00x","item":"i"}',
        b'{"user":"u","item":"' + b'\\"[' * 50_000,
        b"\0\0\0\0\1avro",
    ],
    "wrong_type": [
        b"null",
        [make_event()],
        make_event(user=True),
        make_event(item=1.5),
        make_event(item=["i"]),
        make_event(type=3),
        make_event(time=True),
        make_event(time=10**400),
        make_event(seq=1.5),
        make_event(seq=2**63),
        b'{"user":"u","item":"i","time":1e999}',
        b'{"user":1' + b"0" * 5000 + b',"item":"i"}',
        {"user": "u", "type": "merge", "from": {}},
    ],
    "missing_id": [
        {},
        {"user": "u"},
        make_event(user=""),
        make_event(item=None),
        {"type": "forget"},
        {"user": "u", "type": "merge"},
    ],
    "bad_id": [
        make_event(user="x" * 257),
        make_event(item="é" * 129),
        make_event(user=10**300),
        make_event(user="a\nb"),
        make_event(item="\0"),
        make_event(item="\x9b"),
        {"user": "u", "type": "merge", "from": "\t"},
    ],
    "bad_time": [make_event(time=value) for value in (-1, " ", "yesterday", "nan", "1969-12-31")],
    "future_time": [
        make_event(time=value)
        for value in (SENT_TIME + 3601, 1e300, (SENT_TIME + 3601) * 10**6, "9999-12-31")
    ]
    + [{"user": "u", "type": "forget", "time": SENT_TIME + 3601}],
    "unexpected_item": [make_event(type="forget"), make_event(type="merge", **{"from": "v"})],
    "too_deep": [make_nested_record(MAX_NESTING_DEPTH + 1), b"[" * 100_000],
    "too_large": [make_event(padding="x" * MAX_RECORD_BYTES)],
}


@pytest.mark.parametrize("reason", INVALID_RECORDS)
def test_an_invalid_record_is_rejected_individually(reason):
    for record in INVALID_RECORDS[reason]:
        decoded = decode_records(make_event(user="before"), record, make_event(user="after", seq=1))
        assert get_reasons(decoded) == [(1, reason)], encode_record(record)[:80]
        assert get_rows(decoded) == get_rows(
            decode_records(make_event(user="before"), make_event(user="after", seq=1))
        )
        assert not decoded.forgets + decoded.merges
        assert 0 < len(decoded.rejections[0].detail.encode()) < 200


def test_invalid_source_records_do_not_affect_adjacent_records():
    invalid_records = [record for records in INVALID_RECORDS.values() for record in records]
    decoded = decode_records(make_event(), *invalid_records, make_event(), source_topic=("shop",))
    assert get_pairs(decoded) == [("u", "i")] * 2
    assert len(decoded.rejections) + decoded.ignored_count == len(invalid_records)


def test_json_fragments_are_not_concatenated():
    decoded = decode_records(
        b'{"user":"a","x":[{}', b'{}],"item":"b"}', b'{"user":"a"', b'"item":"b"}'
    )
    assert (get_rows(decoded), len(decoded.rejections)) == ([], 4)


def test_many_brackets_are_not_deep_nesting():
    wide_event = make_event(x=[{"a": [1]}] * 500, text='\\"' + "[{" * 500)
    assert (
        get_pairs(decode_records(make_nested_record(MAX_NESTING_DEPTH), wide_event))
        == [("u", "i")] * 2
    )


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=2,
)
fuzzed_events = st.fixed_dictionaries(
    {"user": st.sampled_from(["a", "b", 3, "é"])},
    optional={
        "item": st.sampled_from(["i", 5]) | json_values,
        "type": st.sampled_from(["view", "forget", "dislike", "other"]),
        "time": st.sampled_from([5, 1.6e12, "2020-01-01", 10**400]) | json_values,
        "seq": st.integers(),
    },
)
records = (
    fuzzed_events
    | st.sampled_from([record for group in INVALID_RECORDS.values() for record in group])
    | st.binary()
)


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.lists(records, max_size=8), st.sampled_from([(), ("shop",)]))
def test_batched_and_individual_decoding_agree(batch, sources):
    batched = decode_records(*batch, source_topic=sources)
    individual = [decode_records(record, source_topic=sources) for record in batch]
    assert get_rows(batched) == [row for single in individual for row in get_rows(single)]
    assert batched.forgets == [
        forget._replace(
            preceding_event_count=sum(
                len(earlier.user_ids) for earlier in individual[:record_index]
            )
        )
        for record_index, single in enumerate(individual)
        for forget in single.forgets
    ]
    assert batched.rejections == [
        rejection._replace(record_index=record_index)
        for record_index, single in enumerate(individual)
        for rejection in single.rejections
    ]
    outcomes = len(batched.user_ids) + len(batched.forgets) + len(batched.rejections)
    assert outcomes + batched.ignored_count == len(batch)


def test_message_modules_import_no_heavy_library():
    modules = "decoder, items, recommendations"
    code = f"import sys; from streams.messages import {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "scipy", "faust", "confluent_kafka"}.intersection(loaded)

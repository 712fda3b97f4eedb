import pytest
from msgspec.structs import replace

from streams.messages.decoded_batch import ForgetRequest, MergeRequest
from streams.messages.mapping import MappingConfig
from tests.streams.messages.batches import SENT_TIME, decode_records, get_pairs, get_reasons

TRACKING_MAPPING = MappingConfig(
    user_field=("userId", "anonymousId"),
    item_field=("properties.product_id", "properties.products[].product_id"),
    time_field=("timestamp",),
    type_field=("event",),
    event_names={"Viewed": "view", "Ordered": "purchase", "Deleted": "forget"},
)
VIEW = {"event": "Viewed", "properties": {"product_id": "p"}}


def decode_mapped(*values, mapping=TRACKING_MAPPING, topic="shop"):
    return decode_records(*values, topic=topic, source_topic=("shop",), mapping=mapping)


def make_order(*item_ids):
    entries = [{"product_id": item_id} for item_id in item_ids]
    return {"userId": "u", "event": "Ordered", "properties": {"products": entries}}


def test_nested_fields_and_event_names():
    decoded = decode_mapped(
        VIEW | {"userId": 0, "timestamp": "2020-09-13T12:26:40Z", "user": "other"}
    )
    assert get_pairs(decoded) == [("0", "p")]
    assert (decoded.times[0], decoded.flags[0], decoded.unknown_types) == (1_600_000_000, 0, {})


@pytest.mark.parametrize("account", [{}, {"userId": None}, {"userId": ""}])
def test_the_session_id_is_the_fallback_for_a_missing_account(account):
    decoded = decode_mapped(VIEW | account | {"anonymousId": "session"})
    assert (get_pairs(decoded), decoded.merges) == ([("session", "p")], [])


def test_an_array_yields_one_interaction_per_element():
    decoded = decode_mapped(make_order("a", 2, "c"))
    assert decoded.item_ids == ["a", "2", "c"]
    assert decoded.weights.tolist() == [5, 5, 5]


def test_nested_arrays_are_flattened():
    boxes = [{"skus": ["a", "b"]}, {"skus": "not an array"}, 3, {"skus": ["c"]}]
    mapping = MappingConfig(item_field=("boxes[].skus[]",))
    assert decode_mapped({"user": "u", "boxes": boxes}, mapping=mapping).item_ids == ["a", "b", "c"]


def test_invalid_items_are_reported_once_and_valid_items_kept():
    decoded = decode_mapped(make_order("a"), make_order("b", None, 1.5, "c"), make_order("d"))
    assert decoded.item_ids == ["a", "b", "c", "d"]
    assert [rejection.record_index for rejection in decoded.rejections] == [1]


def test_unrelated_events_are_counted_not_rejected():
    names = [{"event": "Scrolled"}, {"event": ["odd"]}, {"event": None}]
    decoded = decode_mapped(
        *(VIEW | {"userId": "u", "timestamp": "?"} | name for name in names), {}
    )
    assert (get_pairs(decoded), decoded.ignored_count, decoded.rejections) == ([], 4, [])


def test_without_event_names_an_event_with_no_item_is_unrelated():
    events = [{"user": "u", "type": "page"}, {"user": "u", "type": "cart", "item": "i"}]
    decoded = decode_mapped(*events, mapping=MappingConfig())
    assert (decoded.weights.tolist(), decoded.ignored_count, decoded.rejections) == ([3], 1, [])


def test_a_named_event_without_an_id_is_rejected():
    decoded = decode_mapped(
        VIEW, make_order(), {"userId": "u", "event": "Viewed", "properties": 3}, b"[1]"
    )
    assert get_reasons(decoded) == [*enumerate(["missing_id"] * 3 + ["wrong_type"])]


def test_two_user_ids_produce_a_merge_even_in_an_unrelated_event():
    decoded = decode_mapped(
        VIEW | {"userId": "u", "anonymousId": "phone"},
        {"type": "identify", "userId": "u", "anonymousId": "laptop"},
        VIEW | {"userId": 7, "anonymousId": "7"},
    )
    assert get_pairs(decoded) == [("u", "p"), ("7", "p")]
    assert decoded.merges == [
        MergeRequest("u", "phone", SENT_TIME),
        MergeRequest("u", "laptop", SENT_TIME),
    ]


def test_merging_can_be_disabled():
    event = VIEW | {"userId": "u", "anonymousId": "phone"}
    decoded = decode_mapped(event, mapping=replace(TRACKING_MAPPING, merge_ids=False))
    assert (get_pairs(decoded), decoded.merges) == ([("u", "p")], [])


def test_a_forget_with_both_ids_names_the_account_of_the_anonymous_id():
    decoded = decode_mapped(VIEW | {"event": "Deleted", "userId": "u", "anonymousId": "phone"})
    assert decoded.forgets == [
        ForgetRequest("u", SENT_TIME, False, 0),
        ForgetRequest("phone", SENT_TIME, False, 0, "u"),
    ]
    assert (decoded.merges, decoded.rejections) == ([], [])


def test_the_interactions_topic_is_not_mapped():
    decoded = decode_mapped(
        {"user": "u", "item": "i"}, make_order("a"), topic="forebay.interactions"
    )
    assert (get_pairs(decoded), get_reasons(decoded)) == ([("u", "i")], [(1, "missing_id")])


@pytest.mark.parametrize(
    "paths", [{"item_field": ("a..b",)}, {"item_field": ("a[0]",)}, {"user_field": ("a[].b",)}]
)
def test_an_invalid_path_names_its_flag(paths):
    with pytest.raises(ValueError, match=r"--(item|user)-field"):
        MappingConfig(**paths)

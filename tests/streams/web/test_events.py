import json

import pytest

VALID_EVENT = {"user": "poster", "item": "i1", "time": 7}


def test_events_are_in_kafka_before_the_response(cluster, storefront, admin):
    events = [{"user": 4242, "item": item} for item in ("i9", "i1", "i5")]
    assert storefront.post_events(events)[::2] == (202, {"accepted": 3})
    written = [
        json.loads(value) for key, value in cluster.read_messages("interactions") if key == b"4242"
    ]
    assert [event["item"] for event in written] == ["i9", "i1", "i5"]
    cluster.wait_until_settled()
    assert [entry["item"] for entry in admin.get_user_state("4242")["recent"]] == ["i9", "i1", "i5"]
    assert storefront.post_events(VALID_EVENT)[::2] == (202, {"accepted": 1})
    assert storefront.post_events([])[::2] == (202, {"accepted": 0})


def test_a_storefront_may_post_any_spelling_and_ignored_types(cluster, storefront, admin):
    events = [
        {"user": "speller", "item": "i1", "type": "Purchase", "time": 1_600_000_000_123_456},
        {"user": "speller", "item": "i2", "type": "click", "time": "2020-09-14 09:00:00 UTC"},
        {"user": "speller", "item": "i3", "type": "impression"},
        {"user": "speller", "type": "Order Refunded"},
    ]
    assert storefront.post_events(events)[::2] == (202, {"accepted": 4})
    cluster.wait_until_settled()
    assert [entry["item"] for entry in admin.get_user_state("speller")["recent"]] == ["i1", "i2"]


REJECTED_BODIES = [
    (b"", 400, "JSON"),
    (b"user=u1", 400, "JSON"),
    (b'{"user": "\xff", "item": "i"}', 400, "JSON"),
    (b'{"user": "\\ud800", "item": "i"}', 400, "JSON"),
    (b'{"x": ' + b"[" * 50_000, 400, "JSON"),
    ([VALID_EVENT, 7], 400, "JSON"),
    ([VALID_EVENT, {"user": "u"}], 400, "event 1: `item`"),
    ([VALID_EVENT, {"item": "i"}], 400, "event 1: `user`"),
    ([VALID_EVENT | {"time": "noon"}], 400, "event 0: `time`"),
    ([VALID_EVENT | {"time": 9e10}], 400, "after it was sent"),
    ([VALID_EVENT | {"seq": 2**70}], 400, "seq"),
    ([VALID_EVENT] * 1001, 413, "1000"),
    ([VALID_EVENT | {"note": "x" * 300_000}], 413, "262144"),
    ([VALID_EVENT, {"user": "u1", "type": "forget"}], 403, "admin"),
    ([VALID_EVENT, {"user": "u1", "type": "merge", "from": "u2"}], 403, "admin"),
    ([{"user": "u1", "type": "impression"}, {"user": "u1", "type": "Forget"}], 403, "admin"),
    ([{"user": "u1", "type": "MERGE", "from": "u2"}], 403, "admin"),
    ([{"type": "impression"}], 400, "event 0: `user`"),
    (b'{"user": "u1", "type": "view", "type": "forg\\u0065t"}', 403, "admin"),
]


def test_an_invalid_body_writes_no_event(cluster, storefront):
    before = cluster.read_messages("interactions")
    for body, status, expected_text in REJECTED_BODIES:
        response = storefront.post_events(body)
        assert response.status == status and expected_text in response.body["error"], response.body
    assert storefront.post_events(b"not gzip", **{"Content-Encoding": "gzip"}).status == 400
    assert cluster.read_messages("interactions") == before


@pytest.mark.parametrize("method", ["GET", "DELETE"])
def test_status_405_lists_the_allowed_methods(admin, method):
    response = admin.send_request(method, "/v1/events")
    assert response.status == 405 and "POST" in response.headers["Allow"]

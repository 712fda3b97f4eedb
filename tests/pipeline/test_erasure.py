"""Shared browsers and clocks that run ahead."""

import json
import time

import pytest
from confluent_kafka import Producer

from tests.pipeline.offline import START_TIME, compute_expected_lists
from tests.pipeline.test_identity import find_topics_containing


def make_view(user, item, seconds):
    return {"user": user, "item": item, "type": "view", "time": START_TIME + seconds}


def make_merge(user, anonymous_id, seconds):
    return {"user": user, "type": "merge", "from": anonymous_id, "time": START_TIME + seconds}


def get_items(worker, user):
    status, body = worker.get(f"/v1/users/{user}")
    return [entry["item"] for entry in body["recent"]] if status == 200 else None


def test_a_shared_id_reaches_no_account_and_erases_no_other(cluster):
    worker = cluster.start()
    messages = [
        make_view("browser", "first's", 0),
        make_merge("first", "browser", 1),
        make_view("second", "second's", 2),
        make_merge("second", "browser", 3),
        make_view("browser", "anyone's", 4),
        make_merge("first", "browser", 5),
        make_view("browser", "also anyone's", 6),
    ]
    kept = [make_view("first", "first's", 0), messages[2], messages[4], messages[6]]
    for message in messages:
        cluster.send([message])
        cluster.wait_until_settled()
    assert cluster.read_settled_lists() == compute_expected_lists(kept)

    worker.stop()
    worker = cluster.start(name="empty")
    cluster.send(messages)
    assert cluster.read_settled_lists() == compute_expected_lists(kept)
    assert worker.get("/v1/users/browser/recommendations")[1]["as_of"] == START_TIME + 6

    cluster.send([{"user": "second", "type": "forget"}, {"user": "browser", "type": "forget"}])
    assert cluster.read_settled_lists() == compute_expected_lists(kept[:1])
    cluster.send([{"user": "first", "type": "merge", "from": "browser"}])
    cluster.send([{"user": "browser", "item": "later"}])
    cluster.wait_until_settled()
    assert (get_items(worker, "first"), get_items(worker, "browser")) == (["first's"], ["later"])
    cluster.run("forget", "first", "--wait")
    assert find_topics_containing(cluster, "first", "second", "browser") == []


def test_a_forget_from_another_accounts_browser_keeps_that_account(cluster):
    worker = cluster.start()
    cluster.send([make_view("browser", "first's", 0), make_merge("first", "browser", 1)])
    cluster.send([make_view("second", "second's", 2)])
    cluster.wait_until_settled()
    cluster.send([{"user": "second", "type": "forget", "anonymous_id": "browser"}])
    cluster.wait_until_settled()
    cluster.send([{"user": "browser", "item": "anyone's"}])
    assert cluster.read_settled_lists()[0].keys() == {"first", "browser"}
    assert get_items(worker, "first") == ["first's"]


@pytest.mark.parametrize("timestamp_seconds_ahead", [0, 3540])
def test_an_event_dated_ahead_neither_stays_newest_nor_outlasts_a_forget(
    cluster, timestamp_seconds_ahead
):
    worker, producer = cluster.start(), Producer(cluster.connection.get_confluent_config())
    claimed_time = time.time() + 3540

    def send_skewed_event():
        value = json.dumps({"user": "u", "item": "skewed", "type": "view", "time": claimed_time})
        timestamp = int((time.time() + timestamp_seconds_ahead) * 1000)
        producer.produce(cluster.connection.get_topic("interactions"), value, timestamp=timestamp)
        assert producer.flush(30) == 0
        cluster.wait_until_settled()

    send_skewed_event()
    cluster.send([{"user": "u", "item": "next", "type": "view"}])
    assert cluster.read_settled_lists()[0]["u"]["as_of"] <= time.time()
    assert get_items(worker, "u") == ["skewed", "next"]

    cluster.run("forget", "u", "--wait")
    cluster.send([{"user": "u", "item": "after the forget", "type": "view"}])
    send_skewed_event()
    assert get_items(worker, "u") == ["after the forget"]

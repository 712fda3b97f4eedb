import base64
import csv
import json
import random
import time

from models.config import EngineConfig
from tests.pipeline.cluster import wait_until
from tests.pipeline.offline import (
    SMALL_CONFIG,
    SMALL_FLAGS,
    START_TIME,
    compute_expected_lists,
    generate_events,
)


def test_settled_lists_equal_a_batch_build_through_restarts_and_a_late_catalog(cluster):
    events, catalog = generate_events()
    shuffled = random.Random(0).sample(events, len(events))
    worker = cluster.start(*SMALL_FLAGS)
    cluster.send(shuffled[:1500], key=None)
    assert cluster.read_settled_lists() == compute_expected_lists(shuffled[:1500], [], SMALL_CONFIG)
    worker.kill()

    cluster.start(*SMALL_FLAGS)
    cluster.send(shuffled[1400:])
    cluster.send_items(catalog)
    assert cluster.read_settled_lists() == compute_expected_lists(events, catalog, SMALL_CONFIG)
    assert all(len(actual["items"]) == 10 for actual in cluster.read_lists().values())


def test_tpr_lists_follow_the_catalog(cluster):
    events, catalog = generate_events()
    worker = cluster.start("--engine", "tpr", "--diversity", 0.3)
    cluster.send(events)
    wait_until(lambda: "categories" in cluster.run("status").stdout)
    assert cluster.read_lists() == {}
    cluster.send_items(catalog)
    config = EngineConfig(engine="tpr", diversity=0.3)
    assert cluster.read_settled_lists() == compute_expected_lists(
        events, catalog, engine_config=config
    )

    catalog[0]["categories"] = [["Aisle 0", "A new shelf"], ["Sale"]]
    catalog[1]["available"] = False
    cluster.send_items(catalog[:2])
    cluster.produce(cluster.connection.get_topic("items"), [(catalog.pop(2)["item"], None)])
    assert cluster.read_settled_lists() == compute_expected_lists(
        events, catalog, engine_config=config
    )
    assert worker.get("/healthz")[0] == 200


def test_replaying_a_file_twice_publishes_nothing_new(cluster, tmp_path):
    events, _ = generate_events()
    with (tmp_path / "events.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, ["user", "item", "time", "type"])
        writer.writeheader()
        writer.writerows(events)
    cluster.start()
    cluster.run("replay", file.name)
    cluster.run("status", "--wait")
    before = {
        suffix: cluster.read_messages(suffix) for suffix in ("recommendations", "users-changelog")
    }
    cluster.run("replay", file.name)
    status = json.loads(cluster.run("status", "--wait", "--json").stdout)
    assert status["workers"][0]["counts"]["applied"] == 2 * len(events)
    assert status["lag"] == 0
    assert all(sorted(cluster.read_messages(suffix)) == sorted(before[suffix]) for suffix in before)
    assert len(cluster.read_lists()) == len({event["user"] for event in events})


def test_any_key_and_partitioner_make_one_record_and_evicted_items_stay_excluded(cluster):
    others = [{"user": f"o{n % 7}", "item": f"i{n % 100}", "time": START_TIME} for n in range(700)]
    own_events = [{"user": 42, "item": f"i{n}", "time": START_TIME + n} for n in range(90)]
    worker = cluster.start("--reservoir", 3, "--recent", 2)
    cluster.send_items({"item": f"i{n}"} for n in range(100))
    cluster.send(others + own_events[:30], key=None)
    cluster.send(own_events[30:60], partitioner="consistent")
    cluster.send(own_events[60:], partitioner="murmur2")
    cluster.wait_until_settled()
    assert sorted(cluster.read_list_items("42")) == [f"i{n}" for n in range(90, 100)]
    assert cluster.read_lists()["42"]["as_of"] == START_TIME + 89
    assert len(worker.get("/v1/users/42")[1]["reservoir"]) == 3


def test_bad_records_are_rejected_and_their_adjacent_records_kept(cluster):
    events, _ = generate_events(400)
    invalid_records = [
        b"not json",
        b"\xff\xfe",
        b"null",
        None,
        b"[]",
        b'{"user": ["u1"], "item": "i1"}',
        b'{"user": "u1", "item": "i1", "time": NaN}',
        b'{"user": "", "item": "i1"}',
        b'{"user": "u\\u0000", "item": "i1"}',
        json.dumps({"user": "u1", "item": "x" * 5000}).encode(),
        b'{"user": "u1", "item": "i1", "extra": ' + b"[" * 50_000 + b"]" * 50_000 + b"}",
        json.dumps({"user": "u1", "item": "i1", "time": time.time() + 86_400}).encode(),
    ]
    mixed = [record for n, value in enumerate(invalid_records) for record in (value, events[n])]
    cluster.start()
    cluster.send(mixed + events[len(invalid_records) :])
    cluster.produce(cluster.connection.get_topic("items"), [("i1", b'{"categories": 7}')])
    assert cluster.read_settled_lists() == compute_expected_lists(events)

    rejected = [json.loads(value) for _, value in cluster.read_messages("rejected")]
    originals = sorted(base64.b64decode(actual["original_base64"]) for actual in rejected)
    assert originals == sorted([value or b"" for value in invalid_records] + [b'{"categories": 7}'])
    assert len({(r["topic"], r["partition"], r["offset"]) for r in rejected if r["reason"]}) == 13

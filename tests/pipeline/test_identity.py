import time

from tests.pipeline.cluster import Cluster, wait_until
from tests.pipeline.offline import (
    SMALL_CONFIG,
    SMALL_FLAGS,
    START_TIME,
    compute_expected_lists,
    generate_events,
)

COMPACTED_SUFFIXES = ("users-changelog", "sampled", "recommendations", "similar-items")


def exclude_users(events, *users):
    return [event for event in events if event["user"] not in users]


def reassign_events(events, user, *others):
    return [event | {"user": user} if event["user"] in others else event for event in events]


def find_topics_containing(cluster, *names):
    """The compacted topics whose live messages still hold any of the names."""
    return [
        suffix
        for suffix in COMPACTED_SUFFIXES
        if any(n.encode() in k + v for k, v in cluster.read_table(suffix).items() for n in names)
    ]


def test_forgotten_user_leaves_no_trace_and_old_events_do_not_bring_them_back(cluster):
    events, catalog = generate_events()
    events = reassign_events(events, "someone@example.org", "u0")
    events.append({"user": "someone@example.org", "item": "only theirs", "time": START_TIME + 9000})
    # A clock that runs ahead must not save an event from a forget that comes after it.
    events.append({"user": "someone@example.org", "item": "i7", "time": time.time() + 600})
    worker = cluster.start()
    cluster.send_items(catalog)
    cluster.send(events)
    cluster.wait_until_settled()
    assert find_topics_containing(cluster, "someone@example.org", "only theirs") == list(
        COMPACTED_SUFFIXES
    )

    cluster.run("forget", "someone@example.org")
    expected = compute_expected_lists(exclude_users(events, "someone@example.org"), catalog)
    assert cluster.read_settled_lists() == expected
    assert find_topics_containing(cluster, "someone@example.org", "only theirs") == []
    assert worker.get("/v1/users/someone@example.org")[0] == 404

    worker.stop()
    cluster.start(name="empty")
    cluster.send(events)
    assert cluster.read_settled_lists() == expected


def test_events_after_a_forget_start_a_new_state_and_survive_its_redelivery(cluster):
    events, _ = generate_events()
    forget = {"user": "u1", "type": "forget", "time": START_TIME + 700}
    kept = [event for event in events if event["user"] != "u1" or event["time"] > START_TIME + 700]
    cluster.start()
    for _ in range(2):
        cluster.send([*events[:1000], forget, *events[1000:], forget], key=None)
        assert cluster.read_settled_lists() == compute_expected_lists(kept)


def test_merge_moves_a_history_and_forget_covers_the_merged_ids(cluster):
    events, _ = generate_events()
    events = reassign_events(reassign_events(events, "visit-one", "u2"), "visit-two", "u3")
    merges = [
        {"user": "u1", "type": "merge", "from": "visit-one", "time": START_TIME + 800},
        {"user": "u1", "type": "merge", "from": "visit-two", "time": START_TIME + 900},
    ]
    cluster.start(wait=False)
    cluster.start(name="b")
    cluster.send(events[:1600])
    cluster.wait_until_settled()
    for _ in range(2):
        cluster.send([*merges, *events[1600:]])
        assert cluster.read_settled_lists() == compute_expected_lists(
            reassign_events(events, "u1", "visit-one", "visit-two")
        )

    # On a shared device, a later login does not take over the first shopper's history.
    cluster.send([{"user": "u4", "type": "merge", "from": "visit-one"}])
    assert cluster.read_settled_lists() == compute_expected_lists(
        reassign_events(events, "u1", "visit-one", "visit-two")
    )

    cluster.run("forget", "u1")
    expected = compute_expected_lists(exclude_users(events, "u1", "visit-one", "visit-two"))
    assert cluster.read_settled_lists() == expected
    cluster.send([*events, *merges])
    assert cluster.read_settled_lists() == expected
    assert find_topics_containing(cluster, "visit-one", "visit-two") == []


def test_chains_of_merges_make_one_user_and_cycles_lose_nothing(cluster):
    chain = [{"user": f"s{n}", "item": f"i{n}", "time": START_TIME + n} for n in range(12)]
    merges = [{"user": f"s{n + 1}", "type": "merge", "from": f"s{n}"} for n in range(11)]
    cluster.start()
    cluster.send(merges)
    cluster.wait_until_settled()
    cluster.send(chain)
    assert cluster.read_settled_lists() == compute_expected_lists(
        [event | {"user": "s11"} for event in chain]
    )
    # The merge is newer than this forget, but the event that it moved is not.
    cluster.send([{"user": "s0", "type": "forget", "time": START_TIME}])
    assert cluster.read_settled_lists() == compute_expected_lists(
        [event | {"user": "s11"} for event in chain[1:]]
    )
    cluster.send([{"user": "s0", "type": "forget"}])

    cycle = ["r0", "r1", "r2"]
    events = [{"user": user, "item": f"i{n}", "time": START_TIME} for n, user in enumerate(cycle)]
    cluster.send(events)
    cluster.wait_until_settled()
    cluster.send([{"user": cycle[n - 1], "type": "merge", "from": cycle[n]} for n in range(3)])
    assert set(cluster.read_settled_lists()[1]) == {"i0", "i1", "i2"}


def test_idle_users_expire_only_when_asked(cluster):
    old_events, _ = generate_events(600)
    recent_events = [
        event | {"user": "new " + event["user"], "time": time.time()} for event in old_events[:200]
    ]
    worker = cluster.start()
    cluster.send(
        [
            *old_events,
            *recent_events,
            {"user": "u1", "type": "merge", "from": "a visit", "time": START_TIME},
        ]
    )
    cluster.send(
        [{"user": "never clicked", "type": "merge", "from": "no click", "time": START_TIME}]
    )
    assert cluster.read_settled_lists() == compute_expected_lists(old_events + recent_events)
    worker.stop()
    cluster.start("--expire-after-days", 30)
    wait_until(lambda: "u1" not in cluster.read_lists())
    assert cluster.read_settled_lists() == compute_expected_lists(recent_events)
    assert set(cluster.read_table("users-changelog")) == {
        event["user"].encode() for event in recent_events
    }


def test_rebuild_changes_sizes_and_partitions_and_keeps_erasures_and_merges(cluster, tmp_path):
    events, catalog = generate_events()
    commands = [
        {"user": "u0", "type": "forget"},
        {"user": "u1", "type": "merge", "from": "u2", "time": START_TIME},
    ]
    worker = cluster.start()
    cluster.send_items(catalog)
    cluster.send(events[:2000] + commands)
    cluster.wait_until_settled()
    worker.stop()
    cluster.send(events[2000:])

    name = cluster.connection.name + "-2"
    command = cluster.run("rebuild", "--to", name, "--partitions", 3, *SMALL_FLAGS).stdout.split()
    assert "used already" in cluster.run("rebuild", "--to", name, check=False).stderr
    (tmp_path / "new").mkdir()
    with Cluster(
        type(cluster.connection)(cluster.connection.broker, name), tmp_path / "new"
    ) as new:
        new.start(*command[command.index("--reservoir") :])
        expected = compute_expected_lists(
            reassign_events(exclude_users(events, "u0"), "u1", "u2"), catalog, SMALL_CONFIG
        )
        assert new.read_settled_lists() == expected
        assert new.wait_until_settled().workers[0].partitions == [0, 1, 2]
        assert new.wait_until_settled().workers[0].counts.events == len(events) - 2000
        new.send(events)
        assert new.read_settled_lists() == expected

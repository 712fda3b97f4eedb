"""Faults inside a worker, injected by a patch that runs before it starts."""

from pathlib import Path

import pytest

from tests.pipeline.cluster import make_patched_program, wait_until
from tests.pipeline.offline import START_TIME, compute_expected_lists, generate_events

pytestmark = pytest.mark.kafka


@pytest.mark.parametrize(
    ("module", "method", "suffix"),
    [
        ("input_processor", "InputProcessor.route_input", "interactions"),
        ("user_updater", "UserStateUpdater._merge_events", "routed"),
    ],
)
def test_exception_in_an_agent_commits_no_offset(cluster, module, method, suffix):
    events, _ = generate_events()
    fault = f"""
from streams.ingest.{module} import {method.split(".")[0]}
original = {method}
def fail_after_call(*args, **kwargs):
    original(*args, **kwargs)
    raise OSError("injected")
{method} = fail_after_call
"""
    cluster.send(events)
    worker = cluster.start(wait=False, program=make_patched_program(fault))
    assert worker.wait() == 1
    assert "OSError: injected" in worker.log
    assert cluster.count_committed(suffix) == 0
    assert cluster.read_messages("users-changelog") == []
    cluster.start()
    assert cluster.read_settled_lists() == compute_expected_lists(events)


def test_partly_restored_model_publishes_nothing_and_a_stuck_worker_is_unhealthy(cluster):
    events, _ = generate_events()
    worker = cluster.start()
    cluster.send(events[:2000])
    cluster.wait_until_settled()
    worker.stop()
    lists_before = sorted(cluster.read_messages("recommendations"))
    stall = """
from streams.model_sync.updater import ModelUpdater
original = ModelUpdater.apply_batch
async def stall(self, batch):
    await (asyncio.Future() if batch.partition == 3 else original(self, batch))
ModelUpdater.apply_batch = stall
"""
    worker = cluster.start("--stuck-after", 3, wait=False, program=make_patched_program(stall))
    cluster.send(events[2000:])
    wait_until(lambda: worker.get("/healthz")[0] == 200)
    wait_until(lambda: worker.get("/healthz")[0] == 503)
    assert worker.get("/readyz")[0] == 503
    assert sorted(cluster.read_messages("recommendations")) == lists_before
    worker.kill()
    cluster.start()
    assert cluster.read_settled_lists() == compute_expected_lists(events)


@pytest.mark.parametrize("event_count", [60_000, pytest.param(1_000_000, marks=pytest.mark.long)])
def test_a_bot_and_an_item_that_everyone_has(cluster, event_count):
    """The bot's item ids have the maximum length, and each item has several event types."""
    events, _ = generate_events()
    events += [
        {"user": f"u{index}", "item": "everyone's", "time": START_TIME} for index in range(5000)
    ]
    event_types = ["purchase", "cart", None, "dislike", "view"]
    bot_events = [
        {
            "user": "bot",
            "item": f"{index // 5:0256}",
            "time": START_TIME + index,
            "type": event_types[index % 5],
        }
        for index in range(event_count)
    ]
    cluster.start()
    cluster.send(bot_events[: event_count // 2] + events + bot_events[event_count // 2 :])
    assert cluster.read_settled_lists() == compute_expected_lists(events + bot_events)
    assert 1_000_000 < len(cluster.read_table("users-changelog")[b"bot"]) < 2_000_000


@pytest.mark.long
@pytest.mark.timeout(900)
def test_memory_stays_bounded_under_a_backlog_of_ten_million_events(cluster):
    template = b'{"user":"u%d","item":"i%d","time":%d}'
    backlog = (
        (None, template % (index % 1999, index % 101, START_TIME + index))
        for index in range(10_000_000)
    )
    cluster.produce(cluster.connection.get_topic("interactions"), backlog, **{"linger.ms": 50})
    worker = cluster.start(wait=False)
    assert cluster.wait_until_settled(800).workers[0].counts.applied == 10_000_000
    status = Path(f"/proc/{worker.process.pid}/status").read_text()
    peak_bytes = int(status.split("VmHWM:")[1].split()[0]) * 1024
    # The messages alone are 450 MB, and several times that once decoded.
    assert peak_bytes < 600 * 2**20


def test_crash_after_a_checkpoint_in_the_middle_of_many_forgets_loses_none(cluster):
    events, _ = generate_events()
    users = sorted({event["user"] for event in events})
    worker = cluster.start("--partitions", 1)
    cluster.send(events + [{"user": user, "type": "merge", "from": f"{user}'s"} for user in users])
    cluster.wait_until_settled()
    worker.stop()
    cluster.send(({"user": f"{user}'s", "type": "forget"} for user in users), key="type")
    crash = """
import os, types, streams.ingest.user_commands
async def sleep_and_exit(_):
    await asyncio.sleep(3)
    os._exit(9)
streams.ingest.user_commands.asyncio = types.SimpleNamespace(sleep=sleep_and_exit)
"""
    assert cluster.start(wait=False, program=make_patched_program(crash)).wait() == 9
    cluster.start()
    assert cluster.read_settled_lists() == ({}, {})

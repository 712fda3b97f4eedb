"""Buffered events, through commands, crashes and rebalances."""

import random
import time

import pytest

from tests.pipeline.cluster import make_patched_program, wait_until
from tests.pipeline.offline import START_TIME, compute_expected_lists, generate_events

pytestmark = pytest.mark.kafka


def test_offsets_of_buffered_events_are_not_committed(cluster):
    events, _ = generate_events()
    never_flush = """
from streams.state.offset_tracker import OffsetTracker
OffsetTracker.get_partitions_to_flush = lambda self: []
"""
    worker = cluster.start(program=make_patched_program(never_flush))
    cluster.send(events)
    wait_until(lambda: cluster.count_committed("interactions") == len(events))
    worker.stop()
    assert cluster.count_committed("routed") == 0
    cluster.start()
    assert cluster.read_settled_lists() == compute_expected_lists(events)


def test_a_revocation_during_a_flush_loses_nothing(cluster):
    events = [
        {"user": f"u{index}", "item": f"i{index % 97}", "time": START_TIME + index}
        for index in range(8000)
    ]
    stop_early = """
import os
from streams.worker.assignment import Assignment
original = Assignment._wait_for_checkpoint_capacity
async def wait_for_revocation(self):
    if not self._revoked.is_set() and self._deps.counts.applied:
        os.kill(os.getpid(), 15)
        await self._revoked.wait()
    return await original(self)
Assignment._wait_for_checkpoint_capacity = wait_for_revocation
"""
    cluster.send(events)
    worker = cluster.start("--partitions", 1, wait=False, program=make_patched_program(stop_early))
    assert worker.wait() == 0
    assert len(cluster.read_table("users-changelog")) == 512
    cluster.start()
    assert cluster.read_settled_lists() == compute_expected_lists(events)


def test_commands_in_a_backlog_are_applied_after_buffered_events(cluster):
    """The erased user's clock runs ahead, and both commands find their events still buffered."""
    rng, future_time = random.Random(0), time.time() + 600
    events = [
        {
            "user": f"u{rng.randrange(20_000)}",
            "item": f"i{rng.randrange(300)}",
            "time": START_TIME + index,
        }
        for index in range(90_000)
    ]
    session_event = {"user": "session", "item": "i1", "time": START_TIME + len(events)}
    early_events = [{"user": "erased", "item": "i1", "time": future_time}, session_event]
    commands = [
        {"user": "erased", "type": "forget"},
        {"user": "u1", "type": "merge", "from": "session"},
    ]
    cluster.send(early_events + events[:45_000] + commands + events[45_000:])
    cluster.start()
    assert cluster.read_settled_lists() == compute_expected_lists(
        [*events, session_event | {"user": "u1"}]
    )

"""The division of time, on a simulated clock."""

import asyncio
from collections import Counter
from itertools import repeat
from types import SimpleNamespace

import pytest

from streams.publishing import scheduler as scheduler_module
from streams.publishing.scheduler import Scheduler

JOB_SECONDS = {"dirty": 0.001, "invalid": 0.002, "requested": 0.002}


def make_source(job):
    return SimpleNamespace(
        get_next_job=lambda: job,
        count_users=lambda: 1,
        detect_changes=lambda: None,
        can_finalize=False,
    )


@pytest.mark.parametrize("iteration_seconds", [0.002, 0.008])
def test_urgent_jobs_get_half_the_time_of_a_busy_event_loop(monkeypatch, iteration_seconds):
    elapsed = Counter()
    monkeypatch.setattr(scheduler_module, "monotonic", elapsed.total)

    async def run_simulation():
        scheduler = Scheduler(
            make_source("dirty"),
            make_source("invalid"),
            make_source(None),
            make_source(None),
            SimpleNamespace(has_backlog=False),
            SimpleNamespace(is_queue_full=False),
            is_input_idle=lambda: False,
            revoked=asyncio.Event(),
        )
        scheduler._requested._jobs = repeat("requested")

        async def run_jobs(jobs):
            async for job in jobs:
                elapsed[job] += JOB_SECONDS[job]

        task = asyncio.create_task(scheduler.run(run_jobs))
        while elapsed.total() < 2:
            elapsed["other"] += iteration_seconds
            await asyncio.sleep(0)
        task.cancel()

    asyncio.run(run_simulation())
    assert elapsed["invalid"] == pytest.approx(0.5, abs=0.05)
    assert elapsed["requested"] == pytest.approx(0.5, abs=0.05)
    dirty_job_count = elapsed["dirty"] / JOB_SECONDS["dirty"]
    assert dirty_job_count == pytest.approx(elapsed["other"] / iteration_seconds, abs=2)

"""Decides which lists are ranked next, and when."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import nullcontext
from time import monotonic

from streams.publishing.full_refresh import FullRefreshSource, RefreshState
from streams.publishing.invalid_lists import InvalidListSource
from streams.publishing.job_sources import DirtyUserSource, RequestedJobSource
from streams.publishing.jobs import Job
from streams.publishing.placement_refresh import PlacementRefreshSource
from streams.runtime.scheduling import DutyCycleLimiter, wait_and_clear, yield_to_event_loop
from streams.state.commit import Committer
from streams.state.offset_tracker import OffsetTracker

_BACKLOG_DUTY_CYCLE = 0.1
"""For lists that newer events in the backlog may soon replace."""
_BACKLOG_DIRTY_USERS = 20_000
_FAIRNESS_INTERVAL = 8
"""Dirty users have the lowest priority once in this many jobs, or they could starve the rest."""
_MAX_BURST_SECONDS = 0.01
"""The longest run of urgent jobs between two iterations of the event loop."""
_MAX_CREDIT_SECONDS = 0.05
_MIN_SLEEP_SECONDS = 0.02
_MAX_SLEEP_SECONDS = 1.0
"""Users become due for expiry, and pins start and end, with no event to signal it."""


class Scheduler:
    """Invalid lists, changed placements and refresh requests are *urgent* sources.

    While they have jobs, they get as much time as everything else on the event loop together.
    """

    def __init__(
        self,
        dirty_users: DirtyUserSource,
        invalid_lists: InvalidListSource,
        placement_refresh: PlacementRefreshSource,
        full_refresh: FullRefreshSource,
        offsets: OffsetTracker,
        committer: Committer,
        is_input_idle: Callable[[], bool],
        revoked: asyncio.Event,
    ) -> None:
        self._dirty_users = dirty_users
        self._full_refresh = full_refresh
        self._requested = RequestedJobSource()
        self._placement_refresh = placement_refresh
        self._urgent_sources = deque[
            InvalidListSource | PlacementRefreshSource | RequestedJobSource
        ]((invalid_lists, placement_refresh, self._requested))
        self._offsets = offsets
        self._committer = committer
        self._is_input_idle = is_input_idle
        self._revoked = revoked
        self._limiter = DutyCycleLimiter(_BACKLOG_DUTY_CYCLE)
        self._wakeup = asyncio.Event()
        self._selection_count = 0
        self._credit_seconds = 0.0
        """The time that the urgent sources may still take before any other job."""
        self._credited_at = monotonic()
        self._is_job_running = False

    @property
    def is_settled(self) -> bool:
        """Every list has been ranked from the current model and the current user state."""
        return self._full_refresh.is_settled and not (
            self._is_job_running
            or self._dirty_users.count_users()
            or self._placement_refresh.has_work
        )

    def wake(self) -> None:
        """Call after input activity or a commit, or when a source has new jobs."""
        self._wakeup.set()

    def handle_model_change(self) -> None:
        """Wake, unless the change only concerns the periodic pass, which has its own timer."""
        is_paced = self._full_refresh.state is RefreshState.PERIODIC
        if not (is_paced and 0 < self._full_refresh.delay_seconds < _MAX_SLEEP_SECONDS):
            self.wake()

    async def run(self, submit: Callable[[AsyncIterator[Job]], Awaitable[None]]) -> None:
        """`submit` must run each job before it takes the next, and return after the last."""
        while True:
            if not self._committer.is_queue_full:
                await submit(self._generate_jobs())
            source = self._limiter if self._is_throttled() else self._full_refresh
            timeout = min(max(source.delay_seconds, _MIN_SLEEP_SECONDS), _MAX_SLEEP_SECONDS)
            await wait_and_clear(self._wakeup, timeout)

    async def refresh_all(self) -> None:
        """Return once every list has been ranked again, with no rate limit, and queued."""
        self.wake()
        await self._requested.run_jobs(self._full_refresh.generate_exact_pass())

    async def _generate_jobs(self) -> AsyncIterator[Job]:
        self._credit_seconds, self._credited_at = 0.0, monotonic()
        while self._can_run():
            had_dirty_users = self._dirty_users.count_users() > 0
            self._is_job_running, job_count = True, 0
            if job := self._select_job():
                with self._limiter.measure_work() if self._is_throttled() else nullcontext():
                    yield job
                self._placement_refresh.detect_changes()
                job_count += 1
            # Without another job, one urgent job runs whatever the credit.
            for urgent_job in self._generate_urgent_burst(min_count=0 if job else 1):
                yield urgent_job
                self._placement_refresh.detect_changes()
                job_count += 1
            self._is_job_running = False
            if had_dirty_users and not self._dirty_users.count_users():
                self._committer.request_commit()
            if not job_count:
                return
            is_live = had_dirty_users and not self._offsets.has_backlog
            has_credit = job_count > bool(job) and self._credit_seconds > 0
            await (asyncio.sleep(0) if is_live or has_credit else yield_to_event_loop())

    def _select_job(self) -> Job | None:
        """Return a job of the dirty users or of the full refresh."""
        if self._is_throttled() and self._limiter.delay_seconds > 0:
            return None
        self._selection_count += 1
        prefers_refresh = self._selection_count % _FAIRNESS_INTERVAL == 0 or (
            self._is_backlog_ending() and self._full_refresh.can_finalize
        )
        if prefers_refresh:
            return self._full_refresh.get_next_job() or self._dirty_users.get_next_job()
        return self._dirty_users.get_next_job() or self._full_refresh.get_next_job()

    def _generate_urgent_burst(self, min_count: int) -> Iterator[Job]:
        """Credit the time since the last burst, and yield jobs until it is spent."""
        started_at = monotonic()
        credit = min(self._credit_seconds + started_at - self._credited_at, _MAX_CREDIT_SECONDS)
        deadline = started_at + min(credit, _MAX_BURST_SECONDS)
        while (min_count > 0 or monotonic() < deadline) and self._can_run():
            if (job := self._get_urgent_job()) is None:
                credit = 0.0
                break
            min_count -= 1
            yield job
        self._credited_at = monotonic()
        self._credit_seconds = max(credit - (self._credited_at - started_at), -_MAX_BURST_SECONDS)

    def _get_urgent_job(self) -> Job | None:
        for _ in range(len(self._urgent_sources)):
            self._urgent_sources.rotate(-1)
            if job := self._urgent_sources[-1].get_next_job():
                return job
        return None

    def _can_run(self) -> bool:
        return not (self._revoked.is_set() or self._committer.is_queue_full)

    def _is_backlog_ending(self) -> bool:
        """The input is idle and many users are dirty. The final pass will rank them all."""
        return self._is_input_idle() and self._dirty_users.count_users() > _BACKLOG_DIRTY_USERS

    def _is_throttled(self) -> bool:
        return self._offsets.has_backlog or (
            self._is_backlog_ending() and not self._full_refresh.can_finalize
        )

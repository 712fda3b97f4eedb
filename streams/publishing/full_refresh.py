"""Passes over all users and items, which keep the lists of inactive users current."""

from collections import deque
from collections.abc import Callable, Iterator
from enum import Enum, auto
from itertools import chain
from math import inf
from time import monotonic

from models.engine import Engine
from streams.config.worker import SECONDS_PER_DAY, WorkerConfig
from streams.publishing.cursor import PartitionCursor
from streams.publishing.jobs import JOB_SIZE, Job, SampleCoverage, UserRefreshJob
from streams.state.partition import PartitionState

_MAX_EXPIRY_CHECK_SECONDS = 600.0


class RefreshState(Enum):
    INITIAL = auto()
    """The first pass. It has no rate limit, as `InvalidListSource` finds only cached lists."""
    PERIODIC = auto()
    """The model or the user state is changing. Passes repeat at `--sweep-rate`."""
    FINAL = auto()
    """Both have stopped changing. One exact pass runs, with no rate limit."""
    SETTLED = auto()
    """The final pass has completed for the model's current version."""


class FullRefreshSource:
    def __init__(
        self,
        config: WorkerConfig,
        partitions: list[PartitionState],
        partition_count: int,
        engine: Engine,
        is_model_exact: Callable[[], bool],
        on_settled: Callable[[], None],
    ) -> None:
        self._partitions = partitions
        self._partition_count = partition_count
        self._engine = engine
        self._is_model_exact = is_model_exact
        self._on_settled = on_settled
        self._job_interval = JOB_SIZE / config.sweep_rate
        expiry_seconds = (config.expire_after_days or 0) * SECONDS_PER_DAY
        self._expiry_interval = min(_MAX_EXPIRY_CHECK_SECONDS, expiry_seconds / 10) or inf
        self._coverages: dict[int, SampleCoverage] = {}
        """By partition id, as of its last complete pass."""
        self._cursors = self._create_cursors()
        self._periodic_passes: deque[Iterator[Job]] = deque()
        self._final_pass: Iterator[Job] = iter(())
        self._final_version = self._settled_version = -1
        self._next_job_at = self._last_final_job_at = 0.0
        self._has_completed_pass = False

    @property
    def state(self) -> RefreshState:
        if self._settled_version == self._engine.model_version:
            return RefreshState.SETTLED
        if self.can_finalize:
            return RefreshState.FINAL
        return RefreshState.PERIODIC if self._has_completed_pass else RefreshState.INITIAL

    @property
    def can_finalize(self) -> bool:
        """A pass iterates over the keys in RocksDB, so the final one needs every user there."""
        return self._is_model_exact() and all(p.store.is_clean for p in self._partitions)

    @property
    def is_settled(self) -> bool:
        return self._is_model_exact() and self.state is RefreshState.SETTLED

    @property
    def delay_seconds(self) -> float:
        """The time until the next job, if `state` does not change."""
        return inf if self.state is RefreshState.SETTLED else self._next_job_at - monotonic()

    def get_sampled_share(self) -> float | None:
        total = sum(coverage.interaction_count for coverage in self._coverages.values())
        return sum(c.sampled_count for c in self._coverages.values()) / total if total else None

    def generate_exact_pass(self) -> Iterator[Job]:
        """Return a whole pass that is independent of those of `get_next_job`."""
        return chain(*_start_passes(self._create_cursors(), exact=True))

    def get_next_job(self) -> Job | None:
        # Only a pass finds the users to expire, so one must run even if nothing has changed.
        if monotonic() - self._last_final_job_at > self._expiry_interval:
            self._last_final_job_at = monotonic()
            self._final_version = self._settled_version = -1
        match state := self.state:
            case RefreshState.SETTLED:
                return None
            case RefreshState.FINAL:
                return self._get_final_job()
            case RefreshState.INITIAL | RefreshState.PERIODIC:
                self._final_version = -1
                if monotonic() < self._next_job_at:
                    return None
                if state is RefreshState.PERIODIC:
                    self._next_job_at = monotonic() + self._job_interval
                return self._get_periodic_job()

    def _get_final_job(self) -> Job | None:
        if self._final_version != self._engine.model_version:
            self._final_version = self._engine.model_version
            self._final_pass = chain(*_start_passes(self._cursors, exact=True))
            self._periodic_passes.clear()
        self._last_final_job_at = monotonic()
        if (job := next(self._final_pass, None)) is None:
            self._settled_version, self._has_completed_pass = self._final_version, True
            self._on_settled()
        elif isinstance(job, UserRefreshJob):
            job.partition.dirty_users.discard_users(job.keys)
        return job

    def _get_periodic_job(self) -> Job | None:
        if not self._periodic_passes:
            self._periodic_passes.extend(_start_passes(self._cursors, exact=False))
        while self._periodic_passes:
            if job := next(jobs := self._periodic_passes.popleft(), None):
                self._periodic_passes.append(jobs)
                return job
        self._has_completed_pass = True
        return None

    def _create_cursors(self) -> list[PartitionCursor]:
        arguments = self._partition_count, self._engine.vocabulary, self._coverages
        return [PartitionCursor(partition, *arguments) for partition in self._partitions]


def _start_passes(cursors: list[PartitionCursor], exact: bool) -> list[Iterator[Job]]:
    return [jobs for c in cursors for jobs in (c.iterate_users(exact), c.iterate_items(exact))]

"""The jobs of dirty users and of requests. `get_next_job` returns None if there is no job."""

import asyncio
from collections import deque
from collections.abc import Iterator

from streams.publishing.jobs import JOB_SIZE, Job, UserRefreshJob
from streams.state.partition import PartitionState


class DirtyUserSource:
    """Users whose state has changed, round-robin over the partitions."""

    def __init__(self, partitions: list[PartitionState]) -> None:
        self._partitions = deque(partitions)

    def count_users(self) -> int:
        return sum(len(partition.dirty_users) for partition in self._partitions)

    def get_next_job(self) -> Job | None:
        for _ in range(len(self._partitions)):
            self._partitions.append(partition := self._partitions.popleft())
            if partition.dirty_users:
                return UserRefreshJob(partition, partition.dirty_users.pop_users(JOB_SIZE), True)
        return None


class RequestedJobSource:
    """The jobs of a refresh request."""

    def __init__(self) -> None:
        self._jobs: Iterator[Job] = iter(())
        self._completed = asyncio.Event()

    async def run_jobs(self, jobs: Iterator[Job]) -> None:
        """Return once the last of `jobs` has been run."""
        self._jobs, self._completed = jobs, asyncio.Event()
        await self._completed.wait()

    def get_next_job(self) -> Job | None:
        if (job := next(self._jobs, None)) is None:
            self._completed.set()
        return job

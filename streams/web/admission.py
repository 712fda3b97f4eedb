"""Keeps a burst of requests from starving the pipeline and the heartbeats on the same loop."""

import asyncio
from time import monotonic

from streams.serving.errors import ApiError

MAX_REQUESTS_PER_ITERATION = 64


class AdmissionController:
    """Admits at most `MAX_REQUESTS_PER_ITERATION` per event loop iteration, in FIFO order."""

    def __init__(self, timeout_seconds: float = 2.0) -> None:
        self._timeout_seconds = timeout_seconds
        self._semaphore = asyncio.Semaphore(MAX_REQUESTS_PER_ITERATION)

    async def admit_request(self) -> None:
        arrival_time = monotonic()
        await self._semaphore.acquire()
        if monotonic() - arrival_time > self._timeout_seconds:
            self._semaphore.release()
            raise ApiError(503, "this worker has more requests than it can serve")
        asyncio.get_running_loop().call_soon(self._semaphore.release)

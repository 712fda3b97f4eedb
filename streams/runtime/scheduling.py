"""Cooperative scheduling: short event loop jobs keep HTTP requests and heartbeats responsive."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from time import monotonic

TIME_SLICE_SECONDS = 0.001
_LOOP_ITERATIONS_PER_YIELD = 8
"""A fetch or a request takes several iterations, and would wait one time slice for each."""
_CHUNK_BYTES = 256 * 1024
_VALUE_OVERHEAD_BYTES = 512


async def yield_to_event_loop() -> None:
    for _ in range(_LOOP_ITERATIONS_PER_YIELD):
        await asyncio.sleep(0)


def estimate_cost_bytes(values: Collection[bytes | None]) -> int:
    """Return the processing cost of `values`: their size plus a fixed overhead for each."""
    return sum(map(len, filter(None, values))) + _VALUE_OVERHEAD_BYTES * len(values)


def split_into_chunks(values: Sequence[bytes | None], extra_bytes: int = 0) -> list[slice]:
    """Return slices that each cost about `_CHUNK_BYTES`; `extra_bytes` adds to the total cost."""
    count = len(values)
    step = max(1, count * _CHUNK_BYTES // (estimate_cost_bytes(values) + extra_bytes or 1))
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


async def iterate_chunks(values: Sequence[bytes | None]) -> AsyncIterator[slice]:
    """Iterate over the chunks of `values`, yielding to the event loop between them."""
    for chunk in split_into_chunks(values):
        if chunk.start:
            await yield_to_event_loop()
        yield chunk


class DutyCycleLimiter:
    """Limits a recurring job to the fraction `duty_cycle` of wall-clock time."""

    def __init__(self, duty_cycle: float) -> None:
        self._duty_cycle = duty_cycle
        self._next_run_at = 0.0

    @property
    def delay_seconds(self) -> float:
        return max(0.0, self._next_run_at - monotonic())

    @contextmanager
    def measure_work(self) -> Iterator[None]:
        started_at = monotonic()
        yield
        period_seconds = (monotonic() - started_at) / self._duty_cycle
        # Up to 0.1 s of unused time carries over, because the event loop wakes the job late.
        self._next_run_at = max(self._next_run_at, started_at - 0.1) + period_seconds

    def reset(self) -> None:
        self._next_run_at = 0.0


async def wait_and_clear(event: asyncio.Event, timeout_seconds: float) -> None:
    """Wait at most `timeout_seconds` for `event`, then clear it. A timeout is not an error."""
    if not event.is_set():
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_seconds):
                await event.wait()
    event.clear()

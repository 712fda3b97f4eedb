"""Rebuilds the stale parts of the model, within a duty cycle while input arrives."""

import asyncio
import time
from collections.abc import Callable, Iterator
from time import monotonic

import numpy as np

from models.engine import Engine
from models.kernels.arrays import Int32Array
from streams.runtime.scheduling import (
    TIME_SLICE_SECONDS,
    DutyCycleLimiter,
    wait_and_clear,
    yield_to_event_loop,
)

_REFRESH_DUTY_CYCLE = 0.15
_CATCH_UP_DUTY_CYCLE = 0.5
"""For an erasure or a refresh request."""


class ModelRefresher:
    def __init__(
        self, engine: Engine, on_change: Callable[[], None], on_purge: Callable[[Int32Array], None]
    ) -> None:
        """`on_purge` receives the items of erased samples, once the model no longer links them."""
        self._engine = engine
        self._on_change = on_change
        self._on_purge = on_purge
        self._erased_items: list[Int32Array] = []
        self._purge_requested = asyncio.Event()
        self._refresh_requested = asyncio.Event()
        self._catch_up_limiter = DutyCycleLimiter(_CATCH_UP_DUTY_CYCLE)
        self._stale_since: float | None = None
        self._last_active_at = 0.0
        self.is_restored = False
        self.is_fully_refreshed = False
        """The model equals a batch build from its samples."""

    @property
    def staleness_seconds(self) -> float:
        """The age of the oldest record that has been applied, but not refreshed."""
        return 0.0 if self._stale_since is None else max(0.0, time.time() - self._stale_since)

    def record_activity(self) -> None:
        self._last_active_at = monotonic()

    def mark_stale(self) -> None:
        self.is_fully_refreshed = False
        self.record_activity()

    def add_erased_items(self, item_indices: Int32Array) -> None:
        if len(item_indices):
            self._erased_items.append(item_indices)
            self.is_fully_refreshed = False

    def request_refresh(self, first_timestamp: float | None) -> None:
        """Call after applying a batch. `first_timestamp` is None if the batch was empty."""
        self._stale_since = self._stale_since or first_timestamp
        if self._erased_items:
            self._purge_requested.set()
        self._refresh_requested.set()
        self._on_change()

    async def catch_up(self) -> None:
        """Return once every part of the model reflects what has been applied so far."""
        await self._run_steps(self._engine.catch_up())

    async def refresh_model(self) -> None:
        """Build the model from what has been applied, and then keep it current until cancelled."""
        self._erased_items.clear()
        last_active_at = self._last_active_at
        await self.catch_up()
        if self._last_active_at == last_active_at:
            self._last_active_at = 0.0  # restoring is not input, so the idle delay does not apply
        self.is_restored = True
        self._on_change()
        await asyncio.gather(self._refresh_continuously(), self._purge_continuously())

    def _get_seconds_until_idle(self) -> float:
        """An exact refresh takes longer with more users, so a larger model delays it longer."""
        idle_delay = min(5.0, 0.25 + 5e-6 * self._engine.user_count)
        return max(0.0, idle_delay - (monotonic() - self._last_active_at))

    async def _purge_continuously(self) -> None:
        while True:
            await self._purge_requested.wait()
            self._purge_requested.clear()
            erased_items, self._erased_items = self._erased_items, []
            if erased_items:
                await self._run_steps(self._engine.purge_erased())
                self._on_purge(np.concatenate(erased_items))

    async def _run_steps(self, steps: Iterator[None]) -> None:
        """Run `steps` in time slices: unthrottled until the model is restored, and while idle."""
        limiter, is_done = self._catch_up_limiter, False
        while not is_done:
            if not (self.is_restored and self._get_seconds_until_idle()):
                limiter.reset()
            await asyncio.sleep(limiter.delay_seconds)
            with limiter.measure_work():
                deadline = monotonic() + TIME_SLICE_SECONDS
                is_done = all(monotonic() < deadline for _ in steps)
            await yield_to_event_loop()

    async def _refresh_continuously(self) -> None:
        """While idle, the refresh is exact and unthrottled."""
        limiter = DutyCycleLimiter(_REFRESH_DUTY_CYCLE)
        while True:
            is_idle = not self._get_seconds_until_idle()
            if not is_idle and limiter.delay_seconds:
                await asyncio.sleep(min(limiter.delay_seconds, 0.1))
                continue
            with limiter.measure_work():
                is_done = self._engine.refresh(TIME_SLICE_SECONDS, exact=is_idle)
            if is_idle:
                limiter.reset()
            if not is_done:
                await yield_to_event_loop()
                continue
            self._stale_since = None
            if is_idle and not self.is_fully_refreshed:
                self.is_fully_refreshed = True
                self._on_change()
            timeout = 60.0 if self.is_fully_refreshed else self._get_seconds_until_idle()
            await wait_and_clear(self._refresh_requested, timeout)

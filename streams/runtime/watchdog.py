"""Detects processing steps that exceed a timeout."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic


class Watchdog:
    def __init__(self) -> None:
        self._start_times: dict[str, float] = {}

    @contextmanager
    def track_step(self, step: str) -> Iterator[None]:
        self._start_times[step] = monotonic()
        try:
            yield
        finally:
            self._start_times.pop(step, None)

    def reset_timer(self, step: str) -> None:
        if step in self._start_times:
            self._start_times[step] = monotonic()

    def find_stuck_step(self, timeout_seconds: float) -> str | None:
        cutoff = monotonic() - timeout_seconds
        return next((step for step, start in self._start_times.items() if start < cutoff), None)

"""Background tasks, of which the first to fail stops the worker."""

import asyncio
from collections.abc import Coroutine
from typing import Any


class TaskSupervisor:
    def __init__(self) -> None:
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._tasks: set[asyncio.Task[None]] = set()

    def spawn(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._on_task_done)
        return task

    def fail(self, error: BaseException) -> None:
        if not self.failure.done():
            self.failure.set_exception(error)

    def raise_if_failed(self) -> None:
        if self.failure.done():
            self.failure.result()

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            if error := task.exception():
                self.fail(error)
        elif not task.cancelling():
            self.fail(RuntimeError(f"{task!r} raised CancelledError without being cancelled"))

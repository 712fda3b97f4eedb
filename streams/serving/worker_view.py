"""The interface that serving and the HTTP handlers need from a worker."""

from collections.abc import Coroutine, Mapping
from typing import Any, Protocol

from streams.formats.report import Report
from streams.serving.errors import ApiError
from streams.state.user_store import UserStateStore


class WorkerView(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def state(self) -> str: ...
    @property
    def problem(self) -> str | None: ...
    @property
    def stuck_step(self) -> str | None: ...
    @property
    def is_ready(self) -> bool: ...
    @property
    def is_model_restored(self) -> bool: ...
    @property
    def reports(self) -> Mapping[str, Report]: ...
    def build_report(self) -> Report: ...
    def spawn(self, job: Coroutine[Any, Any, None], /) -> object: ...
    async def wait_for_placements(self) -> None:
        """Return once this worker applies every placement that was written before the call."""

    def get_user_store(self, partition_id: int) -> UserStateStore | None:
        """Return None unless the worker owns the partition and is ready, its model included."""


def require_restored_model(worker: WorkerView) -> None:
    if not worker.is_model_restored:
        raise ApiError(503, "this worker is still restoring its model")

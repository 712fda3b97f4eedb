"""Probes for load balancers and orchestrators. They need no token, so they disclose little."""

from msgspec import Struct

from streams.monitoring.faults import FaultKind
from streams.monitoring.monitor import DeploymentMonitor
from streams.serving.errors import ApiError
from streams.serving.worker_view import WorkerView
from streams.web.parameters import NoParams
from streams.web.route import RequestContext


class Health(Struct):
    """`problems` holds the kinds of this worker's and the installation's faults.

    Their messages may name addresses, so only /v1/status has those.
    """

    state: str
    ready: bool
    problems: list[FaultKind]


class HealthHandler:
    def __init__(self, worker: WorkerView, monitor: DeploymentMonitor) -> None:
        self._worker, self._monitor = worker, monitor

    async def check_liveness(self, context: RequestContext, _: NoParams) -> Health:
        """Liveness: it fails if a step of the pipeline has taken longer than --stuck-after."""
        if step := self._worker.stuck_step:
            raise ApiError(503, f"stuck in {step}")
        return self._get_health()

    async def check_readiness(self, context: RequestContext, _: NoParams) -> Health:
        """Readiness: it fails until the worker's records and model are restored.

        It succeeds despite `problems`, as long as the worker can serve lists.
        """
        if not self._worker.is_ready:
            raise ApiError(503, f"not ready: {self._worker.state}")
        return self._get_health()

    def _get_health(self) -> Health:
        worker, faults = self._worker, self._monitor.find_faults()
        kinds: set[FaultKind] = {f.kind for f in faults if f.worker in (None, worker.id)}
        if worker.problem:  # the report that contains it may not have been consumed yet
            kinds.add("worker_problem")
        return Health(worker.state, worker.is_ready, sorted(kinds))

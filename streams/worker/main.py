"""Runs a worker and its HTTP server from startup to shutdown."""

import asyncio
import gc
import logging
import signal
from concurrent.futures import ThreadPoolExecutor

from models.errors import ForebayError
from streams.config.worker import WorkerConfig
from streams.monitoring.monitor import DeploymentMonitor
from streams.web.server import install_routes
from streams.worker.bootstrap import Deployment
from streams.worker.supervisor import TaskSupervisor
from streams.worker.worker import Worker

log = logging.getLogger(__name__)


async def run_worker(config: WorkerConfig, worker_id: str, deployment: Deployment) -> None:
    """Run until SIGTERM or SIGINT, which drain the worker, or raise the first failure."""
    loop, manifest = asyncio.get_running_loop(), deployment.manifest
    # Every partition may be waiting for its commit at the same time.
    loop.set_default_executor(ThreadPoolExecutor(manifest.partition_count + 8))
    tasks, stop_requested = TaskSupervisor(), asyncio.Event()
    worker = Worker(config, worker_id, deployment, tasks)
    status = worker.status
    monitor = DeploymentMonitor(
        config.connection,
        deployment.admin,
        manifest.partition_count,
        get_reports=lambda: status.reports,
        get_own_report=status.build_report,
    )
    tasks.spawn(monitor.measure_periodically())
    install_routes(
        worker.app.web, status, config, manifest, worker.engine, monitor, worker.start_time
    )

    def request_stop() -> None:
        if stop_requested.is_set():
            tasks.fail(ForebayError("stopped before it had drained; the rest will be read again"))
        stop_requested.set()

    for signal_number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(signal_number, request_stop)
    main_task = tasks.spawn(_run_until_stopped(worker, stop_requested))
    await asyncio.wait([main_task, tasks.failure], return_when=asyncio.FIRST_COMPLETED)
    await worker.close()
    tasks.raise_if_failed()
    await main_task


async def _run_until_stopped(worker: Worker, stop_requested: asyncio.Event) -> None:
    await worker.start()
    # Batches create many short-lived objects and no cycles, so frequent collections waste time.
    gc.freeze()
    gc.set_threshold(100_000, 50, 1000)
    await stop_requested.wait()
    log.info("Draining")
    await worker.drain()

"""Durations of operational tasks: commands, restarts, withdrawals and scaling out."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from benchmarks import workloads
from benchmarks.measurement import (
    TIMEOUT_SECONDS,
    assign_from_end,
    create_deployment,
    create_parser,
    print_table,
    read_peak_megabytes,
    read_usage,
    run_kafka,
    start_worker,
)
from benchmarks.workloads import Workload
from streams.kafka.consumer import open_consumer
from streams.monitoring.status import Status, watch_status
from tests.pipeline.cluster import Cluster, wait_until


def time_step(step: Callable[[], object], run_count: int = 1) -> str:
    durations = []
    for _ in range(run_count):
        start_time = time.monotonic()
        step()
        durations.append(time.monotonic() - start_time)
    return f"{statistics.median(durations):.2f} s"


def make_command(*argv: str, **environ: str) -> Callable[[], object]:
    program = [Path(sys.executable).with_name("forebay"), *argv]
    return lambda: subprocess.run(
        program, check=True, capture_output=True, env=os.environ | environ
    )


def measure_commands(data_directory: Path) -> None:
    ratings, movies = (
        str(data_directory / "ml-1m" / name) for name in ("ratings.dat.gz", "movies.dat")
    )
    make_command("demo", "--exit")()
    with TemporaryDirectory() as empty_cache:
        steps = {
            "`forebay --help`": (make_command("--help"), 5),
            "`forebay replay --help`": (make_command("replay", "--help"), 5),
            "`forebay worker --help`": (make_command("worker", "--help"), 5),
            "`demo --exit`, compiling": (
                make_command("demo", "--exit", NUMBA_CACHE_DIR=empty_cache),
                1,
            ),
            "`demo --exit`, compiled": (make_command("demo", "--exit"), 3),
            "`demo --exit` on MovieLens-1M": (
                make_command("demo", ratings, "--catalog", movies, "--exit"),
                1,
            ),
            "`evaluate` on MovieLens-1M": (
                make_command("evaluate", ratings, "--catalog", movies),
                3,
            ),
        }
        print_table(["Command", "Wall"], [(name, time_step(*step)) for name, step in steps.items()])


def _run_and_wait_for_output(
    cluster: Cluster, action: Callable[[], object], is_done: Callable[..., bool]
) -> None:
    """Run `action`, then consume the recommendations topic until `is_done(key, value)`."""
    topic = cluster.connection.get_topic("recommendations")
    with open_consumer(cluster.connection) as consumer:
        assign_from_end(consumer, topic)
        consumer.poll(0.2)
        action()
        while not any(
            is_done(message.key(), message.value()) for message in consumer.consume(1000, 0.01)
        ):
            pass


def measure_operations(cluster: Cluster, workload: Workload) -> Iterator[tuple[str, str]]:
    workload.produce(cluster.connection)
    worker = start_worker(cluster)
    cluster.wait_until_settled(TIMEOUT_SECONDS)
    time.sleep(3)
    before = read_usage(worker.process.pid)
    time.sleep(10)
    idle = read_usage(worker.process.pid) - before
    yield "Idle worker", f"{idle.cpu / idle.wall:.1%} of a core"
    directory_bytes = sum(
        path.stat().st_size for path in worker.data_directory.rglob("*") if path.is_file()
    )
    yield (
        "Peak memory; data directory",
        f"{read_peak_megabytes(worker.process.pid):,.0f} MB; {directory_bytes / 2**20:,.0f} MB",
    )
    yield "`status --wait`, when settled", time_step(lambda: cluster.run("status", "--wait"), 3)
    export_path = cluster.directory / "lists.jsonl"
    yield "`export` as JSON Lines", time_step(lambda: cluster.run("export", export_path))

    users_by_item: dict[str, set[bytes]] = {}
    for user_list in map(msgspec.json.decode, export_path.open("rb")):
        for entry in user_list["items"]:
            users_by_item.setdefault(entry["item"], set()).add(user_list["user"].encode())
    item = max(users_by_item, key=lambda name: len(users_by_item[name]))
    pending_users = users_by_item[item]
    list_count, start_time = len(pending_users), 0.0
    users_by_item.clear()

    def withdraw_item() -> None:
        nonlocal start_time
        start_time = time.monotonic()
        cluster.send_items([{"item": item, "available": False}])

    _run_and_wait_for_output(
        cluster, withdraw_item, lambda key, _: pending_users.discard(key) or not pending_users
    )
    yield (
        "Withdraw the most listed item",
        f"{time.monotonic() - start_time:.2f} s for {list_count:,} lists",
    )
    cluster.wait_until_settled(TIMEOUT_SECONDS)

    def erase_user() -> None:
        nonlocal start_time
        start_time = time.monotonic()
        cluster.run("forget", int(workload.users[0]))

    _run_and_wait_for_output(cluster, erase_user, lambda _, value: value is None)
    erase_seconds = time.monotonic() - start_time
    cluster.wait_until_settled(TIMEOUT_SECONDS)
    yield (
        "`forget`: tombstone; settled",
        f"{erase_seconds:.2f} s; {time.monotonic() - start_time:.1f} s",
    )

    for label in ("with", "without"):
        worker.stop()
        if label == "without":
            shutil.rmtree(worker.data_directory)
        start_time = time.monotonic()
        worker = start_worker(cluster).wait_until_ready()
        ready_seconds = time.monotonic() - start_time
        cluster.wait_until_settled(TIMEOUT_SECONDS)
        settled_seconds = time.monotonic() - start_time
        yield (
            f"Restart {label} its directory: ready; settled",
            f"{ready_seconds:.1f} s; {settled_seconds:.1f} s",
        )


def _is_settled(statuses: Iterator[Status], worker_count: int) -> bool:
    status = next(statuses)
    return status.settled and len(status.workers) == worker_count


def measure_scaling(broker: str, workload: Workload) -> None:
    rows = []
    for worker_count in (1, 2, 3):
        with create_deployment(broker) as cluster:
            pids = [
                start_worker(cluster, name=str(index)).process.pid for index in range(worker_count)
            ]
            statuses = watch_status(cluster.connection)
            wait_until(partial(_is_settled, statuses, worker_count))
            before = [read_usage(pid) for pid in pids]
            workload.produce(cluster.connection)
            reports = {
                report.url: report for report in cluster.wait_until_settled(TIMEOUT_SECONDS).workers
            }
            for worker, start in zip(cluster.workers, before, strict=True):
                report, pid = reports[worker.url], worker.process.pid
                counts = (report.counts.applied, report.counts.lists, report.model["users"])
                cost = (f"{(read_usage(pid) - start).cpu:.1f}", f"{read_peak_megabytes(pid):,.0f}")
                cells = [f"{count:,.0f}" for count in counts]
                rows.append([worker_count, len(report.partitions), *cells, *cost])
    header = ["Partitions", "Events applied", "Lists", "Users in its model", "CPU s", "Peak MB"]
    print_table([f"Workers ({workload.label})", *header], rows)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument(
        "parts", nargs="*", default=["commands", "scaling", "ml-1m", "generated-10m"]
    )
    args = parser.parse_args()
    with run_kafka(args.broker) as broker:
        for part in args.parts:
            if part == "commands":
                measure_commands(args.data)
            elif part == "scaling":
                measure_scaling(broker, workloads.generate_workload(10**6))
            else:
                workload = workloads.load_workload(part, args.data)
                with create_deployment(broker) as cluster:
                    print_table([workload.label, ""], measure_operations(cluster, workload))


if __name__ == "__main__":
    main()

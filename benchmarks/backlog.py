"""Backlog throughput, compared with Quix Streams, Quix with implicit, and stock Faust.

Each system is timed from the end of its imports until all its output is in Kafka.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from confluent_kafka.admin import NewTopic

from benchmarks import workloads
from benchmarks.measurement import (
    TIMEOUT_SECONDS,
    compute_medians,
    create_deployment,
    create_parser,
    print_table,
    read_peak_megabytes,
    read_usage,
    run_kafka,
    start_worker,
    wait_until_applied,
)
from benchmarks.workloads import Workload
from streams.kafka.admin_client import fetch_partition_counts
from streams.kafka.offsets import fetch_offsets
from streams.runtime.child_process import run_child_process
from tests.pipeline.cluster import Cluster, wait_until

Metrics = dict[str, float]
FAUST_EVENT_COUNT = 200_000


class RefitRound(NamedTuple):
    event_count: float
    start_time: float
    fit_time: float
    publish_time: float


class Peer:
    """The `stream_peers` program `name`, running until `cluster` closes."""

    def __init__(self, cluster: Cluster, name: str) -> None:
        connection = cluster.connection
        self._admin, self._name = connection.connect_admin(), connection.name
        topics = {f"{self._name}.peer-{suffix}" for suffix in ("samples", "lists")}
        for topic in topics - fetch_partition_counts(self._admin).keys():
            self._admin.create_topics([NewTopic(topic, 4, 1)])[topic].result()
        self._output_path = cluster.directory / f"{name}.out"
        command = [sys.executable, "-W", "ignore", "-m", "benchmarks.stream_peers", name]
        command += [connection.broker, connection.name, str(cluster.directory / name)]
        with self._output_path.open("w") as output:
            child_process = run_child_process(
                command, 0, stdout=output, cwd=Path(__file__).parents[1]
            )
            self.process: subprocess.Popen[bytes] = cluster.enter_context(child_process)
        self.pid = self.process.pid
        self._wait_until(lambda: bool(self._output_path.read_text()))

    def read_rounds(self) -> list[RefitRound]:
        lines = self._output_path.read_text().split("\n")[1:-1]
        return [RefitRound(*map(float, line.split())) for line in lines]

    def wait_for_rounds(self, event_count: int) -> None:
        self._wait_until(
            lambda: any(row.event_count >= event_count for row in self.read_rounds()[-1:])
        )

    def wait_for_output(self, suffix: str, message_count: int) -> None:
        def is_written() -> bool:
            topics = list(fetch_partition_counts(self._admin).keys() & {self._name + suffix})
            end_offsets = fetch_offsets(self._admin, topics).values()
            return sum(sum(offsets.values()) for offsets in end_offsets) >= message_count

        self._wait_until(is_written)

    def terminate(self) -> None:
        """SIGTERM makes Quix commit its state. Leave it a zombie, so its CPU time can be read."""
        self.process.terminate()
        self._wait_until(lambda: "State:\tZ" in Path(f"/proc/{self.pid}/status").read_text(), False)

    def _wait_until(self, condition: Callable[[], bool], is_expected_to_run: bool = True) -> None:
        wait_until(
            lambda: condition() or (is_expected_to_run and self._assert_running()), TIMEOUT_SECONDS
        )

    def _assert_running(self) -> None:
        assert self.process.poll() is None, "the peer process exited"


def measure_forebay(cluster: Cluster, workload: Workload) -> Metrics:
    pid = start_worker(cluster).process.pid
    start = read_usage(pid)
    wait_until_applied(cluster)
    applied = read_usage(pid) - start
    [report] = cluster.wait_until_settled(TIMEOUT_SECONDS).workers
    total = read_usage(pid) - start
    assert report.counts.applied == len(workload)
    details = {"applied": applied.cpu, "lists": report.counts.lists, "loading": start.cpu}
    return total._asdict() | details | {"memory": read_peak_megabytes(pid)}


def measure_quix(cluster: Cluster, workload: Workload, with_implicit: bool = False) -> Metrics:
    refit = Peer(cluster, "refit") if with_implicit else None
    sampler = Peer(cluster, "quix")
    pids = [sampler.pid, *([refit.pid] if refit else [])]
    start = read_usage(*pids)
    sampler.wait_for_output(".peer-samples", len(workload))
    metrics = {"memory": read_peak_megabytes(sampler.pid)}
    sampler.terminate()
    if refit:
        refit.wait_for_rounds(len(workload))
        metrics["memory"] += read_peak_megabytes(refit.pid)
        metrics["refit"] = max(
            refit_round.publish_time - refit_round.start_time for refit_round in refit.read_rounds()
        )
    return (read_usage(*pids) - start)._asdict() | metrics


def measure_quix_with_implicit(cluster: Cluster, workload: Workload) -> Metrics:
    return measure_quix(cluster, workload, with_implicit=True)


def measure_stock_faust(cluster: Cluster, workload: Workload) -> Metrics:
    peer = Peer(cluster, "stock_faust")
    start = read_usage(peer.pid)
    peer.wait_for_output(".faust-records-changelog", len(workload))
    return (read_usage(peer.pid) - start)._asdict() | {"memory": read_peak_megabytes(peer.pid)}


def measure_consume_only(cluster: Cluster, workload: Workload) -> Metrics:
    peer = Peer(cluster, "consume_only")
    start = read_usage(peer.pid)
    peer.wait_for_rounds(len(workload))
    return (read_usage(peer.pid) - start)._asdict() | {"memory": read_peak_megabytes(peer.pid)}


def select_systems(
    name: str, workload: Workload, skip_peers: bool
) -> dict[str, tuple[Callable[[Cluster, Workload], Metrics], Workload]]:
    systems = {"Forebay, whole job": (measure_forebay, workload)}
    if not skip_peers:
        systems["Quix Streams, reservoirs only"] = (measure_quix, workload)
        systems["Quix Streams and implicit"] = (measure_quix_with_implicit, workload)
    if name in ("ml-1m", "generated-1m") and not skip_peers:
        systems["Forebay with no catalogue"] = (measure_forebay, replace(workload, catalog={}))
    if name == "ml-1m" and not skip_peers:
        faust_workload = workload.slice_events(0, FAUST_EVENT_COUNT)
        systems["Stock Faust, reservoirs only"] = (measure_stock_faust, faust_workload)
        systems["Consume and decode only"] = (measure_consume_only, workload)
    return systems


def _format_row(label: str, event_count: int, metrics: Metrics, forebay_rate: float) -> list[str]:
    rate = event_count / metrics["cpu"]
    notes = ""
    if "applied" in metrics:
        notes = (
            f"{event_count / metrics['applied'] / 1000:,.0f}k before the final sweep; "
            f"{metrics['lists']:,.0f} lists"
        )
    elif "refit" in metrics:
        notes = f"longest refit {metrics['refit']:.1f} s"
    cells = f"{rate / 1000:,.0f}k", f"{forebay_rate / rate:.2f}", f"{metrics['cpu']:.1f}"
    return [label, *cells, f"{metrics['wall']:.1f}", f"{metrics['memory']:,.0f}", notes]


def create_comparison_parser(description: str | None) -> argparse.ArgumentParser:
    parser = create_parser(description)
    default_workloads = ["ml-1m", "interleaved", "books", "generated-1m", "generated-10m"]
    parser.add_argument("workloads", nargs="*", default=default_workloads)
    parser.add_argument("--runs", type=int, default=3, help="of each workload up to 2M events")
    parser.add_argument("--alone", action="store_true", help="without the peers")
    return parser


def get_run_count(workload: Workload, requested_count: int) -> int:
    return requested_count if len(workload) <= 2e6 else 1


def main() -> None:
    args = create_comparison_parser(__doc__).parse_args()
    header = ["Events per CPU-second", "Forebay's multiple", "CPU s", "Wall s", "Peak MB", ""]
    with run_kafka(args.broker) as broker:
        for name in args.workloads:
            workload = workloads.load_workload(name, args.data)
            systems = select_systems(name, workload, args.alone)
            runs: dict[str, list[Metrics]] = {label: [] for label in systems}
            for _ in range(get_run_count(workload, args.runs)):
                for label, (measure_system, system_workload) in systems.items():
                    with create_deployment(broker) as cluster:
                        system_workload.produce(cluster.connection)
                        runs[label].append(measure_system(cluster, system_workload))
            metrics = {label: compute_medians(results) for label, results in runs.items()}
            forebay_rate = len(workload) / metrics["Forebay, whole job"]["cpu"]
            rows = [
                _format_row(label, len(systems[label][1]), metrics[label], forebay_rate)
                for label in systems
            ]
            print_table([workload.label, *header], rows)


if __name__ == "__main__":
    main()

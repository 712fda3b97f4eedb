"""Brokers, deployments and resource usage measurement for the pipeline benchmarks."""

import argparse
import statistics
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import psutil
from confluent_kafka import OFFSET_END, Consumer, TopicPartition

from streams.kafka.admin_client import fetch_partition_counts
from streams.kafka.connection import Connection
from streams.kafka.consumer import open_consumer
from streams.kafka.offsets import fetch_committed_offsets, fetch_offsets
from streams.kafka.topics import DEFAULT_PARTITION_COUNT
from tests.brokers.apache import OPTIMIZING_JVM_OPTIONS, ApacheKafka
from tests.pipeline.cluster import Cluster, WorkerProcess, wait_until

TIMEOUT_SECONDS = 1800


class Usage(NamedTuple):
    cpu: float
    wall: float

    def __sub__(self, other: Usage) -> Usage:
        return Usage(self.cpu - other.cpu, self.wall - other.wall)


def read_usage(*pids: int) -> Usage:
    """Return the cumulative CPU seconds of `pids` and their descendants, and the current time."""
    parents = [psutil.Process(pid) for pid in pids]
    processes = [*parents, *(child for parent in parents for child in parent.children(True))]
    return Usage(sum(sum(process.cpu_times()[:4]) for process in processes), time.monotonic())


def read_peak_megabytes(*pids: int) -> float:
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return sum(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) / 1024


def create_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data", type=Path, required=True, help="directory that contains the datasets"
    )
    parser.add_argument("--broker", help="HOST:PORT of Apache Kafka; else one is started")
    return parser


@contextmanager
def run_kafka(address: str | None) -> Iterator[str]:
    with ExitStack() as stack:
        if address is None:
            directory = stack.enter_context(TemporaryDirectory())
            kafka = ApacheKafka(directory, jvm_options=OPTIMIZING_JVM_OPTIONS)
            address = stack.enter_context(kafka).address
        yield address


@contextmanager
def create_deployment(broker: str) -> Iterator[Cluster]:
    """Yield a deployment with a unique name, and delete its topics on exit."""
    connection = Connection(broker, f"bench-{uuid.uuid4().hex[:8]}")
    with TemporaryDirectory() as directory, Cluster(connection, Path(directory)) as cluster:
        yield cluster
    admin = connection.connect_admin()
    topics = [topic for topic in fetch_partition_counts(admin) if connection.name in topic]
    for future in admin.delete_topics(topics).values():
        future.result()


def start_worker(cluster: Cluster, *flags: object, name: str = "a") -> WorkerProcess:
    """Start a worker with default settings; return after its imports, before it consumes."""
    worker = cluster.start("--session-timeout", 20, *flags, name=name, wait=False)
    while " is at " not in worker.log:
        worker.assert_running()
        time.sleep(0.002)
    return worker


def wait_until_applied(cluster: Cluster) -> None:
    """Wait until all input offsets are committed; the final full refresh may be pending."""
    connection, admin = cluster.connection, cluster.connection.connect_admin()

    def is_applied() -> bool:
        for worker in cluster.workers:
            worker.assert_running()
        committed_offsets = fetch_committed_offsets(consumer, fetch_offsets(admin, topics))
        return committed_offsets == fetch_offsets(admin, topics)

    topics = [connection.get_topic("interactions"), connection.get_topic("routed")]
    with open_consumer(connection) as consumer:
        wait_until(is_applied, TIMEOUT_SECONDS)


def assign_from_end(consumer: Consumer, topic: str) -> None:
    partition_ids = range(DEFAULT_PARTITION_COUNT)
    consumer.assign([TopicPartition(topic, partition, OFFSET_END) for partition in partition_ids])


def compute_medians(runs: Sequence[dict[str, float]]) -> dict[str, float]:
    return {key: statistics.median(run[key] for run in runs) for key in runs[0]}


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)

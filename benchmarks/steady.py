"""Latency and cost at a steady rate, compared with a two-hop relay, Quix Streams and implicit.

The first half of a workload is applied beforehand. Events of the second half are then sent at a
fixed rate, stamped with the time. An event's latency ends when a plain consumer first receives
a list that reflects it; for a peer, when it receives that event's output, and with implicit,
when the first refit that covers it has published. Model lag ends when the model reflects the event.
"""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np
from confluent_kafka import Producer
from numpy.typing import ArrayLike, NDArray

from benchmarks import workloads
from benchmarks.backlog import Metrics, Peer, create_comparison_parser, get_run_count
from benchmarks.measurement import (
    TIMEOUT_SECONDS,
    assign_from_end,
    compute_medians,
    create_deployment,
    print_table,
    read_peak_megabytes,
    read_usage,
    run_kafka,
    start_worker,
)
from benchmarks.workloads import Workload
from streams.kafka.connection import Connection
from streams.kafka.consumer import open_consumer
from streams.kafka.topics import ensure_input_topics
from tests.pipeline.cluster import Cluster, WorkerProcess

WARMUP_SECONDS = 3
SEND_INTERVAL_SECONDS = 0.002
PROBE_INTERVAL_SECONDS = 0.37
Times = NDArray[np.float64]


class Output(msgspec.Struct):
    user: str
    as_of: float = 0.0
    time: float = 0.0


class RunningSystem(NamedTuple):
    pids: list[int]
    output_suffix: str
    observe: Callable[[Times], Metrics] = lambda _: {}
    """Runs concurrently with the load, given the due times. Its metrics override the others."""


def send_events(
    connection: Connection, users: list[int], items: list[int], rate: int, start: float
) -> None:
    """Stamp each event with its due time, `start + index / rate`, so send delays are counted."""
    producer = Producer(connection.get_confluent_config() | {"enable.idempotence": True})
    topic, sent_count = connection.get_topic("interactions"), 0
    while sent_count < len(users):
        due_count = min(len(users), int((time.time() - start) * rate))
        for index in range(sent_count, due_count):
            fields = users[index], items[index], start + index / rate
            value = b'{"user":"%d","item":"%d","time":%.6f}' % fields
            producer.produce(topic, value, b"%d" % users[index])
        sent_count = max(sent_count, due_count)
        producer.poll(0)
        time.sleep(SEND_INTERVAL_SECONDS)
    producer.flush()


def measure_system(
    cluster: Cluster, system: RunningSystem, live_workload: Workload, rate: int
) -> Metrics:
    pids, output_suffix, observe = system
    connection, users = cluster.connection, live_workload.users.tolist()
    received: list[tuple[float, list[bytes]]] = []
    with open_consumer(connection) as consumer, ThreadPoolExecutor(1) as pool:
        topic = connection.get_topic(output_suffix)
        assign_from_end(consumer, topic)
        start = time.time() + 2
        sender_args = (connection, users, live_workload.items.tolist(), rate, start)
        sender = multiprocessing.get_context("spawn").Process(target=send_events, args=sender_args)
        sender.start()
        observation = pool.submit(observe, start + np.arange(len(live_workload)) / rate)
        end, before, after = start + len(live_workload) / rate, None, None
        while (now := time.time()) < end + 3:
            before = before or (read_usage(*pids) if now > start + WARMUP_SECONDS else None)
            after = after or (read_usage(*pids) if now > end else None)
            if first_message := consumer.poll(0.05):
                messages = first_message, *consumer.consume(5000, 0)
                values = [message.value() for message in messages]
                received.append((time.time(), values))
        sender.join()
    assert before and after

    outputs: dict[int, list[tuple[float, float]]] = {}
    for received_time, values in reversed(received):
        for output in map(msgspec.json.Decoder(Output).decode, reversed(values)):
            event_time = output.as_of or output.time
            outputs.setdefault(int(output.user), []).append((event_time, received_time))
    latencies = []
    for index, user in enumerate(users):
        due_time, pending_outputs = start + index / rate, outputs.get(user, [])
        while pending_outputs and pending_outputs[-1][0] < due_time - 1e-5:
            pending_outputs.pop()
        latencies.append(pending_outputs[-1][1] - due_time if pending_outputs else float("inf"))
    usage = after - before
    usage_metrics = {"core": usage.cpu / usage.wall, "memory": read_peak_megabytes(*pids)}
    percentiles = _compute_percentiles(latencies[WARMUP_SECONDS * rate :])
    return percentiles | usage_metrics | observation.result()


def _compute_percentiles(latencies: ArrayLike) -> Metrics:
    p50, p99 = np.quantile(latencies, [0.5, 0.99], method="higher") * 1000
    return {"p50": p50, "p99": p99}


def _measure_model_lag(connection: Connection, worker: WorkerProcess, due_times: Times) -> Metrics:
    """Periodically send a new user with two new items, and time until the items are similar."""
    producer = Producer(connection.get_confluent_config())
    topic = connection.get_topic("interactions")
    times = np.arange(due_times[0] + WARMUP_SECONDS, due_times[-1], PROBE_INTERVAL_SECONDS).tolist()
    sent_count, lags = 0, []
    while (next_probe := len(lags)) < len(times):
        assert time.time() < due_times[-1] + 60, "a probe was not in the model after 60 s"
        if sent_count < len(times) and time.time() > times[sent_count]:
            for item in (f"a{sent_count}", f"b{sent_count}"):
                producer.produce(
                    topic, msgspec.json.encode({"user": -1 - sent_count, "item": item})
                )
            sent_count += 1
        path = f"/v1/items/a{next_probe}/similar"
        similar = worker.get(path)[1]["items"] if next_probe < sent_count else []
        if any(item["item"] == f"b{next_probe}" and item["source"] == "ibcf" for item in similar):
            lags.append(time.time() - times[next_probe])
        else:
            time.sleep(0.04)
    return {"model": float(np.median(lags)) * 1000}


def start_forebay(cluster: Cluster, history: Workload) -> RunningSystem:
    history.produce(cluster.connection)
    worker = start_worker(cluster)
    cluster.wait_until_settled(TIMEOUT_SECONDS)
    observe = partial(_measure_model_lag, cluster.connection, worker)
    return RunningSystem([worker.process.pid], "recommendations", observe)


def start_relay(cluster: Cluster, history: Workload) -> RunningSystem:
    ensure_input_topics(cluster.connection)
    return RunningSystem([Peer(cluster, "relay").pid], "peer-lists")


def start_quix(cluster: Cluster, history: Workload) -> RunningSystem:
    history.produce(cluster.connection)
    peer = Peer(cluster, "quix")
    peer.wait_for_output(".peer-samples", len(history))
    return RunningSystem([peer.pid], "peer-samples")


def start_quix_with_implicit(cluster: Cluster, history: Workload) -> RunningSystem:
    sampler, refit = start_quix(cluster, history), Peer(cluster, "refit")
    refit.wait_for_rounds(len(history))

    def observe(due_times: Times) -> Metrics:
        measured_indices = np.flatnonzero(due_times >= due_times[0] + WARMUP_SECONDS)
        event_counts, due_times = len(history) + measured_indices + 1, due_times[measured_indices]
        time.sleep(due_times[-1] - time.time())
        refit.wait_for_rounds(event_counts[-1])
        round_event_counts, _, fit_times, publish_times = np.array(refit.read_rounds()).T
        round_indices = round_event_counts.searchsorted(event_counts)
        model = {"model": float(np.median(fit_times[round_indices] - due_times)) * 1000}
        return _compute_percentiles(publish_times[round_indices] - due_times) | model

    return RunningSystem([*sampler.pids, refit.pid], sampler.output_suffix, observe)


SYSTEMS: dict[str, Callable[[Cluster, Workload], RunningSystem]] = {
    "Forebay, whole job": start_forebay,
    "Bare two-hop relay": start_relay,
    "Quix Streams, reservoirs only": start_quix,
    "Quix Streams and implicit": start_quix_with_implicit,
}


def main() -> None:
    parser = create_comparison_parser(__doc__)
    parser.add_argument("--rate", type=int, default=10_000)
    parser.add_argument("--seconds", type=int, default=10)
    args = parser.parse_args()
    with run_kafka(args.broker) as broker:
        for name in args.workloads:
            workload = workloads.load_workload(name, args.data)
            half = len(workload) // 2
            live_workload = workload.slice_events(
                half, half + args.rate * (args.seconds + WARMUP_SECONDS)
            )
            labels = list(SYSTEMS)[: 1 if args.alone else None]
            runs: dict[str, list[Metrics]] = {label: [] for label in labels}
            for _ in range(get_run_count(workload, args.runs)):
                for label in labels:
                    with create_deployment(broker) as cluster:
                        system = SYSTEMS[label](cluster, workload.slice_events(0, half))
                        runs[label].append(
                            measure_system(cluster, system, live_workload, args.rate)
                        )
            title = f"{workload.label}, at {args.rate:,} a second"
            header = [title, "p50 ms", "p99 ms", "Model lag ms", "Peak MB", "Core", "Each p99"]
            print_table(
                header, [[label, *_format_cells(results)] for label, results in runs.items()]
            )


def _format_cells(runs: list[Metrics]) -> list[str]:
    medians = compute_medians(runs)
    keys = "p50", "p99", "model", "memory"
    cells = [f"{medians[key]:,.0f}" if key in medians else "" for key in keys]
    return [*cells, f"{medians['core']:.0%}", "; ".join(f"{run['p99']:,.0f}" for run in runs)]


if __name__ == "__main__":
    main()

"""One worker's HTTP latency under an open-loop load during ingestion, and per route when idle.

python -m benchmarks.http_api [--broker HOST:PORT]
"""

import argparse
import asyncio
import json
import multiprocessing
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from multiprocessing.synchronize import Event
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from confluent_kafka import Producer
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.http_client import run_load
from streams.admin.embedded_broker import run_embedded_broker
from streams.kafka.connection import Connection
from tests.pipeline.cluster import Cluster

REQUEST_RATE, EVENT_RATE = 1000, 5000
EVENTS_PER_USER, USERS_PER_ITEM, CATEGORY_COUNT = 10, 5, 200
TOKEN = uuid.uuid4().hex
ROUTES = (
    "/healthz",
    "/v1/users/u{n}/recommendations",
    "/v1/users/u{n}/recommendations?n=100",
    "/v1/users/u{n}/recommendations?category=Aisle%201%20%3E%20Shelf%2011",
    "/v1/users/u{n}/recommendations?diversity=0.5",
    "/v1/users/u{n}/recommendations?engine=cosine",
    "/v1/users/u{n}/recommendations?engine=tpr",
    "/v1/items/i{n}/similar",
    "/v1/recommendations?item=i1&item=i{n}",
    "/v1/users/u{n}",
    "/v1/users/u{n}/neighbours",
    "/v1/users/u{n}/profile",
    "/v1/users",
    "/v1/items?q=item",
    "/v1/status",
    "/metrics",
    "/",
    "/v1/events",
)


def generate_clicks(event_count: int, user_count: int, seed: int) -> Iterator[tuple[str, str]]:
    """Yield (key, value) pairs with long-tailed users and items, 70% in the user's category."""
    rng = np.random.default_rng(seed)
    users = (user_count * rng.random(event_count) ** 2).astype(int)
    is_preferred = rng.random(event_count) < 0.7
    random_categories = rng.integers(CATEGORY_COUNT, size=event_count)
    categories = np.where(is_preferred, users, random_categories) % CATEGORY_COUNT
    category_size = user_count // USERS_PER_ITEM // CATEGORY_COUNT
    items = categories + CATEGORY_COUNT * (category_size * rng.random(event_count) ** 3).astype(int)
    for user, item in zip(users.tolist(), items.tolist(), strict=True):
        yield f"u{user}", f'{{"user": "u{user}", "item": "i{item}"}}'


def produce_events(connection: Connection, user_count: int, started: Event, stop: Event) -> None:
    producer = Producer(connection.get_confluent_config())
    topic = connection.get_topic("interactions")
    events = list(generate_clicks(EVENT_RATE * 120, user_count, seed=1))
    started.set()
    start, sent_count = time.perf_counter(), 0
    while not stop.wait(0.005):
        due_count = int((time.perf_counter() - start) * EVENT_RATE)
        for key, value in events[sent_count:due_count]:
            producer.produce(topic, value, key)
        producer.poll(0)
        sent_count = due_count
    producer.flush()


@contextmanager
def run_ingest_load(connection: Connection, user_count: int) -> Iterator[None]:
    spawn = multiprocessing.get_context("spawn")
    started, stop = spawn.Event(), spawn.Event()
    process = spawn.Process(
        target=produce_events, args=(connection, user_count, started, stop), daemon=True
    )
    process.start()
    try:
        started.wait(30)
        time.sleep(2)
        yield
    finally:
        stop.set()
        process.join()


def send_request(port: int, path: str, body: str | None = None) -> tuple[bytes, float]:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.connect()
        start = time.perf_counter()
        connection.request(
            "POST" if body else "GET", path, body, {"Authorization": f"Bearer {TOKEN}"}
        )
        response = connection.getresponse()
        content, seconds = response.read(), time.perf_counter() - start
    if response.status >= 300:
        raise SystemExit(f"{path} gave {response.status}: {content.decode()}")
    return content, seconds


def fetch_applied_count(port: int) -> float:
    families = text_string_to_metric_families(send_request(port, "/metrics")[0].decode())
    family = next(family for family in families if family.name == "forebay_events_applied")
    return family.samples[0].value


def measure_under_load(port: int, worker: psutil.Process, user_count: int, seconds: float) -> None:
    request_count = int(seconds * REQUEST_RATE)
    users = (user_count * np.random.default_rng(2).random(request_count) ** 2).astype(int)
    for label, path in (("Empty route", "/healthz"), ("A user's list", ROUTES[1])):
        paths = [path.format(n=user) for user in users]
        event_count = fetch_applied_count(port)
        cpu_seconds = sum(worker.cpu_times()[:2])
        start = time.perf_counter()
        responses, load_seconds = asyncio.run(run_load(port, TOKEN, paths, REQUEST_RATE))
        elapsed_seconds = time.perf_counter() - start
        cpu_seconds = sum(worker.cpu_times()[:2]) - cpu_seconds
        event_count = fetch_applied_count(port) - event_count
        latencies = 1000 * np.percentile(
            [response.latency_seconds for response in responses], [50, 90, 99, 100]
        )
        failed_count = sum(response.status != 200 for response in responses)
        cells = [
            f"{event_count / elapsed_seconds:,.0f}",
            f"{len(responses) / load_seconds:,.0f}",
            str(failed_count),
        ]
        cells += [*(f"{value:.1f}" for value in latencies), f"{cpu_seconds / elapsed_seconds:.0%}"]
        print(f"| {label} | {' | '.join(cells)} |", flush=True)


def measure_routes(port: int) -> None:
    print("\n| Route, on an idle worker | Median ms | Slowest of 30, ms |\n|---|--:|--:|")
    for route in ROUTES:
        body = json.dumps({"user": "u1", "item": "i1"}) if route == "/v1/events" else None
        times = [1000 * send_request(port, route.format(n=index), body)[1] for index in range(30)]
        name = f"{'POST' if body else 'GET'} {route.format(n='N')}"
        print(f"| `{name}` | {np.median(times):.2f} | {max(times):.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--broker", help="HOST:PORT of Apache Kafka; else the embedded broker")
    parser.add_argument("--users", type=int, default=50_000)
    parser.add_argument("--seconds", type=float, default=12, help="of each load while ingesting")
    args = parser.parse_args()
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory()))
        address = (
            args.broker or stack.enter_context(run_embedded_broker(directory / "broker")).address
        )
        connection = Connection(address, f"bench-{uuid.uuid4().hex[:8]}")
        cluster = stack.enter_context(Cluster(connection, directory))
        item_count, event_count = args.users // USERS_PER_ITEM, args.users * EVENTS_PER_USER
        paths = (
            [f"Aisle {index % 10}", f"Shelf {index % CATEGORY_COUNT}"]
            for index in range(item_count)
        )
        cluster.send_items(
            {"item": f"i{index}", "title": f"Item {index}", "categories": [path]}
            for index, path in enumerate(paths)
        )
        cluster.produce(
            connection.get_topic("interactions"), generate_clicks(event_count, args.users, 0)
        )
        worker = cluster.start(env={"FOREBAY_ADMIN_TOKEN": TOKEN})
        cluster.wait_until_settled()
        port, process = int(worker.url.rpartition(":")[2]), psutil.Process(worker.process.pid)
        sizes = f"{args.users:,} users, {item_count:,} items, {event_count:,} events"
        print(f"Generated: {sizes} to begin.\n")
        print(
            "| Request | Events/s | Requests/s | Failed | p50 ms | p90 | p99 | Max | Worker CPU |"
        )
        print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
        measure_under_load(port, process, args.users, args.seconds / 3)
        with run_ingest_load(connection, args.users):
            measure_under_load(port, process, args.users, args.seconds)
        cluster.wait_until_settled()
        measure_routes(port)


if __name__ == "__main__":
    main()

"""Filters, boosts, catalog changes and title search on a large generated catalog.

python -m benchmarks.rules [--broker HOST:PORT] [--items N]
"""

import argparse
import asyncio
import json
import multiprocessing
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.synchronize import Event
from typing import Any
from urllib.parse import urlencode

import numpy as np
import psutil
from confluent_kafka import Producer

from benchmarks.http_api import TOKEN, generate_clicks, send_request
from benchmarks.http_client import run_load
from benchmarks.measurement import create_deployment, print_table, read_peak_megabytes, run_kafka
from streams.kafka.connection import Connection

USER_COUNT, REQUEST_RATE, CHANGE_RATE = 50_000, 200, 1000
BOOST = "CASE WHEN brand = 'brand 7' THEN 1.5 ELSE 1 END"
REQUESTS = {
    "No rules": {},
    "50% pass": {"filter": "price < 500 AND stock >= 0 AND NOT adult", "boost": BOOST},
    "0.01% pass": {"filter": "price < 100 AND brand = 'brand 7' AND NOT adult", "boost": BOOST},
}
SEARCHES = ("item", "word17", "word17 word4242", "no such title")


def generate_entries(item_count: int) -> Iterator[dict[str, Any]]:
    rng = random.Random(0)
    for index in range(item_count):
        attributes = {
            "price": round(rng.uniform(0, 1000), 2),
            "stock": rng.randrange(100),
            "margin": round(rng.random(), 2),
            "rating": rng.randrange(1, 6),
            "weight": rng.randrange(5000),
            "adult": False,
            "brand": f"brand {rng.randrange(1000)}",
            "color": f"color {rng.randrange(20)}",
            "size": rng.choice("SML"),
            "stores": [f"s{store}" for store in rng.sample(range(50), 3)],
        }
        yield {
            "item": f"i{index}",
            "title": f"Item word{rng.randrange(100)} word{rng.randrange(10_000)}",
            "categories": [[f"Aisle {index % 10}", f"Shelf {index % 200}"]],
            "attributes": attributes,
        }


def produce_changes(connection: Connection, item_count: int, started: Event, stop: Event) -> None:
    """Alternate between a new price and a new availability, each for a random item."""
    producer, rng = Producer(connection.get_confluent_config()), random.Random(1)
    started.set()
    start, sent_count = time.perf_counter(), 0
    while not stop.wait(0.005):
        while sent_count < (time.perf_counter() - start) * CHANGE_RATE:
            price = {"attributes": {"price": round(rng.uniform(0, 1000), 2)}}
            patch = price if sent_count % 2 else {"available": rng.random() < 0.5}
            item_id = f"i{rng.randrange(item_count)}"
            producer.produce(connection.get_topic("item-updates"), json.dumps(patch), item_id)
            sent_count += 1
        producer.poll(0)
    producer.flush()


@contextmanager
def run_catalog_changes(connection: Connection, item_count: int) -> Iterator[None]:
    spawn = multiprocessing.get_context("spawn")
    started, stop = spawn.Event(), spawn.Event()
    process = spawn.Process(target=produce_changes, args=(connection, item_count, started, stop))
    process.start()
    try:
        started.wait(30)
        time.sleep(3)
        yield
    finally:
        stop.set()
        process.join()


def measure_requests(port: int, label: str, seconds: float) -> Iterator[list[str]]:
    users = np.random.default_rng(2).integers(USER_COUNT // 2, size=int(seconds * REQUEST_RATE))
    for name, parameters in REQUESTS.items():
        paths = [f"/v1/users/u{user}/recommendations?{urlencode(parameters)}" for user in users]
        if len(json.loads(send_request(port, paths[0])[0])["items"]) != 10:
            raise SystemExit(f"{paths[0]} gave a short list")
        responses, _ = asyncio.run(run_load(port, TOKEN, paths, REQUEST_RATE))
        latencies = np.percentile([response.latency_seconds for response in responses], [50, 99])
        failed_count = sum(response.status != 200 for response in responses)
        yield [name, label, *(f"{1000 * value:.1f}" for value in latencies), str(failed_count)]


def measure_cpu_share(worker: psutil.Process, seconds: float) -> float:
    cpu_seconds = sum(worker.cpu_times()[:2])
    time.sleep(seconds)
    return float(sum(worker.cpu_times()[:2]) - cpu_seconds) / seconds


def measure_change_delay(connection: Connection, port: int) -> float:
    """Return the seconds from a price change until a filtered HTTP list reflects it."""
    path = "/v1/users/u1/recommendations?" + urlencode(REQUESTS["50% pass"])

    def fetch_item_ids() -> list[str]:
        return [entry["item"] for entry in json.loads(send_request(port, path)[0])["items"]]

    item_id, producer = fetch_item_ids()[0], Producer(connection.get_confluent_config())
    start = time.perf_counter()
    patch = json.dumps({"attributes": {"price": 999}})
    producer.produce(connection.get_topic("item-updates"), patch, item_id)
    producer.flush()
    while item_id in fetch_item_ids():
        time.sleep(0.01)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--broker", help="HOST:PORT of a running Apache Kafka")
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=float, default=8, help="of each measurement")
    args = parser.parse_args()
    with run_kafka(args.broker) as broker, create_deployment(broker) as cluster:
        connection = cluster.connection
        cluster.send_items(generate_entries(args.items))
        events = generate_clicks(10 * USER_COUNT, USER_COUNT, 0)
        cluster.produce(connection.get_topic("interactions"), events)
        start = time.perf_counter()
        worker = cluster.start(env={"FOREBAY_ADMIN_TOKEN": TOKEN}, wait=False)
        cluster.wait_until_settled(900)
        print(f"{args.items:,} items settled in {time.perf_counter() - start:.0f} s.\n", flush=True)
        port, process = int(worker.url.rpartition(":")[2]), psutil.Process(worker.process.pid)
        rows = list(measure_requests(port, "0", args.seconds))
        searches = [
            [text, *(f"{1000 * send_request(port, path)[1]:.0f}" for _ in range(2))]
            for text in SEARCHES
            if (path := "/v1/items?" + urlencode({"q": text}))
        ]
        with run_catalog_changes(connection, args.items):
            cpu_share = measure_cpu_share(process, args.seconds)
            rows += measure_requests(port, f"{CHANGE_RATE:,}", args.seconds)
            delays = [measure_change_delay(connection, port) for _ in range(5)]
        print_table(["Request", "Changes a second", "p50 ms", "p99 ms", "Failed"], rows)
        print_table(["Title search", "First, ms", "Again, ms"], searches)
        print(f"The changes alone take {cpu_share:.0%} of a core.")
        print(f"A change is in an answer after at most {max(delays):.2f} s, of 5.")
        print(f"Peak memory: {read_peak_megabytes(process.pid):,.0f} MB.")


if __name__ == "__main__":
    main()

"""A worker's memory while a fixed set of users keeps clicking on a fixed set of items."""

import argparse
import time

import numpy as np
import psutil

from benchmarks.measurement import (
    TIMEOUT_SECONDS,
    create_deployment,
    print_table,
    run_kafka,
    start_worker,
)
from benchmarks.steady import send_events
from benchmarks.workloads import Workload
from models.catalog.item import Item

USER_COUNT, ITEM_COUNT = 5000, 300


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--broker", help="HOST:PORT of Apache Kafka; else one is started")
    parser.add_argument("--minutes", type=int, default=20)
    parser.add_argument("--rate", type=int, default=1000)
    args = parser.parse_args()
    # Every user starts with every item, so no user state should grow.
    users, items = np.divmod(np.arange(USER_COUNT * ITEM_COUNT), ITEM_COUNT)
    catalog = {
        str(index): Item(f"Item {index}", ((f"Shelf {index % 20}",),))
        for index in range(ITEM_COUNT)
    }
    rng, rows = np.random.default_rng(0), []
    with run_kafka(args.broker) as broker, create_deployment(broker) as cluster:
        Workload("", users, items, np.arange(len(users)), catalog).produce(cluster.connection)
        process = psutil.Process(start_worker(cluster).process.pid)
        cluster.wait_until_settled(TIMEOUT_SECONDS)
        for minute in range(1, args.minutes + 1):
            clicks = (
                rng.integers(size, size=60 * args.rate).tolist()
                for size in (USER_COUNT, ITEM_COUNT)
            )
            send_events(cluster.connection, *clicks, args.rate, time.time())
            rows.append((minute, f"{process.memory_info().rss / 2**20:,.0f}"))
        [report] = cluster.wait_until_settled().workers
        assert report.counts.applied == len(users) + 60 * args.rate * args.minutes
    minutes, megabytes = zip(*rows, strict=True)
    print_table(["Minute", *map(str, minutes)], [["Resident MB", *megabytes]])


if __name__ == "__main__":
    main()

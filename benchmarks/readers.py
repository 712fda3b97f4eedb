"""Reader throughput on generated files, and `replay` compared with a minimal producer loop.

python -m benchmarks.readers [--broker HOST:PORT]
"""

import argparse
import statistics
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import duckdb
from confluent_kafka import Producer
from openpyxl import Workbook

from replay.config import ReaderConfig
from replay.datasets.reader import open_dataset
from replay.kafka.producer import BULK_PRODUCER_CONFIG, send_dataset
from streams.admin.embedded_broker import run_embedded_broker
from streams.kafka.connection import Connection
from streams.kafka.topics import ensure_input_topics
from streams.messages.mapping import MappingConfig

SMALL_ROW_COUNT = 1000
# Writing a workbook takes far longer than reading it.
MAX_SHEET_ROW_COUNT = 50_000
RUN_COUNT = 3

EPOCH_COLUMNS = "user_id, item_id, epoch(event_time)::BIGINT AS time"
TIMESTAMP_COLUMNS = "user_id, item_id, event_time AS time"
NESTED_MAPPING = MappingConfig(user_field=("userId",), item_field=("properties.product_id",))


class FileFormat(NamedTuple):
    label: str
    suffix: str
    columns: str
    options: str = ""
    config: ReaderConfig = ReaderConfig()


FILE_FORMATS = (
    FileFormat("CSV, epoch times", "csv", EPOCH_COLUMNS),
    FileFormat("CSV, gzip", "csv.gz", EPOCH_COLUMNS),
    FileFormat(
        "CSV, ISO times, types, titles", "csv", f"{TIMESTAMP_COLUMNS}, 'view' AS type, title"
    ),
    FileFormat(
        "CSV, times as 31/01/2024 13:05:00",
        "csv",
        "user_id, item_id, strftime(event_time, '%d/%m/%Y %H:%M:%S') AS time",
        config=ReaderConfig(date_order="day-first"),
    ),
    FileFormat(
        "MovieLens layout",
        "dat",
        "user_id, item_id, 5, epoch(event_time)::BIGINT",
        "(FORMAT csv, HEADER false, DELIMITER '::')",
    ),
    FileFormat("JSON Lines", "jsonl", EPOCH_COLUMNS),
    FileFormat(
        "JSON Lines, nested and mapped",
        "jsonl",
        "user_id userId, {product_id: item_id} properties, event_time AS time",
        config=ReaderConfig(mapping=NESTED_MAPPING),
    ),
    FileFormat("Parquet", "parquet", TIMESTAMP_COLUMNS),
    FileFormat("xlsx", "xlsx", TIMESTAMP_COLUMNS),
)


class Cost(NamedTuple):
    cpu: float
    wall: float


def measure_cost(job: Callable[[], object]) -> Cost:
    cpu, wall = time.process_time(), time.perf_counter()
    job()
    return Cost(time.process_time() - cpu, time.perf_counter() - wall)


def compute_median_cost(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def generate_file(directory: Path, file_format: FileFormat, row_count: int) -> Path:
    """Write a year of unsorted events, with one user per 20 rows and one item per 50."""
    path = directory / f"events.{file_format.suffix}"
    query = f"""SELECT {file_format.columns} FROM (
        SELECT hash(i, 1) % {row_count // 20} user_id, hash(i, 2) % {row_count // 50} item_id,
            TIMESTAMP '2024-01-01' + to_seconds(hash(i, 3) % 31536000) event_time,
            'Generated product ' || item_id title
        FROM range({row_count}) numbers(i))"""
    if file_format.suffix == "xlsx":
        workbook, result = Workbook(write_only=True), duckdb.execute(query)
        sheet = workbook.create_sheet()
        for row in [[column[0] for column in result.description], *result.fetchall()]:
            sheet.append(row)
        workbook.save(path)
    else:
        duckdb.execute(f"COPY ({query}) TO '{path}' {file_format.options}")
    return path


def read_file(path: Path, config: ReaderConfig, row_count: int) -> None:
    with open_dataset(path, config, log_message=lambda _: None) as dataset:
        if sum(map(len, dataset.iter_record_batches())) != row_count:
            raise SystemExit(f"{path.name} did not give {row_count} messages")


def prepare_read_job(
    directory: Path, file_format: FileFormat, row_count: int
) -> Callable[[], None]:
    path = generate_file(directory, file_format, row_count)
    return partial(read_file, path, file_format.config, row_count)


def measure_readers(directory: Path, large_row_count: int) -> None:
    small_header = f"{SMALL_ROW_COUNT:,} rows, ms"
    print(f"| File | {small_header} | Large file, rows | CPU s | Wall s | Rows a CPU s |")
    print("|---|--:|--:|--:|--:|--:|")
    for file_format in FILE_FORMATS:
        small_job = prepare_read_job(directory, file_format, SMALL_ROW_COUNT)
        small_cost = compute_median_cost([measure_cost(small_job) for _ in range(RUN_COUNT)])
        is_workbook = file_format.suffix == "xlsx"
        row_count = min(large_row_count, MAX_SHEET_ROW_COUNT) if is_workbook else large_row_count
        cost = measure_cost(prepare_read_job(directory, file_format, row_count))
        print(
            f"| {file_format.label} | {small_cost.wall * 1000:.0f} | {row_count:,} "
            f"| {cost.cpu:.2f} | {cost.wall:.2f} | {row_count / cost.cpu:,.0f} |",
            flush=True,
        )


def produce_directly(records: Sequence[tuple[bytes, bytes]], connection: Connection) -> None:
    """Produce `records` with the settings of `replay` and an unbounded queue."""
    overrides = {
        "queue.buffering.max.messages": 0,
        "delivery.report.only.error": True,
        "partitioner": "murmur2_random",
    }
    producer = Producer(connection.get_confluent_config() | BULK_PRODUCER_CONFIG | overrides)
    topic, produce = connection.get_topic("interactions"), producer.produce
    for key, value in records:
        produce(topic, value, key)
    producer.flush()


def replay_file(path: Path, connection: Connection) -> None:
    with open_dataset(path, log_message=lambda _: None) as dataset:
        send_dataset(dataset, connection)


@contextmanager
def create_topics(broker: str) -> Iterator[Connection]:
    connection = Connection(broker, f"bench-{uuid.uuid4().hex[:8]}")
    ensure_input_topics(connection)
    try:
        yield connection
    finally:
        admin = connection.connect_admin()
        topics = [connection.get_topic("interactions"), connection.get_topic("items")]
        for future in admin.delete_topics(topics).values():
            future.result()


def measure_producers(path: Path, broker: str) -> None:
    with open_dataset(path, log_message=lambda _: None) as dataset:
        records = [record for batch in dataset.iter_record_batches() for record in batch]
        jobs = {
            "Bare confluent-kafka loop over ready bytes": partial(produce_directly, records),
            "`replay`: sorting, encoding and sending": partial(send_dataset, dataset),
            "`replay`, with reading and checking the CSV": partial(replay_file, path),
        }
        costs: dict[str, list[Cost]] = {label: [] for label in jobs}
        for _ in range(RUN_COUNT):
            for label, job in jobs.items():
                with create_topics(broker) as connection:
                    costs[label].append(measure_cost(partial(job, connection)))
    print(f"| {len(records):,} events | A second | Of the loop | A CPU second | Of the loop |")
    print("|---|--:|--:|--:|--:|")
    baseline = compute_median_cost(next(iter(costs.values())))
    for label, runs in costs.items():
        cpu, wall = compute_median_cost(runs)
        print(
            f"| {label} | {len(records) / wall:,.0f} | {baseline.wall / wall:.0%} "
            f"| {len(records) / cpu:,.0f} | {baseline.cpu / cpu:.0%} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--broker", help="Apache Kafka; without it, the embedded broker.")
    parser.add_argument("--rows", type=int, default=1_000_000, help="Rows of the large files.")
    args = parser.parse_args()
    with TemporaryDirectory() as name:
        directory = Path(name)
        measure_readers(directory, args.rows)
        print()
        path = generate_file(directory, FILE_FORMATS[0], args.rows)
        if args.broker:
            measure_producers(path, args.broker)
        else:
            with run_embedded_broker(directory / "broker") as broker:
                measure_producers(path, broker.address)


if __name__ == "__main__":
    main()

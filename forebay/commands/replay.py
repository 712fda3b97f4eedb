"""`forebay replay`: send a dataset to the input topic, or print its messages."""

import argparse
import time
from functools import partial
from pathlib import Path

from forebay.errors import print_stderr
from forebay.settings import Settings
from models.errors import ForebayError
from replay.config import ReaderConfig
from streams.kafka.connection import Connection
from streams.kafka.topics import ReplicationConfig, ensure_input_topics

CONFIG_CLASSES = (Connection, ReplicationConfig, ReaderConfig)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="CSV, TSV, JSON Lines, Parquet or xlsx, compressed or not; - for standard input; "
        "or movielens-1m or generated-shop.",
    )
    parser.add_argument(
        "--catalog", type=Path, metavar="FILE", help="Titles, categories and attributes."
    )
    parser.add_argument("--rate", type=float, metavar="N", help="At most N events a second.")
    print_group = parser.add_mutually_exclusive_group()
    print_group.add_argument(
        "--print", action="store_true", help="Write the events as JSON lines; needs no broker."
    )
    print_group.add_argument(
        "--print-catalog", action="store_true", help="Likewise, the catalogue's entries."
    )


def run_command(args: argparse.Namespace, settings: Settings) -> None:
    from replay.catalog.stored import StoredCatalog
    from replay.datasets.reader import open_dataset
    from replay.kafka import producer
    from replay.kafka.placements import create_missing_placements
    from streams.catalog.reader import read_catalog

    if args.rate is not None and not 0.001 <= args.rate <= 1e9:
        raise ForebayError(f"--rate must be from 0.001 to 1e9 events a second, not {args.rate:g}")
    connection = settings.build_config(Connection)
    replication, stored = settings.build_config(ReplicationConfig), StoredCatalog()
    if not (args.print or args.print_catalog):
        # Check the broker first: reading the file can take minutes.
        ensure_input_topics(connection, replication)
        stored = StoredCatalog(partial(read_catalog, connection))
    reader_config = settings.build_config(ReaderConfig)
    with open_dataset(args.file, reader_config, args.catalog, stored=stored) as dataset:
        if args.print:
            producer.print_records(producer.iter_event_batches(dataset, args.rate))
        elif args.print_catalog:
            producer.print_records(producer.iter_item_batches(dataset.catalog))
        else:
            start_time = time.monotonic()
            producer.send_catalog(dataset, connection)
            if names := create_missing_placements(connection, dataset.placements, replication):
                print_stderr(f"Created the placements {', '.join(names)}.")
            producer.send_events(dataset, connection, args.rate)
            topic, seconds = connection.get_topic("interactions"), time.monotonic() - start_time
            print_stderr(f"Sent {len(dataset):,} events to {topic} in {seconds:.1f} s.")

"""`forebay catalog`: send titles, categories, availability, attributes and stock by store."""

import argparse
from functools import partial
from itertools import chain
from pathlib import Path

from msgspec import UNSET

from forebay.errors import print_stderr
from forebay.settings import Settings
from models.errors import ForebayError
from replay.config import ReaderConfig
from streams.kafka.connection import Connection
from streams.kafka.topics import ReplicationConfig, ensure_input_topics

CONFIG_CLASSES = (Connection, ReplicationConfig, ReaderConfig)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="A catalogue, in any form that replay reads."
    )
    mode_group = parser.add_mutually_exclusive_group()
    mode_group.add_argument(
        "--replace",
        action="store_true",
        help="Also withdraw the items that the file lacks, or their stock in the stores it names.",
    )
    mode_group.add_argument(
        "--print", action="store_true", help="Write the entries as JSON lines; needs no broker."
    )


def run_command(args: argparse.Namespace, settings: Settings) -> None:
    from replay.catalog.stored import StoredCatalog
    from replay.datasets.reader import read_catalog_file
    from replay.kafka import producer
    from replay.kafka.topic_reader import read_known_items
    from streams.catalog.reader import read_catalog

    reader_config = settings.build_config(ReaderConfig)
    if args.print:
        items = read_catalog_file(args.file, reader_config).items
        producer.print_records(producer.iter_item_batches(items))
        return
    connection = settings.build_config(Connection)
    stored = StoredCatalog(partial(read_known_items if args.replace else read_catalog, connection))
    items, skipped_count, make_patches, make_removal_patches = read_catalog_file(
        args.file, reader_config, stored=stored, is_complete=args.replace
    )
    if args.replace and skipped_count:
        raise ForebayError(
            "--replace would withdraw the items of the rows that were skipped, so nothing was "
            "sent; fix those rows, or omit --replace"
        )
    ensure_input_topics(connection, settings.build_config(ReplicationConfig))
    known_items = stored.items if args.replace else {}
    removals = make_removal_patches(known_items) if args.replace else []
    patches = chain(make_patches(), removals)
    producer.send_item_patches(patches, len(items) + len(removals), connection)
    withdrawal_count = sum(patch.available is False for patch in removals)
    suffix = f", and withdrew {withdrawal_count:,}" if args.replace else ""
    topic = connection.get_topic("item-updates")
    print_stderr(f"Sent {len(items):,} items to {topic}{suffix}.")
    unavailable_ids = {item_id for item_id, item in known_items.items() if not item.available}
    if unavailable_ids and (
        still_unavailable_ids := [
            patch.item
            for patch in make_patches()
            if patch.item in unavailable_ids and patch.available is UNSET
        ]
    ):
        print_stderr(
            f"{len(still_unavailable_ids):,} of the file's items stay withdrawn, such as "
            f"{still_unavailable_ids[0]!r}: only a value in an `available` column restores an item."
        )

"""Produces a dataset or a catalog to Kafka, and waits until every record is delivered."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import batched
from typing import Any

from models.catalog.item import Item
from models.errors import ForebayError
from replay.datasets.dataset import BATCH_SIZE, Dataset, RecordBatch
from streams.kafka.connection import Connection
from streams.kafka.producer import DeliveryError, produce_batches
from streams.messages.items import ItemPatch, encode_item, encode_item_patch

BULK_PRODUCER_CONFIG: dict[str, Any] = {
    "enable.idempotence": True,
    "compression.type": "lz4",
    "linger.ms": 20,
    "queue.buffering.max.messages": 200_000,
    "delivery.timeout.ms": 120_000,
}

_BATCHES_PER_SECOND = 100

type ProgressCallback = Callable[[int], None]


def send_dataset(dataset: Dataset, connection: Connection, rate: float | None = None) -> None:
    """Send the catalog, then at most `rate` events per second. The topics must exist."""
    send_catalog(dataset, connection)
    send_events(dataset, connection, rate)


def send_catalog(dataset: Dataset, connection: Connection) -> None:
    recent_ids = dataset.recent_item_ids
    patches = (patch for patch in dataset.make_catalog_patches() if patch.item not in recent_ids)
    send_item_patches(patches, len(dataset.catalog.keys() - recent_ids), connection)
    if recent_ids:
        # An entry's added time is its record's timestamp, so these are produced afterwards.
        patches = (patch for patch in dataset.make_catalog_patches() if patch.item in recent_ids)
        send_item_patches(patches, len(recent_ids), connection)


def send_events(dataset: Dataset, connection: Connection, rate: float | None = None) -> None:
    batches = iter_event_batches(dataset, rate)
    with _show_progress("Sending events", len(dataset)) as on_batch:
        send_batches(connection, connection.get_topic("interactions"), batches, on_batch)


def send_items(items: Mapping[str, Item], connection: Connection) -> None:
    """Replace the whole catalog entry of each of `items`."""
    if items:
        batches = iter_item_batches(items)
        with _show_progress("Sending items", len(items)) as on_batch:
            send_batches(connection, connection.get_topic("items"), batches, on_batch)


def send_item_patches(
    patches: Iterable[ItemPatch], patch_count: int, connection: Connection
) -> None:
    if patch_count:
        records = ((str(patch.item).encode(), encode_item_patch(patch)) for patch in patches)
        batches = batched(records, BATCH_SIZE, strict=False)
        with _show_progress("Sending items", patch_count) as on_batch:
            send_batches(connection, connection.get_topic("item-updates"), batches, on_batch)


def iter_event_batches(dataset: Dataset, rate: float | None = None) -> Iterator[RecordBatch]:
    if rate is None:
        return dataset.iter_record_batches()
    batch_size = max(1, min(BATCH_SIZE, int(rate / _BATCHES_PER_SECOND)))
    return _limit_rate(dataset.iter_record_batches(batch_size), rate)


def iter_item_batches(items: Mapping[str, Item]) -> Iterator[RecordBatch]:
    records = ((item_id.encode(), encode_item(item_id, item)) for item_id, item in items.items())
    return batched(records, BATCH_SIZE, strict=False)


def print_records(batches: Iterable[RecordBatch]) -> None:
    for batch in batches:
        sys.stdout.buffer.write(b"\n".join([value for _, value in batch]) + b"\n")
        sys.stdout.buffer.flush()


def send_batches(
    connection: Connection, topic: str, batches: Iterable[RecordBatch], on_batch: ProgressCallback
) -> None:
    try:
        produce_batches(connection, topic, batches, BULK_PRODUCER_CONFIG, on_batch)
    except DeliveryError as error:
        raise ForebayError(
            f"Kafka at {connection.broker} did not take every message for {topic}: {error.reason}. "
            "Run this again once that is mended; sending a message twice changes nothing."
        ) from None


def _limit_rate(batches: Iterable[RecordBatch], rate: float) -> Iterator[RecordBatch]:
    send_at = 0.0
    for batch in batches:
        now = time.monotonic()
        # Catch up by at most 0.1 s, so that a long stall is not followed by a burst.
        send_at = max(send_at, now - 0.1) if send_at else now
        time.sleep(max(0, send_at - now))
        yield batch
        send_at += len(batch) / rate


@contextmanager
def _show_progress(label: str, total: int) -> Iterator[ProgressCallback]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(label, total=total)
        yield lambda count: progress.advance(task, count)

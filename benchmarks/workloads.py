"""Event streams for the pipeline benchmarks."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from models.catalog.item import Item
from replay.datasets.reader import open_dataset
from replay.kafka.producer import send_batches, send_items
from streams.kafka.connection import Connection
from streams.kafka.topics import ensure_input_topics


@dataclass(frozen=True)
class Workload:
    label: str
    users: NDArray[np.integer]
    items: NDArray[np.integer]
    times: NDArray[np.integer]
    catalog: dict[str, Item] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.users)

    def slice_events(self, begin: int, end: int) -> Workload:
        event_range = slice(begin, end)
        return replace(
            self,
            users=self.users[event_range],
            items=self.items[event_range],
            times=self.times[event_range],
        )

    def iter_record_batches(self) -> Iterator[list[tuple[bytes, bytes]]]:
        """Yield batches of the messages that `forebay replay` would send."""
        template = b'{"user":"%d","item":"%d","time":%d,"seq":%d}'
        for offset in range(0, len(self), 50_000):
            columns = (
                column[offset : offset + 50_000].tolist()
                for column in (self.users, self.items, self.times)
            )
            rows = zip(*columns, range(offset, len(self)), strict=False)
            yield [(b"%d" % row[0], template % row) for row in rows]

    def produce(self, connection: Connection) -> None:
        """Produce the catalog and all events to Kafka, as a backlog."""
        ensure_input_topics(connection)
        send_items(self.catalog, connection)
        topic = connection.get_topic("interactions")
        send_batches(connection, topic, self.iter_record_batches(), lambda _: None)


def read_workload(label: str, events_path: Path, catalog_path: Path | None = None) -> Workload:
    with open_dataset(events_path, None, catalog_path, log_message=lambda _: None) as dataset:
        columns, catalog = dataset.load_columns(), dataset.catalog
    users, items = (np.array(ids, np.int64) for ids in (columns.user_ids, columns.item_ids))
    times = columns.times.astype(np.int64)
    return Workload(label, users[columns.user_indices], items[columns.item_indices], times, catalog)


def interleave_users(workload: Workload) -> Workload:
    """Spread each user's events over the whole stream, preserving their order."""
    positions = np.random.default_rng(0).permutation(len(workload))
    order = np.empty_like(positions)
    by_user = np.argsort(workload.users, kind="stable")
    order[positions[np.lexsort((positions, workload.users))]] = by_user
    columns = (workload.users[order], workload.items[order], workload.times[order])
    return Workload(f"{workload.label}, interleaved", *columns, workload.catalog)


def generate_workload(event_count: int) -> Workload:
    """Generate one user per 10 events and one item per 50, both with long-tailed frequencies.

    80% of the events are in the user's preferred category. A category has 500 items.
    """
    rng, user_count, item_count = np.random.default_rng(0), event_count // 10, event_count // 50
    users = (user_count * rng.random(event_count) ** 2).astype(np.int64)
    users[rng.permutation(event_count)[:user_count]] = np.arange(user_count)
    category_count = max(1, item_count // 500)
    is_preferred = rng.random(event_count) < 0.8
    random_categories = rng.integers(category_count, size=event_count)
    categories = np.where(is_preferred, users, random_categories) % category_count
    ranks = (item_count // category_count * rng.random(event_count) ** 3).astype(np.int64)
    items = categories + category_count * ranks
    paths = [(f"Aisle {index // 20}", f"Shelf {index}") for index in range(category_count)]
    catalog = {
        str(index): Item(f"Item {index}", (paths[index % category_count],))
        for index in range(item_count)
    }
    times = 1_700_000_000 + np.arange(event_count) * 30 * 86_400 // event_count
    return Workload(f"Generated, {event_count // 10**6}M events", users, items, times, catalog)


def load_workload(name: str, data_directory: Path) -> Workload:
    if name.startswith("generated-"):
        return generate_workload(int(name.removeprefix("generated-").removesuffix("m")) * 10**6)
    if name == "books":
        return read_workload(
            "Amazon books", data_directory / "amazon-books" / "interactions.csv.gz"
        )
    directory = data_directory / "ml-1m"
    movielens = read_workload(
        "MovieLens-1M", directory / "ratings.dat.gz", directory / "movies.dat"
    )
    return {"ml-1m": movielens, "interleaved": interleave_users(movielens)}[name]

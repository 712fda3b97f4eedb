"""Similar items and user lists for items whose events are hidden, with and without content.

    python -m benchmarks.cold_start --data DIR [--validation]

A tenth of the items keep their catalog entries and lose all their events. An item's *linked items*
are its 20 most similar in an `ibcf` model of all events, among those that are not hidden.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np

from models.catalog.item import Item
from models.config import EngineConfig, UserStateConfig
from models.interactions.user_interactions import UserInteractions
from models.kernels.arrays import BoolArray, Int32Array
from models.kernels.string_array import hash_strings
from models.query import IBCF, Query
from replay.config import ReaderConfig
from replay.evaluation.event_log import EventLog, read_event_log
from replay.evaluation.offline import OfflinePipeline
from replay.evaluation.splits import EventBatch
from replay.evaluation.tables import format_table

_LINK_COUNT = 20
_MIN_TESTED_SAMPLES = 10
"""With fewer samples, the linked items are mostly noise."""
_MIN_WELL_KNOWN_SAMPLES = 50
_MAX_USER_CASES = 5000
HEADER = ["Own list", "In a linked item's list", "In any list", "Next item", "Well-known lists"]


def read_grocery(data_directory: Path) -> EventLog:
    """The products have no names, so the title is the product type and the package size."""
    directory = data_directory / "grocery"
    with TemporaryDirectory() as temporary_directory:
        path = Path(temporary_directory) / "events.parquet"
        duckdb.read_parquet(str(directory / "transactions.parquet")).select(
            "household_id AS user, product_id AS item, transaction_timestamp AS time"
        ).write_parquet(str(path))
        log = read_event_log(path, ReaderConfig(), None, {})
    products = duckdb.read_parquet(str(directory / "products.parquet")).select(
        "product_id::VARCHAR, concat_ws(' ', product_type, package_size), manufacturer_id::VARCHAR,"
        "[department, product_category, product_type]"
    )
    item_ids = set(log.vocabulary.ids)
    catalog = {
        item_id: Item(title, (tuple(filter(None, path)),), attributes={"manufacturer": maker})
        for item_id, title, maker, path in products.fetchall()
        if item_id in item_ids
    }
    return replace(log, catalog=catalog)


def _make_reader(events: str, catalog: str | None = None) -> Callable[[Path], EventLog]:
    return lambda directory: read_event_log(
        directory / events, ReaderConfig(), directory / catalog if catalog else None, {}
    )


DATASETS = {
    "Online Retail": _make_reader("online-retail/online_retail.csv.gz"),
    "Grocery": read_grocery,
    "MovieLens-1M": _make_reader("ml-1m/ratings.dat.gz", "ml-1m/movies.dat"),
}


class ColdStartSplit:
    """The ground truth for one hidden tenth of the items of `log`."""

    def __init__(self, log: EventLog, fold: int) -> None:
        self._log, self._events = log, log.group_by_user()
        self.hidden_mask: BoolArray = hash_strings(log.vocabulary.ids) % 10 == fold
        complete = _train_pipeline(log, self._events, EngineConfig("ibcf"))
        self._items = np.arange(len(log.vocabulary), dtype=np.int32)
        lists = complete.engine.rank(_make_similar_query(self._items, 40), complete.scratch)
        self._neighbors = np.where(lists.sources == IBCF, lists.items, -1)
        counts = complete.engine.samples.item_counts[: len(self._items)]
        self.tested_items = np.flatnonzero(self.hidden_mask & (counts >= _MIN_TESTED_SAMPLES))
        self._well_known_items = np.flatnonzero(
            ~self.hidden_mask & (counts >= _MIN_WELL_KNOWN_SAMPLES)
        )
        self._histories, self._next_items = self._sample_user_cases()

    def train_pipeline(self, has_content: bool) -> OfflinePipeline:
        catalog = {
            item_id: item if has_content else item._replace(title=None, attributes={})
            for item_id, item in self._log.catalog.items()
        }
        visible = self._events.filter(~self.hidden_mask[self._events.values["item"]])
        return _train_pipeline(replace(self._log, catalog=catalog), visible, EngineConfig())

    def compute_metrics(self, pipeline: OfflinePipeline) -> list[float]:
        """Return, in the order of `HEADER`, these fractions for lists of 10.

        1. Hidden items whose similar list has a linked item.
        2. Hidden items that are in the similar list of a linked item.
        3. Hidden items that are in the similar list of any item that is not hidden.
        4. Users whose list, just after a hidden item, has their next item.
        5. Entries of well-known items' similar lists that are among their 20 most similar.
        """
        engine, scratch = pipeline.engine, pipeline.scratch
        lists = engine.rank(_make_similar_query(self._items, 10), scratch).items
        links = [(item, self._get_linked_items(item)) for item in self.tested_items]
        user_lists = engine.rank(Query(self._histories), scratch).items
        known_lists, known_neighbors = (
            array[self._well_known_items] for array in (lists, self._neighbors[:, :_LINK_COUNT])
        )
        hits = (
            [np.isin(lists[item], linked).any() for item, linked in links],
            [item in lists[linked] for item, linked in links],
            np.isin(self.tested_items, lists[~self.hidden_mask]),
            (user_lists == self._next_items[:, None]).any(axis=1),
            (known_lists[:, :, None] == known_neighbors[:, None, :]).any(axis=2),
        )
        return [float(np.mean(values)) for values in hits]

    def _get_linked_items(self, item: int) -> Int32Array:
        neighbors = self._neighbors[item]
        linked: Int32Array = neighbors[(neighbors >= 0) & ~self.hidden_mask[neighbors]]
        return linked[:_LINK_COUNT]

    def _sample_user_cases(self) -> tuple[UserInteractions, Int32Array]:
        """Return sessions of one hidden item, and the visible item that followed each."""
        items = self._events.values["item"]
        is_case = self.hidden_mask[items] & ~self.hidden_mask[np.roll(items, -1)]
        is_case[self._events.offsets[1:] - 1] = False
        positions = np.random.default_rng(0).permutation(np.flatnonzero(is_case))[:_MAX_USER_CASES]
        offsets, values = np.arange(len(positions) + 1), self._events.values[positions]
        return UserInteractions([""] * len(positions), offsets, values), items[positions + 1]


def _train_pipeline(
    log: EventLog, events: UserInteractions, config: EngineConfig
) -> OfflinePipeline:
    pipeline = OfflinePipeline(log, UserStateConfig(), config)
    pipeline.learn(EventBatch.from_all_users(events))
    return pipeline


def _make_similar_query(items: Int32Array, list_size: int) -> Query:
    return Query(UserInteractions.empty([""] * len(items)), list_size=list_size, similar_to=items)


def generate_rows(data_directory: Path, fold: int) -> Iterator[list[object]]:
    for name, read_log in DATASETS.items():
        split = ColdStartSplit(read_log(data_directory), fold)
        for has_content in False, True:
            metrics = split.compute_metrics(split.train_pipeline(has_content))
            label = "With content" if has_content else "Categories only"
            yield [name, len(split.tested_items), label, *(f"{value:.3f}" for value in metrics)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--validation", action="store_true", help="Hide the tenth that chose the constants."
    )
    args = parser.parse_args()
    rows = list(generate_rows(args.data, fold=int(args.validation)))
    print(format_table(["Data", "Items", "Model", *HEADER], rows))


if __name__ == "__main__":
    main()

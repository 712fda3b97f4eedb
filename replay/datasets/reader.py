"""The entry points for reading input files, shared by every command."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from models.catalog.item import Item
from replay.catalog.blocklist import find_charges, find_matching_items
from replay.catalog.entries import Entry, aggregate_entries
from replay.catalog.reader import CatalogReader
from replay.catalog.stored import StoredCatalog
from replay.config import ReaderConfig
from replay.datasets import synthetic, synthetic_products
from replay.datasets.dataset import Dataset
from replay.datasets.download import PUBLIC_DATASETS, download_dataset
from replay.datasets.synthetic_placements import select_placements
from replay.events.columns import load_events
from replay.events.dates import set_time_zone
from replay.events.validation import create_messages
from replay.files.detection import prefix_messages
from replay.files.table import build_id_sql
from replay.files.workspace import FileFormatError, LogCallback, Workspace, open_workspace
from streams.messages.items import ItemPatch

_MAX_REPORTED_VALUES = 12


class CatalogFile(NamedTuple):
    items: dict[str, Item]
    skipped_count: int
    make_patches: Callable[[], Iterator[ItemPatch]]
    make_removal_patches: Callable[[Mapping[str, Item]], list[ItemPatch]]
    """See `CatalogReader.make_removal_patches`."""


def _log_to_stderr(message: str) -> None:
    print(message, file=sys.stderr)


@contextmanager
def open_dataset(
    path: Path | str,
    config: ReaderConfig | None = None,
    catalog_path: Path | None = None,
    log_message: LogCallback = _log_to_stderr,
    stored: StoredCatalog | None = None,
) -> Iterator[Dataset]:
    """Read and validate `path`: a file, `-` for standard input, or the name of a dataset.

    `log_message` receives the detected columns and the skipped rows. Raises `FileFormatError`.
    `stored` is the catalog to which the dataset's will be applied.
    """
    config = config or ReaderConfig()
    with open_workspace(config.reader_memory, log_message) as workspace:
        set_time_zone(workspace, config.time_zone)
        is_generated = _is_generated_shop(Path(path)) and not catalog_path
        path, default_catalog_path = _resolve_paths(workspace, Path(path))
        catalog_path = catalog_path or default_catalog_path
        catalog = CatalogReader(workspace, catalog_path, config, stored or StoredCatalog())
        with prefix_messages(workspace, path) as file_workspace:
            dataset = _read_events(file_workspace, path, config, catalog)
        if is_generated:
            recent_ids = synthetic_products.get_recent_item_ids()
            dataset = replace(
                dataset, recent_item_ids=recent_ids, placements=select_placements(dataset.catalog)
            )
        yield dataset


def read_catalog_file(
    path: Path,
    config: ReaderConfig,
    log_message: LogCallback = _log_to_stderr,
    stored: StoredCatalog | None = None,
    is_complete: bool = False,
) -> CatalogFile:
    """Read `path` as changes to `stored`. For `is_complete`, see `CatalogReader`."""
    with open_workspace(config.reader_memory, log_message) as workspace:
        catalog = CatalogReader(workspace, path, config, stored or StoredCatalog(), is_complete)
        if not catalog.entries and not (catalog.tree and catalog.tree.item_ids):
            raise FileFormatError(
                f"{path}: holds categories and no items; pass it as --category-tree, beside a "
                "catalogue or an event file that gives each item's category"
            )
        blocked_ids = find_matching_items(config.block, [], catalog.entries.items())
        items = catalog.build_items({}, blocked_ids, log_message)
        make_patches = partial(catalog.make_patches, items, is_whole_catalog=is_complete)
        return CatalogFile(items, catalog.skipped_count, make_patches, catalog.make_removal_patches)


def _is_generated_shop(path: Path) -> bool:
    return str(path) == "generated-shop" and not path.is_file()


def _resolve_paths(workspace: Workspace, path: Path) -> tuple[Path, Path | None]:
    """Return the event file, and the catalog file if `path` is the name of a dataset."""
    if str(path) in PUBLIC_DATASETS and not path.is_file():
        return download_dataset(workspace, PUBLIC_DATASETS[str(path)])
    if _is_generated_shop(path):
        workspace.log_message(f"This is {synthetic.DESCRIPTION}.")
        return synthetic.write_synthetic_dataset(workspace.make_temp_path())
    return path, None


def _read_events(
    workspace: Workspace, path: Path, config: ReaderConfig, catalog: CatalogReader
) -> Dataset:
    file = load_events(workspace, path, config, has_catalog=bool(catalog.entries))
    entries = aggregate_entries(
        workspace, "raw_events", file.entry_columns, config.category_separator
    )
    blocked_ids = _find_blocked_items(workspace, config, entries, catalog.entries)
    skip_summaries = create_messages(workspace, file, config, blocked_ids)
    workspace.db.execute("DROP TABLE raw_events")
    if not (event_count := workspace.fetch_value("SELECT count(*) FROM messages")):
        raise FileFormatError("; ".join(["holds no events", *skip_summaries]))
    for summary in skip_summaries:
        workspace.log_message(summary)
    if entries:
        # An entry makes its item recommendable, so drop items that occur only in skipped rows.
        rows = workspace.fetch_rows("SELECT DISTINCT item FROM messages")
        kept_ids = {item_id for (item_id,) in rows} | blocked_ids
        entries = {item_id: entry for item_id, entry in entries.items() if item_id in kept_ids}
    items = catalog.build_items(entries, blocked_ids, workspace.log_message)
    entry_count = f", {len(items):,} catalogue entries" if items else ""
    workspace.log_message(f"{event_count:,} events{_format_type_counts(workspace)}{entry_count}")
    return Dataset(workspace, items, partial(catalog.make_patches, items, is_whole_catalog=True))


def _format_type_counts(workspace: Workspace) -> str:
    """The most frequent types reveal whether the wrong column was read as the type."""
    rows = workspace.fetch_rows(f"""SELECT type, count(*) FROM messages WHERE type IS NOT NULL
        GROUP BY type ORDER BY 2 DESC, 1 LIMIT {_MAX_REPORTED_VALUES}""")
    return f" ({', '.join(f'{count:,} {name[:40]!r}' for name, count in rows)})" if rows else ""


def _find_blocked_items(
    workspace: Workspace,
    config: ReaderConfig,
    event_entries: dict[str, Entry],
    catalog_entries: dict[str, Entry],
) -> set[str]:
    blocked_ids = set() if config.keep_charges else find_charges(event_entries)
    if blocked_ids:
        titles = sorted({repr(event_entries[i].title) for i in blocked_ids})[:_MAX_REPORTED_VALUES]
        workspace.log_message(f"blocked as charges, unless --keep-charges: {', '.join(titles)}")
    if config.block:
        id_sql = build_id_sql(workspace, "raw_events", "item")
        rows = workspace.fetch_rows(f"SELECT DISTINCT {id_sql} FROM raw_events WHERE item NOT NULL")
        entries = [*event_entries.items(), *catalog_entries.items()]
        blocked_ids |= find_matching_items(config.block, (row[0] for row in rows), entries)
    return blocked_ids

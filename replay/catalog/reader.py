"""Reads a catalog file and a category tree, and merges them with an event file's entries."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from models.catalog.attribute_types import AttributeType
from models.catalog.item import NO_ATTRIBUTES, Item
from replay.catalog.attributes import AttributeReader
from replay.catalog.entries import Entry
from replay.catalog.rows import load_catalog_rows
from replay.catalog.stock import STORES, StockUpdate
from replay.catalog.stored import StoredCatalog
from replay.catalog.tree import Tree, is_tree, read_tree
from replay.catalog.validation import remove_invalid_items
from replay.config import ColumnsConfig, ReaderConfig
from replay.files import column_names as roles
from replay.files.column_names import match_name, match_role
from replay.files.delimited import ExpectedSchema
from replay.files.detection import open_table, prefix_messages
from replay.files.layouts import CATALOG_LAYOUTS
from replay.files.table import Table
from replay.files.workspace import LogCallback, Workspace
from streams.messages.attributes import MAX_CATALOG_ATTRIBUTES
from streams.messages.items import MAX_TITLE_LENGTH, ItemDefaults, ItemPatch

_BRAND = "brand"


class CatalogReader:
    """Reads `path` and `config.category_tree`, both optional, into `entries` and `tree`.

    `is_complete` means that the file replaces the catalog, or the stock of the stores it names.
    """

    def __init__(
        self,
        workspace: Workspace,
        path: Path | None,
        config: ReaderConfig,
        stored: StoredCatalog,
        is_complete: bool = False,
    ) -> None:
        self.entries: dict[str, Entry] = {}
        self.tree: Tree | None = None
        self.skipped_count = 0
        self._config, self._stored, self._is_complete = config, stored, is_complete
        self._stock: StockUpdate | None = None
        self._types: dict[str, AttributeType] = {}
        self._tree_item_ids: set[str] = set()
        self._has_only_availability = self._has_only_stock = False
        if config.category_tree:
            with prefix_messages(workspace, Path(config.category_tree)) as file_workspace:
                table = self._open_table(file_workspace, Path(config.category_tree))
                self.tree = read_tree(file_workspace, table)
        if path:
            with prefix_messages(workspace, path) as file_workspace:
                table = self._open_table(file_workspace, path)
                if is_tree(table.column_names) and not config.columns.catalog_item_column:
                    self.tree = read_tree(file_workspace, table)
                else:
                    self._read_entries(file_workspace, table)

    def build_items(
        self, event_entries: dict[str, Entry], blocked_ids: set[str], log_message: LogCallback
    ) -> dict[str, Item]:
        """Return the valid items by id. `event_entries` supply the values that `entries` lack."""
        entries = event_entries | {
            i: _merge_entries(entry, event_entries[i]) if i in event_entries else entry
            for i, entry in self.entries.items()
        }
        if (tree := self.tree) and not any(entry.paths for entry in entries.values()):
            for item_id in tree.item_ids:
                entries.setdefault(item_id, Entry()).paths = [tree.paths[item_id][:-1]]
            self._tree_item_ids = set(tree.item_ids)
            if not tree.item_ids:
                log_message(
                    "the category tree is unused: no item has a category (--category-column)"
                )
        elif tree:
            for entry in entries.values():
                entry.paths = list(map(tree.prepend_ancestors, entry.paths))
        items = {item_id: _build_item(item_id, entries[item_id]) for item_id in sorted(entries)}
        for item_id in event_entries.keys() - self.entries.keys() - self._tree_item_ids:
            items[item_id] = items[item_id]._replace(inferred=True)
            if (brand := entries[item_id].brand) and self._accepts_brand(item_id):
                items[item_id] = items[item_id]._replace(attributes={_BRAND: brand})
        for item_id in blocked_ids & items.keys():
            items[item_id] = items[item_id]._replace(available=False)
        self.skipped_count += remove_invalid_items(items, self._stored, log_message)
        return items

    def make_patches(
        self, items: Mapping[str, Item], is_whole_catalog: bool
    ) -> Iterator[ItemPatch]:
        """Yield patches for the result of `build_items` that set only the catalog file's values.

        Generated titles and values from the event file are sent as defaults. Unless
        `is_whole_catalog`, a file with only an availability column leaves `inferred` unchanged.
        """
        keeps_inferred = self._has_only_availability and not is_whole_catalog
        for item_id, item in items.items():
            entry = self.entries.get(item_id) or Entry()
            patch = ItemPatch(item_id, inferred=None if keeps_inferred else item.inferred)
            if self._has_only_stock:
                # Stock alone must not restrict the lists to the file's items, as a catalog does.
                patch.inferred = True
            if item.attributes:
                patch.attributes = dict(item.attributes)
            defaults = ItemDefaults()
            if entry.title:
                patch.title = item.title
            else:
                defaults.title = item.title
            if item.categories and (entry.paths or item_id in self._tree_item_ids):
                patch.categories = item.categories
            else:
                defaults.categories = item.categories
            if entry.available is not None or not item.available:
                patch.available = item.available
            if defaults.title or defaults.categories:
                patch.defaults = defaults
            yield patch

    def make_removal_patches(self, known_items: Mapping[str, Item]) -> list[ItemPatch]:
        """Return patches for those of `known_items` that the file lacks.

        They withdraw each item, unless it is in stock in a store that the file does not name.
        """
        stock, listed_ids = self._stock, self.entries.keys() | self._tree_item_ids
        patches = stock.make_removal_patches() if stock else {}
        for item_id, item in known_items.items():
            is_kept = item_id in listed_ids or (stock and stock.is_stocked_elsewhere(item_id))
            if item.available and not is_kept:
                patches.setdefault(item_id, ItemPatch(item_id, available=False))
        return list(patches.values())

    def _accepts_brand(self, item_id: str) -> bool:
        """Whether an event file's brand fills an empty attribute of the type text."""
        types = self._types if _BRAND in self._types else self._stored.types
        if _BRAND not in types:
            return len(self._types) + len(types) < MAX_CATALOG_ATTRIBUTES
        return types[_BRAND] == "text" and _BRAND not in self._stored.get_attributes(item_id)

    def _open_table(self, workspace: Workspace, path: Path) -> Table:
        text_config = replace(self._config.text, format="auto", header=None, sheet=None)
        schema = ExpectedSchema(partial(_score_header, self._config.columns), CATALOG_LAYOUTS)
        return open_table(workspace, path, text_config, schema)

    def _read_entries(self, workspace: Workspace, table: Table) -> None:
        rows = load_catalog_rows(workspace, table, self._config)
        self.entries = rows.entries
        self.skipped_count += rows.skipped_count
        self._has_only_availability = rows.has_only_availability
        self._has_only_stock = rows.has_stores and not rows.describes_items
        if rows.has_stores:
            self._stock = StockUpdate(workspace, rows, self._stored, self._is_complete)
            self._stock.update_entries()
            self._types[STORES] = "list"
        reader = AttributeReader(
            workspace, rows, self._config.attributes, self._stored, self._types
        )
        attributes = [self.entries[item_id].attributes for item_id in rows.item_ids]
        for name, item_values in reader.read_columns():
            for item_index, value in item_values:
                attributes[item_index][name] = value
        self._types = reader.types
        if self._types:
            summary = ", ".join(f"{name!r} ({self._types[name]})" for name in self._types)
            workspace.log_message(f"attributes: {summary}")
        workspace.db.execute(f"DROP TABLE {rows.table_name}")


def _score_header(config: ColumnsConfig, names: Sequence[str]) -> int:
    requested = filter(None, [config.catalog_item_column, config.item_column, config.title_column])
    expected_roles = (roles.CATALOG_ITEM, roles.CATALOG_TITLE, roles.CATEGORY, roles.PARENT)
    role_count = sum(bool(match_role(names, role)) for role in expected_roles)
    return role_count + sum(bool(match_name(names, name)) for name in requested)


def _merge_entries(entry: Entry, fallback: Entry) -> Entry:
    title, brand = entry.title or fallback.title, entry.brand or fallback.brand
    return Entry(title, brand, entry.paths or fallback.paths, entry.available, entry.attributes)


def _build_item(item_id: str, entry: Entry) -> Item:
    paths = tuple(dict.fromkeys(path for path in entry.paths if path))
    label = " ".join(filter(None, [entry.brand, paths[0][-1] if paths else None]))
    title = entry.title or (f"{label} ({item_id})" if label else None)
    if title and len(title) > MAX_TITLE_LENGTH:
        title = title[: MAX_TITLE_LENGTH - 1] + "…"
    attributes = entry.attributes or NO_ATTRIBUTES
    return Item(title, paths, entry.available is not False, attributes=attributes)

"""Identifies a catalog file's columns, and loads its valid rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from replay.catalog.attribute_columns import (
    AttributeColumn,
    expand_nested_columns,
    select_attribute_positions,
)
from replay.catalog.availability import build_availability_sql
from replay.catalog.entries import Entry, EntryColumns, aggregate_entries
from replay.config import ColumnsConfig, ReaderConfig
from replay.files import column_names as roles
from replay.files.column_names import find_column, format_names, match_name
from replay.files.skipped import log_skipped_rows, skip_rows
from replay.files.table import ROUNDED_ID, Column, Table, build_id_sql, build_is_rounded_sql
from replay.files.workspace import FileFormatError, Workspace, quote_literal

_RAW_TABLE = "raw_catalog"
_IS_TOTAL = "title IS NULL AND lower(item) IN ('total', 'total:', 'totals', 'grand total')"


class CatalogRows(NamedTuple):
    """`table_name` has `row_num`, `item_index`, `store`, `is_in_stock` and the `columns`."""

    table_name: str
    entries: dict[str, Entry]
    """Without attributes."""
    item_ids: list[str]
    """By `item_index`."""
    columns: list[AttributeColumn]
    separator: str | None
    """The field separator, if the file is delimited text."""
    has_stores: bool
    describes_items: bool
    """Whether the file has a title or a category column."""
    has_only_availability: bool
    skipped_count: int


def load_catalog_rows(workspace: Workspace, table: Table, config: ReaderConfig) -> CatalogRows:
    names = table.column_names
    item = _find_item_column(names, config.columns)
    entry_columns = EntryColumns.from_names(names, config.columns, roles.CATALOG_TITLE)
    describes_items = entry_columns.title is not None or bool(entry_columns.levels)
    store = _find_store_column(workspace, table, item, config.columns, describes_items)
    stock_role = roles.AVAILABLE if store is None else roles.STOCK
    available = find_column(names, stock_role, config.columns.available_column)
    positions = {"item": [item], **entry_columns.get_positions()}
    positions |= {"store": [store], "available": [available]}
    workspace.log_message(f"{table.description}; {roles.format_roles(names, positions)}")

    used_positions = {item, entry_columns.title, *entry_columns.levels, store, available}
    attribute_positions = select_attribute_positions(names, used_positions, config.attributes)
    columns = {"item": Column(item, is_id=True), "store": Column(store, is_id=True)}
    columns |= {"available": Column(available), **entry_columns.get_columns()}
    columns |= {f"attribute{i}": Column(i) for i in attribute_positions}
    table.load_columns(workspace, _RAW_TABLE, columns)
    in_stock_sql = build_availability_sql(workspace, _RAW_TABLE)
    for reason, condition in {
        "no item": r"item IS NULL OR NOT regexp_matches(item, '[\pL\pN\p{So}]')",
        "a repeated header": f"item = {quote_literal(names[item])}",
        "a total": f"{_IS_TOTAL} AND rowid = (SELECT max(rowid) FROM {_RAW_TABLE})",
        ROUNDED_ID: f"{build_is_rounded_sql('item')} OR {build_is_rounded_sql('store')}",
        "available is neither yes nor no": f"available NOT NULL AND {in_stock_sql} IS NULL",
    }.items():
        skip_rows(workspace, _RAW_TABLE, reason, condition)
    skipped_count = log_skipped_rows(workspace, _RAW_TABLE, table.row_unit)

    renamed_position = entry_columns.brand if config.columns.brand_column else None
    attribute_columns = [
        AttributeColumn("brand" if i == renamed_position else names[i].lower(), f"attribute{i}")
        for i in attribute_positions
    ]
    attribute_columns = expand_nested_columns(
        workspace, _RAW_TABLE, attribute_columns, config.attributes
    )
    entries = aggregate_entries(workspace, _RAW_TABLE, entry_columns, config.category_separator)
    if store is not None and available is None:
        in_stock_sql = "if(store IS NULL, NULL, true)"
    attribute_columns = _create_valid_rows(workspace, in_stock_sql, attribute_columns)
    availability = workspace.fetch_rows("""
        SELECT any_value(item_id), bool_or(is_in_stock) FROM catalog_rows
        GROUP BY item_index ORDER BY item_index""")
    if not availability:
        raise FileFormatError("holds no items")
    for item_id, is_available in availability:
        entries.setdefault(item_id, Entry()).available = is_available
    return CatalogRows(
        "catalog_rows",
        entries,
        [item_id for item_id, _ in availability],
        attribute_columns,
        table.separator,
        has_stores=store is not None,
        describes_items=describes_items,
        has_only_availability=available is not None and len(names) == 2,
        skipped_count=skipped_count,
    )


def _find_item_column(names: Sequence[str], config: ColumnsConfig) -> int:
    requested = config.catalog_item_column or None
    if not requested and config.item_column and match_name(names, config.item_column):
        requested = config.item_column
    if (item := find_column(names, roles.CATALOG_ITEM, requested)) is None:
        raise FileFormatError(
            f"found no item column among {format_names(names)}; name it with --catalog-item-column"
        )
    return item


def _find_store_column(
    workspace: Workspace, table: Table, item: int, config: ColumnsConfig, describes_items: bool
) -> int | None:
    """A name such as `location` may also be an item's shelf, so it needs further evidence."""
    names = table.column_names
    if (store := find_column(names, roles.STORE, config.store_column)) is not None:
        return store
    if config.store_column or not (matches := roles.match_role(names, roles.LOCATION)):
        return None
    if describes_items or not roles.match_role(names, roles.STOCK):
        columns = {"item": Column(item), "store": Column(matches[0])}
        table.load_columns(replace(workspace, log_message=lambda _: None), _RAW_TABLE, columns)
        if not workspace.fetch_rows(f"""
            SELECT item FROM {_RAW_TABLE} WHERE item IS NOT NULL
            GROUP BY item HAVING min(store) != max(store) LIMIT 1"""):
            return None
    return find_column(names, roles.LOCATION)


def _create_valid_rows(
    workspace: Workspace, in_stock_sql: str, columns: list[AttributeColumn]
) -> list[AttributeColumn]:
    """Replace the raw table with `catalog_rows`, and return `columns` as that table has them."""
    item_sql, store_sql = (build_id_sql(workspace, _RAW_TABLE, name) for name in ("item", "store"))
    cells = "".join(f", {column.cell_sql} cell{i}" for i, column in enumerate(columns))
    valid_rows = f"FROM {_RAW_TABLE} WHERE skip_reason IS NULL"
    workspace.db.execute(f"""
        CREATE OR REPLACE TABLE catalog_rows AS
        FROM (SELECT rowid row_num, {item_sql} item_id, {store_sql} store,
            {in_stock_sql} is_in_stock {cells} {valid_rows})
        JOIN (SELECT item_id, (row_number() OVER (ORDER BY item_id) - 1)::INT item_index
            FROM (SELECT DISTINCT {item_sql} item_id {valid_rows})) USING (item_id);
        DROP TABLE {_RAW_TABLE}""")
    return [column._replace(cell_sql=f"cell{i}") for i, column in enumerate(columns)]

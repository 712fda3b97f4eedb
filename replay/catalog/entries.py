"""Aggregates the title, brand and category columns of a file into one entry for each item."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from models.catalog.item import AttributeValue, CategoryPath
from replay.catalog.categories import detect_level_separator, normalize_text, parse_paths
from replay.config import ColumnsConfig
from replay.files import column_names as roles
from replay.files.column_names import Role, find_category_columns, find_column, match_role
from replay.files.table import Column, build_id_sql
from replay.files.workspace import Workspace


@dataclass(slots=True)
class Entry:
    title: str | None = None
    brand: str | None = None
    paths: list[CategoryPath] = field(default_factory=list)
    available: bool | None = None
    """None if the file does not specify it."""
    attributes: dict[str, AttributeValue] = field(default_factory=dict)


class EntryColumns(NamedTuple):
    """The positions of the columns that describe an item."""

    title: int | None
    brand: int | None
    levels: list[int]
    is_genre: bool

    @classmethod
    def from_names(cls, names: Sequence[str], config: ColumnsConfig, title_role: Role) -> Self:
        levels = find_category_columns(names, config.category_column)
        return cls(
            find_column(names, title_role, config.title_column),
            find_column(names, roles.BRAND, config.brand_column),
            levels,
            is_genre=any("genre" in roles.normalize_name(names[i]) for i in levels),
        )

    @classmethod
    def from_events(cls, names: Sequence[str], config: ColumnsConfig, has_catalog: bool) -> Self:
        """If `has_catalog`, these columns are only fallbacks, so ambiguous ones are ignored."""

        def disable_if_ambiguous(role: Role) -> str | None:
            return roles.NO_COLUMN if len(match_role(names, role)) > 1 else None

        if has_catalog:
            config = ColumnsConfig(
                title_column=disable_if_ambiguous(roles.TITLE),
                brand_column=disable_if_ambiguous(roles.BRAND),
                category_column=tuple(filter(None, [disable_if_ambiguous(roles.CATEGORY)])),
            )
        return cls.from_names(names, config, roles.TITLE)

    def get_positions(self) -> dict[str, Sequence[int | None]]:
        return {"title": [self.title], "brand": [self.brand], "category": self.levels}

    def get_columns(self) -> dict[str, Column]:
        levels = {f"level{d}": Column(i, is_free_text=True) for d, i in enumerate(self.levels)}
        title = Column(self.title, is_free_text=True)
        return {"title": title, "brand": Column(self.brand)} | levels


def aggregate_entries(
    workspace: Workspace, table_name: str, columns: EntryColumns, separator: str | None
) -> dict[str, Entry]:
    """Return entries, by item id, for the items with a title, brand or category in `table_name`."""
    entries: dict[str, Entry] = {}
    if columns.title is None and columns.brand is None and not columns.levels:
        return entries
    item_sql = build_id_sql(workspace, table_name, "item")
    valid_rows = f"FROM {table_name} WHERE skip_reason IS NULL AND item IS NOT NULL"
    for name in ("title", "brand"):
        most_frequent = f"""SELECT item_id, arg_min({name}, (-row_count, first_row)) FROM (
            SELECT {item_sql} item_id, {name}, count(*) row_count, min(rowid) first_row {valid_rows}
            AND {name} NOT IN ('NA', 'N/A', '#N/A', 'NaN', 'nan', 'NULL', 'null', '\\N')
            GROUP BY ALL) GROUP BY item_id"""
        for item_id, text in workspace.fetch_rows(most_frequent):
            setattr(entries.setdefault(item_id, Entry()), name, normalize_text(text) or None)
    if depths := range(len(columns.levels)):
        levels = ", ".join(build_id_sql(workspace, table_name, f"level{d}") for d in depths)
        query = f"SELECT {item_sql}, {levels} {valid_rows} GROUP BY ALL ORDER BY min(rowid)"
        rows = workspace.fetch_rows(query)
        distinct_cells = {row[1:] for row in rows}
        separator = separator or detect_level_separator([c[0] or "" for c in distinct_cells])
        paths = {cells: parse_paths(cells, separator, columns.is_genre) for cells in distinct_cells}
        for row in rows:
            if paths[row[1:]]:
                entries.setdefault(row[0], Entry()).paths += paths[row[1:]]
    return entries

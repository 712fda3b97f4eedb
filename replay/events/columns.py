"""Opens an event file, identifies its columns, and loads them as the table `raw_events`."""

import shlex
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from replay.catalog.entries import EntryColumns
from replay.config import ColumnsConfig, ReaderConfig
from replay.files import column_names as roles
from replay.files.column_names import find_column, match_name, match_role
from replay.files.delimited import ExpectedSchema
from replay.files.detection import open_table
from replay.files.documents import MESSAGE_FIELDS
from replay.files.layouts import EVENT_LAYOUTS
from replay.files.skipped import skip_rows
from replay.files.table import Column, Table
from replay.files.workspace import FileFormatError, Workspace, quote_literal
from streams.messages.mapping import MAPPED_FIELDS


class EventFile(NamedTuple):
    """Describes `raw_events`. `present_columns` are its other columns that the file provides."""

    row_unit: str
    user_columns: list[str]
    time_columns: list[str]
    present_columns: set[str]
    entry_columns: EntryColumns
    is_mapped: bool


def load_events(
    workspace: Workspace, path: Path, config: ReaderConfig, has_catalog: bool
) -> EventFile:
    """If `has_catalog`, the title, brand and category flags apply to the catalog, not to `path`."""
    has_mapping = any(getattr(config.mapping, f"{field}_field") for field in MAPPED_FIELDS)
    schema = ExpectedSchema(partial(_score_header, config.columns), EVENT_LAYOUTS)
    mapping = config.mapping if has_mapping else None
    table = open_table(workspace, path, config.text, schema, mapping)
    names = table.column_names
    is_mapped = names is MESSAGE_FIELDS
    requested = ColumnsConfig() if is_mapped else config.columns

    users = roles.find_columns(names, roles.USER, requested.user_column)
    item = find_column(names, roles.ITEM, requested.item_column)
    if not users or item is None:
        raise _make_missing_column_error(table, roles.ITEM if users else roles.USER)
    times = roles.find_time_columns(names, requested.time_column)
    positions = {
        "item": item,
        "type": find_column(names, roles.TYPE, requested.type_column),
        "quantity": find_column(names, roles.QUANTITY, requested.quantity_column),
        "seq": find_column(names, roles.SEQ),
        "source": find_column(names, roles.MERGE_SOURCE),
        "rating": None,
    }
    if config.min_rating is not None:
        positions["rating"] = find_column(names, roles.RATING, requested.rating_column)
        if positions["rating"] is None:
            raise _make_missing_column_error(table, roles.RATING)
    present_columns = {name for name, i in positions.items() if i is not None}
    entry_columns = EntryColumns.from_events(names, requested, has_catalog)
    by_role: dict[str, Sequence[int | None]] = {"user": users, "item": [item], "time": times}
    by_role |= {name: [position] for name, position in positions.items()}
    summary = roles.format_roles(names, by_role | entry_columns.get_positions())
    workspace.log_message(table.description if is_mapped else f"{table.description}; {summary}")

    user_columns = [f"user{rank}" for rank in range(len(users))]
    time_columns = [f"time{part}" for part in range(len(times))]
    positions |= zip(user_columns + time_columns, users + times, strict=True)
    positions["anonymous_id"] = names.index("anonymous_id") if "anonymous_id" in names else None
    columns = {n: Column(i, is_id=n in ("item", *user_columns)) for n, i in positions.items()}
    table.load_columns(workspace, "raw_events", columns | entry_columns.get_columns())
    # Concatenated files repeat their header.
    is_header = f"item = {quote_literal(names[item])} AND user0 = {quote_literal(names[users[0]])}"
    skip_rows(workspace, "raw_events", "a repeated header", is_header)
    if not is_mapped:
        _suggest_fallback_column(workspace, names, users)
    elif not workspace.fetch_value("SELECT count(time0) FROM raw_events"):
        time_columns = []
    return EventFile(
        table.row_unit, user_columns, time_columns, present_columns, entry_columns, is_mapped
    )


def _suggest_fallback_column(workspace: Workspace, names: Sequence[str], users: list[int]) -> None:
    sessions = [i for i in match_role(names, roles.SESSION) if i not in users]
    has_missing_user = "SELECT bool_or(user0 IS NULL) FROM raw_events"
    if len(users) == 1 and sessions and workspace.fetch_value(has_missing_user):
        flags = " ".join(f"--user-column {shlex.quote(names[i])}" for i in (*users, sessions[0]))
        workspace.log_message(f"to keep the rows where nobody was logged in, pass {flags}")


def _score_header(config: ColumnsConfig, names: Sequence[str]) -> int:
    requested = [*config.user_column, *filter(None, [config.item_column])]
    role_count = sum(bool(match_role(names, role)) for role in (roles.USER, roles.ITEM))
    return role_count + 2 * sum(bool(match_name(names, name)) for name in requested)


def _make_missing_column_error(table: Table, role: roles.Role) -> FileFormatError:
    alternative = "; a file with no header takes --header user,item,… or --format"
    if table.build_is_nested_sql:
        alternative = f", or a nested field with --{role.name}-field"
    return FileFormatError(
        f"found no {role.name} column among {roles.format_names(table.column_names)}; "
        f"name it with {role.flag}{'' if role is roles.RATING else alternative}"
    )

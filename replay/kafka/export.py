"""Exports the latest list of every user to a JSON Lines, CSV or Parquet file."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

import duckdb
import msgspec

from models.catalog.item import AttributeValue, Item
from models.errors import ForebayError
from models.placement import DEFAULT_PLACEMENT
from replay.files.workspace import Workspace, get_first_line, open_workspace, quote_literal
from replay.kafka.placements import find_published_placement
from replay.kafka.topic_reader import iter_latest_values
from streams.catalog.reader import read_catalog
from streams.kafka.connection import Connection

_SUFFIXES = (".jsonl", ".csv", ".parquet")
_MEMORY_LIMIT_MB = 1024
_LIST_COLUMNS = """{user: 'VARCHAR', items: 'STRUCT(item VARCHAR, score DOUBLE)[]'}"""
# Cells that a spreadsheet would evaluate: see OWASP's "CSV Injection". A negative number is safe.
_FORMULA_PATTERN = r"^(\s*[-=+@＝＋－＠]|[\t\r\n])"
_FIXED_COLUMNS = ("user", "rank", "item", "title", "score")
_SQL_TYPES = {float: "DOUBLE", int: "DOUBLE", bool: "BOOLEAN", str: "VARCHAR", tuple: "VARCHAR[]"}
_NO_ENTRY = Item()


def export_lists(
    connection: Connection,
    output_path: Path,
    user_ids: set[str] | None,
    placement_name: str = DEFAULT_PLACEMENT,
) -> int:
    """Write `output_path` atomically, sorted by user, and return the number of lists.

    Titles and the placement's fields have the catalog's current values.
    """
    suffix = output_path.suffix.lower()
    if suffix not in _SUFFIXES:
        raise ForebayError(f"{output_path}: its name must end in {', '.join(_SUFFIXES)}")
    temp_path = output_path.absolute().with_name(f".forebay-{uuid4().hex}")
    try:
        temp_path.touch()
        topic_suffix, fields = find_published_placement(connection, placement_name)
        is_table = suffix != ".jsonl"
        catalog = read_catalog(connection) if is_table or fields else {}
        transform = bytes if is_table else partial(_replace_attributes, catalog, fields)
        with open_workspace(_MEMORY_LIMIT_MB, log_message=lambda _: None) as workspace:
            lists_path = workspace.make_temp_path() if is_table else temp_path
            with workspace.make_temp_path().open("w+b") as spool, lists_path.open("wb") as output:
                batches = iter_latest_values(connection, topic_suffix)
                list_count = _write_latest_lists(batches, user_ids, transform, spool, output)
            if is_table:
                _write_table(workspace, lists_path, catalog, fields, temp_path, suffix)
        temp_path.replace(output_path)
    except OSError as error:
        raise ForebayError(f"cannot write {output_path}: {error.strerror}") from None
    except (duckdb.IOException, duckdb.InvalidInputException) as error:
        raise ForebayError(f"cannot write {output_path}: {get_first_line(error)}") from None
    finally:
        if temp_path.exists():
            temp_path.unlink()
    return list_count


def _write_latest_lists(
    batches: Iterable[dict[bytes, bytes | None]],
    user_ids: set[str] | None,
    transform: Callable[[bytes], bytes],
    spool: BinaryIO,
    output: BinaryIO,
) -> int:
    """Buffer the lists in `spool`, so that memory holds only one offset and size for each user."""
    requested_keys = None if user_ids is None else {user_id.encode() for user_id in user_ids}
    extents: dict[bytes, tuple[int, int]] = {}
    spool_size = 0
    for batch in batches:
        for key, value in batch.items():
            if value is None:
                extents.pop(key, None)
            elif requested_keys is None or key in requested_keys:
                extents[key] = (spool_size, len(value))
                spool_size += spool.write(value)
    spool.flush()
    for key in sorted(extents):
        offset, size = extents[key]
        output.write(transform(os.pread(spool.fileno(), size, offset)) + b"\n")
    return len(extents)


def _replace_attributes(catalog: Mapping[str, Item], fields: Sequence[str], value: bytes) -> bytes:
    """A message may predate the removal of one of the placement's `fields`."""
    if not fields and b'"attributes"' not in value:
        return value
    try:
        message = msgspec.json.decode(value)
        for entry in message["items"]:
            entry.pop("attributes", None)
            if fields:
                attributes = catalog.get(entry["item"], _NO_ENTRY).attributes
                entry["attributes"] = {
                    name: attributes[name] for name in fields if name in attributes
                }
    except (msgspec.DecodeError, LookupError, TypeError) as error:
        raise ForebayError(f"a message is not a Forebay list ({error}); check --name") from None
    return msgspec.json.encode(message)


def _write_entries(
    workspace: Workspace, catalog: Mapping[str, Item], fields: Sequence[str]
) -> tuple[Path, dict[str, str]]:
    """Write each item's title and `fields` as JSON Lines. Return the path, and the SQL types."""
    types = {"item": "VARCHAR", "title": "VARCHAR"}
    rows: list[dict[str, Any]] = [{"item": i, "title": item.title} for i, item in catalog.items()]
    for index, name in enumerate(fields):
        column = f"field{index}"
        last_value: AttributeValue = ""
        for row, item in zip(rows, catalog.values(), strict=True):
            if name in item.attributes:
                row[column] = last_value = item.attributes[name]
        types[column] = _SQL_TYPES[type(last_value)]
    path = workspace.make_temp_path()
    path.write_bytes(msgspec.json.Encoder().encode_lines(rows))
    return path, types


def _write_table(
    workspace: Workspace,
    lists_path: Path,
    catalog: Mapping[str, Item],
    fields: Sequence[str],
    path: Path,
    suffix: str,
) -> None:
    entries_path, types = _write_entries(workspace, catalog, fields)
    entry_columns = "{" + ", ".join(f"{name}: '{types[name]}'" for name in types) + "}"
    cells = {name: _quote_identifier(name) for name in _FIXED_COLUMNS}
    options = "FORMAT parquet"
    is_csv = suffix == ".csv"
    text_headers = ["user", "item", "title"]
    for index, name in enumerate(fields):
        # The prefix prevents a collision with a fixed column, and a formula in the header.
        needs_prefix = name in _FIXED_COLUMNS or re.match(_FORMULA_PATTERN, name)
        header, column = f"attributes.{name}" if needs_prefix else name, f"field{index}"
        cells[header] = _build_csv_cell_sql(column, types[column]) if is_csv else column
        if types[column].startswith("VARCHAR"):
            text_headers.append(header)
    if is_csv:
        cells |= {header: _build_formula_escape_sql(cells[header]) for header in text_headers}
        options = (
            f"FORMAT csv, HEADER, FORCE_QUOTE ({', '.join(map(_quote_identifier, text_headers))})"
        )
    projection = ", ".join(f"{cells[header]} {_quote_identifier(header)}" for header in cells)
    workspace.db.execute(f"""
        COPY (
            SELECT {projection}
            FROM (
                SELECT row_num, "user", generate_subscripts(items, 1)::INT rank,
                    unnest(items, recursive := true)
                FROM (SELECT *, row_number() OVER () AS row_num
                    FROM {_build_read_json_sql(lists_path, _LIST_COLUMNS)})) lists
            LEFT JOIN {_build_read_json_sql(entries_path, entry_columns)} USING (item)
            ORDER BY lists.row_num, lists.rank
        ) TO {quote_literal(path)} ({options}, USE_TMP_FILE false)""")


def _build_read_json_sql(path: Path, columns: str) -> str:
    return f"read_json({quote_literal(path)}, format = 'newline_delimited', columns = {columns})"


def _quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _build_csv_cell_sql(column: str, sql_type: str) -> str:
    """Write a list as JSON, and a whole number without a fraction."""
    if sql_type == "DOUBLE":
        return f"regexp_replace({column}::VARCHAR, '[.]0$', '')"
    return f"to_json({column})::VARCHAR" if sql_type == "VARCHAR[]" else column


def _build_formula_escape_sql(column: str) -> str:
    return rf"""if(regexp_matches({column}, '{_FORMULA_PATTERN}')
        AND NOT regexp_full_match({column}, '-\d+(\.\d+)?'), '''' || {column}, {column})"""

"""JSON and Parquet: formats whose rows have named, possibly nested, fields."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import msgspec

from replay.files.delimited import build_read_csv_sql, write_normalized_text
from replay.files.skipped import UNRELATED
from replay.files.table import Table
from replay.files.workspace import FileFormatError, Workspace, quote_literal
from streams.messages.mapping import FieldMapping, MappingConfig
from streams.messages.type_names import TypeResolver

MESSAGE_FIELDS = ("user", "item", "time", "type", "seq", "from", "anonymous_id")
_JSON_START = re.compile(r'\A\s*\[\s*\{|^\s*\{\s*"', re.MULTILINE)
_NOT_AN_OBJECT = "not a JSON object"
_BATCH_SIZE = 10_000


class _Documents(NamedTuple):
    """`query` returns each row's `line`, its JSON text `doc`, and its `skip_reason`."""

    query: str
    description: str
    row_unit: str
    parse_json: Callable[[str], dict[str, Any]] = msgspec.json.Decoder(dict).decode


def is_json(head: list[str]) -> bool:
    return bool(_JSON_START.search("\n".join(line[:100] for line in head[:3])))


def open_json_table(
    workspace: Workspace, head: list[str], rest: TextIO, mapping: MappingConfig | None
) -> Table:
    path = write_normalized_text(workspace, head, rest)
    if "".join(head).lstrip().startswith("["):
        source = f"read_json_objects({quote_literal(path)}, format = 'array') elements(doc)"
        documents = _Documents(_build_query("doc::VARCHAR", source), "a JSON array", "element")
    else:
        # Read one text column, so that an invalid line is skipped alone and keeps its number.
        source = build_read_csv_sql(path, ["doc"], separator="\x1f\x1e", quote="")
        documents = _Documents(_build_query("doc", source), "JSON Lines", "line")
    return _build_table(workspace, documents, mapping)


def open_parquet_table(workspace: Workspace, path: Path, mapping: MappingConfig | None) -> Table:
    source = f"read_parquet({quote_literal(path)}, hive_partitioning = false)"
    if mapping:
        query = _build_query("to_json(whole_row_)::VARCHAR", f"{source} whole_row_")
        # A float may be NaN, which only the standard library's parser accepts.
        return _build_table(workspace, _Documents(query, "Parquet", "row", json.loads), mapping)
    relation = workspace.db.sql(f"FROM {source}")
    is_nested = [dtype.id in ("list", "array", "struct", "map") for dtype in relation.types]
    cells = ", ".join(
        f"{'to_json' if nested else ''}(#{i + 1})::VARCHAR c{i}"
        for i, nested in enumerate(is_nested)
    )
    query = f"""SELECT row_number() OVER () line, 0 newline_count, false is_blank,
        NULL skip_reason, {cells} FROM {source}"""
    names = relation.columns
    return Table(names, query, "Parquet", "row", build_is_nested_sql=lambda i: str(is_nested[i]))


def quote_json_pointer(key: str) -> str:
    """Return the JSON Pointer (RFC 6901) of the top-level member `key`, as an SQL literal."""
    return quote_literal("/" + key.replace("~", "~0").replace("/", "~1"))


def _build_table(
    workspace: Workspace, documents: _Documents, mapping: MappingConfig | None
) -> Table:
    """The columns are `MESSAGE_FIELDS` if there is a `mapping`, or else the top-level keys."""
    if mapping:
        documents = _apply_mapping(workspace, documents, mapping)
    query = f"""
        SELECT line, 0 newline_count, NOT is_valid AND trim(doc) = '' is_blank,
            if(is_valid, doc, NULL) doc, if(is_valid, skip_reason, '{_NOT_AN_OBJECT}') skip_reason
        FROM (SELECT *, regexp_matches(doc, '^\\s*[{{]') AND json_valid(doc) is_valid
            FROM ({documents.query}))"""
    names: Sequence[str] = MESSAGE_FIELDS
    if not mapping:
        # Scan every row, because `type` or `from` may first appear near the end.
        keys_query = f"SELECT DISTINCT unnest(json_keys(doc)) FROM ({query}) ORDER BY 1"
        if not (names := [key for (key,) in workspace.fetch_rows(keys_query)]):
            raise FileFormatError(
                "holds no records; JSON needs an object a line, or one array of them"
            )
    pointers = list(map(quote_json_pointer, names))

    def build_cells_sql(positions: Sequence[int]) -> list[str]:
        # DuckDB evaluates this common subexpression once, and so parses each row once.
        values = f"json_extract_string(doc, [{', '.join(pointers[i] for i in positions)}])"
        return [f"{values}[{i + 1}]" for i in range(len(positions))]

    def build_is_nested_sql(position: int) -> str:
        return f"json_type(doc, {pointers[position]}) != 'VARCHAR'"

    description, row_unit = documents.description, documents.row_unit
    return Table(names, query, description, row_unit, build_cells_sql, build_is_nested_sql)


def _apply_mapping(
    workspace: Workspace, documents: _Documents, config: MappingConfig
) -> _Documents:
    """Convert each document to flat messages, with the same mapping as a source topic."""
    # The mapping recognizes only `forget` and `merge`, which --event-types cannot change.
    mapping = FieldMapping(config, TypeResolver(()).resolve_type)
    encoder, path = msgspec.json.Encoder(), workspace.make_temp_path()

    def map_row(line: int, text: str) -> list[dict[str, Any]]:
        try:
            messages = mapping.map_document(documents.parse_json(text))
        except msgspec.DecodeError, RecursionError:
            return [{"line": line, "doc": {}, "skip_reason": _NOT_AN_OBJECT}]
        if not messages:
            return [{"line": line, "doc": {}, "skip_reason": UNRELATED}]
        return [{"line": line, "doc": message} for message in messages]

    nonblank_rows = f"SELECT line, doc FROM ({documents.query}) WHERE trim(doc) != ''"
    result = workspace.db.execute(nonblank_rows)
    with path.open("wb") as output:
        while batch := result.fetchmany(_BATCH_SIZE):
            rows = [row for line, text in batch for row in map_row(line, text)]
            output.write(encoder.encode_lines(rows))
    query = f"""SELECT line, doc::VARCHAR doc, skip_reason
        FROM read_json({quote_literal(path)}, format = 'newline_delimited',
            columns = {{line: 'BIGINT', doc: 'JSON', skip_reason: 'VARCHAR'}})"""
    description = f"{documents.description}, through the field mapping"
    return _Documents(query, description, documents.row_unit)


def _build_query(doc_sql: str, source: str) -> str:
    return f"SELECT row_number() OVER () line, {doc_sql} doc, NULL skip_reason FROM {source}"

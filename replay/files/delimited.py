"""Delimited text: detects the header and the dialect, and builds a `read_csv` query."""

import csv
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TextIO

from replay.config import TextConfig
from replay.files.layouts import Layout
from replay.files.source import BLOCK_SIZE
from replay.files.table import END_OF_FILE, Table, name_fields
from replay.files.workspace import Workspace, quote_literal

HEADER_SEARCH_LINES = 50

_MAX_EXTRA_FIELDS = 4
"""A row with up to this many more fields than the header is skipped; DuckDB fails on more."""

_END_MARKER = "\x1e\x04"
_EMPTY_LINE = re.compile(r"^\n", re.MULTILINE)
_SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}


class ExpectedSchema(NamedTuple):
    """`score_header` rates candidate column names; `layouts` are the headerless alternatives."""

    score_header: Callable[[Sequence[str]], int]
    layouts: Sequence[Layout] = ()


class _Dialect(NamedTuple):
    line_offset: int
    column_names: Sequence[str]
    separator: str
    quote: str = ""
    layout: Layout | None = None


def open_delimited_table(
    workspace: Workspace, head: list[str], rest: TextIO, config: TextConfig, schema: ExpectedSchema
) -> Table:
    """Open the text whose first lines are `head` and whose remainder is `rest`."""
    line_offset, names, separator, quote, layout = _detect_dialect(head, config, schema)
    path = write_normalized_text(workspace, head[line_offset:], rest, _END_MARKER if quote else "")
    field_count = layout.field_count if layout else len(names)
    fields = name_fields(range(field_count + _MAX_EXTRA_FIELDS))
    newline_count = "if(contains(row_text, chr(10)), len(string_split(row_text, chr(10))) - 1, 0)"
    extra_fields = ", ".join(fields[field_count:])
    query = f"""
        SELECT *, {newline_count if quote else 0} newline_count,
            CASE WHEN ascii(row_text) BETWEEN 33 AND 126 THEN false
                ELSE regexp_full_match(row_text, '[\\s\\pZ]*') END is_blank,
            CASE WHEN c0 = '{_END_MARKER}' THEN '{END_OF_FILE}'
                WHEN coalesce({extra_fields}) IS NULL THEN NULL
                WHEN trim(concat({extra_fields})) != '' THEN 'too many fields'
            END skip_reason
        FROM (
            SELECT *, concat({", ".join(fields)}) row_text,
                {line_offset} + row_number() OVER () line
            FROM {build_read_csv_sql(path, fields, separator, quote)})"""
    if layout and layout.projection_sql:
        query = f"""
            SELECT * REPLACE (is_blank OR coalesce({layout.is_absent_sql}, false) AS is_blank)
            FROM (SELECT line, newline_count, is_blank, skip_reason, {layout.projection_sql}
                FROM ({query}))"""
    separator_name = _SEPARATOR_NAMES.get(separator, repr(separator))
    description = f"the {layout.name} layout" if layout else f"text separated by {separator_name}"
    if line_offset > (0 if layout else 1):
        description += f", with rows from line {line_offset + 1}"
    return Table(
        names,
        query,
        description,
        line_offset=line_offset,
        has_end_marker=bool(quote),
        separator=separator,
    )


def write_normalized_text(
    workspace: Workspace, head: list[str], rest: TextIO, last_line: str = ""
) -> Path:
    """Copy `head` and `rest` to a temporary file, as UTF-8 with LF line endings and no NULs."""
    path, block = workspace.make_temp_path(), "".join(head)
    with path.open("w", encoding="utf-8", newline="") as output:
        while block := block + rest.read(BLOCK_SIZE) + rest.readline(BLOCK_SIZE):
            block = block.replace("\0", "")
            # DuckDB ignores empty lines, which would shift the reported line numbers.
            if "\n\n" in block or block.startswith("\n"):
                block = _EMPTY_LINE.sub(" \n", block)
            output.write(block)
            block = ""
        output.write(f"\n{last_line}\n")
    return path


def build_read_csv_sql(path: Path, fields: Sequence[str], separator: str, quote: str) -> str:
    columns = ", ".join(f"{field}: 'VARCHAR'" for field in fields)
    return f"""read_csv({quote_literal(path)}, auto_detect = false, header = false,
        columns = {{{columns}}}, delim = {quote_literal(separator)}, quote = {quote_literal(quote)},
        escape = {quote_literal(quote)}, new_line = '\\n', null_padding = true, parallel = false,
        compression = 'none', hive_partitioning = false)"""


def _detect_dialect(head: list[str], config: TextConfig, schema: ExpectedSchema) -> _Dialect:
    line_indices = [index for index, line in enumerate(head) if line.strip()]
    if config.header:
        names = [name.strip() for name in config.header.split(",")]
        return _Dialect(0, names, _detect_separator(head[line_indices[0]], config), config.quote)
    candidates = (_parse_header(head, index, config) for index in line_indices)
    best = max(candidates, key=lambda dialect: schema.score_header(dialect.column_names))
    has_header = config.format == "auto" and schema.score_header(best.column_names)
    layouts = [layout for layout in schema.layouts if config.format in ("auto", layout.name)]
    for index in line_indices:
        if has_header and index + 1 >= best.line_offset:
            break
        for layout in layouts:
            if re.fullmatch(layout.line_pattern, head[index]):
                return _apply_layout(head, layout)
    return _apply_layout(head, layouts[0]) if config.format != "auto" and layouts else best


def _apply_layout(head: list[str], layout: Layout) -> _Dialect:
    """Start at the first line that has enough fields; earlier lines are a title."""
    separator_count = layout.field_count - 1
    offsets = (i for i, line in enumerate(head) if line.count(layout.separator) >= separator_count)
    return _Dialect(next(offsets, 0), layout.column_names, layout.separator, layout=layout)


def _parse_header(head: list[str], line_index: int, config: TextConfig) -> _Dialect:
    line = head[line_index][: csv.field_size_limit()].replace("\0", "").strip("\n")
    separator = _detect_separator(line, config)
    if len(separator) > 1 or not config.quote:
        names = line.split(separator)
    else:
        (names,) = csv.reader(
            [line], delimiter=separator, quotechar=config.quote, skipinitialspace=True
        )
    return _Dialect(line_index + 1, [name.strip() for name in names], separator, config.quote)


def _detect_separator(line: str, config: TextConfig) -> str:
    if config.separator:
        return config.separator.replace(r"\t", "\t")
    try:
        return csv.Sniffer().sniff(line[:2000], "".join(_SEPARATOR_NAMES)).delimiter
    except csv.Error:
        return ","  # a single column

"""The format-independent view of a file: named text columns, loaded into DuckDB on demand."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import duckdb

from replay.files.workspace import FileFormatError, Workspace

END_OF_FILE = "end of file"
ROUNDED_ID = "an id such as 5.41E+11, whose digits a spreadsheet dropped"

# How spreadsheets, databases, R, pandas and JavaScript write a missing value.
_NULL_TOKENS = r"'', '-', 'na', 'n/a', '#n/a', '<na>', 'nan', 'null', 'none', 'undefined', '\n'"
_PADDING_PATTERN = r"'^[\s\pZ\x{FEFF}]+|[\s\pZ\x{FEFF}]+$'"
_QUOTE_ADVICE = """mend it, or pass --quote '' if quotes are only text in this file"""
_NESTED_ID = "an id that is no text or number; for a list, try --item-field NAME[]"


class Column(NamedTuple):
    """A column to load. Null tokens become NULL unless `is_free_text`: a title may be "None"."""

    position: int | None
    is_free_text: bool = False
    is_id: bool = False


def name_fields(positions: Iterable[int]) -> list[str]:
    return [f"c{position}" for position in positions]


@dataclass(frozen=True)
class Table:
    """A parsed file. `query` returns the columns that `build_cells_sql(positions)` reads, and:

    - `line`: the row's line number if no earlier row spanned several lines;
    - `newline_count`: the number of line breaks inside the row;
    - `is_blank`: whether the row is empty;
    - `skip_reason`: why the row is unreadable, or NULL.

    `line_offset` lines precede the rows. If `has_end_marker`, a final row has the reason
    `END_OF_FILE`. In nested formats, `build_is_nested_sql(position)` tests for a non-scalar cell.
    """

    column_names: Sequence[str]
    query: str
    description: str
    row_unit: str = "line"
    build_cells_sql: Callable[[Sequence[int]], list[str]] = name_fields
    build_is_nested_sql: Callable[[int], str] | None = None
    line_offset: int = 0
    has_end_marker: bool = False
    separator: str | None = None
    """The field separator, if the file is delimited text."""

    def load_columns(
        self, workspace: Workspace, table_name: str, columns: Mapping[str, Column]
    ) -> None:
        """Create `table_name` with the trimmed `columns` of the non-blank rows, in file order."""
        positions = {name: c.position for name, c in columns.items() if c.position is not None}
        cells = zip(self.build_cells_sql(list(positions.values())), positions, strict=True)
        raw = "".join(f', {cell} "{name}"' for cell, name in cells)
        trimmed = "".join(f', {_build_trim_sql(name)} "{name}"' for name in positions)
        cleaned = "".join(f', {_build_null_sql(name, c)} "{name}"' for name, c in columns.items())
        nested_id_cases = "".join(
            f""" WHEN CASE WHEN regexp_matches("{name}", '^([[{{]|true$|false$)')
                THEN {self.build_is_nested_sql(position)} END THEN '{_NESTED_ID}'"""
            for name, position in positions.items()
            if self.build_is_nested_sql and columns[name].is_id
        )
        try:
            workspace.db.execute(f"""CREATE OR REPLACE TABLE {table_name} AS
                SELECT line, newline_count, reason AS skip_reason {cleaned} FROM (
                    SELECT line, newline_count, CASE WHEN skip_reason NOT NULL
                        THEN skip_reason::VARCHAR {nested_id_cases} END AS reason {trimmed}
                    FROM (SELECT * {raw} FROM ({self.query}) WHERE NOT is_blank))""")
        except duckdb.InvalidInputException as error:
            raise self._translate_csv_error(str(error)) or error from None
        self._check_quotes(workspace, table_name)

    def _check_quotes(self, workspace: Workspace, table_name: str) -> None:
        # DuckDB raises no error when an unclosed quote consumes the rest of the file.
        delete_marker = f"DELETE FROM {table_name} WHERE skip_reason = '{END_OF_FILE}'"
        if self.has_end_marker and not workspace.fetch_value(delete_marker):
            line = workspace.fetch_value(f"SELECT max(line) + sum(newline_count) FROM {table_name}")
            raise FileFormatError(
                f"a quote on or after line {line or self.line_offset + 1} is never closed; "
                + _QUOTE_ADVICE
            )
        # Two stray quotes join the rows between them, which is valid CSV.
        multiline_rows = f"SELECT count(*), min(line) FROM {table_name} WHERE newline_count > 0"
        ((row_count, line),) = workspace.fetch_rows(multiline_rows)
        if row_count:
            workspace.log_message(
                f"quoted text spans lines in {row_count:,} of its rows, first at line {line}"
            )

    def _translate_csv_error(self, message: str) -> FileFormatError | None:
        if not (match := re.search(r"CSV Error on Line: (\d+)", message)):
            return None
        for pattern, explanation in {
            "unterminated quote": f"has a stray quote; {_QUOTE_ADVICE}",
            "Expected Number of Columns": "has far more fields than the header; mend or remove it",
            "line size": "is longer than 2 MB",
        }.items():
            if pattern in message:
                return FileFormatError(f"line {self.line_offset + int(match[1])} {explanation}")
        return FileFormatError(message[:300])


def build_id_sql(workspace: Workspace, table_name: str, column: str) -> str:
    """Return SQL for `column` that reads `17850.0` as `17850` if all of its ids are integers."""
    name = f'"{column}"'
    has_decimals = f"SELECT bool_or(contains({name}, '.0')) FROM {table_name}"
    # A row with no item may be a total or a footnote, whose text is not an id.
    if workspace.fetch_value(has_decimals) and not workspace.fetch_value(
        rf"SELECT bool_or(NOT regexp_full_match({name}, '-?\d+(\.0+)?')) FROM {table_name} "
        "WHERE skip_reason IS NULL AND item IS NOT NULL"
    ):
        return rf"regexp_replace({name}, '^(-?\d+)\.0+$', '\1')"
    return name


def build_is_rounded_sql(column: str) -> str:
    """Return SQL that tests for scientific notation, in which distinct ids may have collided."""
    return rf"contains({column}, '+') AND regexp_full_match({column}, '\d([.,]\d+)?[eE]\+\d\d')"


def _build_trim_sql(name: str) -> str:
    # Fast path: testing the first and last characters avoids the regex for nearly every cell.
    return rf"""CASE WHEN "{name}" >= '!' AND "{name}" < '~' AND "{name}"[-1] BETWEEN '!' AND '~'
        THEN "{name}" ELSE regexp_replace("{name}", {_PADDING_PATTERN}, '', 'g') END"""


def _build_null_sql(name: str, column: Column) -> str:
    if column.position is None:
        return "NULL::VARCHAR"
    if column.is_free_text:
        return f"""nullif("{name}", '')"""
    # Fast path: times and most ids start with a digit, and no null token does.
    return f"""CASE WHEN "{name}" >= '0' AND "{name}" < ':' THEN "{name}"
        WHEN lower("{name}") NOT IN ({_NULL_TOKENS}) THEN "{name}" END"""

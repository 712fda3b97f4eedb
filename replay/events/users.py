"""Reads a file of user ids: one id per line, or any table with a user column."""

from collections.abc import Sequence
from pathlib import Path

from replay.config import ReaderConfig, TextConfig
from replay.files.column_names import USER, find_column, format_names, match_name, match_role
from replay.files.delimited import ExpectedSchema
from replay.files.detection import open_table, prefix_messages
from replay.files.skipped import log_skipped_rows, skip_rows
from replay.files.source import decompress_file
from replay.files.table import Column, build_id_sql
from replay.files.workspace import FileFormatError, LogCallback, open_workspace

_ONE_ID_PER_LINE = TextConfig(header="user", separator="\x1f")


def read_user_ids(path: Path, column_name: str | None, log_message: LogCallback) -> set[str]:
    def score_header(names: Sequence[str]) -> int:
        return len(match_name(names, column_name) if column_name else match_role(names, USER))

    schema = ExpectedSchema(score_header)
    with (
        open_workspace(ReaderConfig().reader_memory, log_message) as base_workspace,
        prefix_messages(base_workspace, path) as workspace,
    ):
        copy = decompress_file(workspace, path)  # a pipe cannot be opened twice
        table = open_table(workspace, copy, TextConfig(), schema)
        names = table.column_names
        if (position := find_column(names, USER, column_name)) is None:
            if len(names) > 1:
                raise FileFormatError(
                    f"found no user column among {format_names(names)}; name it with --user-column"
                )
            table, position = open_table(workspace, copy, _ONE_ID_PER_LINE, schema), 0
        # `build_id_sql` requires a column named `item`.
        table.load_columns(workspace, "raw_users", {"item": Column(position)})
        skip_rows(workspace, "raw_users", "no user", "item IS NULL")
        log_skipped_rows(workspace, "raw_users", table.row_unit)
        id_sql = build_id_sql(workspace, "raw_users", "item")
        rows = workspace.fetch_rows(f"SELECT {id_sql} FROM raw_users WHERE skip_reason IS NULL")
        return {user_id for (user_id,) in rows}

"""Marks rows with a `skip_reason`, and reports them by reason and line number."""

from collections.abc import Collection

from replay.files.workspace import Workspace, encode_json, quote_literal

UNRELATED = "unrelated event"

_MAX_REPORTED_LINES = 3


def skip_rows(workspace: Workspace, table_name: str, reason: str, condition: str) -> None:
    """Set `reason` on the rows that satisfy `condition` and are not skipped already."""
    query = f"UPDATE {table_name} SET skip_reason = ? WHERE skip_reason IS NULL AND ({condition})"
    workspace.db.execute(query, [reason])


def build_in_sql(column: str, values: Collection[object]) -> str:
    array = quote_literal(encode_json(list(values)))
    return f"""{column}::VARCHAR IN (SELECT unnest(from_json({array}, '["VARCHAR"]')))"""


def log_skipped_rows(workspace: Workspace, table_name: str, row_unit: str) -> int:
    """Log the skipped rows of a table that `Table.load_columns` created; return their count."""
    summaries = summarize_skipped_rows(workspace, table_name, table_name, "rowid + 1", row_unit)
    for summary in summaries:
        workspace.log_message(summary)
    return int(workspace.fetch_value(f"SELECT count(skip_reason) FROM {table_name}"))


def summarize_skipped_rows(
    workspace: Workspace, table_name: str, raw_table_name: str, row_num_sql: str, row_unit: str
) -> list[str]:
    """Return one message for each `skip_reason` in `table_name`, most frequent first.

    `row_num_sql` gives a row's 1-based position in `raw_table_name`, which has the line numbers.
    """
    summaries = []
    for reason, row_count, row_nums in workspace.fetch_rows(f"""
        SELECT skip_reason, count(*), min({row_num_sql}, {_MAX_REPORTED_LINES}) FROM {table_name}
        WHERE skip_reason IS NOT NULL GROUP BY skip_reason ORDER BY 2 DESC, 1"""):
        lines = ", ".join(str(find_line_number(workspace, raw_table_name, n)) for n in row_nums)
        plural, ellipsis = "s" * (row_count > 1), " …" * (row_count > len(row_nums))
        summaries.append(
            f"skipped {row_count:,} row{plural}: {reason} ({row_unit}{plural} {lines}{ellipsis})"
        )
    return summaries


def find_line_number(workspace: Workspace, raw_table_name: str, row_num: int) -> int:
    query = f"""SELECT max(line) + sum(if(rowid + 1 < $1, newline_count, 0))
        FROM {raw_table_name} WHERE rowid < $1"""
    return int(workspace.fetch_value(query, row_num))

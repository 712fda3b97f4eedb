"""Validates `raw_events` into the table `events`, whose valid rows form the view `messages`."""

import time
from collections import defaultdict
from collections.abc import Collection

from replay.config import ReaderConfig
from replay.events.columns import EventFile
from replay.events.dates import add_seconds_column
from replay.events.event_types import IGNORED_TYPE, RETURNED_ITEM, build_type_sql
from replay.files.skipped import UNRELATED, build_in_sql, skip_rows, summarize_skipped_rows
from replay.files.table import ROUNDED_ID, build_id_sql, build_is_rounded_sql
from replay.files.workspace import Workspace, quote_literal
from streams.messages.config import InputConfig
from streams.messages.decoder import EventDecoder
from streams.messages.time_formats import MIN_EPOCH_MILLISECONDS
from streams.messages.times import MIN_SEQ
from streams.messages.type_names import TypeResolver

IS_COMMAND = "coalesce(type IN ('forget', 'merge'), false)"
"""A command applies to a whole user, and has no item."""

MESSAGE_JSON = """CASE
    WHEN type IS NULL THEN to_json({'user': "user", 'item': item, 'time': time, 'seq': seq})
    WHEN type NOT IN ('forget', 'merge')
        THEN to_json({'user': "user", 'item': item, 'time': time, 'type': type, 'seq': seq})
    ELSE json_merge_patch('{}',
        to_json({'user': "user", 'item': item, 'time': time, 'type': type, 'from': source,
            'anonymous_id': anonymous_id}))
    END"""

_BATCH_SIZE = 10_000


def create_messages(
    workspace: Workspace, file: EventFile, config: ReaderConfig, blocked_ids: Collection[str]
) -> list[str]:
    """Create the view `messages`, and return one summary line for each skip reason."""
    _create_events(workspace, file, config)
    if blocked_ids:
        skip_rows(workspace, "events", "blocked item", build_in_sql("item", blocked_ids))
    _skip_rejected_rows(workspace, config)
    summaries = summarize_skipped_rows(workspace, "events", "raw_events", "row_num", file.row_unit)
    fallback_columns = file.user_columns[1:]
    if config.mapping.merge_ids:
        _insert_merges(workspace, fallback_columns)
        _add_anonymous_ids(workspace, fallback_columns)
    if fallback_columns or file.is_mapped:
        _delete_redundant_merges(workspace)
    if fallback_columns:
        # Merges derived from skipped rows have not been validated yet.
        _skip_rejected_rows(workspace, config, "type = 'merge'")
    workspace.db.execute("CREATE VIEW messages AS FROM events WHERE skip_reason IS NULL")
    return summaries


def _create_events(workspace: Workspace, file: EventFile, config: ReaderConfig) -> None:
    has_type = "type" in file.present_columns
    event_names = config.mapping.event_names if has_type and not file.is_mapped else {}
    type_sql, reason_sql = build_type_sql(workspace, event_names, TypeResolver(config.event_types))
    if "quantity" in file.present_columns and not has_type:
        workspace.log_message("its rows have quantities and no type, so they are purchases")
        type_sql = "'purchase'"
    id_columns = (*file.user_columns, "item", "source", "anonymous_id")
    ids = ", ".join(f"{build_id_sql(workspace, 'raw_events', name)} {name}" for name in id_columns)
    time_sql = ", ".join(file.time_columns) or "NULL"
    if len(file.time_columns) > 1:
        time_sql = f"nullif(concat_ws(' ', {time_sql}), '')"
    query = f"""
        SELECT rowid + 1 AS row_num, coalesce(skip_reason, {reason_sql}) skip_reason, {ids},
            {type_sql} AS type, {time_sql}::VARCHAR AS time, seq, quantity, rating
        FROM raw_events"""
    if file.time_columns:
        query = add_seconds_column(workspace, query, config.date_order, file.row_unit)
    else:
        workspace.log_message(
            "no time column, so every event gets time 0 and the rows keep their order"
        )
        query = f"SELECT *, if(type = 'forget', NULL, 0.0::DOUBLE) AS seconds FROM ({query})"
    rules = _get_skip_rules(file, config)
    cases = " ".join(f"WHEN {test} THEN {quote_literal(reason)}" for test, reason in rules)
    workspace.db.execute(f"""
        CREATE TABLE events AS
        SELECT row_num, coalesce(try_cast(seq AS BIGINT), row_num) seq, "user", item,
            seconds AS time, type, if(type = 'merge', source, NULL) source,
            if(type = 'forget', nullif(anonymous_id, "user"), NULL) anonymous_id,
            {"".join(f"{name}, " for name in file.user_columns[1:])}
            CASE WHEN skip_reason IS NOT NULL THEN skip_reason {cases} END skip_reason
        FROM (SELECT *, coalesce({", ".join(file.user_columns)}) AS "user" FROM ({query}))""")


def _get_skip_rules(file: EventFile, config: ReaderConfig) -> list[tuple[str, str]]:
    """Return `(SQL condition, skip reason)` pairs. The first condition that matches applies."""
    rules = [('"user" IS NULL', "no user"), (f"item IS NULL AND NOT {IS_COMMAND}", "no item")]
    rules += [(build_is_rounded_sql(column), ROUNDED_ID) for column in ('"user"', "item")]
    if "quantity" in file.present_columns:
        rules.append(("regexp_matches(quantity, '^[-−–(].*[1-9]|[1-9].*-$')", RETURNED_ITEM))
        rules.append(("type = 'purchase' AND regexp_full_match(quantity, '-?[0.,]+')", "none sold"))
    if config.min_rating is not None:
        rating = "nullif(try_cast(replace(rating, ',', '.') AS DOUBLE), 'nan')"
        rules.append((f"{rating} < '{config.min_rating}'::DOUBLE", "below --min-rating"))
        rules.append((f"{rating} IS NULL AND NOT {IS_COMMAND}", "no rating for --min-rating"))
    if file.time_columns:
        rules.append((f"time IS NULL AND NOT {IS_COMMAND}", "no time"))
        rules.append(("time IS NOT NULL AND seconds IS NULL", "unreadable time"))
        # A worker would interpret this many seconds as milliseconds.
        rules.append((f"seconds >= {MIN_EPOCH_MILLISECONDS}", "future time: after the year 5000"))
    if "seq" in file.present_columns:
        rules.append(("seq IS NOT NULL AND try_cast(seq AS BIGINT) IS NULL", "seq is no number"))
    return rules


def _skip_rejected_rows(
    workspace: Workspace, config: ReaderConfig, condition: str = "true"
) -> None:
    """Run the worker's decoder on the rows that satisfy `condition` and are not trivially valid."""
    now, decoder = time.time(), EventDecoder(InputConfig(config.event_types))
    is_trivially_valid = f"""regexp_full_match("user", '[ -~]{{1,64}}')
        AND regexp_full_match(item, '[ -~]{{1,64}}') AND time BETWEEN 0 AND {now}
        AND seq >= {MIN_SEQ} AND NOT {IS_COMMAND}"""
    result = workspace.db.execute(f"""SELECT row_num, encode({MESSAGE_JSON}) FROM events
        WHERE skip_reason IS NULL AND {condition} AND ({is_trivially_valid}) IS NOT TRUE
        ORDER BY row_num""")
    rejected_rows: dict[str, list[int]] = defaultdict(list)
    details: dict[str, str] = {}
    while batch := result.fetchmany(_BATCH_SIZE):
        row_nums, values = zip(*batch, strict=True)
        for rejection in decoder.decode("", values, [int(now * 1000)] * len(values)).rejections:
            rejected_rows[rejection.reason].append(row_nums[rejection.record_index])
            details.setdefault(rejection.reason, rejection.detail)
    for reason, rows in rejected_rows.items():
        text = f"{reason.replace('_', ' ')}: {details[reason]}"
        skip_rows(workspace, "events", text, f"{condition} AND {build_in_sql('row_num', rows)}")


def _insert_merges(workspace: Workspace, fallback_columns: list[str]) -> None:
    """As on a topic, a row with two user ids implies a merge, even if its type is skipped."""
    has_skipped_type = f"""(starts_with(skip_reason, {quote_literal(IGNORED_TYPE)})
        OR skip_reason IN ({quote_literal(UNRELATED)}, {quote_literal(RETURNED_ITEM)}))"""
    for column in fallback_columns:
        workspace.db.execute(f"""
            INSERT INTO events BY NAME
            SELECT row_num, seq, "user", time, 'merge' AS type, {column} source FROM events
            WHERE (skip_reason IS NULL OR {has_skipped_type} AND time < {MIN_EPOCH_MILLISECONDS})
                AND NOT {IS_COMMAND} AND {column} != "user"
                AND {column} IN (SELECT "user" FROM events WHERE skip_reason IS NULL)""")


def _add_anonymous_ids(workspace: Workspace, fallback_columns: list[str]) -> None:
    """Add the ids in `fallback_columns` to each forget, with one message for each id."""
    for column in fallback_columns:
        has_id = f"""skip_reason IS NULL AND type = 'forget' AND {column} != "user" """
        workspace.db.execute(f"""
            INSERT INTO events BY NAME
            SELECT row_num, seq, "user", time, type, {column} anonymous_id FROM events
            WHERE {has_id} AND anonymous_id != {column}""")
        workspace.db.execute(
            f"UPDATE events SET anonymous_id = {column} WHERE {has_id} AND anonymous_id IS NULL"
        )


def _delete_redundant_merges(workspace: Workspace) -> None:
    """A repeated merge has no effect unless its source has had an event since the previous one.

    All merges into an erased account are kept, because the erasure removes its aliases.
    """
    workspace.db.execute("""
        WITH forgotten AS (SELECT "user" FROM events WHERE skip_reason IS NULL AND type = 'forget'),
        erased AS (FROM forgotten UNION SELECT "user" FROM events
            WHERE skip_reason IS NULL AND source IN (FROM forgotten))
        DELETE FROM events WHERE "user" NOT IN (FROM erased) AND rowid IN (
            SELECT rowid FROM events WHERE skip_reason IS NULL
            QUALIFY type = 'merge' AND lag(if(type = 'merge', "user", NULL)) OVER (
                PARTITION BY coalesce(source, "user") ORDER BY time, seq, rowid) = "user")""")

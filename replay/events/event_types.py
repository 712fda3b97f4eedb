"""Resolves the `type` column of `raw_events`, by the same rules as a topic's events."""

from collections.abc import Mapping

from replay.files.skipped import UNRELATED
from replay.files.workspace import FileFormatError, Workspace, quote_literal
from streams.messages.event_types import MAX_TYPE_NAME_LENGTH
from streams.messages.type_names import TypeResolver

RETURNED_ITEM = "a return, not a purchase"
IGNORED_TYPE = "its type does not express interest"

_MAX_TYPES = 1000
_MAX_REPORTED_TYPES = 20
_RETURN_TYPES = ("refund", "return", "cancel")


def build_type_sql(
    workspace: Workspace, event_names: Mapping[str, str], resolver: TypeResolver
) -> tuple[str, str]:
    """Return SQL expressions for a row's resolved type and for its skip reason."""
    query = f"SELECT DISTINCT type FROM raw_events WHERE type NOT NULL LIMIT {_MAX_TYPES + 1}"
    values = sorted(value for (value,) in workspace.fetch_rows(query))
    if len(values) > _MAX_TYPES:
        raise FileFormatError(
            f"it has over {_MAX_TYPES:,} event types; name the right --type-column, or none"
        )
    names = {value: value for value in values}
    if event_names:
        names = {value: event_names[value] for value in values if value in event_names}
    types = {value: resolver.resolve_type(name) for value, name in names.items()}
    reasons = {
        value: RETURNED_ITEM if event_type in _RETURN_TYPES else f"{IGNORED_TYPE} ({event_type})"
        for value, event_type in types.items()
        if resolver.is_ignored(event_type)
    }
    renamed = {value: name for value in types if (name := types[value] or names[value]) != value}
    if not event_names and (aliases := [value for value in renamed if value not in reasons]):
        workspace.log_message("reading " + ", ".join(f"{a!r} as {renamed[a]}" for a in aliases))
    _log_unknown_types(workspace, sorted({names[value] for value in types if not types[value]}))
    if event_names:
        reason_sql = _build_case_sql({v: reasons.get(v) for v in types}, quote_literal(UNRELATED))
    else:
        reason_sql = _build_case_sql(reasons, "NULL::VARCHAR")
    return _build_case_sql(renamed, "type"), reason_sql


def _log_unknown_types(workspace: Workspace, names: list[str]) -> None:
    if names:
        text = ", ".join(repr(name[:MAX_TYPE_NAME_LENGTH]) for name in names[:_MAX_REPORTED_TYPES])
        text += " …" * (len(names) > _MAX_REPORTED_TYPES)
        workspace.log_message(f"unknown types count as views unless set in --event-types: {text}")


def _build_case_sql(results_by_type: Mapping[str, str | None], default_sql: str) -> str:
    cases = " ".join(
        f"WHEN {quote_literal(value)} THEN {'NULL' if result is None else quote_literal(result)}"
        for value, result in results_by_type.items()
    )
    return f"CASE type {cases} ELSE {default_sql} END" if cases else default_sql

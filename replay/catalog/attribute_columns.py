"""Selects the columns of a catalog file that become attributes."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from models.catalog.attribute_types import AttributeType
from replay.config import AttributesConfig
from replay.files.column_names import Role, find_columns
from replay.files.documents import quote_json_pointer
from replay.files.workspace import Workspace

_SELECTED = Role("attribute", "--attribute-column", ())
_SKIPPED = Role("skipped", "--skip-column", ())
_ENTRY_FIELDS = ("item", "title", "category", "categories", "available")
_NESTED_COLUMN = "attributes"
_MAX_NESTED_KEYS = 1000
_UNNAMED_COLUMN = re.compile(r"|unnamed: \d+|__index_level_\d+__")
_JSON_TYPES: dict[str, AttributeType] = {
    "VARCHAR": "text",
    "BOOLEAN": "boolean",
    "ARRAY": "list",
    **dict.fromkeys(["BIGINT", "UBIGINT", "DOUBLE"], "number"),
}


class AttributeColumn(NamedTuple):
    name: str
    cell_sql: str
    json_type: AttributeType | None = None
    """The type that all values of a member of the nested `attributes` object have, if any."""


def select_attribute_positions(
    names: Sequence[str], used_positions: Collection[int | None], config: AttributesConfig
) -> list[int]:
    """Return the positions to load. The flags may also name members of a nested object."""
    keys = [name.lower() for name in names]
    nested = [i for i, key in enumerate(keys) if key == _NESTED_COLUMN]

    def find_requested(role: Role, requested: Sequence[str]) -> list[int]:
        present = [name for name in requested if not nested or name.lower() in keys]
        return find_columns(names, role, present)

    skipped = find_requested(_SKIPPED, config.skip_column)
    if config.attribute_column:
        selected = list(dict.fromkeys(find_requested(_SELECTED, config.attribute_column) + nested))
    else:
        selected = [
            i
            for i, key in enumerate(keys)
            if i not in used_positions
            and key not in _ENTRY_FIELDS
            and not _UNNAMED_COLUMN.fullmatch(key)
        ]
    return [i for i in selected if i not in skipped]


def expand_nested_columns(
    workspace: Workspace, table_name: str, columns: list[AttributeColumn], config: AttributesConfig
) -> list[AttributeColumn]:
    """Replace an `attributes` column of JSON objects with one column for each member."""
    selected = {name.lower() for name in config.attribute_column}
    skipped = {name.lower() for name in config.skip_column}
    expanded = []
    for column in columns:
        members = _find_members(workspace, table_name, column)
        if members is None:
            members = [column]
        elif selected and _NESTED_COLUMN not in selected:
            members = [member for member in members if member.name in selected]
        expanded += [member for member in members if member.name not in skipped]
    return expanded


def _find_members(
    workspace: Workspace, table_name: str, column: AttributeColumn
) -> list[AttributeColumn] | None:
    if column.name != _NESTED_COLUMN:
        return None
    cell = column.cell_sql
    objects = f"if(starts_with({cell}, '{{') AND json_valid({cell}), {cell}, NULL)"
    if not workspace.fetch_value(f"SELECT count({objects}) FROM {table_name}"):
        return None
    rows = workspace.fetch_rows(f"""
        SELECT key, list(DISTINCT member_type) FROM (
            SELECT member.key, member.type member_type
            FROM (SELECT {objects} document FROM {table_name} WHERE skip_reason IS NULL),
                json_each(document) member)
        WHERE member_type != 'NULL' GROUP BY key ORDER BY count(*) DESC, key""")
    if len(rows) > _MAX_NESTED_KEYS:
        workspace.log_message(
            f"left out the {len(rows) - _MAX_NESTED_KEYS:,} rarest members of {column.name!r}"
        )
    members = []
    for key, json_types in sorted(rows[:_MAX_NESTED_KEYS]):
        types = list({_JSON_TYPES.get(json_type) for json_type in json_types})
        cell_sql = f"json_extract_string({objects}, {quote_json_pointer(key)})"
        members.append(AttributeColumn(key.lower(), cell_sql, None if types[1:] else types[0]))
    return members

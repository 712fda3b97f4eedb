"""Reads a catalog file's attribute columns into one value for each item and attribute."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from models.catalog.attribute_types import AttributeType
from models.catalog.item import AttributeValue
from replay.catalog.attribute_columns import AttributeColumn
from replay.catalog.attribute_values import (
    TypedCells,
    UnusableColumnError,
    convert_cells,
    convert_json_cells,
    find_non_number,
    infer_type,
)
from replay.catalog.numbers import NumberFormat, detect_decimal_separator, parse_amount
from replay.catalog.rows import CatalogRows
from replay.catalog.stored import StoredCatalog
from replay.config import AttributesConfig, DecimalSeparator
from replay.files.column_names import format_names
from replay.files.workspace import FileFormatError, Workspace
from streams.messages.attributes import (
    MAX_CATALOG_ATTRIBUTES,
    MAX_ITEM_ATTRIBUTES,
    validate_attributes,
)
from streams.messages.validation import ValidationError

type _ItemValues = list[tuple[int, AttributeValue]]
"""Pairs of an item index and its value."""

_MAX_REPORTED_LENGTH = 40
_SEPARATOR_SAMPLE_SIZE = 1000
_AGGREGATES = {
    "number": "the lowest",
    "boolean": "true if any row has it",
    "text": "the most frequent",
}


class AttributeReader:
    """`types` has the attributes that were read, starting with `reserved_types`."""

    def __init__(
        self,
        workspace: Workspace,
        rows: CatalogRows,
        config: AttributesConfig,
        stored: StoredCatalog,
        reserved_types: dict[str, AttributeType],
    ) -> None:
        self.types = dict(reserved_types)
        self._workspace, self._rows, self._config, self._stored = workspace, rows, config, stored
        self._requested_types = {n.lower(): t for n, t in config.attribute_types.items()}
        self._number_format = NumberFormat(
            config.decimal_separator, cache(self._detect_file_separator), rows.separator != ";"
        )

    def read_columns(self) -> Iterator[tuple[str, _ItemValues]]:
        """Yield each attribute's name and values. Raise if a type conflicts with Kafka's."""
        columns, excess_names = self._rows.columns, []
        if unknown := self._requested_types.keys() - {c.name for c in columns} - self.types.keys():
            raise FileFormatError(
                f"--attribute-types names {min(unknown)!r}, which is not among its attributes: "
                + format_names([column.name for column in columns])
            )
        # If there are too many columns, the attributes that already exist have priority.
        for column in sorted(columns, key=lambda column: column.name not in self._stored.types):
            if self._exceeds_count_limit(column.name):
                excess_names.append(column.name)
                continue
            try:
                if values := self._read_column(column):
                    yield column.name, values
            except UnusableColumnError as error:
                self._workspace.log_message(f"left out the column {_quote(column.name)}: {error}")
        if excess_names:
            self._workspace.log_message(
                f"left out {len(excess_names):,} columns, as an item may have "
                f"{MAX_ITEM_ATTRIBUTES} attributes and a catalog {MAX_CATALOG_ATTRIBUTES}; select "
                f"some with --attribute-column: {format_names(excess_names)}"
            )

    def _exceeds_count_limit(self, name: str) -> bool:
        name_count = len(self._stored.types.keys() | self.types.keys() | {name})
        return len(self.types) >= MAX_ITEM_ATTRIBUTES or name_count > MAX_CATALOG_ATTRIBUTES

    def _read_column(self, column: AttributeColumn) -> _ItemValues:
        name = column.name
        self._workspace.db.execute(f"""CREATE OR REPLACE TABLE distinct_cells AS
            SELECT cell, (row_number() OVER (ORDER BY first_row) - 1)::INT code FROM (
                SELECT {column.cell_sql} cell, min(row_num) first_row FROM {self._rows.table_name}
                WHERE cell IS NOT NULL GROUP BY cell)""")
        rows = self._workspace.fetch_rows("SELECT cell FROM distinct_cells ORDER BY code")
        cells = [cell for (cell,) in rows]
        if not cells or not (attribute_type := self._select_type(column, cells)):
            return []
        if name in self.types:
            raise UnusableColumnError("another column has the same name in lower case")
        values = self._convert_cells(column, cells, attribute_type)
        self._drop_oversized_values(name, values)
        item_values = self._aggregate_rows(column, attribute_type, list(map(values.get, cells)))
        if item_values:
            self.types[name] = attribute_type
        return item_values

    def _select_type(self, column: AttributeColumn, cells: list[str]) -> AttributeType | None:
        name = column.name
        requested, stored = self._requested_types.get(name), self._stored.types.get(name)
        if requested and stored and requested != stored:
            raise make_type_conflict_error(name, stored, f"--attribute-types makes it {requested}")
        if attribute_type := requested or stored or column.json_type:
            return attribute_type
        attribute_type = infer_type(name, cells)
        if attribute_type == "text" and (cell := find_non_number(name, cells)):
            self._workspace.log_message(
                f"the column {_quote(name)} is text, as {_quote(cell)} is not a number; to leave "
                f"out such cells, pass {_format_type_flag(name, 'number')}"
            )
        return attribute_type

    def _convert_cells(
        self, column: AttributeColumn, cells: list[str], attribute_type: AttributeType
    ) -> dict[str, AttributeValue]:
        name = column.name
        try:
            values, invalid_cells = self._parse_cells(column, cells, attribute_type)
        except UnusableColumnError as error:
            if name not in self._stored.types:
                raise
            # Leaving the column out would keep outdated values in force.
            raise FileFormatError(
                f"cannot update the attribute {name!r}: {error}. Nothing was sent"
            ) from None
        if invalid_cells and name not in self._requested_types:
            raise make_type_conflict_error(
                name,
                attribute_type,
                f"its column has {_quote(invalid_cells[0])}",
                f"Leave out such cells with {_format_type_flag(name, attribute_type)}, or the "
                "column with --skip-column. ",
            )
        if invalid_cells:
            self._workspace.log_message(
                f"left out {len(invalid_cells):,} distinct values of the column {_quote(name)} "
                f"that are not of the type {attribute_type}, such as {_quote(invalid_cells[0])}"
            )
        return values

    def _parse_cells(
        self, column: AttributeColumn, cells: list[str], attribute_type: AttributeType
    ) -> TypedCells:
        if attribute_type == column.json_type:
            return convert_json_cells(cells, attribute_type)
        return convert_cells(cells, attribute_type, self._number_format)

    def _drop_oversized_values(self, name: str, values: dict[str, AttributeValue]) -> None:
        """Raise instead, unless the attribute exists in Kafka or a flag names it."""
        details: dict[str, str] = {}
        for cell, value in values.items():
            try:
                validate_attributes({name: value})
            except ValidationError as error:
                named = {*map(str.lower, self._config.attribute_column), *self._requested_types}
                if name not in named and name not in self._stored.types:
                    raise UnusableColumnError(error.detail) from None
                details[cell] = error.detail
        for cell in details:
            del values[cell]
        if details:
            self._workspace.log_message(
                f"left out {len(details):,} distinct values: {next(iter(details.values()))}"
            )

    def _aggregate_rows(
        self,
        column: AttributeColumn,
        attribute_type: AttributeType,
        values: Sequence[Any],
    ) -> _ItemValues:
        """`values` is indexed by the codes of `distinct_cells`, with None for a missing value."""
        order = "first_row" if attribute_type == "list" else "row_count DESC, first_row"
        arrays: dict[str, Any] = self._workspace.db.execute(f"""
            SELECT item_index, code, is_in_stock FROM (
                SELECT item_index, code, bool_or(is_in_stock IS NOT FALSE) is_in_stock,
                    count(*) row_count, min(row_num) first_row
                FROM {self._rows.table_name} JOIN distinct_cells ON cell = {column.cell_sql}
                GROUP BY ALL)
            ORDER BY item_index, {order}""").fetchnumpy()
        has_value = np.array([value is not None for value in values])[arrays["code"]]
        items, codes, in_stock_mask = (array[has_value] for array in arrays.values())
        is_first = np.diff(items, prepend=-1) != 0
        if attribute_type == "list" and not is_first.all():
            return _concatenate_lists(items.tolist(), [values[code] for code in codes.tolist()])
        if not is_first.all():
            ranks = {value: rank for rank, value in enumerate(sorted(set(values) - {None}))}
            value_ranks = np.array([ranks.get(value, -1) for value in values])[codes]
            differs = ~is_first & (np.diff(value_ranks, prepend=-1) != 0)
            self._report_differences(column.name, attribute_type, np.unique(items[differs]))
            if attribute_type == "number":
                codes = codes[np.lexsort((value_ranks, ~in_stock_mask, items))]
            elif attribute_type == "boolean":
                codes = codes[np.lexsort((-value_ranks, items))]
        first_values = map(values.__getitem__, codes[is_first].tolist())
        return list(zip(items[is_first].tolist(), first_values, strict=True))

    def _report_differences(
        self, name: str, attribute_type: AttributeType, item_indices: np.typing.NDArray[np.int32]
    ) -> None:
        if not len(item_indices):
            return
        example = _quote(self._rows.item_ids[item_indices[0]])
        difference = f"differs between the rows of {len(item_indices):,} items, such as {example}"
        advice = f"; to keep every value, pass {_format_type_flag(name, 'list')}"
        is_new_text = attribute_type == "text" and name not in self._stored.types
        if is_new_text and self._rows.has_stores and name not in self._requested_types:
            # Such a column describes the store or the shelf, and no one value is the item's.
            raise UnusableColumnError(f"it {difference}{advice}")
        aggregate = _AGGREGATES[attribute_type] + " in stock" * (attribute_type == "number")
        self._workspace.log_message(
            f"the column {_quote(name)} {difference}: each gets {aggregate}{advice * is_new_text}"
        )

    def _detect_file_separator(self) -> DecimalSeparator | None:
        if self._rows.separator is None:
            return None  # JSON, Parquet and workbooks have typed numbers in every locale
        cells = (
            cell
            for column in self._rows.columns
            for (cell,) in self._workspace.fetch_rows(f"""
                SELECT {column.cell_sql} cell FROM {self._rows.table_name}
                WHERE regexp_matches(cell, '[0-9][.,][0-9]') LIMIT {_SEPARATOR_SAMPLE_SIZE}""")
        )
        return detect_decimal_separator(filter(None, map(parse_amount, cells)))


def make_type_conflict_error(
    name: str, stored_type: AttributeType, conflict: str, advice: str = ""
) -> FileFormatError:
    return FileFormatError(
        f"the attribute {name!r} has the type {stored_type} in Kafka, but {conflict}. Nothing was "
        f"sent. {advice}To change the type, first remove the attribute from every item"
    )


def _concatenate_lists(item_indices: list[int], lists: list[tuple[str, ...]]) -> _ItemValues:
    groups = groupby(zip(item_indices, lists, strict=True), itemgetter(0))
    return [
        (item_index, tuple(dict.fromkeys(text for _, texts in group for text in texts)))
        for item_index, group in groups
    ]


def _format_type_flag(name: str, attribute_type: AttributeType) -> str:
    return f"--attribute-types '{msgspec.json.encode({name: attribute_type}).decode()}'"


def _quote(text: str) -> str:
    return repr(text[:_MAX_REPORTED_LENGTH])

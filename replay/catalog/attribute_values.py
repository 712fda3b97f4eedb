"""Infers a column's type from its distinct cells, and converts them to attribute values."""

import ast
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import msgspec

from models.catalog.attribute_types import AttributeType
from models.catalog.item import AttributeValue
from replay.catalog.categories import normalize_text
from replay.catalog.numbers import NumberFormat, parse_amount
from replay.files.column_names import normalize_name

BOOLEANS = dict.fromkeys(["true", "t", "yes", "y", "wahr", "ja", "vrai", "oui", "sí"], True)
BOOLEANS |= dict.fromkeys(["false", "f", "no", "n", "falsch", "nein", "faux", "non"], False)

_BINARY_DIGITS = {"1": True, "1.0": True, "0": False, "0.0": False}
# These supplement the null tokens of replay/files/table.py.
_PLACEHOLDER = re.compile(
    r"[-–—?]+|#(value!|ref!|div/0!|num!|name\?|null!|nv)|\((null|blank|none)\)|n\.a\.|nil",
    re.IGNORECASE,
)
_NON_TEXT_PLACEHOLDER = re.compile(r"unknown|missing|tb[acd]|-?inf(inity)?|\.", re.IGNORECASE)
_NUMERIC_ID = re.compile(r"\+?(0\d+|\d{12,})(\.0+)?")
_INTEGER = re.compile(r"(\d+)(\.0+)?")
_TEXT_NAME = re.compile(
    r"(item|product)?(brand|manufacturer|vendor|model|ean|upc|gtin|isbn|mpn)\d*"
    r"|.*(sku|barcode)|zip|(zip|post|postal)code"
)
_LIST_NAME = re.compile("stores|tags")
_SAMPLE_SIZE = 200


class UnusableColumnError(Exception):
    """The column has no representation as an attribute. The message gives the reason."""


class TypedCells(NamedTuple):
    """`values` omits the placeholders, and the `invalid_cells`, which are not of the type."""

    values: dict[str, AttributeValue]
    invalid_cells: list[str]


def infer_type(name: str, cells: Collection[str]) -> AttributeType | None:
    """Return the type of the column `name`, or None if its `cells` are all placeholders."""
    if not (cells := [cell for cell in cells if not _is_placeholder(cell, "number")]):
        return None
    key = normalize_name(name)
    if _LIST_NAME.fullmatch(key) or any(_decode_list(cell) is not None for cell in cells):
        return "list"
    if _TEXT_NAME.fullmatch(key):
        return "text"
    if all(cell.lower() in BOOLEANS for cell in cells):
        # A lone F is more often a gender than a boolean.
        return "text" if {cell.lower() for cell in cells} == {"f"} else "boolean"
    is_numeric = all(parse_amount(cell) and not _NUMERIC_ID.fullmatch(cell) for cell in cells)
    return "number" if is_numeric else "text"


def find_non_number(name: str, cells: Sequence[str]) -> str | None:
    """Return a cell that is not a number, if at least half of the first `cells` are numbers."""
    sample = [cell for cell in cells[:_SAMPLE_SIZE] if not _is_placeholder(cell, "number")]
    number_count = sum(bool(parse_amount(c)) and not _NUMERIC_ID.fullmatch(c) for c in sample)
    if 2 * number_count < len(sample) or _TEXT_NAME.fullmatch(normalize_name(name)):
        return None
    return next(
        (c for c in cells if not parse_amount(c) and not _is_placeholder(c, "number")), None
    )


def convert_cells(
    cells: Collection[str], attribute_type: AttributeType, number_format: NumberFormat
) -> TypedCells:
    """Convert the distinct `cells` of one column. Raise `UnusableColumnError`."""
    cells = [cell for cell in cells if not _is_placeholder(cell, attribute_type)]
    values: dict[str, AttributeValue]
    match attribute_type:
        case "number":
            values = _convert_numbers(cells, number_format)
        case "boolean":
            booleans = BOOLEANS | _BINARY_DIGITS
            values = {cell: booleans[key] for cell in cells if (key := cell.lower()) in booleans}
        case "list":
            values = _convert_lists(cells)
        case "text":
            values = _convert_texts(cells)
    return TypedCells(values, [cell for cell in cells if cell not in values])


def convert_json_cells(cells: Collection[str], attribute_type: AttributeType) -> TypedCells:
    """Convert `cells` whose JSON type is `attribute_type`, with no normalization."""
    if attribute_type == "text":
        return TypedCells({cell: cell for cell in cells}, [])
    values = {cell: msgspec.json.decode(cell) for cell in cells}
    if attribute_type == "list":
        values = {cell: tuple(map(_format_element, values[cell])) for cell in cells}
    return TypedCells(values, [])


def _is_placeholder(cell: str, attribute_type: AttributeType) -> bool:
    is_scalar = attribute_type in ("number", "boolean")
    return bool(
        _PLACEHOLDER.fullmatch(cell) or (is_scalar and _NON_TEXT_PLACEHOLDER.fullmatch(cell))
    )


def _convert_numbers(cells: list[str], number_format: NumberFormat) -> dict[str, AttributeValue]:
    amounts = {cell: amount for cell in cells if (amount := parse_amount(cell))}
    if len(currencies := sorted({a.currency for a in amounts.values() if a.currency})) > 1:
        raise UnusableColumnError(f"it mixes the currencies {currencies[0]} and {currencies[1]}")
    separator = number_format.requested_separator
    if ambiguous_cell := next((c for c, amount in amounts.items() if amount.is_ambiguous), None):
        separator = number_format.resolve_separator(amounts)
        if separator is None:
            point_value, comma_value, _ = amounts[ambiguous_cell]
            raise UnusableColumnError(
                f"{ambiguous_cell!r} could be {point_value} or {comma_value}; pass "
                "--decimal-separator . or --decimal-separator ,"
            )
    values: dict[str, AttributeValue] = {}
    for cell, amount in amounts.items():
        value = amount.get_value(separator or ".")
        if value is None and not number_format.requested_separator:
            value = amount.comma_value if amount.point_value is None else amount.point_value
        if value is not None:
            values[cell] = value
    return values


def _convert_texts(cells: list[str]) -> dict[str, AttributeValue]:
    if any(cell.startswith('{"') and _is_json(cell) for cell in cells):
        raise UnusableColumnError("its values are JSON objects")
    if all(map(_INTEGER.fullmatch, cells)):
        # pandas writes an integer column that has missing values as floats.
        return {cell: cell.partition(".")[0] for cell in cells}
    return {cell: normalize_text(cell) for cell in cells if _decode_list(cell) is None}


def _convert_lists(cells: list[str]) -> dict[str, AttributeValue]:
    lists = {cell: elements for cell in cells if (elements := _decode_list(cell)) is not None}
    delimiter = None if lists else next((d for d in "|;," if any(d in c for c in cells)), None)
    values: dict[str, AttributeValue] = {}
    for cell in cells:
        elements = lists.get(cell, cell.split(delimiter) if delimiter else [cell])
        texts = (normalize_text(_format_element(e)) for e in elements if e is not None)
        values[cell] = tuple(dict.fromkeys(filter(None, texts)))
    return values


def _decode_list(cell: str) -> Sequence[object] | None:
    """Decode a JSON array, or a Python list as pandas writes it."""
    if not (cell.startswith("[") and cell.endswith("]")):
        return None
    try:
        decoded = ast.literal_eval(cell) if cell.startswith("['") else msgspec.json.decode(cell)
    except SyntaxError, ValueError, TypeError, RecursionError, MemoryError:
        return None
    return decoded if isinstance(decoded, list) else None


def _is_json(cell: str) -> bool:
    try:
        msgspec.json.decode(cell)
    except msgspec.DecodeError, RecursionError:
        return False
    return True


def _format_element(element: object) -> str:
    if isinstance(element, str):
        return element
    if not isinstance(element, int | float):
        raise UnusableColumnError("its lists have elements that are neither text nor numbers")
    return str(element).lower().removesuffix(".0")

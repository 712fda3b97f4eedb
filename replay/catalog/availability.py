"""Parses the cells of an availability, stock or quantity column."""

import re

from replay.catalog.attribute_values import BOOLEANS
from replay.catalog.numbers import parse_amount
from replay.files.skipped import build_in_sql
from replay.files.workspace import Workspace

_IN_STOCK = re.compile(
    r"(in|low|limited)[ _-]?stock|low|limited([ _]?availability)?|available|(pre|back)[ _-]?order"
    r"|>\s?\d+|[1-9]\d*\+"
)
_OUT_OF_STOCK = re.compile(r"(out[ _-]?of|no)[ _-]?stock|sold[ _-]?out|(un|not[ _]?)available")


def parse_availability(cell: str) -> bool | None:
    """Return None if `cell` is neither a boolean, a stock status nor a quantity."""
    if (text := cell.lower()) in BOOLEANS:
        return BOOLEANS[text]
    if _IN_STOCK.fullmatch(text) or _OUT_OF_STOCK.fullmatch(text):
        return not _OUT_OF_STOCK.fullmatch(text)
    if (amount := parse_amount(cell)) and not amount.currency:
        return (amount.point_value or amount.comma_value or 0) > 0
    return None


def build_availability_sql(workspace: Workspace, table_name: str) -> str:
    """Return SQL for the `available` column as a boolean; NULL if it is empty or invalid."""
    query = f"SELECT DISTINCT available FROM {table_name} WHERE available IS NOT NULL"
    values = {cell: parse_availability(cell) for (cell,) in workspace.fetch_rows(query)}
    in_stock, out_of_stock = (
        build_in_sql("available", [cell for cell in values if values[cell] is expected])
        for expected in (True, False)
    )
    return f"CASE WHEN {in_stock} THEN true WHEN {out_of_stock} THEN false END"

"""One catalog entry. This module imports no Numba, so readers and producers start quickly."""

from collections.abc import Mapping
from typing import NamedTuple

CategoryPath = tuple[str, ...]
"""Level names from the root down. Names repeat, so only a whole path identifies a category."""

LEVEL_SEPARATOR = " > "

AttributeValue = float | int | bool | str | tuple[str, ...]
NO_ATTRIBUTES: Mapping[str, AttributeValue] = {}
MAX_EXACT_INTEGER = 2**53
"""A float64 represents every integer up to this magnitude."""


class Item(NamedTuple):
    title: str | None = None
    categories: tuple[CategoryPath, ...] = ()
    available: bool = True
    inferred: bool = False
    """True if the entry was derived from an event file instead of the shop's catalog."""
    attributes: Mapping[str, AttributeValue] = NO_ATTRIBUTES
    """By name, in lower case."""
    added_time: float = 0.0
    """The epoch seconds of the record that created the entry; 0 if unknown."""


def parse_category(text: str) -> CategoryPath:
    """Split `text` at `LEVEL_SEPARATOR`, dropping empty levels.

    >>> parse_category("Books > Science")
    ('Books', 'Science')
    """
    return tuple(name for level in text.split(LEVEL_SEPARATOR) if (name := level.strip()))

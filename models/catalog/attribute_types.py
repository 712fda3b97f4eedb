"""The types of attribute values, and which type each name has in a catalog. No Numba."""

from collections.abc import Iterator, Mapping
from typing import Literal

from models.catalog.item import AttributeValue

type AttributeType = Literal["number", "boolean", "text", "list"]
type ColumnKey = tuple[str, AttributeType]
"""An attribute's name and type."""

VALUE_TYPES: dict[type, AttributeType] = {
    float: "number",
    int: "number",
    bool: "boolean",
    str: "text",
    tuple: "list",
}


def iterate_differences(
    old: Mapping[str, AttributeValue], new: Mapping[str, AttributeValue]
) -> Iterator[tuple[str, AttributeValue | None, AttributeValue | None]]:
    """Yield (name, old value, new value) where they differ. Unlike with `==`, True is not 1."""
    for name, value in new.items():
        old_value = old.get(name)
        if old_value != value or (type(old_value) is bool) != (type(value) is bool):
            yield name, old_value, value
    for name in old.keys() - new.keys():
        yield name, old[name], None

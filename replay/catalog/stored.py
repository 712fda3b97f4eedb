"""The catalog in Kafka, with which a file's attribute types and stock must agree."""

from collections.abc import Callable, Mapping
from functools import cached_property

from models.catalog.attribute_types import VALUE_TYPES, AttributeType
from models.catalog.item import NO_ATTRIBUTES, AttributeValue, Item


class StoredCatalog:
    """Calls `read_items` at most once, and only if a file needs the result."""

    def __init__(self, read_items: Callable[[], Mapping[str, Item]] = dict) -> None:
        self._read_items = read_items

    @cached_property
    def items(self) -> Mapping[str, Item]:
        return self._read_items()

    @cached_property
    def types(self) -> dict[str, AttributeType]:
        return {
            name: VALUE_TYPES[type(value)]
            for item in self.items.values()
            for name, value in item.attributes.items()
        }

    def get_attributes(self, item_id: str) -> Mapping[str, AttributeValue]:
        item = self.items.get(item_id)
        return item.attributes if item else NO_ATTRIBUTES

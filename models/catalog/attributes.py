"""Item attributes, stored by column and item index."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from models.catalog.attribute_types import (
    VALUE_TYPES,
    AttributeType,
    ColumnKey,
    iterate_differences,
)
from models.catalog.columns import BooleanColumn, Column, NumberColumn, TextColumn
from models.catalog.item import AttributeValue
from models.catalog.list_column import ListColumn
from models.kernels.arrays import BoolArray, Float64Array, Int32Array
from models.kernels.vocabulary import Vocabulary

_COLUMN_CLASSES: dict[AttributeType, Callable[[], Column]] = {
    "number": NumberColumn,
    "boolean": BooleanColumn,
    "text": TextColumn,
    "list": ListColumn,
}


class AttributeChanges:
    """The cells that one batch of entries changes, grouped by column."""

    def __init__(self) -> None:
        self.values: dict[tuple[str, type], dict[int, AttributeValue]] = defaultdict(dict)
        self.removals: dict[ColumnKey, list[int]] = defaultdict(list)

    def add_item(
        self, item_index: int, old: Mapping[str, AttributeValue], new: Mapping[str, AttributeValue]
    ) -> bool:
        """Record the cells that differ between `old` and `new`; return whether there are any."""
        values = self.values
        if not old:
            for name, new_value in new.items():
                values[name, type(new_value)][item_index] = new_value
            return bool(new)
        is_changed = False
        for name, old_value, value in iterate_differences(old, new):
            is_changed, old_type = True, VALUE_TYPES.get(type(old_value))
            if old_type and old_type != VALUE_TYPES.get(type(value)):
                self.removals[name, old_type].append(item_index)
            if value is not None:
                values[name, type(value)][item_index] = value
        return is_changed


class AttributeStore:
    """A returned array has one element per vocabulary item, and must not be modified.

    Arrays and codes are valid until the next update or vocabulary resize. A name that is unknown,
    or has another type than a method reads, is NULL for every item.

    The catalog writer allows one type for each name, but a reader that is partway through a
    change of type sees two. Both are stored, and the one with more items is the name's type.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._columns: dict[ColumnKey, Column] = {}
        """Sorted by key. A column exists while an item has a value in it."""
        self._types: dict[str, AttributeType] = {}
        self.types_version = 0
        """Increases whenever the result of `get_types` changes."""
        vocabulary.on_resize(self._resize)

    def apply_changes(self, changes: AttributeChanges) -> None:
        if not (changes.values or changes.removals):
            return
        columns = self._columns
        for (name, value_class), values in changes.values.items():
            if (key := (name, VALUE_TYPES[value_class])) not in columns:
                columns[key] = _COLUMN_CLASSES[key[1]]()
                columns[key].resize(self._vocabulary.capacity)
            columns[key].set_values(_to_indices(values), list(values.values()))
        for key, item_indices in changes.removals.items():
            columns[key].remove_values(_to_indices(item_indices))
        self._columns = {key: columns[key] for key in sorted(columns) if columns[key].value_count}
        types = dict(sorted(self._columns, key=lambda key: (key[0], columns[key].value_count)))
        self.types_version += types != self._types
        self._types = types

    def get_type(self, name: str) -> AttributeType | None:
        return self._types.get(name)

    def get_types(self) -> dict[str, AttributeType]:
        """Return the type of every attribute that an item has, sorted by name."""
        return dict(self._types)

    def get_value_counts(self) -> dict[ColumnKey, int]:
        """Return the number of items that have a value, by name and type."""
        return {key: column.value_count for key, column in self._columns.items()}

    def get_numbers(self, name: str) -> Float64Array:
        """NaN is NULL. A boolean is 0 or 1."""
        if isinstance(column := self._find_column(name), NumberColumn):
            return column.numbers[: len(self._vocabulary)]
        return np.broadcast_to(np.nan, len(self._vocabulary))

    def get_codes(self, name: str) -> Int32Array:
        """Return the dictionary codes of a text attribute. -1 is NULL."""
        if isinstance(column := self._find_column(name), TextColumn):
            return column.codes[: len(self._vocabulary)]
        return np.broadcast_to(np.int32(-1), len(self._vocabulary))

    def find_code(self, name: str, text: str) -> int:
        """Return the code of `text` in a text or list attribute, or -1 if no item has it."""
        if isinstance(column := self._find_column(name), TextColumn | ListColumn):
            return column.dictionary.find_code(text)
        return -1

    def get_texts(self, name: str) -> list[str]:
        """Return the texts of a text or list attribute by code; an unused code's is empty."""
        if isinstance(column := self._find_column(name), TextColumn | ListColumn):
            return column.dictionary.texts
        return []

    def has_list(self, name: str) -> BoolArray:
        """An empty list is not NULL."""
        if isinstance(column := self._find_column(name), ListColumn):
            return column.has_list[: len(self._vocabulary)]
        return np.broadcast_to(False, len(self._vocabulary))

    def get_containing_mask(self, name: str, text: str) -> BoolArray:
        """Return, by item, whether its list `name` contains `text`."""
        if isinstance(column := self._find_column(name), ListColumn):
            return column.get_item_mask(text)[: len(self._vocabulary)]
        return np.zeros(len(self._vocabulary), np.bool_)

    def find_items_containing(self, name: str, text: str) -> Int32Array:
        """Return the ascending indices of the items whose list `name` contains `text`."""
        return np.flatnonzero(self.get_containing_mask(name, text)).astype(np.int32)

    def contains(self, name: str, text: str, item_indices: Int32Array) -> BoolArray:
        """Return whether the list `name` of each of `item_indices` contains `text`."""
        if isinstance(column := self._find_column(name), ListColumn):
            return column.contains(text, item_indices)
        return np.zeros(len(item_indices), np.bool_)

    def get_value(self, name: str, item_index: int) -> AttributeValue | None:
        column = self._find_column(name)
        return None if column is None or item_index < 0 else column.get_value(item_index)

    def select_values(self, item_index: int, names: Iterable[str]) -> dict[str, AttributeValue]:
        """Return those of the attributes `names` that the item has, in that order."""
        return {n: value for n in names if (value := self.get_value(n, item_index)) is not None}

    def get_values(self, item_index: int) -> dict[str, AttributeValue]:
        """Return the item's attributes, sorted by name. A whole number is an int."""
        if item_index < 0:
            return {}
        return {
            name: value
            for (name, _), column in self._columns.items()
            if (value := column.get_value(item_index)) is not None
        }

    def _find_column(self, name: str) -> Column | None:
        attribute_type = self._types.get(name)
        return self._columns[name, attribute_type] if attribute_type else None

    def _resize(self, capacity: int) -> None:
        for column in self._columns.values():
            column.resize(capacity)


def _to_indices(item_indices: Iterable[int]) -> Int32Array:
    return np.fromiter(item_indices, np.int32)

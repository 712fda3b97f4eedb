"""Columns of scalar attribute values, by item index."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from models.catalog.item import MAX_EXACT_INTEGER, AttributeValue
from models.catalog.text_dictionary import TextDictionary
from models.kernels.arrays import Float64Array, Int32Array, resize_array


class Column(ABC):
    """The `item_indices` of one call must be distinct."""

    value_count = 0
    """The number of items whose value is not NULL."""

    @abstractmethod
    def resize(self, capacity: int) -> None: ...

    @abstractmethod
    def get_value(self, item_index: int) -> AttributeValue | None: ...

    @abstractmethod
    def set_values(self, item_indices: Int32Array, values: Sequence[Any]) -> None: ...

    @abstractmethod
    def remove_values(self, item_indices: Int32Array) -> None:
        """Set the values of `item_indices`, none of which is NULL, to NULL."""


class NumberColumn(Column):
    def __init__(self) -> None:
        self.numbers: Float64Array = np.zeros(0)
        """NaN is NULL."""

    def resize(self, capacity: int) -> None:
        self.numbers = resize_array(self.numbers, capacity, np.nan)

    def get_value(self, item_index: int) -> AttributeValue | None:
        number: float = self.numbers.item(item_index)
        if number.is_integer() and abs(number) <= MAX_EXACT_INTEGER:
            return int(number)
        return number if number == number else None

    def set_values(self, item_indices: Int32Array, values: Sequence[float]) -> None:
        self.value_count += int(np.count_nonzero(np.isnan(self.numbers[item_indices])))
        self.numbers[item_indices] = values

    def remove_values(self, item_indices: Int32Array) -> None:
        self.value_count -= len(item_indices)
        self.numbers[item_indices] = np.nan


class BooleanColumn(NumberColumn):
    def get_value(self, item_index: int) -> bool | None:
        number: float = self.numbers.item(item_index)
        return number == 1 if number == number else None


class TextColumn(Column):
    def __init__(self) -> None:
        self.dictionary = TextDictionary()
        self.codes: Int32Array = np.zeros(0, np.int32)
        """-1 is NULL."""

    def resize(self, capacity: int) -> None:
        self.codes = resize_array(self.codes, capacity, -1)

    def get_value(self, item_index: int) -> str | None:
        code: int = self.codes.item(item_index)
        return self.dictionary.texts[code] if code >= 0 else None

    def set_values(self, item_indices: Int32Array, values: Sequence[str]) -> None:
        codes = self.dictionary.acquire_codes(values)
        self.remove_values(item_indices[self.codes[item_indices] >= 0])
        self.codes[item_indices] = codes
        self.value_count += len(item_indices)

    def remove_values(self, item_indices: Int32Array) -> None:
        self.dictionary.release_codes(self.codes[item_indices])
        self.codes[item_indices] = -1
        self.value_count -= len(item_indices)

"""The items that an expression is evaluated on, and their columns in the catalog."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from models.catalog.catalog import Catalog
from models.expressions.terms import Term, make_constant, make_term
from models.expressions.values import Texts, Values, decode_ordinals, make_scalar
from models.kernels.arrays import Int32Array


class Rows:
    """`items` is an array of item indices, or a slice with a start and a stop."""

    __slots__ = ("_selector", "catalog", "context_items", "count", "items")

    def __init__(
        self, catalog: Catalog, items: Int32Array | slice, context_items: Int32Array | int = -1
    ) -> None:
        self.catalog, self.items, self.context_items = catalog, items, context_items
        self._selector: NDArray[np.intp] | slice
        if isinstance(items, slice):
            self._selector, self.count = items, items.stop - items.start
        else:
            self._selector, self.count = items.astype(np.intp), len(items)

    def get_indices(self) -> Int32Array:
        if isinstance(self.items, slice):
            return np.arange(self.items.start, self.items.stop, dtype=np.int32)
        return self.items

    def gather(self, array: NDArray[Any]) -> NDArray[Any]:
        """Return the rows' elements of `array`, which is indexed by item."""
        if isinstance(self._selector, slice):
            return array[self._selector]
        return array.take(self._selector, mode="wrap")  # The fastest mode.

    def has_column(self, column: Term) -> bool:
        """Return False if the attribute was removed or changed its type since it was bound."""
        name, is_built_in, _ = column.value
        return bool(is_built_in or self.catalog.attributes.get_type(name) == column.type)

    def read_column(self, column: Term) -> Values:
        """Return the values of a boolean, number or text `column`."""
        name, is_built_in, is_context = column.value
        catalog = self.catalog
        if not self.has_column(column) or (is_context and not len(catalog.vocabulary)):
            return make_scalar(column.type, None)
        if is_built_in:
            indices = np.array(self.context_items, ndmin=1) if is_context else self.get_indices()
            if name == "item":
                return Texts(indices, catalog.vocabulary.ids)
            titles = list(map(catalog.get_title, indices.tolist()))
            codes = [-1 if title is None else code for code, title in enumerate(titles)]
            return Texts(np.array(codes, np.int32), [title or "" for title in titles])
        is_text, attributes = column.type == "text", catalog.attributes
        array: NDArray[Any] = (
            attributes.get_codes(name) if is_text else attributes.get_numbers(name)
        )
        if not is_context:
            array = self.gather(array)
        elif isinstance(context := self.context_items, np.ndarray):
            array = np.where(context >= 0, array.take(context), -1 if is_text else np.nan)
        elif context >= 0:
            array = array[context : context + 1].copy()
        else:
            return make_scalar(column.type, None)
        if is_text:
            return Texts(array, attributes.get_texts(name))
        return array if column.type == "number" else decode_ordinals(array, column.type, ())


def substitute_context_item(term: Term, catalog: Catalog, context_item: int) -> Term:
    """Return `term` with the values of `context_item` as constants."""
    if not term.uses_context_item:
        return term
    if term.operator == "column":
        return make_constant(term.type, _get_context_value(term, catalog, context_item))
    operands = [substitute_context_item(part, catalog, context_item) for part in term.operands]
    return make_term(term.operator, term.type, tuple(operands), term.value)


def _get_context_value(column: Term, catalog: Catalog, context_item: int) -> object:
    name, is_built_in, _ = column.value
    if context_item < 0:
        return None
    if is_built_in and name == "item":
        return catalog.vocabulary.ids[context_item]
    if column.type == "category":
        return frozenset(filter(None, catalog.get_categories(context_item))) or None
    if is_built_in:
        return catalog.get_title(context_item)
    if catalog.attributes.get_type(name) != column.type:
        return None
    value = catalog.attributes.get_value(name, context_item)
    if isinstance(value, tuple):
        return frozenset(value)
    return float(value) if column.type == "number" and value is not None else value

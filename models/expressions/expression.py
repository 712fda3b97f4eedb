"""Parsed and bound expressions: the interface of this package, with `FilterCache`."""

import sys
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from models.catalog.catalog import Catalog
from models.expressions.binder import Binder
from models.expressions.errors import ExpressionError
from models.expressions.evaluator import evaluate_filter, evaluate_number
from models.expressions.lru_cache import LruCache
from models.expressions.parameters import Parameters, get_parameter_text
from models.expressions.rows import Rows
from models.expressions.syntax import MAX_LENGTH, Node
from models.expressions.terms import Term
from models.kernels.arrays import Int32Array

type ResultType = Literal["boolean", "number"]

_NODE_BYTES = 400
_ENTRY_BYTES = 1000
_parsed_expressions: LruCache[Expression] = LruCache(8 << 20)
_bound_terms: LruCache[Term] = LruCache(16 << 20)


class BoundExpression(NamedTuple):
    """Reads the current values of `catalog`. Bind again to see an attribute that is new since."""

    catalog: Catalog
    term: Term
    attribute_names: tuple[str, ...]

    @property
    def uses_context_item(self) -> bool:
        return self.term.uses_context_item

    def evaluate(
        self, item_indices: Int32Array, context_items: Int32Array | int = -1
    ) -> NDArray[Any]:
        """Return a new array: whether a filter is TRUE, or a number, with NaN for NULL.

        `context_items` is one item index, or one for each of `item_indices`; -1 is none.
        """
        rows = Rows(self.catalog, item_indices, context_items)
        if self.term.type == "boolean":
            return evaluate_filter(self.term, rows)
        return evaluate_number(self.term, rows)


class Expression:
    def __init__(self, text: str, root: Node) -> None:
        self.text, self._root = text, root
        nodes = list(root.iterate_nodes())
        columns = [node.value for node in nodes if node.operator == "column"]
        parameters = [node for node in nodes if node.operator == "parameter"]
        self.parameter_names: frozenset[str] = frozenset(node.value for node in parameters)
        self.attribute_names: frozenset[str] = frozenset(
            column.name for column in columns if not column.is_built_in
        )
        self.uses_context_item = any(column.is_context for column in columns)
        self.byte_count = _ENTRY_BYTES + 2 * sys.getsizeof(text) + _NODE_BYTES * len(nodes)
        self._parameter_nodes = parameters
        self._sorted_attribute_names = tuple(sorted(self.attribute_names))

    def bind(
        self, catalog: Catalog, parameters: Parameters, result_type: ResultType, strict: bool
    ) -> BoundExpression:
        """Check the types, and substitute `parameters`. The result is cached.

        An unknown attribute or a wrong type raises `ExpressionError` if `strict`, and is NULL
        otherwise. A missing or invalid parameter always raises it.
        """
        names = self._sorted_attribute_names
        values = [get_parameter_text(parameters, node) for node in self._parameter_nodes]
        key = (self.text, result_type, strict, *values, *map(catalog.attributes.get_type, names))
        if (term := _bound_terms.get(key)) is None:
            binder = Binder(catalog.attributes.get_types(), parameters, strict)
            term = binder.bind(self._root, result_type)
            key_bytes = _ENTRY_BYTES + sum(map(sys.getsizeof, key))
            _bound_terms.put(key, term, key_bytes + term.estimate_bytes())
        return BoundExpression(catalog, term, names)

    def validate(self, catalog: Catalog, result_type: ResultType) -> None:
        """Raise `ExpressionError` unless a strict `bind` succeeds with suitable parameters."""
        self.bind(catalog, dict.fromkeys(self.parameter_names), result_type, strict=True)


def parse_expression(text: str) -> Expression:
    """Check the syntax and the limits of `text`. The result is cached."""
    if len(text) > MAX_LENGTH:
        detail = f"it has {len(text)} characters, and the limit is {MAX_LENGTH}"
        raise ExpressionError("expression too long", MAX_LENGTH + 1, detail)
    if (expression := _parsed_expressions.get(text)) is None:
        # Importing sqlglot is slow, and most commands parse no expression.
        from models.expressions.parser import parse_text

        expression = Expression(text, parse_text(text))
        _parsed_expressions.put(text, expression, expression.byte_count)
    return expression

"""Type checking: resolves the columns and parameters of a `Node`, which gives a `Term`."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from models.expressions.errors import ExpressionError, quote_text
from models.expressions.parameters import (
    Parameters,
    convert_parameter,
    get_parameter_text,
    split_parameter,
)
from models.expressions.syntax import BUILT_IN_TYPES, MAX_PATTERN_LENGTH, Column, Node
from models.expressions.terms import Term, make_constant, make_term

_SCALAR_TYPES = ("boolean", "number", "text")
_LITERAL_TYPES = {bool: "boolean", float: "number", str: "text"}
_UNIFORM_TYPES = {
    **dict.fromkeys(("and", "or", "not"), "boolean"),
    **dict.fromkeys(("arithmetic", "negate", "abs", "ceil", "floor"), "number"),
    **dict.fromkeys(("exp", "ln", "log10", "power", "sqrt"), "number"),
    **dict.fromkeys(("lower", "upper"), "text"),
}
"""The operators whose operands and result all have one fixed type."""
_SELECTORS = ("case", "simple_case", "coalesce", "greatest", "least", "nullif")
"""The operators whose result is one of their operands."""
_TYPE_DESCRIPTIONS = {
    "boolean": "a condition (boolean)",
    "number": "a number",
    "text": "text",
    "list": "a list",
    "category": "a list of categories",
}
_TYPE_HINTS = {"list": "; use ARRAY_CONTAINS", "category": "; use IN_CATEGORY"}
_CATEGORY_COLUMN = Term("column", "category", value=Column("category", is_built_in=True))


class Binder:
    """Unless `strict`, an unknown attribute or an operand of the wrong type is NULL."""

    def __init__(
        self, attribute_types: Mapping[str, str], parameters: Parameters, strict: bool
    ) -> None:
        self._attribute_types, self._parameters, self._strict = attribute_types, parameters, strict

    def bind(self, node: Node, value_type: str, peer: Node | None = None) -> Term:
        """Return `node` as a term of `value_type`, which `peer`, if any, has determined."""
        if node.operator == "parameter":
            text = get_parameter_text(self._parameters, node)
            return make_constant(value_type, convert_parameter(text, value_type, node))
        if node.operator in _SELECTORS:
            return self._bind_selector(node, value_type, peer)
        actual_type = self._infer_type(node)
        if actual_type != value_type:
            if actual_type is not None and self._strict:
                raise _make_type_error(node, actual_type, value_type, peer)
            return make_constant(value_type)
        if node.operator == "literal":
            return make_constant(value_type, node.value)
        if node.operator == "column":
            return Term("column", value_type, (), node.value, node.value.is_context)
        if node.operator in _UNIFORM_TYPES:
            operands = tuple([self.bind(operand, value_type) for operand in node.operands])
            return make_term(node.operator, value_type, operands, node.value)
        return self._bind_predicate(node)

    def _infer_type(self, node: Node) -> str | None:
        """Return the type of `node`, or None if any type fits it."""
        match node.operator:
            case "literal":
                return _LITERAL_TYPES.get(type(node.value))
            case "parameter":
                return None
            case "column":
                return self._get_column_type(node)
            case operator if operator in _SELECTORS:
                results = [node.operands[index] for index in _get_result_indices(node)]
                return self._unify_types(results)[0]
        return _UNIFORM_TYPES.get(node.operator, "boolean")

    def _unify_types(self, nodes: Sequence[Node]) -> tuple[str | None, Node | None]:
        """Return the scalar type that `nodes` must share, and the node that determines it.

        Columns come last, because an attribute's type may have changed since it was validated.
        """
        for node in sorted(nodes, key=lambda node: node.operator == "column"):
            if (value_type := self._infer_type(node)) in _SCALAR_TYPES:
                return value_type, node
        return None, None

    def _get_column_type(self, node: Node) -> str | None:
        name = node.value.name
        if node.value.is_built_in:
            return BUILT_IN_TYPES[name]
        if name in self._attribute_types or not self._strict:
            return self._attribute_types.get(name)
        names = get_close_matches(name[:100], [*self._attribute_types, *BUILT_IN_TYPES], n=1)
        detail = f"did you mean {quote_text(names[0])}?" if names else "no item has it"
        raise ExpressionError(f"unknown attribute {quote_text(name)}", node.position, detail)

    def _bind_comparable(self, nodes: Sequence[Node]) -> tuple[Term, ...]:
        value_type, peer = self._unify_types(nodes)
        return tuple([self.bind(node, value_type or "text", peer) for node in nodes])

    def _bind_selector(self, node: Node, value_type: str, peer: Node | None) -> Term:
        result_indices = _get_result_indices(node)
        terms = {i: self.bind(node.operands[i], value_type, peer) for i in result_indices}
        tests = {i: operand for i, operand in enumerate(node.operands) if i not in terms}
        if node.operator == "simple_case":
            terms.update(zip(tests, self._bind_comparable(list(tests.values())), strict=True))
        else:
            terms.update({index: self.bind(test, "boolean") for index, test in tests.items()})
        return make_term(node.operator, value_type, tuple(terms[i] for i in range(len(terms))))

    def _bind_predicate(self, node: Node) -> Term:
        operator, (first, *others) = node.operator, node.operands
        if operator == "in_category":
            return self._bind_category_test(_CATEGORY_COLUMN, node.operands)
        if operator == "array_contains":
            return self._bind_array_contains(first, others[0])
        if operator in ("like", "ilike"):
            return self._bind_like(operator, first, others[0])
        if operator == "is" and others[0].operator == "literal" and others[0].value is None:
            operand = self.bind(first, self._infer_type(first) or "text")
            return make_term("is_null", "boolean", (operand,))
        if operator == "in":
            if len(others) == 1 and _is_category(others[0]) and not _is_item_category(first):
                first, others = others[0], [first]
            if _is_category(first):
                return self._bind_category_test(self.bind(first, "category"), others)
        return make_term(operator, "boolean", self._bind_comparable(node.operands))

    def _bind_category_test(self, column: Term, nodes: Sequence[Node]) -> Term:
        operands = [column]
        for node in nodes:
            operand = self.bind(node, "category" if _is_category(node) else "text")
            is_context_column = operand.operator == "column" and operand.uses_context_item
            if operand.operator != "constant" and not is_context_column:
                detail = "expected a string, a parameter or a column of context_item"
                raise ExpressionError("unsupported category path", node.position, detail)
            operands.append(operand)
        return make_term("in_category", "boolean", tuple(operands))

    def _bind_array_contains(self, array: Node, member: Node) -> Term:
        if _is_category(array):
            return self._bind_category_test(self.bind(array, "category"), [member])
        if array.operator != "parameter":
            if array.operator in _SELECTORS:
                raise ExpressionError("wrong type", array.position, "expected a list attribute")
            operands = self.bind(array, "list"), self.bind(member, "text")
            return make_term("array_contains", "boolean", operands)
        member_type = self._unify_types([member])[0] or "text"
        operand = self.bind(member, "category" if _is_category(member) else member_type)
        if (text := get_parameter_text(self._parameters, array)) is None:
            return make_constant("boolean")
        values = [convert_parameter(v, member_type, array) for v in split_parameter(text, array)]
        if operand.type == "category":
            paths = (make_constant("text", value) for value in values)
            return make_term("in_category", "boolean", (operand, *paths))
        return make_term("in_set", "boolean", (operand,), frozenset(values))

    def _bind_like(self, operator: str, subject: Node, pattern: Node) -> Term:
        operand = self.bind(subject, "category" if _is_category(subject) else "text")
        term = self.bind(pattern, "text")
        if term.operator != "constant" or len(term.value or "") > MAX_PATTERN_LENGTH:
            detail = f"expected a string or a parameter of up to {MAX_PATTERN_LENGTH} characters"
            name = pattern.value if pattern.operator == "parameter" else None
            raise ExpressionError("unsupported LIKE pattern", pattern.position, detail, name)
        if term.value is None:
            return make_constant("boolean")
        return make_term(operator, "boolean", (operand,), term.value)


def _get_result_indices(selector: Node) -> list[int]:
    """Return the indices of the operands that have the type of `selector`."""
    count = len(selector.operands)
    if selector.operator in ("case", "simple_case"):
        return [*range(1 if selector.operator == "case" else 2, count - 1, 2), count - 1]
    return list(range(count))


def _is_category(node: Node) -> bool:
    if node.operator != "column" or not node.value.is_built_in:
        return False
    return BUILT_IN_TYPES[node.value.name] == "category"


def _is_item_category(node: Node) -> bool:
    return _is_category(node) and not node.value.is_context


def _describe_node(node: Node) -> str:
    match node.operator, node.value:
        case "column", Column(name=name, is_context=is_context):
            return quote_text(f"context_item.{name}" if is_context else name)
        case "literal", str(text):
            return f"the string {quote_text(text)}"
        case "literal", bool(boolean):
            return str(boolean).upper()
        case "literal", float(number):
            return f"{number:.15g}"
    names = [_describe_node(part) for part in node.iterate_nodes() if part.operator == "column"]
    return f"the operation on {names[0]}" if names else "the operation"


def _make_type_error(
    node: Node, actual_type: str, expected_type: str, peer: Node | None
) -> ExpressionError:
    actual, expected = _TYPE_DESCRIPTIONS[actual_type], _TYPE_DESCRIPTIONS[expected_type]
    conflict = f"{_describe_node(peer)} is {expected}" if peer else f"{expected} is expected"
    detail = f"{_describe_node(node)} is {actual}, but {conflict}{_TYPE_HINTS.get(actual_type, '')}"
    return ExpressionError("wrong type", node.position, detail)

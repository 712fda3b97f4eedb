"""Parses an expression with sqlglot, and converts an allow-list of its nodes to `Node`s."""

import math
from typing import ClassVar, NoReturn

from sqlglot import exp
from sqlglot.errors import ParseError
from sqlglot.parser import SENTINEL_NONE, IsPredicatePrecedence, Parser
from sqlglot.tokenizer_core import Token

from models.expressions.errors import ExpressionError, quote_text
from models.expressions.syntax import BUILT_IN_TYPES, MAX_NESTING, MAX_OPERATIONS, Column, Node
from models.expressions.tokenizer import make_nesting_error, make_syntax_error, tokenize_expression

_MAX_TREE_DEPTH = 5 * MAX_NESTING
"""Bounds the recursion over chains without parentheses, such as `a = b = c`."""
_ARITHMETIC: dict[type, str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Mod: "%",
}
_CONNECTIVES: dict[type, str] = {exp.And: "and", exp.Or: "or"}
_BINARY_OPERATORS = {
    exp.EQ: "in",
    exp.NEQ: "in",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.Is: "is",
    exp.NullSafeEQ: "is",
    exp.NullSafeNEQ: "is",
    exp.Like: "like",
    exp.ILike: "ilike",
}
_ARGUMENT_COUNTS = {
    **dict.fromkeys(("abs", "ceil", "exp", "floor", "ln", "log10", "sqrt", "lower", "upper"), 1),
    **dict.fromkeys(("array_contains", "nullif", "power"), 2),
    **dict.fromkeys(("coalesce", "greatest", "least", "in_category"), None),
    "if": 3,
}
"""By function name. None is one or more."""
_FUNCTION_ALIASES = {"ifnull": "coalesce", "list_contains": "array_contains", "pow": "power"}


class _Parser(Parser):
    """Parses every function as `exp.Anonymous`, limits recursion and records positions."""

    FUNCTIONS: ClassVar = {}
    FUNCTION_PARSERS: ClassVar = {}
    NO_PAREN_FUNCTION_PARSERS: ClassVar = {"CASE": Parser.NO_PAREN_FUNCTION_PARSERS["CASE"]}
    IS_PREDICATE_PRECEDENCE: ClassVar = IsPredicatePrecedence.LOW

    depth = 0

    def raise_error(self, message: str, token: Token = SENTINEL_NONE) -> NoReturn:
        raise make_syntax_error(self._curr or self._prev, self.sql)

    def _parse_unary(self) -> exp.Expr | None:
        position = (self._curr or self._prev).start + 1
        if self.depth > MAX_NESTING:
            raise make_nesting_error(position)
        self.depth += 1
        tree = super()._parse_unary()
        self.depth -= 1
        if tree is not None:
            tree.meta["position"] = position
        return tree


def parse_text(text: str) -> Node:
    tokens = tokenize_expression(text)
    try:
        [tree] = _Parser().parse_into(exp.Condition, tokens, text)
        return _Converter(text).convert(tree, 1, 0)
    except ParseError:
        raise make_syntax_error(tokens[0], text) from None
    except RecursionError:
        raise make_nesting_error(1) from None


class _Converter:
    def __init__(self, text: str) -> None:
        self._text, self._operation_count = text, 0

    def convert(self, tree: exp.Expr | None, parent_position: int, depth: int) -> Node:
        if tree is None:
            raise ExpressionError("syntax error", parent_position, "a value is missing")
        position = _find_position(tree) or parent_position
        if depth > _MAX_TREE_DEPTH:
            raise make_nesting_error(position)
        match tree:
            case exp.Paren():
                return self.convert(tree.this, position, depth + 1)
            case exp.Null():
                return Node("literal", position)
            case exp.Boolean():
                return Node("literal", position, value=tree.this)
            case exp.Literal():
                value = tree.this if tree.is_string else _parse_number(tree.this, position)
                return Node("literal", position, value=value)
            case exp.Neg(this=exp.Literal(is_string=False) as literal):
                return Node("literal", position, value=-_parse_number(literal.this, position))
            case exp.Column():
                return self._convert_column(tree, position)
        operator, children, symbols = self._split_operation(tree, position)
        is_chain = operator not in ("in", "in_category") and len(children) > 2
        self._operation_count += len(children) - 1 if is_chain else 1
        operands = tuple([self.convert(child, position, depth + 1) for child in children])
        if operator == "in":
            self._operation_count += sum(node.operator == "column" for node in operands[2:])
        if self._operation_count > MAX_OPERATIONS:
            detail = f"the limit is {MAX_OPERATIONS}; use IN for a list of values"
            raise ExpressionError("too many operations", position, detail)
        node = Node(operator, position, operands, symbols)
        is_negated = isinstance(tree, exp.NEQ | exp.NullSafeNEQ) or tree.args.get("negate")
        return Node("not", position, (node,)) if is_negated else node

    def _split_operation(
        self, tree: exp.Expr, position: int
    ) -> tuple[str, list[exp.Expr], str | None]:
        """Return the operator of `tree`, its operands and, for arithmetic, the symbols."""
        tree_type, arguments = type(tree), tree.args
        if tree_type in _BINARY_OPERATORS:
            return _BINARY_OPERATORS[tree_type], [tree.this, tree.expression], None
        if tree_type in _CONNECTIVES or tree_type in _ARITHMETIC:
            # A left-deep chain becomes one node, so its length does not add to the depth.
            chain_types = _ARITHMETIC if tree_type in _ARITHMETIC else (tree_type,)
            chain = [tree]
            while type(chain[-1].this) in chain_types:
                chain.append(chain[-1].this)
            chain.reverse()
            children = [chain[0].this, *(link.expression for link in chain)]
            if tree_type in _CONNECTIVES:
                return _CONNECTIVES[tree_type], children, None
            return "arithmetic", children, "".join(_ARITHMETIC[type(link)] for link in chain)
        match tree:
            case exp.Not():
                return "not", [tree.this], None
            case exp.Neg():
                return "negate", [tree.this], None
            case exp.Between() if not arguments.get("symmetric"):
                return "between", [tree.this, arguments["low"], arguments["high"]], None
            case exp.In() if arguments.get("field"):
                return "array_contains", [arguments["field"], tree.this], None
            case exp.In() if tree.expressions:
                return "in", [tree.this, *tree.expressions], None
            case exp.In():
                raise ExpressionError("syntax error", position, "IN needs at least one value")
            case exp.Case():
                branches = arguments["ifs"]
                children = [branch.args.get(key) for branch in branches for key in ("this", "true")]
                children.append(arguments.get("default") or exp.Null())
                if tree.this is None:
                    return "case", children, None
                return "simple_case", [tree.this, *children], None
            case exp.Anonymous():
                return _get_function_name(tree, position), tree.expressions, None
        problem = f"unsupported syntax {quote_text(self._text[position - 1 :])}"
        raise ExpressionError(problem, position)

    def _convert_column(self, tree: exp.Column, position: int) -> Node:
        parts = tree.parts
        if not all(isinstance(part, exp.Identifier) for part in parts):
            raise ExpressionError("syntax error", position, "expected an attribute name")
        if any(self._text[part.meta.get("start", 0)] == ":" for part in parts):
            if len(parts) > 1:
                raise ExpressionError("syntax error", position, "a parameter cannot be a name")
            return Node("parameter", position, value=tree.name)
        *qualifiers, name = (part.name.lower() for part in parts)
        is_context = qualifiers[:1] == ["context_item"]
        if not qualifiers and name == "context_item":
            return Node("column", position, value=Column("item", True, True))
        if qualifiers[is_context:] not in ([], ["item"], ["attributes"]):
            problem = f"unknown qualifier {quote_text('.'.join(qualifiers))}"
            raise ExpressionError(problem, position, "use context_item.NAME, or NAME alone")
        is_built_in = name in BUILT_IN_TYPES and "attributes" not in qualifiers
        return Node("column", position, value=Column(name, is_built_in, is_context))


def _find_position(tree: object) -> int | None:
    """Return the position of `tree`, which for an infix operation is that of its left operand."""
    while isinstance(tree, exp.Expr):
        if position := tree.meta.get("position"):
            return int(position)
        if isinstance(tree, exp.Identifier) and "start" in tree.meta:
            return int(tree.meta["start"]) + 1
        tree = tree.this
    return None


def _parse_number(text: str, position: int) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise ExpressionError(f"invalid number {quote_text(text)}", position)


def _get_function_name(call: exp.Anonymous, position: int) -> str:
    name = _FUNCTION_ALIASES.get(call.name.lower(), call.name.lower())
    if name not in _ARGUMENT_COUNTS:
        detail = f"the functions are {', '.join(sorted(_ARGUMENT_COUNTS)).upper()}"
        raise ExpressionError(f"unknown function {quote_text(call.name)}", position, detail)
    count, expected_count = len(call.expressions), _ARGUMENT_COUNTS[name]
    if count != (expected_count or max(count, 1)):
        detail = f"{call.name.upper()} takes {expected_count or 'at least 1'}, not {count}"
        raise ExpressionError("wrong number of arguments", position, detail)
    return "case" if name == "if" else name

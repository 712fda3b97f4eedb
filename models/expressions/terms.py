"""The typed tree of a bound expression. It has no positions, so equal terms share cache entries."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from models.catalog.item import parse_category

_TERM_BYTES = 400
_MEMBER_BYTES = 120


class Term(NamedTuple):
    operator: str
    type: str
    """"boolean", "number", "text", "list" or "category"."""
    operands: tuple[Term, ...] = ()
    value: Any = None
    """As in `Node`; or a pattern; or a frozenset of members, in which None is NULL."""
    uses_context_item: bool = False

    def iterate_terms(self) -> Iterator[Term]:
        stack = [self]
        while stack:
            yield (term := stack.pop())
            stack.extend(term.operands)

    def estimate_bytes(self) -> int:
        """Return an upper estimate of the memory that the tree retains."""
        byte_count = 0
        for term in self.iterate_terms():
            byte_count += _TERM_BYTES + sys.getsizeof(term.value)
            if isinstance(term.value, frozenset):
                for member in term.value:
                    parts = member if isinstance(member, tuple) else (member,)
                    byte_count += sum(_MEMBER_BYTES + sys.getsizeof(part) for part in parts)
        return byte_count


def make_constant(value_type: str, value: Any = None) -> Term:
    """A list's `value` is a frozenset of texts, and a category's is a frozenset of paths."""
    return Term("constant", value_type, value=value)


def make_term(
    operator: str, value_type: str, operands: tuple[Term, ...], value: Any = None
) -> Term:
    """Return the operation, with constant members converted to a set that indexes can look up."""
    if operator == "in":
        if len(operands) == 2 and operands[0].operator == "constant":
            operands = operands[::-1]
        if all(member.operator == "constant" for member in operands[1:]):
            members = frozenset(member.value for member in operands[1:])
            return make_term("in_set", "boolean", operands[:1], members)
    elif operator == "array_contains" and operands[0].operator == "constant":
        if operands[0].value is None:
            return make_constant("boolean")
        return make_term("in_set", "boolean", operands[1:], operands[0].value)
    elif operator == "in_category" and all(term.operator == "constant" for term in operands[1:]):
        paths: set[object] = set()
        for term in operands[1:]:
            if isinstance(term.value, frozenset):
                paths |= term.value
            else:
                paths.add(None if term.value is None else parse_category(term.value))
        return make_term("in_category_set", "boolean", operands[:1], frozenset(paths))
    uses_context_item = any(operand.uses_context_item for operand in operands)
    return Term(operator, value_type, operands, value, uses_context_item)


def split_conjuncts(term: Term) -> list[Term]:
    """Return terms that are all TRUE exactly where `term` is."""
    if term.operator != "and":
        return [term]
    return [conjunct for operand in term.operands for conjunct in split_conjuncts(operand)]

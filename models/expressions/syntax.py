"""The untyped syntax tree of an expression, and the limits of the language."""

from collections.abc import Iterator
from typing import Any, NamedTuple

MAX_LENGTH = 8192
"""In characters, of an expression and of a parameter's value."""
MAX_NESTING = 20
"""sqlglot uses about 25 stack frames for each level."""
MAX_OPERATIONS = 256
MAX_PATTERN_LENGTH = 256

BUILT_IN_TYPES = {"item": "text", "title": "text", "category": "category", "categories": "category"}


class Column(NamedTuple):
    name: str
    is_built_in: bool = False
    is_context: bool = False
    """True for a column of `context_item`."""


class Node(NamedTuple):
    operator: str
    position: int
    """The 1-based number of its first character."""
    operands: tuple[Node, ...] = ()
    value: Any = None
    """A literal's value, a `Column`, a parameter's name, or the symbols of an arithmetic chain."""

    def iterate_nodes(self) -> Iterator[Node]:
        stack = [self]
        while stack:
            yield (node := stack.pop())
            stack.extend(reversed(node.operands))

"""Converts a parameter's text to the type that its position needs."""

import json
import math
import re
from collections.abc import Mapping

from models.expressions.errors import ExpressionError, quote_text
from models.expressions.syntax import MAX_LENGTH, Node

type Parameters = Mapping[str, str | None]
"""By name. None is NULL."""

_NUMBER_PATTERN = re.compile(r"[+-]?(\d++\.?\d*+|\.\d++)([eE][+-]?\d++)?", re.ASCII)
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}


def get_parameter_text(parameters: Parameters, node: Node) -> str | None:
    """Return the value of the parameter `node`, preferring a name in the same letter case."""
    name: str | None = node.value
    if name not in parameters:
        name = min((key for key in parameters if key.lower() == node.value.lower()), default=None)
    if name is None:
        detail = f"set param.{node.value}"
        raise ExpressionError(f"missing parameter :{node.value}", node.position, detail, node.value)
    if (text := parameters[name]) is not None and len(text) > MAX_LENGTH:
        raise _make_error(node, f"it has {len(text)} characters, and the limit is {MAX_LENGTH}")
    return text


def convert_parameter(text: str | None, value_type: str, node: Node) -> str | float | bool | None:
    if text is None or value_type == "text":
        return text
    if value_type == "boolean":
        if (boolean := _BOOLEANS.get(text.strip().lower())) is None:
            raise _make_error(node, f"expected true or false, not {quote_text(text)}")
        return boolean
    if not _NUMBER_PATTERN.fullmatch(text.strip()) or not math.isfinite(number := float(text)):
        raise _make_error(node, f"expected a number, not {quote_text(text)}")
    return number


def split_parameter(text: str, node: Node) -> list[str]:
    """Return the members of a JSON array, or of a comma-separated list."""
    if not text.lstrip().startswith("["):
        return [member for part in text.split(",") if (member := part.strip())]
    try:
        members: list[str] = json.loads(text, parse_int=str, parse_float=str)
        if all(isinstance(member, str) for member in members):
            return members
    except ValueError, RecursionError:
        pass
    raise _make_error(node, f"expected a JSON array of strings or numbers, not {quote_text(text)}")


def _make_error(node: Node, detail: str) -> ExpressionError:
    return ExpressionError(f"invalid parameter :{node.value}", node.position, detail, node.value)

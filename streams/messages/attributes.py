"""Validation of the `attributes` member of catalog input, and its limits."""

import re
from collections.abc import Mapping
from functools import lru_cache
from math import isfinite
from typing import Any

import msgspec

from models.catalog.item import MAX_EXACT_INTEGER, AttributeValue
from streams.messages.validation import MAX_RECORD_BYTES, ValidationError

MAX_ITEM_ATTRIBUTES = 100
MAX_CATALOG_ATTRIBUTES = 200
"""Distinct names. Each is a column with a cell for every item."""
MAX_NAME_LENGTH = 100
MAX_TEXT_LENGTH = 4096
MAX_LIST_LENGTH = 5000
MAX_ELEMENT_LENGTH = 256
MAX_ATTRIBUTE_BYTES = MAX_RECORD_BYTES
"""For all of an item's attributes, which successive patches could grow past a message's limit."""

_FORBIDDEN_NAME_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_encode_msgpack = msgspec.msgpack.Encoder().encode


def validate_attributes(members: Any) -> dict[str, AttributeValue | None]:
    """Return the JSON object `members` with lower-case names and tuples for lists.

    Null values are kept. Raise a `ValidationError` that names the invalid attribute.
    """
    if not isinstance(members, Mapping):
        raise ValidationError("bad_attribute", "`attributes` must be an object of names and values")
    attributes = {}
    for given_name, value in members.items():
        if (name := _normalize_name(given_name)) in attributes:
            raise _make_error(name, "is given twice; names are case-insensitive")
        attributes[name] = _validate_value(name, value)
    return attributes


def merge_attributes(
    attributes: Mapping[str, AttributeValue], patch: Mapping[str, AttributeValue | None]
) -> dict[str, AttributeValue]:
    """Apply the merge patch `patch`. Raise `ValidationError` if the result is too large."""
    merged = {name: value for name, value in {**attributes, **patch}.items() if value is not None}
    if len(merged) > MAX_ITEM_ATTRIBUTES:
        detail = f"the item would have {len(merged)} attributes; the limit is {MAX_ITEM_ATTRIBUTES}"
        raise ValidationError("too_many_attributes", detail)
    if (size := len(_encode_msgpack(merged))) > MAX_ATTRIBUTE_BYTES:
        detail = (
            f"the item's attributes would have {size} bytes; the limit is {MAX_ATTRIBUTE_BYTES}"
        )
        raise ValidationError("too_large", detail)
    return merged


@lru_cache(maxsize=4 * MAX_CATALOG_ATTRIBUTES)
def _normalize_name(given_name: str) -> str:
    if not (name := given_name.lower()).strip():
        raise ValidationError("bad_attribute", "an attribute's name is empty")
    if len(name) > MAX_NAME_LENGTH:
        problem = f"has a name of {len(name)} characters; the limit is {MAX_NAME_LENGTH}"
        raise _make_error(name, problem)
    if match := _FORBIDDEN_NAME_CHARACTER.search(name):
        raise _make_error(name, f"has the character U+{ord(match[0]):04X} in its name")
    return name


def _validate_value(name: str, value: AttributeValue | list[Any] | None) -> AttributeValue | None:
    if type(value) is str:
        if len(value) > MAX_TEXT_LENGTH:
            raise _make_error(name, f"has {len(value)} characters; the limit is {MAX_TEXT_LENGTH}")
    elif type(value) is float:
        if not isfinite(value):
            raise _make_error(name, f"must be a finite number, not {value}")
    elif type(value) is int:
        if abs(value) > MAX_EXACT_INTEGER:
            raise _make_error(name, "is an integer beyond ±2^53, which is inexact; send it as text")
    elif isinstance(value, list | tuple):
        return _validate_list(name, tuple(value))
    elif value is not None and type(value) is not bool:
        raise _make_error(name, "must be a number, a boolean, text or a list of text")
    return value


def _validate_list(name: str, elements: tuple[Any, ...]) -> tuple[str, ...]:
    if len(elements) > MAX_LIST_LENGTH:
        raise _make_error(name, f"has {len(elements)} elements; the limit is {MAX_LIST_LENGTH}")
    if set(map(type, elements)) - {str}:
        index = next(index for index, element in enumerate(elements) if type(element) is not str)
        raise _make_error(name, f"must be a list of text, but element {index} is not text")
    if (length := max(map(len, elements), default=0)) > MAX_ELEMENT_LENGTH:
        problem = f"has an element of {length} characters; the limit is {MAX_ELEMENT_LENGTH}"
        raise _make_error(name, problem)
    return elements


def _make_error(name: str, problem: str) -> ValidationError:
    return ValidationError("bad_attribute", f"the attribute {name[:MAX_NAME_LENGTH]!r} {problem}")

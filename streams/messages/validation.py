"""Limits on records and ids, and the error that a violation raises."""

import re
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import msgspec

from models.errors import ForebayError

MAX_ID_BYTES = 256
MAX_RECORD_BYTES = 256 * 1024
# The parser's own limit depends on the Python version and on the current stack depth.
MAX_NESTING_DEPTH = 128
# Every level takes two brackets, so a record up to this size needs no nesting check.
SMALL_RECORD_BYTES = 2 * MAX_NESTING_DEPTH

_FORBIDDEN_ID_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
# The closing quote is optional so that an unterminated string is scanned in linear time.
_NON_BRACKETS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++', re.DOTALL)


class ValidationError(ForebayError):
    """An invalid message. `reason` is a low-cardinality metric label; `detail` is free text."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


def validate_id(value: Any, field: str = "id") -> str:
    """Return the id `value` as text, or raise a `ValidationError` that names `field`."""
    if value is None or value == "":
        raise ValidationError("missing_id", f"`{field}` is missing or empty")
    if type(value) not in (str, int):
        raise ValidationError("wrong_type", f"`{field}` must be text or a whole number")
    text = str(value)
    if match := _FORBIDDEN_ID_CHARACTER.search(text):
        raise ValidationError("bad_id", f"`{field}` holds the character U+{ord(match[0]):04X}")
    if (size := len(text.encode())) > MAX_ID_BYTES:
        raise ValidationError("bad_id", f"`{field}` has {size} bytes; the limit is {MAX_ID_BYTES}")
    return text


def are_ids_trivially_valid(ids: list[str]) -> bool:
    """Check all `ids` at once. False is inconclusive: call `validate_id` on each."""
    joined = "".join(ids)
    max_length = MAX_ID_BYTES if joined.isascii() else MAX_ID_BYTES // 4
    return joined.isprintable() and all(ids) and max(map(len, ids), default=0) <= max_length


def validate_size(record: bytes | None) -> bytes:
    if not record:
        raise ValidationError("not_json", "the record has no value")
    if len(record) > MAX_RECORD_BYTES:
        raise ValidationError(
            "too_large", f"the record has {len(record)} bytes; the limit is {MAX_RECORD_BYTES}"
        )
    return record


def _validate_nesting(text: bytes) -> bytes:
    if len(text) > SMALL_RECORD_BYTES and text.count(b"[") + text.count(b"{") > MAX_NESTING_DEPTH:
        brackets = _NON_BRACKETS.sub(b"", text)
        depths = accumulate(1 if bracket in b"[{" else -1 for bracket in brackets)
        if max(depths, default=0) > MAX_NESTING_DEPTH:
            raise ValidationError(
                "too_deep", f"the record is nested more than {MAX_NESTING_DEPTH} levels deep"
            )
    return text


def call_parser[Source, Parsed](parser: Callable[[Source], Parsed], source: Source) -> Parsed:
    """Call the msgspec `parser` on `source`, converting its errors to `ValidationError`."""
    try:
        return parser(source)
    except msgspec.ValidationError as error:
        raise ValidationError("wrong_type", str(error)) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise ValidationError("not_json", str(error)) from None


def parse_record[Parsed](parser: Callable[[bytes], Parsed], record: bytes | None) -> Parsed:
    """Validate the size and nesting depth of the JSON `record`, and parse it."""
    return call_parser(parser, _validate_nesting(validate_size(record)))

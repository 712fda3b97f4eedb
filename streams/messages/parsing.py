"""Parsing of records into events. Each is parsed separately, so an error affects only one."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streams.messages.config import InputConfig
from streams.messages.mapping import FieldMapping
from streams.messages.schema_registry import RegistryReader, UnreadableRecordError, is_framed
from streams.messages.times import MIN_SEQ
from streams.messages.type_names import TypeResolver
from streams.messages.validation import (
    SMALL_RECORD_BYTES,
    ValidationError,
    call_parser,
    parse_record,
    validate_size,
)

RowErrors = dict[int, ValidationError]


class Event(msgspec.Struct, gc=False):
    user: str | int | None = None
    item: str | int | None = None
    time: float | str | None = None
    type: str | None = None
    seq: Annotated[int, msgspec.Meta(ge=MIN_SEQ, le=2**63 - 1)] | None = None
    # Only a merge reads it: other events may have an unrelated `from` of any type.
    source: Any = msgspec.field(default=None, name="from")
    # Only a forget reads it, and an invalid value must not prevent the erasure.
    anonymous_id: Any = None


class ParsedEvents(NamedTuple):
    events: list[Event]
    record_indices: NDArray[np.intp]  # by event
    errors: RowErrors  # by record
    ignored_count: int = 0


_decode_event = msgspec.json.Decoder(Event).decode
_decode_document = msgspec.json.Decoder(dict).decode
_convert_event = partial(call_parser, partial(msgspec.convert, type=Event))


class SourceParser:
    """Parses the records of source topics, using the schema registry and the field mapping."""

    def __init__(self, config: InputConfig) -> None:
        self._mapping = FieldMapping(config.mapping, TypeResolver(config.event_types).resolve_type)
        self._registry = RegistryReader(config.registry, _parse_document)

    def parse_records(self, values: Sequence[bytes | None]) -> ParsedEvents:
        messages: list[dict[str, Any]] = []
        record_indices: list[int] = []
        errors: RowErrors = {}
        ignored_count = 0
        for index, value in enumerate(values):
            try:
                mapped = self._mapping.map_document(self._read_document(value))
            except ValidationError as error:
                errors[index] = error
                continue
            ignored_count += not mapped
            messages += mapped
            record_indices += [index] * len(mapped)
        try:
            events = msgspec.convert(messages, list[Event])
            return ParsedEvents(events, np.array(record_indices, np.intp), errors, ignored_count)
        except msgspec.ValidationError:
            # One invalid item must not reject the other items of its order.
            events, rows, row_errors, _ = _parse_individually(_convert_event, messages)
        for row, row_error in row_errors.items():
            errors.setdefault(record_indices[row], row_error)
        return ParsedEvents(events, np.array(record_indices, np.intp)[rows], errors, ignored_count)

    def _read_document(self, record: bytes | None) -> dict[str, Any]:
        if not is_framed(record):
            return _parse_document(record)
        try:
            return self._registry.read_record(validate_size(record))
        except UnreadableRecordError as error:
            raise ValidationError("bad_schema", str(error)) from None


def _parse_document(text: bytes | None) -> dict[str, Any]:
    return parse_record(_decode_document, text)


def parse_canonical_records(values: Sequence[Any]) -> ParsedEvents:
    try:
        if max(map(len, values), default=0) <= SMALL_RECORD_BYTES:
            return ParsedEvents(list(map(_decode_event, values)), np.arange(len(values)), {})
    except TypeError, ValueError, msgspec.DecodeError:
        pass  # raised again below, where the invalid record is identified
    return _parse_individually(partial(parse_record, _decode_event), values)


def _parse_individually(parse_event: Callable[[Any], Event], values: Sequence[Any]) -> ParsedEvents:
    events: list[Event] = []
    errors: RowErrors = {}
    for index, value in enumerate(values):
        try:
            events.append(parse_event(value))
        except ValidationError as error:
            errors[index] = error
    return ParsedEvents(events, np.delete(np.arange(len(values)), list(errors)), errors)

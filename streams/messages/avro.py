"""Avro deserialization that ignores errors which do not affect the binary encoding.

A registry accepts invalid field defaults, and a producer may write any value of a logical type's
underlying type. Neither may fail a record whose used fields are valid.
"""

import io
import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS

_LENIENT_PREFIX = "forebay-lenient-"


def build_avro_reader(schema: str, references: Sequence[str]) -> Callable[[bytes], Any]:
    """Return a deserializer for `schema`. `references` are in dependency order."""
    named_schemas: dict[str, Any] = {}
    for reference in references:
        fastavro.parse_schema(_relax_schema(json.loads(reference)), named_schemas)
    # A record of one field is encoded as that field. Unlike a top-level union, it retains
    # `named_schemas` when it is parsed.
    field = {"name": "value", "type": _relax_schema(json.loads(schema))}
    envelope = {"type": "record", "name": "ForebayEnvelope", "fields": [field]}
    parsed = fastavro.parse_schema(envelope, named_schemas)

    def read_payload(payload: bytes) -> Any:
        record: Any = fastavro.schemaless_reader(io.BytesIO(payload), parsed)
        return record["value"]

    return read_payload


def _relax_schema(node: Any) -> Any:
    """Remove the defaults, which only a reader's schema uses, and select lenient logical types."""
    if isinstance(node, list):
        return [_relax_schema(child) for child in node]
    if not isinstance(node, dict):
        return node
    relaxed = {key: _relax_schema(value) for key, value in node.items() if key != "default"}
    if "logicalType" in relaxed:
        relaxed["logicalType"] = f"{_LENIENT_PREFIX}{relaxed['logicalType']}"
    return relaxed


def _read_logical_value(read_strictly: Callable[..., Any], value: Any, *schemas: Any) -> Any:
    try:
        return read_strictly(value, *schemas)
    except ValueError, ArithmeticError, KeyError, TypeError:
        # As text, an out-of-range number of days is rejected instead of read as epoch seconds.
        return str(value) if isinstance(value, int) else value


def _register_lenient_readers() -> None:
    for key, reader in list(LOGICAL_READERS.items()):
        avro_type, logical_type = key.split("-", 1)
        lenient_key = f"{avro_type}-{_LENIENT_PREFIX}{logical_type}"
        LOGICAL_READERS[lenient_key] = partial(_read_logical_value, reader)


_register_lenient_readers()

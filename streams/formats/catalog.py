"""The messages of NAME.catalog, which only the catalog writer and a rebuild produce.

| Key | Value |
|---|---|
| item id | A version byte and the `Item` as a MessagePack array, or a tombstone |
| `INPUT_POSITIONS_KEY` | JSON: how much of each input topic the entries before it reflect |

A new field of `Item` goes last and has a default, so that older entries still decode.
"""

from collections.abc import Iterable

import msgspec
from msgspec import Struct

from models.catalog.item import Item
from streams.formats.version import CATALOG_FORMAT, DECODE_ERRORS, make_decode_error

INPUT_POSITIONS_KEY = b"\x01input-positions"
"""An item id holds no control characters, so none equals this key."""


class InputPosition(Struct, frozen=True):
    topic_id: str
    offset: int
    """The next offset to apply."""


class _PositionsMessage(Struct):
    version: int
    positions: dict[str, InputPosition]


_VERSION_BYTE = bytes([CATALOG_FORMAT.version])
_encode_entry = msgspec.msgpack.Encoder().encode
_decode_entry = msgspec.msgpack.Decoder(Item).decode


def encode_catalog_entry(item: Item) -> bytes:
    return _VERSION_BYTE + _encode_entry(item)


def encode_input_positions(positions: dict[str, InputPosition]) -> bytes:
    return msgspec.json.encode(_PositionsMessage(CATALOG_FORMAT.version, positions))


def decode_catalog_records(
    records: Iterable[tuple[bytes | None, bytes | None]], source: str
) -> tuple[dict[str, Item | None], dict[str, InputPosition] | None]:
    """Decode (key, value) pairs of the topic `source`, in offset order.

    Return the last entry of each item (None for a tombstone), and the last input positions by
    topic name, or None if `records` has no positions message.
    """
    changes: dict[str, Item | None] = {}
    positions = None
    try:
        for key, value in records:
            if not key or 0 in key or value == b"":
                raise ValueError("its key or value is empty, or its key contains a NUL")
            if key == INPUT_POSITIONS_KEY:
                positions = CATALOG_FORMAT.decode_json(value, _PositionsMessage, source).positions
            elif value is None:
                changes[key.decode()] = None
            else:
                if value[0] != CATALOG_FORMAT.version:
                    CATALOG_FORMAT.check_version(value[0], source)
                changes[key.decode()] = _decode_entry(value[1:])
    except DECODE_ERRORS as error:
        raise make_decode_error(source, error) from None
    return changes, positions

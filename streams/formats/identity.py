"""The keys of the user table, and its identity entries: aliases and markers.

| Key | Value |
|---|---|
| user id | The user state, or a `UserAlias` if the id was merged into another |
| 01, murmur2 and BLAKE2b of a user id | `ErasureMarker` |
| The same, then `s` | `SharedIdMarker` |
| 02, user id, 00, an id merged into it | `UserAlias`, so that an erasure finds those ids |

Ids contain no control characters, so these keys never collide.
"""

from hashlib import blake2b

from msgspec import Struct
from msgspec.msgpack import Decoder, encode

from streams.formats.partitioning import hash_ids
from streams.formats.version import IDENTITY_FORMAT, USER_STATE_FORMAT, FiniteTime, Id, Milliseconds

USER_TABLE = "the user table"
"""The `source` in error messages."""
MARKER_PREFIX = b"\x01"
REVERSE_ALIAS_PREFIX = b"\x02"
SHARED_ID_SUFFIX = b"s"
MIN_USER_KEY = b"\x03"
MAX_ALIAS_HOPS = 100
"""A chain of this many aliases is treated as a cycle, and is broken there."""
_IDENTITY_KIND = 1


class UserAlias(Struct, frozen=True, array_like=True, tag=0):
    user_id: Id
    time: FiniteTime


class ErasureMarker(Struct, frozen=True, array_like=True, tag=1):
    request_time: FiniteTime
    """The time of the latest erasure request, which identifies a redelivered one."""
    cutoff_time: FiniteTime
    """Events up to this time are dropped."""
    write_time: FiniteTime
    claimed_milliseconds: tuple[Milliseconds, ...] = ()
    """So are events at these times, which a fast client clock assigned to erased events."""


class SharedIdMarker(Struct, frozen=True, array_like=True, tag=2):
    """Marks an anonymous id that several accounts have used. It is never aliased again."""

    shared_time: FiniteTime
    """When the second account used it. Later events stay in the id's own state."""
    first_login: UserAlias | None
    """Events up to its time belong to its user. Those until `shared_time` are ambiguous."""
    account_ids: tuple[Id, ...] = ()
    """The latest accounts with a reverse alias to the id, which erasing the id must remove."""


_alias_decoder = Decoder(UserAlias)
_marker_decoder: Decoder[ErasureMarker | SharedIdMarker] = Decoder(ErasureMarker | SharedIdMarker)


def encode_identity_entry(entry: UserAlias | ErasureMarker | SharedIdMarker) -> bytes:
    return bytes([IDENTITY_FORMAT.version, _IDENTITY_KIND]) + encode(entry)


def is_identity_entry(value: bytes | None) -> bool:
    return value is not None and len(value) > 1 and value[1] == _IDENTITY_KIND


def check_value_version(value: bytes, source: str) -> None:
    """Raise unless the format version of `value`, from the user table, can be read."""
    value_format = IDENTITY_FORMAT if is_identity_entry(value) else USER_STATE_FORMAT
    value_format.check_version(value[0] if value else 0, source)


def decode_alias(value: bytes | None) -> UserAlias | None:
    """Return the alias in `value`, or None if `value` is a user state or None."""
    if not is_identity_entry(value):
        return None
    return IDENTITY_FORMAT.decode_msgpack(value, 2, _alias_decoder, USER_TABLE)


def decode_marker(value: bytes) -> ErasureMarker | SharedIdMarker:
    return IDENTITY_FORMAT.decode_msgpack(value, 2, _marker_decoder, USER_TABLE)


def make_marker_keys(user_ids: list[str]) -> list[bytes]:
    """The murmur2 in a key lets a rebuild compute the partition of an erased id."""
    return [
        MARKER_PREFIX + murmur2.to_bytes(4) + blake2b(user_id.encode(), digest_size=16).digest()
        for user_id, murmur2 in zip(user_ids, hash_ids(user_ids).tolist(), strict=True)
    ]


def get_marker_hash(key: bytes) -> int:
    return int.from_bytes(key[1:5])


def make_reverse_alias_key(user_id: str, alias_id: str = "") -> bytes:
    return REVERSE_ALIAS_PREFIX + f"{user_id}\0{alias_id}".encode()


def is_user_key(key: bytes) -> bool:
    return key >= MIN_USER_KEY

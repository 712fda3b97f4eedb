"""One partition of the user table: RocksDB, overlaid with the changes not yet in Kafka."""

import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec
from msgspec import Struct, field

from streams.adapters.rocksdb_store import StorePartition
from streams.formats.identity import (
    MARKER_PREFIX,
    MIN_USER_KEY,
    REVERSE_ALIAS_PREFIX,
    SHARED_ID_SUFFIX,
    ErasureMarker,
    SharedIdMarker,
    decode_marker,
    encode_identity_entry,
)
from streams.formats.version import CHANGELOG_POSITION_FORMAT
from streams.runtime.scheduling import estimate_cost_bytes, iterate_chunks

type Changes = dict[bytes, bytes | None]


class ChangelogPosition(Struct, frozen=True):
    """RocksDB reflects the deployment's changelog up to `offset`, which was its end at `time`."""

    version: int
    deployment_id: str = field(name="installation")
    offset: int
    time: float


class StoreSnapshot(NamedTuple):
    changes: Changes
    erased_keys: set[bytes]
    """The users in `changes` who lost interactions to an erasure."""


class UserStateStore:
    def __init__(self, rocksdb: StorePartition, deployment_id: str) -> None:
        self._rocksdb = rocksdb
        self._deployment_id = deployment_id
        self._changes: Changes = {}
        self._committing: Changes = {}
        self._erased_keys: set[bytes] = set()
        self._alias_keys: dict[bytes, set[bytes]] = {}
        """The reverse alias keys that may not be in RocksDB yet, by their user's prefix."""
        self._erasure_markers: dict[bytes, ErasureMarker] = {}
        self._shared_ids: dict[bytes, SharedIdMarker] = {}
        # Read-only views, by marker key.
        self.erasure_markers: Mapping[bytes, ErasureMarker] = self._erasure_markers
        self.shared_ids: Mapping[bytes, SharedIdMarker] = self._shared_ids
        self.changed_bytes = 0

    @property
    def is_clean(self) -> bool:
        return not self._changes and not self._committing

    @property
    def has_pending_erasure(self) -> bool:
        return bool(self._erased_keys)

    def read_changelog_position(self) -> ChangelogPosition | None:
        value, source = self._rocksdb.get_changelog_position(), str(self._rocksdb.path)
        decode = CHANGELOG_POSITION_FORMAT.decode_json
        return None if value is None else decode(value, ChangelogPosition, source)

    def write_changelog_position(self, offset: int, as_of: float) -> None:
        version = CHANGELOG_POSITION_FORMAT.version
        position = ChangelogPosition(version, self._deployment_id, offset, as_of)
        self._rocksdb.set_changelog_position(msgspec.json.encode(position))

    def close(self) -> None:
        self._rocksdb.close()

    def load_markers(self) -> None:
        keys = self._rocksdb.scan_prefix(MARKER_PREFIX)
        for key, value in zip(keys, self._rocksdb.get_values(keys), strict=True):
            match value and decode_marker(value):
                case ErasureMarker() as marker:
                    self._erasure_markers[key] = marker
                case SharedIdMarker() as marker:
                    self._shared_ids[key.removesuffix(SHARED_ID_SUFFIX)] = marker

    def list_stored_keys(self, start: bytes, stop: bytes | None, limit: int) -> list[bytes]:
        """Return keys in RocksDB only: uncommitted changes are not reflected."""
        return self._rocksdb.scan_keys(start, stop, limit)

    def list_uncommitted_user_keys(self) -> list[bytes]:
        return [key for key in self._changes | self._committing if key >= MIN_USER_KEY]

    def get_values(self, keys: list[bytes]) -> list[bytes | None]:
        changes, committing = self._changes, self._committing
        stored_keys = [key for key in keys if key not in changes and key not in committing]
        stored_values = iter(self._rocksdb.get_values(stored_keys) if stored_keys else ())
        return [
            changes[key]
            if key in changes
            else committing[key]
            if key in committing
            else next(stored_values)
            for key in keys
        ]

    def get_value(self, key: bytes) -> bytes | None:
        return self.get_values([key])[0]

    def put_values(self, changes: Changes) -> None:
        replaced = [self._changes[key] for key in changes if key in self._changes]
        self._changes.update(changes)
        self.changed_bytes += estimate_cost_bytes(changes.values()) - estimate_cost_bytes(replaced)

    def mark_erased(self, user_key: bytes) -> None:
        self._erased_keys.add(user_key)

    def put_erasure_marker(self, marker_key: bytes, marker: ErasureMarker) -> None:
        self.put_values({marker_key: encode_identity_entry(marker)})
        self._erasure_markers[marker_key] = marker

    def expire_erasure_markers(self, min_write_time: float) -> bool:
        """Delete the markers written before `min_write_time`. Return whether there were any."""
        keys = [key for key, m in self._erasure_markers.items() if m.write_time < min_write_time]
        self.put_values(dict.fromkeys(keys))
        for key in keys:
            del self._erasure_markers[key]
        return bool(keys)

    def put_shared_id(self, marker_key: bytes, marker: SharedIdMarker) -> None:
        self.put_values({marker_key + SHARED_ID_SUFFIX: encode_identity_entry(marker)})
        self._shared_ids[marker_key] = marker

    def put_reverse_alias(self, key: bytes, value: bytes) -> None:
        self.put_values({key: value})
        self._index_alias_keys([key])

    def get_aliases(self, prefix: bytes) -> dict[bytes, bytes]:
        """Return the reverse aliases of the user whose key prefix is `prefix`."""
        keys = [*self._rocksdb.scan_prefix(prefix), *self._alias_keys.get(prefix, ())]
        return {key: value for key, value in zip(keys, self.get_values(keys), strict=True) if value}

    def begin_checkpoint(self) -> StoreSnapshot:
        """Return the changes to commit. They stay readable until `end_checkpoint`."""
        snapshot = StoreSnapshot(self._changes, self._erased_keys)
        self._committing, self._changes = self._changes, {}
        self._erased_keys, self.changed_bytes = set(), 0
        return snapshot

    async def write_committed(self, keys: list[bytes], values: list[bytes | None]) -> None:
        async for chunk in iterate_chunks(values):
            self._rocksdb.write_batch(zip(keys[chunk], values[chunk], strict=True))

    def end_checkpoint(self, changelog_offset: int) -> None:
        """Call once the snapshot is in RocksDB, and in the changelog before `changelog_offset`."""
        if self._committing:
            self.write_changelog_position(changelog_offset, time.time())
            self._committing, self._alias_keys = {}, {}
            self._index_alias_keys(k for k in self._changes if k.startswith(REVERSE_ALIAS_PREFIX))

    def _index_alias_keys(self, keys: Iterable[bytes]) -> None:
        for key in keys:
            self._alias_keys.setdefault(key[: key.index(0) + 1], set()).add(key)

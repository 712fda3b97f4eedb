"""One partition of a Faust table's RocksDB store, read and written in batches."""

import asyncio
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from faust.stores.rocksdb import Store
from faust.types import TableT
from rocksdict import DBCompressionType, Options, Rdict, ReadOptions, WriteBatch, WriteOptions

from models.errors import ForebayError

ROCKSDB_OPTIONS = {
    "block_cache_size": 32 * 2**20,
    "write_buffer_size": 16 * 2**20,
    "max_write_buffer_number": 3,
    "bloom_filter_size": 10,
    "max_open_files": 256,
}
"""Per partition. Faust's defaults would use 2 GB for each."""


class StoreError(ForebayError):
    """The disk is full, or the files are corrupt."""


class StorePartition:
    """Written without a write-ahead log: the changelog is that log.

    RocksDB keeps a prefix of the writes, and the changelog position is written after its records.
    """

    def __init__(self, table: TableT[Any, Any], partition_id: int) -> None:
        self._store: Store = table.data  # type: ignore[assignment]
        self._partition_id = partition_id
        self.path = self._store.partition_path(partition_id)
        self._write_options = WriteOptions()
        self._write_options.disable_wal = True  # type: ignore[assignment, method-assign]

    def open(self) -> None:
        options: Options = self._store.rocksdb_options.as_options()
        options.set_compression_type(DBCompressionType.lz4())
        options.set_keep_log_file_num(2)
        with self._translate_errors():
            self._store._dbs[self._partition_id] = Rdict(str(self.path), options)

    def close(self) -> None:
        with self._translate_errors():
            if (db := self._store._dbs.pop(self._partition_id, None)) is not None:
                db.close()

    def remove(self) -> None:
        with suppress(StoreError):
            self.close()
        shutil.rmtree(self.path, ignore_errors=True)

    def get_changelog_position(self) -> bytes | None:
        return self.get_values([self._store.offset_key])[0]

    def set_changelog_position(self, value: bytes) -> None:
        self.write_batch([(self._store.offset_key, value)])

    def get_values(self, keys: list[bytes]) -> list[bytes | None]:
        with self._translate_errors():
            values: list[bytes | None] = self._db[keys]
        return values

    def write_batch(self, changes: Iterable[tuple[bytes, bytes | None]]) -> None:
        batch = WriteBatch(raw_mode=True)
        for key, value in changes:
            if value is None:
                batch.delete(key)
            else:
                batch.put(key, value)
        with self._translate_errors():
            self._db.write(batch, self._write_options)

    def scan_keys(self, start: bytes, stop: bytes | None, limit: int | None = None) -> list[bytes]:
        """Return at most `limit` keys in the range [`start`, `stop`), in order."""
        bounds = ReadOptions()
        if stop is not None:
            bounds.set_iterate_upper_bound(stop)
        keys: list[bytes] = []
        with self._translate_errors():
            cursor = self._db.iter(bounds)
            try:
                cursor.seek(start)
                while cursor.valid() and len(keys) != limit:
                    if (key := cursor.key()) != self._store.offset_key:
                        keys.append(key)
                    cursor.next()
                # A cursor that reaches a corrupt block stops silently, as if the table ended there.
                cursor.status()
            finally:
                del cursor  # a traceback's reference would keep the database open after `close`
        return keys

    def scan_prefix(self, prefix: bytes) -> list[bytes]:
        return self.scan_keys(prefix, prefix[:-1] + bytes([prefix[-1] + 1]))

    async def verify_checksums(self) -> None:
        """Read every block, so that RocksDB verifies its checksum."""
        start = b""
        while keys := self.scan_keys(start, None, 5000):
            start = keys[-1] + b"\0"
            await asyncio.sleep(0)

    @property
    def _db(self) -> Any:
        return self._store._dbs[self._partition_id]

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # rocksdict raises nothing more specific
            raise StoreError(
                f"RocksDB failed in {self.path} ({error}). If the disk is full, free some space. "
                "Kafka has all the data: the next start restores what this directory lacks."
            ) from None

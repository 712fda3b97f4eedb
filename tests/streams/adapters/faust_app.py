import asyncio
from contextlib import contextmanager

from streams.adapters.faust_app import BatchApp
from streams.adapters.rocksdb_store import ROCKSDB_OPTIONS, StorePartition


@contextmanager
def open_store_partition(directory):
    """Yield partition 0 of a Faust table on RocksDB, with no broker."""

    async def create_store():
        settings = {"datadir": directory, "tabledir": directory / "tables", "store": "rocksdb://"}
        app = BatchApp("test", None, **settings)
        return StorePartition(app.Table("users", options=dict(ROCKSDB_OPTIONS)), 0)

    store = asyncio.run(create_store())
    store.open()
    yield store
    store.close()

"""A validated dataset: its catalog, and its events in time order."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from models.catalog.item import Item
from models.placement import Placement
from replay.events.ownership import resolve_owners
from replay.events.validation import IS_COMMAND, MESSAGE_JSON
from replay.files.workspace import Workspace
from streams.messages.items import ItemPatch

type RecordBatch = Sequence[tuple[bytes, bytes]]

BATCH_SIZE = 2048
"""DuckDB's vector size: a batch stays in the CPU cache until it is produced."""

_SAMPLE_HISTORY_LENGTH = 4
_ORDER_BY = "ORDER BY time NULLS LAST, seq, row_num * 2 + (source IS NOT NULL)::INT"
_VOCABULARY_QUERIES = {
    "users": 'SELECT "user" FROM messages UNION ALL SELECT source FROM messages',
    "items": "SELECT item FROM messages",
    "types": "SELECT coalesce(type, 'none') FROM messages",
}


@dataclass(frozen=True)
class EventColumns:
    """Interactions in (time, seq) order. An event without a type has the type name "none"."""

    user_indices: NDArray[np.int32]
    item_indices: NDArray[np.int32]
    times: NDArray[np.float64]
    seqs: NDArray[np.int64]
    type_indices: NDArray[np.int32]
    user_ids: list[str]
    item_ids: list[str]
    type_names: list[str]

    def __len__(self) -> int:
        return len(self.user_indices)


@dataclass(frozen=True)
class Dataset:
    """Valid until its `open_dataset` block exits. Its length is its message count."""

    _workspace: Workspace
    catalog: dict[str, Item]
    make_catalog_patches: Callable[[], Iterator[ItemPatch]]
    recent_item_ids: frozenset[str] = frozenset()
    """The items of `catalog` that were added after the others."""
    placements: Mapping[str, Placement] = field(default_factory=dict)
    """The placements that come with a built-in dataset."""

    def __len__(self) -> int:
        return int(self._workspace.fetch_value("SELECT count(*) FROM messages"))

    def iter_record_batches(self, batch_size: int = BATCH_SIZE) -> Iterator[RecordBatch]:
        """Yield `(key, value)` records. A merge is keyed by its source, to follow its events."""
        with self._workspace.db.cursor() as cursor:
            cursor.execute(f"""SELECT encode(coalesce(source, "user")), encode({MESSAGE_JSON})
                FROM (FROM messages {_ORDER_BY})""")
            while batch := cursor.fetchmany(batch_size):
                yield batch

    def sample_histories(self, user_count: int) -> dict[str, list[str]]:
        """Return the latest items, newest first, of `user_count` users; prefers titled items."""
        rows = self._workspace.fetch_rows(f"""
            WITH histories AS (
                SELECT "user", item, max((time, seq)) newest FROM messages WHERE item IS NOT NULL
                AND "user" IN (
                    SELECT "user" FROM messages GROUP BY "user" HAVING count(item) = count(*)
                    ORDER BY count(*) < {2 * _SAMPLE_HISTORY_LENGTH}, md5("user")
                    LIMIT {10 * user_count})
                GROUP BY ALL)
            SELECT "user", max_by(item, newest, {_SAMPLE_HISTORY_LENGTH}) item_ids FROM histories
            GROUP BY ALL ORDER BY len(item_ids) DESC, 1""")
        rows.sort(key=lambda row: -sum(bool(self.catalog.get(i, Item()).title) for i in row[1]))
        return dict(rows[:user_count])

    def load_columns(self) -> EventColumns:
        """Load every interaction into memory, with forgets and merges applied."""
        db, fetch_rows = self._workspace.db, self._workspace.fetch_rows
        ids: dict[str, list[str]] = {}
        for table, query in _VOCABULARY_QUERIES.items():
            db.execute(f"""CREATE OR REPLACE TABLE {table} AS
                SELECT name, (row_number() OVER (ORDER BY name) - 1)::INT idx
                FROM (SELECT DISTINCT name FROM ({query}) names(name) WHERE name IS NOT NULL)""")
            ids[table] = [name for (name,) in fetch_rows(f"SELECT name FROM {table} ORDER BY idx")]
        arrays: dict[str, Any] = db.execute(f"""
            SELECT users.idx users, coalesce(items.idx, -1) items, types.idx AS types,
                coalesce(time, 'inf') times, seq, coalesce(sources.idx, -1) sources,
                coalesce(anonymous.idx, -1) anonymous_ids, {IS_COMMAND} command_mask
            FROM messages JOIN users ON users.name = "user" LEFT JOIN items ON items.name = item
                JOIN types ON types.name = coalesce(type, 'none')
                LEFT JOIN users sources ON sources.name = source
                LEFT JOIN users anonymous ON anonymous.name = anonymous_id
            {_ORDER_BY}""").fetchnumpy()
        if arrays["command_mask"].any():
            parameters = ("users", "sources", "anonymous_ids", "times", "command_mask")
            arrays["users"] = resolve_owners(*(arrays[name] for name in parameters))
            arrays = {name: array[arrays["users"] >= 0] for name, array in arrays.items()}
            for table, names in ids.items():
                used, indices = np.unique(arrays[table], return_inverse=True)
                arrays[table], ids[table] = indices.astype(np.int32), [names[i] for i in used]
        users, items, types = (arrays[table] for table in ids)
        return EventColumns(users, items, arrays["times"], arrays["seq"], types, *ids.values())

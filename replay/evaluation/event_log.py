"""A dataset in memory, in the form in which the worker passes events to the sampler."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from models.catalog.item import Item
from models.interactions.user_interactions import (
    InteractionArray,
    UserInteractions,
    make_interactions,
)
from models.kernels.arrays import Int32Array
from models.kernels.vocabulary import Vocabulary
from replay.config import ReaderConfig
from replay.datasets.reader import open_dataset
from streams.messages.event_types import EventType
from streams.messages.type_table import EventTypeTable


@dataclass(frozen=True)
class EventLog:
    """`interactions` are in time order. Element `i` belongs to `user_ids[user_indices[i]]`."""

    user_ids: list[str]
    user_indices: Int32Array
    interactions: InteractionArray
    vocabulary: Vocabulary
    catalog: Mapping[str, Item] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.interactions)

    def group_by_user(self) -> UserInteractions:
        return UserInteractions.group_by_user(self.user_ids, self.user_indices, self.interactions)

    def truncate(self, length: int) -> EventLog:
        columns = self.user_indices[:length], self.interactions[:length]
        return EventLog(self.user_ids, *columns, self.vocabulary, self.catalog)


def read_event_log(
    path: Path, config: ReaderConfig, catalog_path: Path | None, types: Mapping[str, EventType]
) -> EventLog:
    with open_dataset(path, replace(config, event_types=dict(types)), catalog_path) as dataset:
        columns, catalog = dataset.load_columns(), dataset.catalog
    vocabulary = Vocabulary(len(columns.item_ids))
    items = vocabulary.intern(columns.item_ids)[columns.item_indices]
    # Interned up front, so that every engine and protocol has the same item count.
    vocabulary.intern(list(catalog))
    weights, flags, _ = EventTypeTable(types).look_up_types(columns.type_names)
    weights, flags = weights[columns.type_indices], flags[columns.type_indices]
    # The worker assigns the arrival time to an event that has no time.
    times = np.where(np.isinf(columns.times), time.time(), columns.times)
    interactions = make_interactions(items, times, columns.seqs, weights, flags)
    user_indices = np.array(columns.user_indices, np.int32)
    return EventLog(columns.user_ids, user_indices, interactions, vocabulary, catalog)

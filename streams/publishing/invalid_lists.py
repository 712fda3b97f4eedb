"""Finds the published lists that a change of the catalog or an erasure has made invalid."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Iterator
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from models.engine import Engine
from models.expressions.expression import parse_expression
from models.kernels.arrays import Int32Array
from models.placement import DEFAULT_PLACEMENT
from streams.formats.partitioning import hash_ids
from streams.kafka.topics import SIMILAR_OUTPUT_SUFFIX
from streams.publishing.jobs import JOB_SIZE, ItemRefreshJob, Job, UserRefreshJob
from streams.publishing.outputs import ListOutputs
from streams.runtime.scheduling import DutyCycleLimiter, yield_to_event_loop
from streams.state.partition import PartitionState

_SCAN_DUTY_CYCLE = 0.03
_MIN_SCAN_INTERVAL_SECONDS = 0.1
_MAX_SCAN_INTERVAL_SECONDS = 0.5
_ITEMS_PER_STEP = 2048
_UPDATE, _REMOVAL = 1, 2
_NO_ITEMS: Int32Array = np.zeros(0, np.int32)


class _QueueKey(NamedTuple):
    partition_id: int
    topic_suffix: str
    priority: int
    """Removals have their own queues, so that they never wait behind updates of attributes."""


class InvalidListSource:
    """Lists with a failing item or outdated attributes, or that link items of an erased sample.

    One scan of the cached lists covers every change since the previous one.
    """

    def __init__(
        self,
        partitions: dict[int, PartitionState],
        partition_count: int,
        engine: Engine,
        outputs: ListOutputs,
    ) -> None:
        self._partitions = partitions
        self._partition_count = partition_count
        self._engine = engine
        self._outputs = outputs
        self._catalog_version = engine.catalog.version
        self._erased_items: list[Int32Array] = []
        self._queues: dict[_QueueKey, OrderedDict[bytes, None]] = {}
        """Non-empty FIFO queues of distinct list keys, in round-robin order."""
        self._wakeup = asyncio.Event()
        self._limiter = DutyCycleLimiter(_SCAN_DUTY_CYCLE)

    def add_erased_items(self, item_indices: Int32Array) -> None:
        self._erased_items.append(item_indices)
        self.request_scan()

    def request_scan(self) -> None:
        """Call when the catalog may have changed."""
        if self._erased_items or self._catalog_version != self._engine.catalog.version:
            self._wakeup.set()

    async def run(self, on_jobs: Callable[[], None]) -> None:
        while True:
            await self._wakeup.wait()
            self._wakeup.clear()
            steps, is_done = self._scan_lists(), False
            while not is_done:
                with self._limiter.measure_work():
                    is_done = next(steps, True) is True
                if self._queues:
                    on_jobs()
                await yield_to_event_loop()
            if (delay := self._limiter.delay_seconds) > _MAX_SCAN_INTERVAL_SECONDS:
                self._limiter.reset()
            await asyncio.sleep(
                min(max(delay, _MIN_SCAN_INTERVAL_SECONDS), _MAX_SCAN_INTERVAL_SECONDS)
            )

    def get_next_job(self) -> Job | None:
        if (queue_key := next(iter(self._queues), None)) is None:
            return None
        queue, partition = self._queues.pop(queue_key), self._partitions[queue_key.partition_id]
        keys = list(islice(queue, JOB_SIZE))
        for key in keys:
            del queue[key]
        if queue:
            self._queues[queue_key] = queue
        if queue_key.topic_suffix != SIMILAR_OUTPUT_SUFFIX:
            return UserRefreshJob(partition, keys, True, topic_suffixes=[queue_key.topic_suffix])
        item_indices = self._engine.vocabulary.intern([key.decode() for key in keys])
        return ItemRefreshJob(partition, item_indices, exact=True)

    def _scan_lists(self) -> Iterator[None]:
        """Queue, in short steps, the lists that the changes since the last scan have affected."""
        engine = self._engine
        changed_items = engine.catalog.get_changed_items(self._catalog_version)
        erased_items = np.unique(np.concatenate([_NO_ITEMS, *self._erased_items]))
        self._catalog_version, self._erased_items = engine.catalog.version, []
        # An item that only an erased user had is no longer known, with no change of the catalog.
        excluded_items = _NO_ITEMS
        if len(erased_items):
            excluded_items = np.flatnonzero(~engine.get_recommendable_mask()).astype(np.int32)
        for name, suffixes in self._outputs.group_suffixes().items():
            if name not in self._outputs.group_suffixes():
                continue  # unpublished during an earlier step
            listed = self._outputs.get_listed_items(name)
            candidates = listed.select_listed(changed_items)
            failing = candidates[engine.get_failing_mask(name, candidates)]
            failing = listed.pop_listed(np.concatenate([failing, excluded_items]))
            outdated = listed.pop_outdated_items()
            yield from self._queue_containing(suffixes, failing, outdated)
            user_suffixes = [suffix for suffix in suffixes if suffix != SIMILAR_OUTPUT_SUFFIX]
            yield from self._queue_containing(user_suffixes, erased_items, _NO_ITEMS, is_link=True)
        yield from self._queue_similar_lists(erased_items)
        default = engine.placements.get(DEFAULT_PLACEMENT)
        if default and default.filter and parse_expression(default.filter).uses_context_item:
            if changed_items is None:
                changed_items = np.arange(len(engine.vocabulary), dtype=np.int32)
            yield from self._queue_similar_lists(changed_items)

    def _queue_containing(
        self,
        suffixes: list[str],
        removed_items: Int32Array,
        outdated_items: Int32Array,
        is_link: bool = False,
    ) -> Iterator[None]:
        if not (len(removed_items) or len(outdated_items)):
            return
        priorities = np.zeros(len(self._engine.vocabulary) + 1, np.uint8)
        priorities[outdated_items] = _UPDATE
        priorities[removed_items] = _REMOVAL
        for suffix, (partition_id, partition) in product(suffixes, self._partitions.items()):
            cache = partition.published_lists.get(suffix)
            for keys_by_priority in cache.find_containing(priorities, is_link) if cache else ():
                for priority, keys in keys_by_priority.items():
                    self._add_keys(_QueueKey(partition_id, suffix, priority), keys)
                yield

    def _queue_similar_lists(self, item_indices: Int32Array) -> Iterator[None]:
        """Queue the lists of the items that are similar to each of `item_indices`."""
        for start in range(0, len(item_indices), _ITEMS_PER_STEP):
            item_ids = self._engine.vocabulary.get_ids(item_indices[start:][:_ITEMS_PER_STEP])
            partition_ids = hash_ids(item_ids) % self._partition_count
            for partition_id in self._partitions:
                rows = np.flatnonzero(partition_ids == partition_id).tolist()
                keys = [item_ids[row].encode() for row in rows]
                self._add_keys(_QueueKey(partition_id, SIMILAR_OUTPUT_SUFFIX, _REMOVAL), keys)
            yield

    def _add_keys(self, queue_key: _QueueKey, keys: list[bytes]) -> None:
        if keys:
            self._queues.setdefault(queue_key, OrderedDict()).update(dict.fromkeys(keys))

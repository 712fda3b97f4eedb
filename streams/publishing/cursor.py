"""Iterates over a partition's users and items, in jobs."""

from collections.abc import Iterator

import numpy as np

from models.kernels.vocabulary import Vocabulary
from streams.formats.identity import MIN_USER_KEY
from streams.formats.partitioning import compute_murmur2
from streams.publishing.jobs import JOB_SIZE, ItemRefreshJob, SampleCoverage, UserRefreshJob
from streams.state.partition import PartitionState


class PartitionCursor:
    """A pass starts where the previous one was interrupted, so that no key is starved."""

    def __init__(
        self,
        partition: PartitionState,
        partition_count: int,
        vocabulary: Vocabulary,
        coverages: dict[int, SampleCoverage] | None = None,
    ) -> None:
        """`coverages` receives the totals of each complete pass, by partition id."""
        self._partition = partition
        self._partition_count = partition_count
        self._vocabulary = vocabulary
        self._coverages = coverages
        self._next_user_key, self._next_item_index = MIN_USER_KEY, 0

    def iterate_users(self, exact: bool) -> Iterator[UserRefreshJob]:
        partition, first_key = self._partition, self._next_user_key
        coverage = None if self._coverages is None else SampleCoverage()
        for stop_key in (None, first_key):
            while keys := partition.store.list_stored_keys(self._next_user_key, stop_key, JOB_SIZE):
                self._next_user_key = keys[-1] + b"\0"
                yield UserRefreshJob(partition, keys, exact, coverage)
            self._next_user_key = first_key if stop_key else MIN_USER_KEY
        if self._coverages is not None and coverage:
            self._coverages[partition.partition_id] = coverage

    def iterate_items(self, exact: bool) -> Iterator[ItemRefreshJob]:
        item_count, step = len(self._vocabulary), JOB_SIZE * self._partition_count
        for _ in range(0, item_count, step):
            start, end = self._next_item_index, min(self._next_item_index + step, item_count)
            self._next_item_index = end % item_count
            data, offsets = self._vocabulary.strings
            targets = compute_murmur2(data, offsets[start : end + 1]) % self._partition_count
            item_indices = start + np.flatnonzero(targets == self._partition.partition_id)
            if len(item_indices):
                yield ItemRefreshJob(self._partition, item_indices.astype(np.int32), exact)

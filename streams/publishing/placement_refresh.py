"""Ranks a topic's lists again, with no rate limit, when the rules that shape them change."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from models.engine import Engine
from models.placement import DEFAULT_PLACEMENT, Placement
from streams.kafka.topics import SIMILAR_OUTPUT_SUFFIX
from streams.publishing.cursor import PartitionCursor
from streams.publishing.jobs import JOB_SIZE, Job, UserRefreshJob
from streams.publishing.outputs import ListOutputs
from streams.state.partition import PartitionState

_NO_RULES = Placement()


class _Rules(NamedTuple):
    """Whatever, apart from the model and the catalog, determines a topic's content."""

    placement: Placement
    default_filter: str | None
    active_pins: list[bool]
    topic_id: str | None


class PlacementRefreshSource:
    def __init__(
        self,
        partitions: list[PartitionState],
        partition_count: int,
        engine: Engine,
        outputs: ListOutputs,
    ) -> None:
        self._partitions, self._engine, self._outputs = partitions, engine, outputs
        self._cursors = [PartitionCursor(p, partition_count, engine.vocabulary) for p in partitions]
        self._versions = (-1, -1)
        self._rules: dict[str, _Rules] = {}
        self._pending_suffixes: set[str] = set()
        self._jobs: Iterator[Job] = iter(())

    @property
    def has_work(self) -> bool:
        self.detect_changes()
        return bool(self._pending_suffixes)

    def discard_changes(self) -> None:
        """Call before the first list is ranked: the initial pass covers every earlier change."""
        self.detect_changes()
        self._pending_suffixes, self._jobs = set(), iter(())

    def get_next_job(self) -> Job | None:
        self.detect_changes()
        if (job := next(self._jobs, None)) is None:
            self._pending_suffixes = set()
        return job

    def detect_changes(self) -> None:
        """Call after every job, or a rule that is reverted at once could stay in its lists."""
        versions = self._engine.placement_version, self._outputs.topics.version
        if versions == self._versions:
            return
        previous, self._versions, self._rules = self._rules, versions, self._get_rules()
        for suffix, rules in previous.items():
            if suffix not in self._rules or self._rules[suffix].topic_id != rules.topic_id:
                for partition in self._partitions:
                    partition.published_lists.pop(suffix, None)
        self._outputs.remove_unpublished()
        if changed := {s for s, rules in self._rules.items() if rules != previous.get(s)}:
            self._pending_suffixes |= changed
            self._jobs = self._generate_jobs(self._pending_suffixes)

    def _get_rules(self) -> dict[str, _Rules]:
        placements, now = self._engine.placements, time.time()
        topic_ids = self._outputs.topics.topic_ids
        default_filter, rules = placements.get(DEFAULT_PLACEMENT, _NO_RULES).filter, {}
        for suffix, name in self._outputs.get_placement_names().items():
            placement = placements.get(name, _NO_RULES)
            active_pins = [pin.is_active(now) for pin in placement.pins]
            rules[suffix] = _Rules(placement, default_filter, active_pins, topic_ids.get(suffix))
        return rules

    def _generate_jobs(self, suffixes: set[str]) -> Iterator[Job]:
        user_suffixes = suffixes - {SIMILAR_OUTPUT_SUFFIX}
        for partition, cursor in zip(self._partitions, self._cursors, strict=True):
            # A cursor iterates over RocksDB, which lacks these users until their checkpoint.
            keys = partition.store.list_uncommitted_user_keys()
            for start in range(0, len(keys), JOB_SIZE):
                chunk = keys[start : start + JOB_SIZE]
                yield UserRefreshJob(partition, chunk, True, topic_suffixes=user_suffixes)
            for job in cursor.iterate_users(exact=True):
                yield job._replace(topic_suffixes=user_suffixes)
            if SIMILAR_OUTPUT_SUFFIX in suffixes:
                yield from cursor.iterate_items(exact=True)

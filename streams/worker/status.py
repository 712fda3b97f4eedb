"""A read-only view of a worker, for its reports and for HTTP."""

import time
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from typing import Any

from models.engine import Engine
from streams.config.worker import WorkerConfig
from streams.formats.report import MAX_PLACEMENT_ERRORS, Counts, Report, TopicOffsets
from streams.formats.version import STATUS_FORMAT
from streams.ingest.input_processor import InputProcessor
from streams.model_sync.placements import PlacementUpdater
from streams.model_sync.refresher import ModelRefresher
from streams.model_sync.updater import ModelUpdater
from streams.publishing.publisher import ListPublisher
from streams.runtime.watchdog import Watchdog
from streams.state.user_store import UserStateStore
from streams.worker.bootstrap import Deployment
from streams.worker.membership import GroupMembership


@dataclass(kw_only=True)
class WorkerStatus:
    """Implements `WorkerView`."""

    id: str
    config: WorkerConfig
    deployment: Deployment
    membership: GroupMembership
    engine: Engine
    counts: Counts
    watchdog: Watchdog
    input_processor: InputProcessor
    model_updater: ModelUpdater
    model_refresher: ModelRefresher
    placement_updater: PlacementUpdater
    publisher: ListPublisher
    spawn: Callable[[Coroutine[Any, Any, None]], object]
    _stats_version: int = -1
    _model_stats: dict[str, float] = field(default_factory=dict)

    @property
    def reports(self) -> Mapping[str, Report]:
        return self.model_updater.reports

    @property
    def is_ready(self) -> bool:
        """User state and model are restored, and the partitions cannot have been reassigned."""
        assignment = self.membership.assignment
        return bool(assignment and assignment.is_ready) and not self.membership.was_suspended

    @property
    def is_model_restored(self) -> bool:
        return self.model_refresher.is_restored

    @property
    def stuck_step(self) -> str | None:
        if self.input_processor.stalled_seconds > self.config.stuck_after:
            return "a schema lookup"
        return self.watchdog.find_stuck_step(self.config.stuck_after)

    @property
    def state(self) -> str:
        if self.membership.is_stopped:
            return "stopped"
        if self.membership.assignment is None:
            return "joining"
        return "running" if self.membership.assignment.is_ready else "restoring"

    @property
    def problem(self) -> str | None:
        stuck = self.stuck_step and f"stuck in {self.stuck_step}"
        return self.input_processor.problem or stuck or self.publisher.problem

    def get_user_store(self, partition_id: int) -> UserStateStore | None:
        assignment = self.membership.assignment
        partitions = assignment.partitions if assignment and self.is_ready else {}
        return partitions[partition_id].store if partition_id in partitions else None

    async def wait_for_placements(self) -> None:
        await self.model_updater.wait_for_placements(self.deployment.admin)

    def build_report(self) -> Report:
        assignment, input_topics = self.membership.assignment, self.deployment.input_topics
        if self._stats_version != self.engine.version:
            self._stats_version = self.engine.version
            self._model_stats = self.engine.get_stats()._asdict()
        state, settled_offsets, refresh_offset = self.get_urgent_fields()
        outputs, get_topic = self.publisher.outputs, self.config.connection.get_topic
        errors = [*self.placement_updater.get_errors(), *outputs.get_errors()]
        return Report(
            version=STATUS_FORMAT.version,
            worker=self.id,
            url=self.config.web.url,
            time=time.time(),
            state=state,
            generation=assignment.generation if assignment else -1,
            partitions=list(assignment.partitions) if assignment else [],
            inputs=input_topics,
            input_topic_ids=self.deployment.input_topic_ids,
            settings=self.config.settings_digest,
            problem=self.problem,
            lag=assignment.offsets.sum_lag(input_topics) if assignment else 0,
            share_sampled=assignment.full_refresh.get_sampled_share() if assignment else None,
            model=self._model_stats | {"seconds_behind": self.model_refresher.staleness_seconds},
            counts=self.counts,
            rejections=list(self.input_processor.rejections),
            settled_at=settled_offsets,
            catalog_input_offsets=self.model_updater.get_catalog_input_offsets(),
            refresh_offset=refresh_offset,
            output_topics=sorted(map(get_topic, outputs.topics.get_tombstone_suffixes())),
            placement_errors=errors[:MAX_PLACEMENT_ERRORS],
        )

    def get_urgent_fields(self) -> tuple[str, TopicOffsets | None, int]:
        """Return the `state`, the `settled_at` and the `refresh_offset` of a report."""
        if (assignment := self.membership.assignment) is None:
            return self.state, None, -1
        settled_offsets: TopicOffsets = {}
        if assignment.is_settled() and not self.problem:
            model_positions = self.model_updater.get_model_positions()
            for key, offset in (assignment.committer.committed_offsets | model_positions).items():
                settled_offsets.setdefault(key.topic, {})[key.partition] = offset
        return self.state, settled_offsets or None, assignment.refresh_requests.refresh_offset

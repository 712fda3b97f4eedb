"""Handles the refresh requests that `status --wait` writes to the status topic."""

from collections.abc import Callable
from dataclasses import dataclass

from confluent_kafka.admin import AdminClient

from streams.kafka.admin_client import call_admin_with_retry
from streams.kafka.offsets import fetch_offsets
from streams.model_sync.refresher import ModelRefresher
from streams.model_sync.updater import ModelUpdater
from streams.placements.output_topics import OutputTopics
from streams.publishing.scheduler import Scheduler
from streams.state.commit import Committer


@dataclass
class RefreshRequestHandler:
    admin: AdminClient
    model_topics: list[str]
    model_updater: ModelUpdater
    model_refresher: ModelRefresher
    output_topics: OutputTopics
    scheduler: Scheduler
    committer: Committer
    on_refreshed: Callable[[], None]
    refresh_offset: int = -1
    """The position in the status topic at which the last completed refresh began."""

    async def run(self) -> None:
        """On each request, bring the model and every list up to the end of `model_topics`."""
        while True:
            offset = await self.model_updater.wait_for_refresh_request(max(0, self.refresh_offset))
            end_offsets = await call_admin_with_retry(self.admin, fetch_offsets, self.model_topics)
            await self.model_updater.wait_until_consumed(end_offsets)
            await self.model_refresher.catch_up()
            await self.output_topics.wait_until_checked()
            await self.scheduler.refresh_all()
            await self.committer.commit_queued()
            self.refresh_offset = offset
            self.on_refreshed()

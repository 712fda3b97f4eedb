"""A worker's view of the topics NAME.recommendations.PLACEMENT."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from models.errors import ForebayError
from models.placement import DEFAULT_PLACEMENT
from streams.kafka.admin_client import call_admin_with_retry, fetch_partition_count, fetch_topic_ids
from streams.kafka.connection import Connection
from streams.kafka.topics import (
    DEFAULT_OUTPUT_SUFFIX,
    PLACEMENT_SUFFIX_PREFIX,
    ReplicationConfig,
    ensure_placement_topic,
)
from streams.placements.state import PlacementState
from streams.runtime.scheduling import wait_and_clear

log = logging.getLogger(__name__)
_CHECK_INTERVAL_SECONDS = 10.0
_RETRY_INTERVAL_SECONDS = 2.0


class OutputTopics:
    """Creates the topics of published placements. No list is queued for one that is not usable."""

    def __init__(
        self,
        admin: AdminClient,
        connection: Connection,
        config: ReplicationConfig,
        state: PlacementState,
        on_change: Callable[[], None],
    ) -> None:
        self._admin, self._connection, self._config = admin, connection, config
        self._state, self._on_change = state, on_change
        self._published_names: dict[str, str] = {}
        """By topic suffix, whether or not the topic is usable."""
        self._errors: dict[str, str] = {}
        self._wakeup, self._is_checked = asyncio.Event(), asyncio.Event()
        self._is_checked.set()
        self.topic_ids: dict[str, str] = {}
        """By topic suffix, Kafka's id of each usable topic."""
        self.placement_names = {DEFAULT_OUTPUT_SUFFIX: DEFAULT_PLACEMENT}
        """By topic suffix, the placement of each topic that receives users' lists."""
        self.version = 0

    @property
    def is_checked(self) -> bool:
        """Every published placement has either a usable topic or a `problem`."""
        return self._is_checked.is_set()

    @property
    def problem(self) -> str | None:
        return next(iter(self._errors.values()), None)

    def get_tombstone_suffixes(self) -> list[str]:
        """Return the suffix of every topic that may hold a user's list, from any worker."""
        names = self._state.ever_published
        return [DEFAULT_OUTPUT_SUFFIX, *(PLACEMENT_SUFFIX_PREFIX + name for name in names)]

    def update_placements(self) -> None:
        """Call when the placements have changed."""
        self._published_names = {
            PLACEMENT_SUFFIX_PREFIX + name: name
            for name, placement in self._state.placements.items()
            if placement.publish
        }
        self._set_results(self.topic_ids, self._errors)
        if not self.is_checked:
            self._wakeup.set()

    async def wait_until_checked(self) -> None:
        await self._is_checked.wait()

    async def run(self) -> None:
        while True:
            if names := self._published_names:
                with suppress(KafkaException, TimeoutError):  # commits enforce the outage timeout
                    self._set_results(*await asyncio.to_thread(self._ensure_topics, names))
            is_healthy = self.is_checked and not self._errors
            timeout = _CHECK_INTERVAL_SECONDS if is_healthy else _RETRY_INTERVAL_SECONDS
            await wait_and_clear(self._wakeup, timeout)

    async def fetch_retired_partition_counts(self, suffixes: Iterable[str]) -> dict[str, int]:
        """Return the partition count of each of `suffixes` that is a placement's unused topic.

        An operator may have deleted such a topic, and a write to it would fail the transaction.
        """
        get_topic = self._connection.get_topic
        return {
            suffix: await call_admin_with_retry(
                self._admin, fetch_partition_count, get_topic(suffix)
            )
            for suffix in set(suffixes) - self.placement_names.keys()
            if suffix.startswith(PLACEMENT_SUFFIX_PREFIX)
        }

    def _ensure_topics(self, names: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
        """Return the topic ids and the errors. Like `names`, they are keyed by topic suffix."""
        topic_ids, errors = {}, {}
        for suffix, name in names.items():
            topic = self._connection.get_topic(suffix)
            try:
                ensure_placement_topic(self._admin, self._connection, name, self._config)
                topic_ids[suffix] = fetch_topic_ids(self._admin, [topic])[topic]
            except ForebayError as error:
                reason = " ".join(str(error).split())
                errors[suffix] = f"cannot publish placement {name!r}: {reason}"
                if suffix not in self._errors:
                    log.error("%s", errors[suffix])
        return topic_ids, errors

    def _set_results(self, topic_ids: dict[str, str], errors: dict[str, str]) -> None:
        names = self._published_names
        self._errors = {suffix: errors[suffix] for suffix in names if suffix in errors}
        topic_ids = {suffix: topic_ids[suffix] for suffix in names if suffix in topic_ids}
        if topic_ids != self.topic_ids:
            self.topic_ids, self.version = topic_ids, self.version + 1
            self.placement_names = {DEFAULT_OUTPUT_SUFFIX: DEFAULT_PLACEMENT}
            self.placement_names |= {suffix: names[suffix] for suffix in topic_ids}
        if len(topic_ids) + len(self._errors) == len(names):
            self._is_checked.set()
        else:
            self._is_checked.clear()
        self._on_change()

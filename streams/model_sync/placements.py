"""Applies the messages of NAME.placements to the engine."""

import logging
from collections.abc import Callable, Iterable

from confluent_kafka.admin import AdminClient

from models.engine import Engine
from streams.adapters.batch_consumer import Record
from streams.config.worker import WorkerConfig
from streams.placements.output_topics import OutputTopics
from streams.placements.state import PlacementState

log = logging.getLogger(__name__)


class PlacementUpdater:
    def __init__(
        self,
        engine: Engine,
        admin: AdminClient,
        config: WorkerConfig,
        on_change: Callable[[], None],
    ) -> None:
        self.topic = config.connection.get_topic("placements")
        self._state = state = PlacementState(
            self.topic, lambda name, placement: engine.set_placements({name: placement})
        )
        self.output_topics = OutputTopics(admin, config.connection, config.topics, state, on_change)

    def get_errors(self) -> list[str]:
        """Describe each placement whose last message was skipped."""
        return list(self._state.errors.values())

    def apply_records(self, records: Iterable[Record]) -> None:
        for record in records:
            if error := self._state.apply_message(record.key, record.value, record.offset):
                log.warning("%s", error)
        self.output_topics.update_placements()

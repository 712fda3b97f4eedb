"""Settings for the input topics and their decoding."""

import re
from typing import Annotated

import msgspec
from msgspec import Meta

from streams.messages.event_types import (
    EventTypesSetting,
    validate_event_names,
    validate_event_types,
)
from streams.messages.mapping import MappingConfig
from streams.messages.schema_registry import RegistryConfig

_TOPIC_NAME_PATTERN = re.compile(r"[A-Za-z0-9._-]{1,249}")


class InputConfig(msgspec.Struct, frozen=True):
    """Event types, and the source topics that are consumed in addition to NAME.interactions."""

    event_types: EventTypesSetting = {}
    source_topic: Annotated[
        tuple[str, ...],
        Meta(description="A topic of your own to read events from, through the field mapping."),
    ] = ()
    start_from: Annotated[
        str,
        Meta(
            description="Where to begin in a source topic that has not been read before: "
            "earliest, latest, or a time (ISO 8601 or epoch)."
        ),
    ] = "earliest"
    mapping: MappingConfig = msgspec.field(default_factory=MappingConfig)
    registry: RegistryConfig = msgspec.field(default_factory=RegistryConfig)

    def __post_init__(self) -> None:
        validate_event_types(self.event_types)
        validate_event_names(self.mapping.event_names, self.event_types)
        for topic in self.source_topic:
            if not _TOPIC_NAME_PATTERN.fullmatch(topic):
                raise ValueError(
                    f"--source-topic {topic!r} is not a Kafka topic name; give one topic a flag"
                )
        self.get_start_timestamp()

    @property
    def source_topics(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.source_topic))

    def get_start_timestamp(self) -> int:
        """Return `start_from` for Kafka's ListOffsets: epoch ms, -2 (earliest) or -1 (latest)."""
        if sentinel := {"earliest": -2, "latest": -1}.get(self.start_from):
            return sentinel
        from streams.messages.time_formats import parse_time  # lazy: imports NumPy

        try:
            return max(0, round(parse_time(self.start_from) * 1000))
        except ValueError:
            raise ValueError(
                "--start-from must be earliest, latest or a time such as 2025-01-31T09:00:00Z, "
                f"not {self.start_from!r}"
            ) from None

"""A worker's settings."""

from hashlib import blake2b
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from models.config import EngineConfig, UserStateConfig
from streams.config.web import WebConfig
from streams.kafka.connection import Connection
from streams.kafka.topics import MAX_MESSAGE_BYTES, TOPIC_SPECS, TopicsConfig
from streams.messages.config import InputConfig
from streams.messages.event_types import get_type_names
from streams.messages.validation import MAX_ID_BYTES

SECONDS_PER_DAY = 86_400


class WorkerConfig(Struct, frozen=True):
    connection: Connection = Connection()
    data_dir: Annotated[
        Path, Meta(description="This worker's own directory, for its copy of the user table.")
    ] = Path("forebay-data")
    web: WebConfig = WebConfig()
    topics: TopicsConfig = TopicsConfig()
    input: InputConfig = msgspec.field(default_factory=InputConfig)
    record: UserStateConfig = UserStateConfig()
    model: EngineConfig = EngineConfig()
    sweep_rate: Annotated[
        float,
        Meta(gt=0, description="Lists a second that are refreshed for resting users, under load."),
    ] = 1000
    expire_after_days: Annotated[
        Annotated[float, Meta(gt=0)] | None,
        Meta(
            description="Delete users whose newest event is older than this. Never, unless given."
        ),
    ] = None
    erasure_days: Annotated[
        float, Meta(gt=0, description="How long a forgotten user's older events are kept out.")
    ] = 90
    session_timeout: Annotated[
        float, Meta(ge=6, description="Seconds of silence after which a worker is replaced.")
    ] = 20
    stuck_after: Annotated[
        float, Meta(gt=0, description="Seconds that one step may take before /healthz fails.")
    ] = 120
    skip_lost_input: Annotated[
        bool, Meta(description="Go on past input or state that Kafka deleted before it was read.")
    ] = False

    def __post_init__(self) -> None:
        check_record_size(self.record, self.input)
        for topic in self.input.source_topics:
            if topic in map(self.connection.get_topic, TOPIC_SPECS):
                raise ValueError(f"--source-topic {topic} is one of this deployment's own topics")

    @property
    def settings_digest(self) -> str:
        """A hash of the settings that affect the published lists."""
        settings = (self.model, self.input.event_types, self.input.mapping, self.expire_after_days)
        return blake2b(msgspec.json.encode(settings, order="sorted"), digest_size=6).hexdigest()


def check_record_size(state_config: UserStateConfig, input_config: InputConfig) -> None:
    """Raise if the largest possible user state would exceed `MAX_MESSAGE_BYTES`."""
    from streams.formats.user_state import get_max_encoded_size  # lazy: imports Numba

    item_count = state_config.reservoir + state_config.seen + state_config.dislikes
    type_count = len(get_type_names(input_config.event_types))
    max_item_count = (MAX_MESSAGE_BYTES - 4096) // get_max_encoded_size(1, type_count, MAX_ID_BYTES)
    if item_count > max_item_count:
        raise ValueError(
            f"--reservoir, --seen and --dislikes add up to {item_count}, but a record must fit "
            f"one Kafka message, which holds {max_item_count} items"
        )

"""The topics of a deployment: their specifications, creation and validation."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic
from msgspec import Meta, Struct

from models.errors import ForebayError
from streams.kafka.admin_client import (
    ADMIN_TIMEOUT_SECONDS,
    call_with_retry,
    fetch_partition_counts,
    fetch_topic_config,
)
from streams.kafka.connection import Connection
from streams.kafka.replication import choose_replication_factor, warn_of_missing_replicas

DEFAULT_PARTITION_COUNT = 4
MAX_MESSAGE_BYTES = 4 * 2**20
_DAY_MS = 86_400_000


class TopicError(ForebayError):
    """A topic cannot be created, or exists with settings that Forebay cannot use."""


class ReplicationConfig(Struct, frozen=True):
    replication: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        Meta(
            description="Replicas of new topics; 3 unless given, or as many as there are brokers, "
            "live or not."
        ),
    ] = None


class TopicsConfig(ReplicationConfig, frozen=True):
    partitions: Annotated[
        Annotated[int, Meta(ge=1, le=256)] | None,
        Meta(
            description="Partitions of the users, which is also the most workers that can share "
            f"them. Fixed when the topics are created; {DEFAULT_PARTITION_COUNT} unless given."
        ),
    ] = None


@dataclass(frozen=True)
class TopicSpec:
    is_partitioned_by_user: bool = False
    partition_count: int = 1
    config: dict[str, int | str] = field(default_factory=dict)


_LARGE_MESSAGES: dict[str, int | str] = {"max.message.bytes": MAX_MESSAGE_BYTES}
_WEEK_RETENTION: dict[str, int | str] = {"retention.ms": 7 * _DAY_MS, "segment.ms": _DAY_MS}
# The compaction lag bounds how long an erased user's old messages stay on the brokers.
_COMPACTED: dict[str, int | str] = {
    **_LARGE_MESSAGES,
    "cleanup.policy": "compact",
    "segment.bytes": 128 * 2**20,
    "max.compaction.lag.ms": 7 * _DAY_MS,
    "delete.retention.ms": 7 * _DAY_MS,
}
TOPIC_SPECS = {
    "interactions": TopicSpec(partition_count=DEFAULT_PARTITION_COUNT, config=_WEEK_RETENTION),
    # With one partition, an item's messages stay in order whichever partitioner sent them.
    # The minimum lag lets a worker read a valid message before an invalid one can replace it.
    "items": TopicSpec(config=_COMPACTED | {"min.compaction.lag.ms": 3 * _DAY_MS}),
    "item-updates": TopicSpec(config=_WEEK_RETENTION | _LARGE_MESSAGES),
    "catalog": TopicSpec(config=_COMPACTED),
    "placements": TopicSpec(config=_COMPACTED),
    "routed": TopicSpec(is_partitioned_by_user=True, config=_WEEK_RETENTION | _LARGE_MESSAGES),
    "users-changelog": TopicSpec(is_partitioned_by_user=True, config=_COMPACTED),
    "sampled": TopicSpec(is_partitioned_by_user=True, config=_COMPACTED),
    "recommendations": TopicSpec(is_partitioned_by_user=True, config=_COMPACTED),
    "similar-items": TopicSpec(is_partitioned_by_user=True, config=_COMPACTED),
    "rejected": TopicSpec(config=_WEEK_RETENTION | _LARGE_MESSAGES),
    "status": TopicSpec(config={"retention.ms": 3_600_000, "segment.ms": 3_600_000}),
    "manifest": TopicSpec(config={"cleanup.policy": "compact"}),
}
INPUT_SUFFIXES = ("interactions", "items", "item-updates")
DEFAULT_OUTPUT_SUFFIX, SIMILAR_OUTPUT_SUFFIX = "recommendations", "similar-items"
PLACEMENT_SUFFIX_PREFIX = f"{DEFAULT_OUTPUT_SUFFIX}."
"""Followed by a placement's name, it is the suffix of that placement's output topic."""
_TOTALLY_ORDERED_SUFFIXES = ("items", "item-updates", "catalog", "placements", "status", "manifest")
_DEFAULT_CONFIG = TopicsConfig()


def ensure_input_topics(
    connection: Connection, config: ReplicationConfig = _DEFAULT_CONFIG
) -> None:
    """Create the input topics only. A worker, which knows the partition count, creates the rest."""
    admin, topics_config = connection.connect_admin(), TopicsConfig(replication=config.replication)
    _create_missing_topics(admin, connection, _select_specs(INPUT_SUFFIXES), topics_config)


def ensure_placements_topic(
    admin: AdminClient, connection: Connection, config: ReplicationConfig
) -> None:
    """Create or validate NAME.placements, which may be written before any worker has run."""
    specs = _select_specs(["placements"])
    _ensure_topics(admin, connection, specs, TopicsConfig(replication=config.replication))


def ensure_placement_topic(
    admin: AdminClient, connection: Connection, placement_name: str, config: ReplicationConfig
) -> None:
    """Create or validate the output topic of `placement_name`. NAME.routed must exist."""
    specs = {PLACEMENT_SUFFIX_PREFIX + placement_name: TOPIC_SPECS["recommendations"]}
    _ensure_topics(admin, connection, specs, TopicsConfig(replication=config.replication))


def ensure_topics(admin: AdminClient, connection: Connection, config: TopicsConfig) -> int:
    """Create missing topics and validate existing ones; return the user partition count."""
    return _ensure_topics(admin, connection, TOPIC_SPECS, config)


def _select_specs(suffixes: Iterable[str]) -> dict[str, TopicSpec]:
    return {suffix: TOPIC_SPECS[suffix] for suffix in suffixes}


def _ensure_topics(
    admin: AdminClient, connection: Connection, specs: Mapping[str, TopicSpec], config: TopicsConfig
) -> int:
    counts = _create_missing_topics(admin, connection, specs, config)
    partition_count = config.partitions or counts.get(connection.get_topic("routed"), 0)
    compacted_topics = []
    for suffix, spec in specs.items():
        topic = connection.get_topic(suffix)
        if spec.is_partitioned_by_user and counts[topic] != partition_count:
            remedy = (
                "Delete that topic, or give the placement another name."
                if suffix.startswith(PLACEMENT_SUFFIX_PREFIX)
                else "Leave --partitions as it was, or copy the records to another count with "
                "`forebay rebuild --to NEW_NAME --partitions N`."
            )
            raise TopicError(
                f"{topic} has {counts[topic]} partitions, not {partition_count}, so users would "
                f"map to the wrong partition. {remedy}"
            )
        if suffix in _TOTALLY_ORDERED_SUFFIXES and counts[topic] != 1:
            raise TopicError(
                f"{topic} has {counts[topic]} partitions, but needs 1 to keep its messages in "
                "order. Delete it, and let a worker create it."
            )
        if "cleanup.policy" in spec.config and suffix not in INPUT_SUFFIXES:
            compacted_topics.append(topic)
    for topic, policy in fetch_topic_config(admin, compacted_topics, "cleanup.policy"):
        if policy != "compact":
            raise TopicError(
                f"{topic} has cleanup.policy={policy}, so Kafka would delete state that is still "
                "needed. Set cleanup.policy=compact on it."
            )
    return partition_count


def _create_missing_topics(
    admin: AdminClient,
    connection: Connection,
    specs_by_suffix: Mapping[str, TopicSpec],
    config: TopicsConfig,
) -> dict[str, int]:
    """Return the partition count of every topic, once the metadata includes the new topics."""
    counts = fetch_partition_counts(admin)
    requested_count = config.partitions or DEFAULT_PARTITION_COUNT
    user_partition_count = counts.get(connection.get_topic("routed"), requested_count)
    specs = {connection.get_topic(suffix): spec for suffix, spec in specs_by_suffix.items()}
    if config.replication:
        warn_of_missing_replicas(admin, specs, config.replication)
    missing_specs = {topic: spec for topic, spec in specs.items() if topic not in counts}
    if not missing_specs:
        return counts
    factor = config.replication or choose_replication_factor(admin, next(iter(missing_specs)))
    # Writes survive one broker failure, and none depends on a single replica out of three.
    durability = {"min.insync.replicas": max(1, factor - 1)}
    new_topics = [
        NewTopic(
            topic,
            user_partition_count if spec.is_partitioned_by_user else spec.partition_count,
            factor,
            config={key: str(value) for key, value in (spec.config | durability).items()},
        )
        for topic, spec in missing_specs.items()
    ]
    for future in admin.create_topics(new_topics).values():
        try:
            future.result(ADMIN_TIMEOUT_SECONDS)
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                commands = "\n  ".join(_format_command(connection, topic) for topic in new_topics)
                raise TopicError(
                    f"cannot create topics ({error.args[0].str()}). These are needed:\n  {commands}"
                ) from None

    def fetch_updated_counts() -> dict[str, int]:
        updated_counts = fetch_partition_counts(admin)
        if unlisted_topics := missing_specs.keys() - updated_counts.keys():
            raise ForebayError(f"{min(unlisted_topics)} was created, but Kafka does not list it")
        return updated_counts

    return call_with_retry(fetch_updated_counts, ForebayError, backoff_seconds=0.05)


def _format_command(connection: Connection, topic: NewTopic) -> str:
    settings = " ".join(f"--config {key}={value}" for key, value in (topic.config or {}).items())
    return (
        f"kafka-topics.sh --bootstrap-server {connection.broker} --create --topic {topic.topic} "
        f"--partitions {topic.num_partitions} --replication-factor {topic.replication_factor} "
        + settings
    )

"""The replication factor of a deployment's topics."""

import logging
from collections.abc import Iterable
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ClusterMetadata, ConfigResource
from confluent_kafka.cimpl import NewTopic

from models.errors import ForebayError
from streams.kafka.admin_client import ADMIN_TIMEOUT_SECONDS

DEFAULT_REPLICATION_FACTOR = 3
log = logging.getLogger(__name__)


def choose_replication_factor(admin: AdminClient, missing_topic: str) -> int:
    """Return the cluster's broker count, including offline brokers, up to a maximum of 3."""
    metadata = admin.list_topics(timeout=ADMIN_TIMEOUT_SECONDS)
    live_count = len(metadata.brokers)
    if live_count >= DEFAULT_REPLICATION_FACTOR:
        return DEFAULT_REPLICATION_FACTOR
    expected = min(DEFAULT_REPLICATION_FACTOR, _get_cluster_replication_factor(admin, metadata))
    # Metadata lists only live brokers, but the controller also assigns replicas to fenced ones.
    for factor in range(DEFAULT_REPLICATION_FACTOR, live_count, -1):
        error = _validate_creation(admin, NewTopic(missing_topic, 1, factor))
        if error is None:
            return factor
        if error.code() != KafkaError.INVALID_REPLICATION_FACTOR:
            return max(expected, live_count)  # the real request reports this error
        if factor <= expected:
            raise ForebayError(
                f"cannot create {missing_topic} with {factor} replicas: the cluster's existing "
                f"topics or its offsets.topic.replication.factor need {expected} brokers, and "
                f"only {live_count} are live. Start the other brokers, or pass --replication "
                f"{live_count} to accept fewer replicas."
            )
    return live_count


def warn_of_missing_replicas(admin: AdminClient, topics: Iterable[str], expected: int) -> None:
    """Log each of `topics` that has a partition with fewer than `expected` replicas."""
    metadata = admin.list_topics(timeout=ADMIN_TIMEOUT_SECONDS)
    for topic in topics:
        partitions = metadata.topics[topic].partitions.values() if topic in metadata.topics else ()
        factor = min((len(partition.replicas) for partition in partitions), default=expected)
        if factor < expected:
            log.warning(
                "%s has replication factor %d, less than --replication %d, which applies only to "
                "new topics. Add replicas with kafka-reassign-partitions.sh.",
                topic,
                factor,
                expected,
            )


def _validate_creation(admin: AdminClient, topic: NewTopic) -> KafkaError | None:
    try:
        admin.create_topics([topic], validate_only=True)[topic.topic].result(ADMIN_TIMEOUT_SECONDS)
    except KafkaException as exception:
        error: KafkaError = exception.args[0]
        return error
    return None


def _get_cluster_replication_factor(admin: AdminClient, metadata: ClusterMetadata) -> int:
    """Return a lower bound on the broker count that includes never-registered brokers."""
    factors = [
        len(partition.replicas)
        for topic in metadata.topics.values()
        for partition in topic.partitions.values()
    ]
    if "__consumer_offsets" not in metadata.topics:
        broker = ConfigResource("broker", str(min(metadata.brokers)))
        # This needs DescribeConfigs on the cluster, which is optional.
        with suppress(KafkaException, KeyError):
            settings = admin.describe_configs([broker], request_timeout=5)[broker].result()
            factors.append(int(settings["offsets.topic.replication.factor"].value))
    return max(factors, default=1)

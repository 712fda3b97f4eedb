"""Creates or validates the deployment's topics and manifest before a worker starts."""

from typing import NamedTuple

from confluent_kafka.admin import AdminClient

from streams.catalog.inputs import INPUT_SUFFIXES
from streams.config.worker import WorkerConfig
from streams.formats.report import TopicOffsets
from streams.kafka.admin_client import fetch_partition_counts, fetch_topic_ids
from streams.kafka.manifest import Manifest, get_or_create_manifest, get_or_create_start_offsets
from streams.kafka.offsets import EARLIEST, fetch_offsets
from streams.kafka.topics import ensure_topics
from streams.kafka.trimming import check_log_start_offsets


class Deployment(NamedTuple):
    admin: AdminClient
    manifest: Manifest
    routed_topic: str
    input_topics: list[str]
    input_topic_ids: dict[str, str]
    """Kafka's ids of `input_topics` and of the catalog's input topics, at startup."""
    input_start_offsets: TopicOffsets
    model_start_offsets: TopicOffsets
    model_end_offsets: TopicOffsets


def prepare_deployment(config: WorkerConfig) -> Deployment:
    connection, get_topic = config.connection, config.connection.get_topic
    admin = connection.connect_admin()
    partition_count = ensure_topics(admin, connection, config.topics)
    manifest = get_or_create_manifest(admin, connection, partition_count, config.record)
    inherited = sorted(fetch_partition_counts(admin).keys() & manifest.inherited_topics)
    sources = sorted({*config.input.source_topics, *inherited})
    input_topics = [get_topic("interactions"), *sources]
    # The ids are read before the start offsets, so `check_topics` detects a recreation in between.
    all_inputs = fetch_offsets(admin, [*input_topics, *map(get_topic, INPUT_SUFFIXES)])
    topic_ids = fetch_topic_ids(admin, all_inputs)
    starts = get_or_create_start_offsets(admin, connection, inherited, EARLIEST)
    start_timestamp = config.input.get_start_timestamp()
    starts |= get_or_create_start_offsets(admin, connection, sources, start_timestamp)
    model_suffixes = ("sampled", *INPUT_SUFFIXES, "catalog", "placements", "status")
    model_topics = list(map(get_topic, model_suffixes))
    model_range = fetch_offsets(admin, model_topics, EARLIEST), fetch_offsets(admin, model_topics)
    check_log_start_offsets(admin, connection, config.skip_lost_input)
    routed_topic = get_topic("routed")
    return Deployment(admin, manifest, routed_topic, input_topics, topic_ids, starts, *model_range)

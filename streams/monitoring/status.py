"""A deployment's status, read from Kafka, and the definition of *settled*."""

import time
from collections.abc import Generator, Iterable

from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient
from msgspec import Struct

from streams.formats.report import (
    REFRESH_REQUEST_KEY,
    Report,
    TopicOffsets,
    decode_report,
    get_live_reports,
)
from streams.kafka.admin_client import fetch_partition_counts, find_replaced_topic
from streams.kafka.connection import Connection
from streams.kafka.consumer import open_consumer
from streams.kafka.offsets import fetch_offsets
from streams.kafka.topics import (
    DEFAULT_OUTPUT_SUFFIX,
    DEFAULT_PARTITION_COUNT,
    SIMILAR_OUTPUT_SUFFIX,
    TOPIC_SPECS,
)
from streams.monitoring.faults import (
    Fault,
    find_faults,
    find_silent_workers,
    have_different_settings,
)
from streams.monitoring.lag import Lag, LagMeter, select_latest_reports

_REPORT_LOOKBACK_COUNT = 2000


class Status(Struct, frozen=True):
    settled: bool
    waiting_for: str | None
    lag: int | None
    """Event and catalog records that are not yet committed; None if Kafka is unavailable."""
    workers: list[Report]
    faults: list[Fault] = []
    lag_details: Lag | None = None
    silent_workers: list[Report] = []


def find_unsettled_cause(
    connection: Connection,
    workers: list[Report],
    end_offsets: TopicOffsets,
    stable_offsets: TopicOffsets,
) -> str | None:
    """Return None if every worker is idle and has consumed every topic up to `end_offsets`.

    Fetch `end_offsets` after the reports in `workers`, so that no message can be in flight.
    """
    if not workers:
        return "a worker: none is running"
    if have_different_settings(workers):
        return "the workers to have the same settings"
    positions: TopicOffsets = {}
    for worker in workers:
        if worker.settled_at is None:
            return f"worker {worker.worker}: {worker.problem or worker.state}"
        for topic in map(connection.get_topic, ("sampled", "catalog")):
            if worker.partitions and worker.settled_at[topic] != end_offsets[topic]:
                return f"worker {worker.worker} to read {topic}"
        topic = connection.get_topic("placements")
        if worker.settled_at.get(topic, {0: 0}) != end_offsets[topic]:
            return f"worker {worker.worker} to read {topic}"
        for topic, offset in worker.catalog_input_offsets.items():
            if offset != end_offsets[topic][0]:
                return f"{topic} to be read to its end"
        for topic, offsets in worker.settled_at.items():
            positions.setdefault(topic, {}).update(offsets)
    for topic in (*workers[0].inputs, connection.get_topic("routed")):
        if topic in end_offsets and positions.get(topic) != end_offsets[topic]:
            return f"{topic} to be read to its end"
    for topic, offsets in stable_offsets.items():
        if offsets != end_offsets[topic]:
            return f"the last commit to {topic}"
    return None


def select_output_topics(
    connection: Connection, workers: list[Report], existing_topics: Iterable[str]
) -> list[str]:
    """Return those of `existing_topics` to which `workers` write lists or their tombstones."""
    topics = {topic for worker in workers for topic in worker.output_topics}
    topics.update(map(connection.get_topic, (DEFAULT_OUTPUT_SUFFIX, SIMILAR_OUTPUT_SUFFIX)))
    return sorted(topics.intersection(existing_topics))


def _fetch_status(
    admin: AdminClient, meter: LagMeter, connection: Connection, reports: dict[str, Report]
) -> Status:
    now, counts = time.time(), fetch_partition_counts(admin)
    workers = sorted(get_live_reports(reports, now), key=lambda report: report.partitions)
    inputs = {connection.get_topic("interactions"), *(t for w in workers for t in w.inputs)}
    inputs &= counts.keys()
    outputs = select_output_topics(connection, workers, counts)
    suffixes = ("routed", "sampled", "catalog", "placements", "items", "item-updates")
    others = map(connection.get_topic, suffixes)
    end_offsets = fetch_offsets(admin, [*inputs, *others, *outputs])
    stable_offsets = fetch_offsets(admin, outputs, committed_only=True)
    cause = find_unsettled_cause(connection, workers, end_offsets, stable_offsets)
    if replaced_topic := find_replaced_topic(admin, [worker.input_topic_ids for worker in workers]):
        cause = f"the workers to restart, as {replaced_topic} was deleted or recreated"
    lag = meter.measure_lag(select_latest_reports(reports, now))
    faults = find_faults(reports, counts.get(connection.get_topic("routed"), 0), now)
    silent_workers = find_silent_workers(reports, now)
    return Status(cause is None, cause, lag.input_records, workers, faults, lag, silent_workers)


def describe_kafka_failure(message: str) -> Status:
    """Return the status of a deployment whose Kafka cluster is unavailable."""
    return Status(False, "Kafka to answer", None, [], find_faults({}, 0, time.time(), message))


def watch_status(connection: Connection) -> Generator[Status]:
    """Yield the status now, and again after each worker report or one second."""
    admin = connection.connect_admin()
    topic = connection.get_topic("status")
    reports: dict[str, Report] = {}
    with open_consumer(connection) as consumer:
        meter = LagMeter(connection, admin, consumer)
        required_topics = set(map(connection.get_topic, TOPIC_SPECS))
        while required_topics - (counts := fetch_partition_counts(admin)).keys():
            lag = meter.measure_lag([])
            partition_count = counts.get(connection.get_topic("routed"), DEFAULT_PARTITION_COUNT)
            faults = find_faults({}, partition_count, time.time())
            cause = f"a worker: none has run under the name {connection.name}"
            yield Status(False, cause, lag.input_records, [], faults, lag)
            time.sleep(0.2)
        end = fetch_offsets(admin, [topic])[topic][0]
        consumer.assign([TopicPartition(topic, 0, max(0, end - _REPORT_LOOKBACK_COUNT))])
        position = 0
        while True:
            message = consumer.poll(1.0)
            records = [message, *consumer.consume(_REPORT_LOOKBACK_COUNT, 0)] if message else []
            for record in records:
                if record.error() is None:
                    position = (record.offset() or 0) + 1
                    if record.key() == REFRESH_REQUEST_KEY:
                        continue
                    report = decode_report(record.value(), topic, use_local_time=position > end)
                    reports[report.worker] = report
            if message is None or position >= end:
                yield _fetch_status(admin, meter, connection, reports)

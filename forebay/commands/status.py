"""`forebay status`: print the lag, faults and worker reports of a deployment."""

import argparse
import json
from collections import Counter
from contextlib import closing
from typing import TYPE_CHECKING

import msgspec

from forebay.settings import Settings
from models.errors import ForebayError
from streams.kafka.connection import Connection

if TYPE_CHECKING:
    from streams.monitoring.status import Status

CONFIG_CLASSES = (Connection,)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print everything, as JSON.")
    parser.add_argument(
        "--wait",
        action="store_true",
        help="Return once every published list reflects all input so far, even if more arrives.",
    )
    parser.add_argument(
        "--timeout", type=float, metavar="S", help="With --wait, fail after this many seconds."
    )


def run_command(args: argparse.Namespace, settings: Settings) -> None:
    from streams.monitoring.barrier import wait_until_reflected

    connection = settings.build_config(Connection)
    if args.wait:
        status = wait_until_reflected(connection, args.timeout)
    else:
        status = _read_status(connection, args.json)
    print(_format_json(status) if args.json else _format_text(status))


def _read_status(connection: Connection, as_json: bool) -> Status:
    """Raise if Kafka is unavailable; with `as_json`, first print the failure as a fault."""
    from confluent_kafka import KafkaException

    from streams.monitoring.status import describe_kafka_failure, watch_status

    try:
        with closing(watch_status(connection)) as statuses:
            return next(statuses)
    except (ForebayError, KafkaException) as error:
        if as_json:
            print(_format_json(describe_kafka_failure(str(error))))
        raise


def _format_json(status: Status) -> str:
    """ASCII only: msgspec would write C1 control characters unescaped."""
    return json.dumps(msgspec.to_builtins(status), separators=(",", ":"))


def _escape_unprintable(text: str) -> str:
    return "".join(
        char if char.isprintable() else char.encode("unicode_escape").decode() for char in text
    )


def _format_text(status: Status) -> str:
    lines = [
        "Settled." if status.settled else f"Not settled: waiting for {status.waiting_for}.",
        f"Lag: {status.lag:,} input records.",
    ]
    if lag := status.lag_details:
        lines += [f"  {topic}: {count:,}" for topic, count in lag.topics.items() if count]
        if lag.routed_messages:
            lines.append(f"Routed, not yet applied: {lag.routed_messages:,} batches of events.")
    lines += [f"Fault: {fault.message}" for fault in status.faults]
    for worker in status.workers:
        counts, model = worker.counts, worker.model
        lines += [
            "",
            f"Worker {worker.worker} at {worker.url}: {worker.problem or worker.state}",
            f"  partitions   {', '.join(map(str, worker.partitions)) or 'none'}",
            f"  since start  {counts.events:,} events, {sum(counts.rejects.values()):,} rejected, "
            f"{counts.ignored:,} ignored, {counts.lists:,} lists",
            f"  model        {model['users']:,.0f} users, {model['items']:,.0f} items, "
            f"{model['seconds_behind']:.1f} s behind",
        ]
        if counts.unknown_types:
            type_counts = Counter(counts.unknown_type_names).most_common()
            parts = [f'"{name}" {count:,}' for name, count in type_counts]
            if (other_count := counts.unknown_types - sum(count for _, count in type_counts)) > 0:
                parts.append(f"others {other_count:,}")
            lines.append(f"  unknown type {counts.unknown_types:,} events: {', '.join(parts)}")
        if counts.outside_catalog:
            lines.append(
                f"  catalog      {counts.outside_catalog:,} events of items outside the catalog, "
                "which are not recommended"
            )
    return "\n".join(map(_escape_unprintable, lines))

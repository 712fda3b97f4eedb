"""Diagnostics on standard error: progress messages, and errors that need no traceback."""

import sys


def print_stderr(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def format_kafka_error(error: Exception) -> str | None:
    """Return a one-line message if the Kafka cluster caused `error`, otherwise None."""
    from confluent_kafka import KafkaException

    if isinstance(error, KafkaException):
        return f"Kafka request failed: {error.args[0].str()}"
    if isinstance(error, TimeoutError):
        return "Kafka request timed out"
    return None

"""Topic metadata queries, and retries for admin calls.

`--help` imports this module, so tenacity and asyncio are imported lazily.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient, ConfigResource

from models.errors import ForebayError

ADMIN_TIMEOUT_SECONDS = 20
OUTAGE_TIMEOUT_SECONDS = 300
"""The longest broker outage that a worker tolerates."""
_MISSING_TOPIC_CODES = KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.TOPIC_AUTHORIZATION_FAILED


def call_with_retry[Result](
    operation: Callable[[], Result], error_type: type[Exception], backoff_seconds: float
) -> Result:
    """Retry `operation` while it raises `error_type`, for up to `ADMIN_TIMEOUT_SECONDS`."""
    from tenacity import Retrying

    return Retrying(**_make_policy(ADMIN_TIMEOUT_SECONDS, backoff_seconds, error_type))(operation)


async def call_admin_with_retry[Result](
    admin: AdminClient, operation: Callable[..., Result], *args: object
) -> Result:
    """Run `operation(admin, *args)` in a thread, retrying for up to `OUTAGE_TIMEOUT_SECONDS`."""
    from asyncio import to_thread

    from tenacity import AsyncRetrying

    policy = _make_policy(OUTAGE_TIMEOUT_SECONDS, 1.0, KafkaException, TimeoutError)
    return await AsyncRetrying(**policy)(to_thread, operation, admin, *args)


def _make_policy(
    timeout_seconds: float, backoff_seconds: float, *error_types: type[Exception]
) -> dict[str, Any]:
    from tenacity import retry_if_exception_type, stop_after_delay, wait_fixed

    return {
        "retry": retry_if_exception_type(error_types),
        "stop": stop_after_delay(timeout_seconds),
        "wait": wait_fixed(backoff_seconds),
        "reraise": True,
    }


def fetch_partition_counts(admin: AdminClient) -> dict[str, int]:
    topics = admin.list_topics(timeout=ADMIN_TIMEOUT_SECONDS).topics
    return {name: len(topic.partitions) for name, topic in topics.items() if topic.partitions}


def fetch_partition_count(admin: AdminClient, topic: str) -> int:
    """Return 0 if `topic` does not exist, or may not be described."""
    metadata = admin.list_topics(topic, timeout=ADMIN_TIMEOUT_SECONDS).topics[topic]
    if metadata.error and metadata.error.code() not in _MISSING_TOPIC_CODES:
        raise KafkaException(metadata.error)
    return len(metadata.partitions)


def require_topics(admin: AdminClient, topics: Iterable[str]) -> dict[str, int]:
    """Return the partition count of each of `topics`; raise if one does not exist."""
    partition_counts = fetch_partition_counts(admin)
    try:
        return {topic: partition_counts[topic] for topic in topics}
    except KeyError as error:
        raise ForebayError(
            f"there is no topic {error.args[0]}, or no permission to describe it. Check its name "
            "and --name; a worker creates Forebay's own topics when it first starts."
        ) from None


def fetch_topic_config(
    admin: AdminClient, topics: Iterable[str], key: str
) -> list[tuple[str, str]]:
    """Return `(topic, value)` for each of `topics` whose broker reports the setting `key`."""
    resources = [ConfigResource("topic", topic) for topic in topics]
    values = []
    for resource, future in admin.describe_configs(resources, request_timeout=5).items():
        try:
            config = future.result(ADMIN_TIMEOUT_SECONDS)
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_AUTHORIZATION_FAILED:
                raise
            raise ForebayError(
                f"cannot read the settings of {resource.name} ({error.args[0].str()}); "
                "a worker needs the DescribeConfigs permission on its topics"
            ) from None
        values += [(resource.name, config[key].value)] if key in config else []
    return values


def fetch_topic_ids(admin: AdminClient, topics: Iterable[str]) -> dict[str, str]:
    """Return the id of each of `topics`. A topic that is deleted and recreated gets a new id."""
    names = list(topics)
    futures = admin.describe_topics(TopicCollection(names)) if names else {}
    return {name: str(futures[name].result(ADMIN_TIMEOUT_SECONDS).topic_id) for name in futures}


def find_replaced_topic(
    admin: AdminClient, expected_ids: Iterable[Mapping[str, str]]
) -> str | None:
    """Return a topic that no longer exists with the id that one of `expected_ids` gives it."""
    expected = {pair for topic_ids in expected_ids for pair in topic_ids.items()}
    current_ids = fetch_topic_ids(admin, fetch_partition_counts(admin).keys() & dict(expected))
    return min((topic for topic, _ in expected - current_ids.items()), default=None)

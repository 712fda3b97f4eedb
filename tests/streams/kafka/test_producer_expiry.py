"""Producers outlive transactional.id.expiration.ms and producer.id.expiration.ms."""

import asyncio
import json
import time
import urllib.request
import uuid

import pytest

from models.errors import ForebayError
from streams.kafka.connection import Connection
from streams.kafka.consumer import read_to_end
from streams.kafka.topics import TopicsConfig, ensure_topics
from streams.kafka.transactional_producer import TransactionalProducer
from tests.brokers.apache import ApacheKafka
from tests.pipeline.cluster import Cluster
from tests.pipeline.offline import compute_expected_lists, generate_events

pytestmark = pytest.mark.kafka
PRODUCER_ID_EXPIRED_SECONDS = 1.5
TRANSACTIONAL_ID_EXPIRED_SECONDS = 4.5


@pytest.fixture(scope="module")
def expiring_kafka(tmp_path_factory):
    properties = {
        "producer.id.expiration.ms": 500,
        "producer.id.expiration.check.interval.ms": 100,
        "transactional.id.expiration.ms": 3000,
        "transaction.remove.expired.transaction.cleanup.interval.ms": 100,
    }
    with ApacheKafka(tmp_path_factory.mktemp("expiring"), properties=properties) as kafka:
        yield kafka


@pytest.fixture
def connection(expiring_kafka):
    connection = Connection(expiring_kafka.address, f"test-{uuid.uuid4().hex[:12]}")
    ensure_topics(connection.connect_admin(), connection, TopicsConfig())
    return connection


async def accept_ownership():
    await asyncio.sleep(0)


async def deny_ownership():
    raise ForebayError("stale generation")


async def commit_value(producer, value):
    await producer.produce("sampled", [b"key"], [value])
    await producer.commit_transaction()


def read_messages(connection):
    batches = read_to_end(connection, connection.get_topic("sampled"))
    return [message for batch in batches for message in batch]


def test_transaction_after_expiry_is_committed_exactly_once(connection):
    async def run_scenario():
        producer = TransactionalProducer(connection, 0, confirm_ownership=accept_ownership)
        await producer.init_transactions()
        await commit_value(producer, b"1")
        await asyncio.sleep(PRODUCER_ID_EXPIRED_SECONDS)
        await commit_value(producer, b"2")
        await asyncio.sleep(TRANSACTIONAL_ID_EXPIRED_SECONDS)
        await producer.produce("sampled", [b"key"], [b"3"], [("name", b"value")])
        await asyncio.sleep(0.5)  # the next write finds the transaction already failed
        await commit_value(producer, b"4")
        await commit_value(producer, b"5")

    asyncio.run(run_scenario())
    messages = read_messages(connection)
    assert [message.value() for message in messages] == [b"1", b"2", b"3", b"4", b"5"]
    assert messages[2].headers() == [("name", b"value")]


def test_former_owner_with_an_expired_id_neither_writes_nor_fences(connection):
    async def run_scenario():
        # `accept_ownership` simulates a confirmation that a rebalance has invalidated.
        former_owners = [
            (TransactionalProducer(connection, 0), "cannot commit partition 0"),
            (
                TransactionalProducer(connection, 1, confirm_ownership=deny_ownership),
                "stale generation",
            ),
            (
                TransactionalProducer(connection, 2, confirm_ownership=accept_ownership),
                "taken over partition 2",
            ),
        ]
        for former_owner, _ in former_owners:
            await former_owner.init_transactions()
        await asyncio.sleep(TRANSACTIONAL_ID_EXPIRED_SECONDS)
        for partition, (former_owner, expected_error) in enumerate(former_owners):
            owner = TransactionalProducer(connection, partition)
            await owner.init_transactions()
            with pytest.raises(ForebayError, match=expected_error):
                await commit_value(former_owner, b"stale")
            await commit_value(owner, b"current")

    asyncio.run(run_scenario())
    assert [message.value() for message in read_messages(connection)] == [b"current"] * 3


def post_events(worker, events):
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(
        f"{worker.url}/v1/events", json.dumps(events).encode(), headers
    )
    with urllib.request.urlopen(request, timeout=30) as response:
        assert json.load(response) == {"accepted": len(events)}


def test_idle_worker_applies_the_next_events(connection, tmp_path):
    events = generate_events(300)[0]
    with Cluster(connection, tmp_path) as cluster:
        worker = cluster.start()
        post_events(worker, events[:150])
        cluster.wait_until_settled()
        time.sleep(TRANSACTIONAL_ID_EXPIRED_SECONDS)
        post_events(worker, events[150:])
        assert cluster.read_settled_lists() == compute_expected_lists(events)
        assert len(cluster.read_messages("interactions")) == len(events)

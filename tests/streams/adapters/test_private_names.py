"""Each use of a private API works with the installed versions of Faust and aiokafka."""

import asyncio
import struct
import time

import pytest
from aiokafka import TopicPartition
from aiokafka.consumer.fetcher import READ_COMMITTED, PartitionRecords
from aiokafka.record import MemoryRecords
from confluent_kafka.admin import NewTopic

from models.errors import ForebayError
from streams.adapters.batch_consumer import BatchConsumer
from streams.adapters.faust_app import BatchApp, WorkItemSchema, submit_work
from streams.adapters.partition_reader import (
    flatten_offsets,
    open_partition_reader,
    read_latest_values,
)
from streams.kafka.consumer import open_consumer
from streams.kafka.offsets import fetch_committed_offsets, fetch_offsets
from streams.kafka.producer import produce_messages
from streams.kafka.transactional_producer import TransactionalProducer
from tests.pipeline.cluster import wait_until
from tests.streams.adapters.faust_app import open_store_partition

pytestmark = pytest.mark.pipeline
OPEN_LOOPS = []


@pytest.fixture
def topic_partition(connection):
    admin, topic = connection.connect_admin(), connection.get_topic("sampled")
    admin.create_topics([NewTopic(topic, 1, 1)])[topic].result()
    wait_until(lambda: admin.list_topics(topic).topics[topic].partitions)
    return TopicPartition(topic, 0)


def test_former_owner_is_fenced_and_consumers_skip_its_writes_and_commit_markers(
    connection, topic_partition
):
    async def run_scenario():
        former_owner, owner = (
            TransactionalProducer(connection, 0),
            TransactionalProducer(connection, 0),
        )
        await former_owner.init_transactions()
        await former_owner.produce("sampled", [b"a"], [b"committed"])
        await former_owner.commit_transaction()
        await former_owner.produce("sampled", [b"a"], [b"abandoned"])
        await asyncio.sleep(0.3)
        await owner.init_transactions()
        await owner.produce("sampled", [b"a", b"b"], [b"newer", None])
        await owner.commit_transaction()
        with pytest.raises(ForebayError, match="another worker has taken over partition 0"):
            await former_owner.produce("sampled", [b"a"], [b"stale"])
            await former_owner.commit_transaction()
        end_offsets = flatten_offsets(
            fetch_offsets(connection.connect_admin(), [topic_partition.topic])
        )
        latest, records = {}, []
        async for _, values in read_latest_values(connection, {topic_partition: 0}, end_offsets):
            latest |= values
        async with open_partition_reader(connection, {topic_partition: 0}) as consumer:
            while len(records) < 3:
                records += [r for batch in await consumer.fetch_batches() for r in batch.records]
        return latest, records

    latest, records = asyncio.run(run_scenario())
    assert latest == {b"a": b"newer", b"b": None}
    assert [record.value for record in records] == [b"committed", b"newer", None]
    assert type(records[0]).__name__ == "DefaultRecord"


def test_commit_marker_that_compaction_emptied_is_skipped():
    # A batch's header: offset 7, format 2, transactional and control, and no records.
    empty = struct.pack(">qiibIhiqqqhii", 7, 49, 0, 2, 0, 0x30, 0, 0, 0, 1, 0, -1, 0)
    records = PartitionRecords(None, MemoryRecords(empty), [], 7, None, None, False, READ_COMMITTED)
    assert (list(records), records.next_fetch_offset) == ([], 8)


def test_idle_consumer_does_not_busy_poll(connection, topic_partition):
    async def run_scenario():
        async with open_partition_reader(connection, {topic_partition: 0}) as consumer:
            client, requests = consumer.client._client, []
            send = client.send
            client.send = lambda *request, **options: (
                requests.append(1) or send(*request, **options)
            )
            started_at = time.monotonic()
            assert await consumer.fetch_batches() == []
            return len(requests) / (time.monotonic() - started_at)

    assert 0 < asyncio.run(run_scenario()) < 60


def test_agents_receive_batches_and_an_exception_commits_no_offset(
    connection, topic_partition, tmp_path
):
    produce_messages(connection, topic_partition.topic, [("a", b"1"), ("b", b"2")])

    class FakeMember:
        def __init__(self):
            self.assignment, self.failures, self.received = asyncio.Future(), asyncio.Queue(), []
            self.fail = self.failures.put_nowait

        def create_consumer(self, assignor):
            group = {"group_id": connection.name, "group_instance_id": "instance"}
            return BatchConsumer(connection, partition_assignment_strategy=[assignor], **group)

        async def on_partitions_assigned(self, assignment):
            self.assignment.set_result(assignment)

        async def on_partitions_revoked(self):
            pass

    async def run_scenario():
        member = FakeMember()
        app = BatchApp(connection.name, member, datadir=tmp_path, web_enabled=False)
        jobs = app.channel()

        @app.agent(app.topic(topic_partition.topic, schema=WorkItemSchema(), acks=False))
        async def consume_batches(stream):
            async for work_item in stream:
                with work_item as (context, [batch]):
                    member.received.append((context, [record.value for record in batch.records]))

        @app.agent(jobs)
        async def fail_jobs(stream):
            async for work_item in stream:
                with work_item as job:
                    raise ValueError(job)

        await app.start()
        assert await member.assignment == {topic_partition}
        app.batch_consumer.seek({topic_partition: 0})
        while not member.received:
            await app.deliver_batches(await app.batch_consumer.fetch_batches(), "context")
        assert member.received == [("context", [b"1", b"2"])]
        submission = asyncio.create_task(submit_work(jobs, "bad job"))
        assert str(await member.failures.get()) == "bad job"
        assert not submission.done()
        await app.consumer.commit()
        app.batch_consumer.check_group_errors()
        await app.batch_consumer.leave_group()
        await app.batch_consumer.stop()

    # Faust's services survive cancellation, so this loop is left open. A worker just exits.
    OPEN_LOOPS.append(asyncio.new_event_loop())
    OPEN_LOOPS[-1].run_until_complete(run_scenario())
    admin = connection.connect_admin()
    with open_consumer(connection) as consumer:
        assert fetch_committed_offsets(consumer, {topic_partition.topic: {0: 0}}) == {
            topic_partition.topic: {}
        }
    assert admin.describe_consumer_groups([connection.name])[connection.name].result().members == []


@pytest.mark.kafka
def test_membership_is_confirmed_until_the_member_is_replaced(connection, topic_partition):
    async def join_group():
        member = BatchConsumer(
            connection,
            group_id=connection.name,
            group_instance_id="instance",
            session_timeout_ms=60_000,
            heartbeat_interval_ms=30_000,  # so that the member does not notice its replacement
        )
        await member.start()
        member.client.subscribe([topic_partition.topic])
        await asyncio.to_thread(wait_until, member.client.assignment)
        return member

    async def run_scenario():
        former_member = await join_group()
        former_member.client._coordinator.coordinator_dead()
        await former_member.confirm_membership()
        member = await join_group()
        with pytest.raises(ForebayError, match="does not confirm this worker as a member"):
            await former_member.confirm_membership()
        await member.confirm_membership()
        await asyncio.gather(former_member.stop(), member.stop())

    asyncio.run(run_scenario())


def test_store_partition_uses_the_database_of_the_faust_table(tmp_path):
    (tmp_path / "tables").mkdir()
    with open_store_partition(tmp_path) as store:
        store.write_batch([(b"a", b"1"), (b"ab", b"2"), (b"b", b"3"), (b"a", None)])
        store.set_changelog_position(b"position")
        assert store.get_values([b"a", b"ab"]) == [None, b"2"]
        assert (store.scan_keys(b"", None), store.scan_prefix(b"a")) == ([b"ab", b"b"], [b"ab"])
        assert store._store._get(b"b") == b"3"
    with open_store_partition(tmp_path) as store:
        assert store.get_changelog_position() == b"position"

"""A Faust app whose agents receive batches, and which commits no offsets.

Stock Faust acknowledges an event when its agent moves on, even after an exception, and restores
tables without fencing their former owner. Here its consumer only delivers; the `GroupMember`
handles rebalances, restores the table and commits.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Protocol

import faust
import mode
from aiokafka import ConsumerRebalanceListener, TopicPartition
from faust.app import base
from faust.tables import TableManager
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, Message

from streams.adapters.batch_consumer import BatchConsumer, RecordBatch


class WorkItem[Payload]:
    """An agent's input. The submitter waits for `done`, so no backlog builds up in memory."""

    def __init__(self, payload: Payload) -> None:
        self.payload = payload
        self.done = asyncio.Event()

    def __enter__(self) -> Payload:
        return self.payload

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            self.done.set()


async def submit_work(channel: faust.ChannelT[Any], payload: object) -> None:
    work_item = WorkItem(payload)
    message = _make_message("", 0, work_item)
    await channel.put(channel.app.create_event(None, work_item, None, message))
    await work_item.done.wait()


def _make_message(topic: str, partition: int, work_item: WorkItem[Any]) -> Message:
    value: Any = work_item
    # A stream skips any message whose generation is not the app's, which stays 0.
    return Message(topic, partition, 0, 0.0, 0, None, None, value, None, generation_id=0)


class WorkItemSchema(faust.Schema[Any, Any]):
    """The schema of a topic whose messages are already work items."""

    def loads_value(self, app: Any, message: Message, **_: Any) -> Any:
        return message.value


class GroupMember(Protocol):
    def create_consumer(self, assignor: Any) -> BatchConsumer: ...

    async def on_partitions_assigned(self, topic_partitions: set[TopicPartition]) -> None: ...

    async def on_partitions_revoked(self) -> None: ...

    def fail(self, error: BaseException) -> None: ...


class _Membership(mode.Service, ConsumerRebalanceListener):  # type: ignore[misc]
    """Replaces Faust's consumer thread: on the event loop, a rebalance cannot race an agent."""

    def __init__(self, app: BatchApp, **options: Any) -> None:
        super().__init__(**options)
        self.app = app

    async def on_start(self) -> None:
        self.app.batch_consumer = self.app.member.create_consumer(self.app.assignor)
        await self.app.batch_consumer.start()

    async def subscribe(self, topics: Iterable[str]) -> None:
        self.app.batch_consumer.client.subscribe(set(topics), listener=self)

    def assignment(self) -> set[TP]:
        return set()  # Faust has nothing to acknowledge, pause or recover

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        await self._notify_member(self.app.member.on_partitions_revoked)

    async def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        await self.app.topics.on_partitions_assigned({TP(*key) for key in assigned})
        await self._notify_member(lambda: self.app.member.on_partitions_assigned(assigned))

    async def _notify_member(self, callback: Callable[[], Awaitable[None]]) -> None:
        try:
            await callback()
        except Exception as error:  # aiokafka would only log it
            self.app.member.fail(error)


class _Consumer(driver.Consumer):
    def _new_consumer_thread(self) -> Any:
        app: Any = self.app
        return _Membership(app, loop=self.loop, beacon=self.beacon)


class _Transport(driver.Transport):
    Consumer = _Consumer


class _Tables(TableManager):
    async def on_start(self) -> None:
        for table in self.values():
            await table.maybe_start()
        self._tables_registered.set()


class BatchApp(faust.App):
    batch_consumer: BatchConsumer

    class BootStrategy(base.BootStrategy):
        enable_kafka_producer = False

    def __init__(self, name: str, member: GroupMember, **settings: Any) -> None:
        self.member = member
        super().__init__(
            name,
            TableManager=_Tables,
            # The assignor asserts that it is unchanged when a static member returns.
            canonical_url="http://forebay",
            table_standby_replicas=0,
            topic_allow_declare=False,
            topic_disable_leader=True,
            **settings,
        )

    def _new_transport(self) -> Any:
        return _Transport(self.conf.broker_consumer, self)

    async def _on_agent_error(self, agent: Any, exc: BaseException) -> None:
        self.member.fail(exc)
        await asyncio.Future()  # if this returned, Faust would restart the agent

    async def on_start(self) -> None:
        await super().on_start()
        self.flow_control.resume()

    async def deliver_batches(self, batches: list[RecordBatch], context: object) -> None:
        """Submit `(context, batches)` to the agent of each topic, and wait for it to finish."""
        for topic in dict.fromkeys(batch.topic for batch in batches):
            topic_batches = [batch for batch in batches if batch.topic == topic]
            work_item = WorkItem((context, topic_batches))
            message = _make_message(topic, topic_batches[0].partition, work_item)
            await self.topics.on_message(message)
            await work_item.done.wait()

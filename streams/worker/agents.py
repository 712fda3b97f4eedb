"""The topology: four agents, each of which processes one batch at a time.

inputs ─▶ input_processor ─▶ routed ─▶ user_updater ─▶ users, sampled ─▶ model_updater ◀─ catalog
                                            └────────▶ list_publisher ◀────────┘
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any

from faust import ChannelT, StreamT

from streams.adapters.batch_consumer import RecordBatch
from streams.adapters.faust_app import BatchApp, WorkItem, WorkItemSchema, submit_work
from streams.publishing.jobs import Job

type Handler[*Arguments] = Callable[[*Arguments], Awaitable[None]]


def add_agents[Context](
    app: BatchApp,
    input_topics: list[str],
    routed_topic: str,
    *,
    route_input: Handler[Context, list[RecordBatch]],
    update_users: Handler[Context, list[RecordBatch]],
    update_model: Handler[RecordBatch],
    publish_lists: Handler[AsyncIterator[Job]],
) -> tuple[Handler[RecordBatch], Handler[AsyncIterator[Job]]]:
    """Return the functions that submit work to `update_model` and to `publish_lists`.

    The other two handlers receive the `context` and the batches of `app.deliver_batches`.
    """

    def add_agent(name: str, channel: ChannelT[Any], handle: Handler[Any]) -> None:
        @app.agent(channel, name=name)
        async def run_agent(stream: StreamT[WorkItem[Any]]) -> None:
            async for work_item in stream:
                with work_item as payload:
                    await handle(payload)

    inputs = app.topic(*input_topics, schema=WorkItemSchema(), acks=False)
    routed = app.topic(routed_topic, schema=WorkItemSchema(), acks=False)
    model_updates, jobs = app.channel(), app.channel()
    add_agent("input_processor", inputs, lambda payload: route_input(*payload))
    add_agent("user_updater", routed, lambda payload: update_users(*payload))
    add_agent("model_updater", model_updates, update_model)
    add_agent("list_publisher", jobs, publish_lists)
    return partial(submit_work, model_updates), partial(submit_work, jobs)

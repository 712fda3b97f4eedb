"""Produces events that are posted over HTTP to the interactions topic."""

import time
from typing import Any

import msgspec
from msgspec import Struct

from streams.config.worker import WorkerConfig
from streams.messages.decoder import EventDecoder
from streams.serving.caller import Caller, Role
from streams.serving.errors import ApiError
from streams.web.parameters import NoParams
from streams.web.request_producer import RequestProducer
from streams.web.route import RequestContext

MAX_EVENTS = 1000


class Accepted(Struct):
    accepted: int


class EventHandler:
    def __init__(self, config: WorkerConfig) -> None:
        self._topic = config.connection.get_topic("interactions")
        self._decoder = EventDecoder(config.input)
        self._producer = RequestProducer(config.connection, "interactions", "events")

    async def post_events(
        self, context: RequestContext, _: NoParams, body: dict[str, Any] | list[dict[str, Any]]
    ) -> Accepted:
        """Write one event or an array of them, and answer once Kafka has them all.

        If any is bad, none is written. `forget` and `merge` need the admin token. With a user
        token, `user` defaults to the token's and may be no other, and `revenue` is dropped.
        """
        events, timestamp = body if isinstance(body, list) else [body], int(time.time() * 1000)
        if len(events) > MAX_EVENTS:
            message = f"the body has {len(events)} events; the limit is {MAX_EVENTS}"
            raise ApiError(413, message, "body")
        caller = context.caller
        if caller.role is Role.PAGE:
            _restrict_to_caller(events, caller)
        for index, event in enumerate(events):
            if index and event.get("time") is None:
                event.setdefault("seq", index)  # orders events that share one timestamp
        values = list(map(msgspec.json.encode, events))
        batch = self._decoder.decode(self._topic, values, [timestamp] * len(values))
        for index, _reason, detail in batch.rejections:
            raise ApiError(400, f"event {index}: {detail}; none was written", "body")
        # Any other valid event is a forget or a merge, however its type is spelled.
        if len(batch.user_ids) + batch.ignored_count < len(events) and caller.role < Role.ADMIN:
            raise ApiError(403, "`forget` and `merge` need the admin token; none was written")
        keys = [str(event["user"]) for event in events]
        await self._producer.produce_records(keys, values, timestamp)
        return Accepted(len(events))


def _restrict_to_caller(events: list[dict[str, Any]], caller: Caller) -> None:
    for event in events:
        if event.get("user") is None:
            event["user"] = caller.user_id
        caller.require_user_access(str(event["user"]), "body")
        event.pop("revenue", None)  # a page can claim any amount

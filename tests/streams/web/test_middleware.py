"""Failures that cannot be induced in a healthy worker. Each must fail only its own request."""

import asyncio
import socket
from collections import Counter
from types import SimpleNamespace

from aiohttp import test_utils, web

from models.config import EngineConfig
from models.engine import Engine
from models.kernels.vocabulary import Vocabulary
from streams.config.web import WebConfig
from streams.config.worker import WorkerConfig
from streams.kafka.connection import Connection
from streams.serving.caller import Role
from streams.serving.service import RecommendationService
from streams.web import request_producer
from streams.web.handlers import events
from streams.web.handlers.health import HealthHandler
from streams.web.handlers.recommendations import RecommendationHandler
from streams.web.middleware import RequestMiddleware
from streams.web.parameters import NoParams
from streams.web.route import RequestContext, Route
from streams.web.user_tokens import UserTokenCodec


def get_error(route, body=None):
    """Return the status, the error message and the Retry-After header of a request to `route`."""

    async def send_request():
        app = web.Application()
        config = WebConfig()
        RequestMiddleware(app, config, UserTokenCodec(config, "id"), Counter()).add_route(route)
        async with test_utils.TestClient(test_utils.TestServer(app)) as client:
            response = await client.request(route.method, route.path, json=body)
            error = (await response.json())["error"]
            return response.status, error, response.headers.get("Retry-After")

    return asyncio.run(send_request())


def test_an_unexpected_exception_is_logged_and_not_disclosed(caplog):
    async def raise_error(context: RequestContext, _: NoParams) -> None:
        raise KeyError("a private detail")

    status, error, _ = get_error(Route("/broken", raise_error))
    assert status == 500 and "private" not in error and "a private detail" in caplog.text


def test_a_stuck_or_restoring_worker_responds_with_503():
    worker = SimpleNamespace(
        stuck_step="a commit", is_ready=False, state="restoring", is_model_restored=False
    )
    health = HealthHandler(worker, monitor=None)
    engine = Engine(EngineConfig(), Vocabulary())
    lists = RecommendationHandler(RecommendationService(worker, engine, users=None))
    for route, message in (
        (Route("/a", health.check_liveness, role=Role.ANYONE), "stuck in a commit"),
        (Route("/r", health.check_readiness, role=Role.ANYONE), "not ready: restoring"),
        (Route("/l", lists.get_session_list), "this worker is still restoring its model"),
    ):
        assert get_error(route) == (503, message, "1")


def test_events_that_kafka_does_not_acknowledge_are_not_accepted(monkeypatch):
    monkeypatch.setattr(request_producer, "_DELIVERY_TIMEOUT_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_broker:
        config = WorkerConfig(Connection(f"127.0.0.1:{unresponsive_broker.getsockname()[1]}"))
        route = Route("/e", events.EventHandler(config).post_events, method="POST")
        status, error, retry_after = get_error(route, {"user": "u", "item": "i"})
    assert (status, retry_after) == (503, "1") and "send them again" in error


def test_image_hosts_extend_only_the_image_policy_of_pages():
    async def get_policy():
        app, config = web.Application(), WebConfig(image_host=("cdn.example", "http://img:81"))
        RequestMiddleware(app, config, UserTokenCodec(config, "id"), Counter())
        async with test_utils.TestClient(test_utils.TestServer(app)) as client:
            return (await client.get("/")).headers["Content-Security-Policy"]

    directives = set(asyncio.run(get_policy()).split("; "))
    assert {"default-src 'self'", "img-src 'self' cdn.example http://img:81"} <= directives

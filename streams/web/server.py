"""The route table, installed on Faust's web server."""

import logging
from functools import cache
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError
from faust.web.base import BlueprintManager

from models.engine import Engine
from streams.config.worker import WorkerConfig
from streams.kafka.manifest import Manifest
from streams.messages.validation import MAX_RECORD_BYTES
from streams.monitoring.monitor import DeploymentMonitor
from streams.serving.caller import Role
from streams.serving.item_inspection import ItemInspector
from streams.serving.preview import PreviewService
from streams.serving.queries import QueryBuilder
from streams.serving.service import RecommendationService
from streams.serving.user_inspection import UserInspector
from streams.serving.user_lookup import UserLookup
from streams.serving.worker_view import WorkerView
from streams.web.handlers.events import EventHandler
from streams.web.handlers.health import HealthHandler
from streams.web.handlers.inspection import InspectionHandler
from streams.web.handlers.items import ItemPatchHandler
from streams.web.handlers.metrics import MetricsHandler
from streams.web.handlers.placements import PlacementHandler
from streams.web.handlers.preview import MAX_PREVIEW_BYTES, PreviewHandler
from streams.web.handlers.recommendations import RecommendationHandler
from streams.web.handlers.status import StatusHandler
from streams.web.handlers.visitors import VisitorHandler
from streams.web.middleware import RequestMiddleware
from streams.web.openapi import EVENTS_BODY_SCHEMA, build_openapi_document
from streams.web.parameters import NoParams
from streams.web.route import RequestContext, Route
from streams.web.user_tokens import UserTokenCodec

_STATIC_DIRECTORY = Path(__file__).with_name("static")


def install_routes(
    server: Any,
    worker: WorkerView,
    config: WorkerConfig,
    manifest: Manifest,
    engine: Engine,
    monitor: DeploymentMonitor,
    start_time: float,
) -> None:
    """Add the API and the web view to `server`, the `web` of a Faust app that has not started."""
    users = UserLookup(worker, manifest, engine.vocabulary)
    lists = RecommendationHandler(RecommendationService(worker, engine, users))
    admin = InspectionHandler(UserInspector(worker, engine, users), ItemInspector(worker, engine))
    events, health = EventHandler(config), HealthHandler(worker, monitor)
    metrics = MetricsHandler(worker, monitor)
    status = StatusHandler(worker, monitor, config, manifest.partition_count, start_time)
    previews = PreviewHandler(
        QueryBuilder(worker, engine.vocabulary, users), PreviewService(engine)
    )
    user_tokens = UserTokenCodec(config.web, manifest.id)
    visitors = VisitorHandler(user_tokens)
    # An id may contain slashes, so longer paths come first.
    routes = [
        Route("/v1/users/{user}/recommendations", lists.get_user_list, "lists_for_user", Role.PAGE),
        Route("/v1/items/{item}/similar", lists.get_item_list, "lists_like_item", Role.PAGE),
        Route("/v1/recommendations", lists.get_session_list, "lists_for_visit", Role.PAGE),
        Route(
            "/v1/events",
            events.post_events,
            "events_post",
            Role.PAGE,
            method="POST",
            status=202,
            max_body_bytes=MAX_RECORD_BYTES,
            body_description="an event in JSON, or an array of them",
            body_schema=EVENTS_BODY_SCHEMA,
        ),
        Route("/v1/visitors", visitors.create_visitor, "visitors_create", Role.VISITOR, "POST"),
        Route(
            "/v1/users/{user}/neighbours",
            admin.get_neighbors,
            "users_neighbours",
            errors=(404, 409),
        ),
        Route("/v1/users/{user}/profile", admin.get_profile, "users_profile", errors=(404,)),
        Route("/v1/users/{user}", admin.get_user, "users_record", errors=(404,)),
        Route("/v1/users", admin.list_users, "users_page"),
        Route("/v1/items/{item}", admin.get_item, "items_item", errors=(404,)),
        Route("/v1/items", admin.search_items, "items_search"),
        ItemPatchHandler(config.connection, engine.catalog).make_route(),
        Route(
            "/v1/placements/{name}/preview",
            previews.preview_placement,
            "placements_preview",
            method="POST",
            max_body_bytes=MAX_PREVIEW_BYTES,
            body_description="a preview request in JSON",
        ),
        *PlacementHandler(worker, config, engine).make_routes(),
        Route("/v1/categories", admin.list_categories, "items_categories", errors=(404,)),
        Route("/v1/rdf", admin.get_rdf_index, "overview_rdf"),
        Route("/v1/status", status.get_status, "overview_status"),
        Route("/metrics", metrics.get_metrics, "metrics_scrape"),
        Route("/healthz", health.check_liveness, "health_alive", Role.ANYONE),
        Route("/readyz", health.check_readiness, "health_ready", Role.ANYONE),
    ]
    get_document = cache(lambda: build_openapi_document(routes))

    async def get_openapi(context: RequestContext, _: NoParams) -> object:
        return get_document()

    # Faust's own /table and /router routes cannot decode user state or find its owner.
    server.blueprints = BlueprintManager()
    middleware = RequestMiddleware(server.web_app, config.web, user_tokens, metrics.request_counts)
    for route in (*routes, Route("/openapi.json", get_openapi, role=Role.STOREFRONT)):
        middleware.add_route(route)
    server.web_app.router.add_get("/", _get_index_page)
    server.web_app.router.add_static("/static", _STATIC_DIRECTORY)
    logging.getLogger("aiohttp.server").addFilter(_is_safe_to_log)
    worker.spawn(status.record_timeline())


async def _get_index_page(_: web.Request) -> web.FileResponse:
    return web.FileResponse(_STATIC_DIRECTORY / "index.html")


def _is_safe_to_log(record: logging.LogRecord) -> bool:
    """aiohttp logs the line that it could not parse, which may contain a token."""
    parse_errors = HttpProcessingError, web.RequestPayloadError
    return not (record.exc_info and isinstance(record.exc_info[1], parse_errors))

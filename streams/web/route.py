"""A route. Its handler's signature and docstring are published in the OpenAPI document."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, get_type_hints

from aiohttp import web

from streams.serving.caller import Caller, Role
from streams.web.body import DEFAULT_MAX_BODY_BYTES


class RequestContext(NamedTuple):
    request: web.Request
    caller: Caller
    forwarded: str | None
    """The value of `FORWARDED_HEADER`, if another worker sent the request."""


@dataclass(frozen=True)
class Route:
    path: str
    handler: Callable[..., Awaitable[object]]
    """Takes `(context, params)`, then optionally `body`. A result of None sends no body."""
    operation_id: str = ""
    role: Role = Role.ADMIN
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "GET"
    status: int = 200
    errors: tuple[int, ...] = ()
    """Error status codes in addition to those that any route may return."""
    max_body_bytes: int = DEFAULT_MAX_BODY_BYTES
    body_description: str = "JSON that matches the schema in /openapi.json"
    body_schema: dict[str, Any] | None = None
    """Replaces the schema of `body_type`, for a handler that validates the body itself."""

    @cached_property
    def body_type(self) -> Any:
        """The annotation of the handler's `body` parameter, or None if it has none."""
        return get_type_hints(self.handler, include_extras=True).get("body")

    @cached_property
    def params_type(self) -> Any:
        return list(get_type_hints(self.handler).values())[1]

    @cached_property
    def response_type(self) -> Any:
        return get_type_hints(self.handler)["return"]

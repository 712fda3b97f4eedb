"""Builds the OpenAPI document from the types and docstrings of the handlers."""

import inspect
from collections.abc import Sequence
from importlib.metadata import version
from types import NoneType
from typing import Any

import msgspec
from aiohttp import web

from streams.messages.times import MIN_SEQ
from streams.messages.type_names import IGNORED_TYPES
from streams.serving.caller import Role
from streams.serving.errors import Problem
from streams.web.handlers.events import MAX_EVENTS
from streams.web.route import Route

type Json = dict[str, Any]
_REF_TEMPLATE = "#/components/schemas/{name}"
_ERROR_DESCRIPTIONS = {
    400: "A parameter or the body is bad.",
    401: "The token is missing or wrong.",
    403: "The token, the calling site or the host name does not allow this.",
    404: "There is no such thing.",
    409: "The request conflicts with the current state; see `error`.",
    413: "The body is too large.",
    503: "Not now: try again after Retry-After seconds.",
}
_ID = {"type": ["string", "integer"]}
_EVENT_SCHEMA = {
    "type": "object",
    "properties": {
        "user": _ID | {"description": "Required, except with a user token."},
        "item": _ID | {"description": "Required, except for `forget`, `merge` and ignored types."},
        "type": {
            "type": "string",
            "examples": ["view", "cart", "purchase", "dislike"],
            "description": "Case-insensitive; common spellings such as `add_to_cart` are accepted. "
            f"Accepted and ignored: {', '.join(IGNORED_TYPES)}. An unknown type counts as a view.",
        },
        "time": {
            "type": ["number", "string"],
            "description": "Epoch s, ms, µs or ns, ISO 8601, or another unambiguous date and time.",
        },
        "seq": {
            "type": "integer",
            "minimum": MIN_SEQ,
            "description": "Orders events of the same time.",
        },
        "from": _ID | {"description": "For `merge`: the anonymous id."},
        "anonymous_id": _ID
        | {
            "description": "For `forget`: the anonymous id of the browser that sent it. That id's "
            "own record is erased too, but never another account that used it."
        },
    },
}
_EVENT_REF = {"$ref": _REF_TEMPLATE.format(name="Event")}
EVENTS_BODY_SCHEMA = {
    "oneOf": [_EVENT_REF, {"type": "array", "items": _EVENT_REF, "maxItems": MAX_EVENTS}]
}


def build_openapi_document(routes: Sequence[Route]) -> Json:
    types = [Problem, *(route.response_type for route in routes)]
    types += [route.body_type for route in routes if route.body_schema is None]
    types = [each for each in dict.fromkeys(types) if each not in (None, NoneType, web.Response)]
    references, schemas = msgspec.json.schema_components(types, ref_template=_REF_TEMPLATE)
    type_schemas = dict(zip(types, references, strict=True))
    paths: Json = {}
    for route in routes:
        operation = _describe_operation(route, type_schemas)
        paths.setdefault(route.path, {})[route.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "Forebay", "version": version("forebay")},
        "paths": paths,
        "components": {
            "schemas": schemas | {"Event": _EVENT_SCHEMA},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _describe_operation(route: Route, type_schemas: dict[Any, Json]) -> Json:
    summary, _, description = (inspect.getdoc(route.handler) or "").partition("\n\n")
    needs_token = route.role is not Role.ANYONE
    security: list[Json] = [{"token": []}] if needs_token else []
    if route.role is Role.VISITOR:
        security.append({})  # the token is optional
    success: Json = {"description": "Success."}
    if route.response_type is web.Response:
        success["content"] = {"text/plain": {}}
    elif route.response_type is not NoneType:
        success["content"] = _make_content(type_schemas[route.response_type])
    responses = {str(route.status): success}
    error_statuses = {400, 503, *route.errors, *((401, 403) if needs_token else ())}
    if route.body_type is not None:
        error_statuses.add(413)
    for status in sorted(error_statuses):
        content = _make_content(_make_ref("Problem"))
        responses[str(status)] = {"description": _ERROR_DESCRIPTIONS[status], "content": content}
    operation: Json = {
        "operationId": route.operation_id,
        "summary": summary,
        "description": description,
        "tags": [route.role.name.lower()],
        "security": security,
        "parameters": _describe_parameters(route),
        "responses": responses,
    }
    if route.body_type is not None:
        content = _make_content(route.body_schema or type_schemas[route.body_type])
        operation["requestBody"] = {"required": True, "content": content}
    return operation


def _describe_parameters(route: Route) -> list[Json]:
    parameters = []
    for field in msgspec.structs.fields(route.params_type):
        schema = msgspec.json.schema(field.type)
        description = schema.pop("description")
        # A query string has no null: an optional parameter is omitted.
        schema = next(part for part in schema.get("anyOf", [schema]) if part.get("type") != "null")
        location = "path" if f"{{{field.name}}}" in route.path else "query"
        parameter = {"name": field.name, "in": location, "required": field.required}
        if schema.get("type") == "object":  # each property is a query parameter, `name.KEY`
            parameter |= {"style": "form", "explode": True}
            schema["propertyNames"] = {"pattern": rf"^{field.name}\."}
        parameters.append(parameter | {"description": description, "schema": schema})
    return parameters


def _make_ref(name: str) -> Json:
    return {"$ref": _REF_TEMPLATE.format(name=name)}


def _make_content(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}

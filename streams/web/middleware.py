"""The steps of every request: authorization, admission, the handler and the common headers."""

import logging
from collections import Counter

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from models.placement import RuleError
from streams.config.web import WebConfig
from streams.serving.caller import Caller, Role
from streams.serving.errors import ApiError, Problem
from streams.serving.user_lookup import FORWARDED_HEADER, RemotePartitionError
from streams.web.admission import AdmissionController
from streams.web.auth import Authorizer, has_bearer_token
from streams.web.body import read_json_body
from streams.web.forwarding import RequestForwarder
from streams.web.parameters import parse_params
from streams.web.route import RequestContext, Route
from streams.web.user_tokens import UserTokenCodec

log = logging.getLogger(__name__)
_CALLER_KEY = web.RequestKey("caller", Caller)
_CORS_ROLES = Role.VISITOR, Role.PAGE
_encode_json = msgspec.json.Encoder().encode
_HEADERS = {"X-Content-Type-Options": "nosniff", "Cross-Origin-Resource-Policy": "same-origin"}
_API_HEADERS = _HEADERS | {"Cache-Control": "no-store"}
_PAGE_HEADERS = _HEADERS | {"Cache-Control": "no-cache", "Referrer-Policy": "same-origin"}
_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "object-src 'none'; require-trusted-types-for 'script'; img-src 'self'"
)
_PREFLIGHT_HEADERS = {
    "Access-Control-Allow-Headers": "Authorization, Content-Type",
    "Access-Control-Max-Age": "7200",
}
_BASIC_CHALLENGE = 'Basic realm="Forebay: any name, and the admin token as the password"'


class RequestMiddleware:
    """Any path that is not an API route, whether it exists or not, requires the admin role."""

    def __init__(
        self,
        app: web.Application,
        config: WebConfig,
        user_tokens: UserTokenCodec,
        request_counts: Counter[tuple[str, int]],
    ) -> None:
        self._router, self._config, self._request_counts = app.router, config, request_counts
        self._authorizer = Authorizer(config, user_tokens)
        policy = " ".join((_CONTENT_SECURITY_POLICY, *config.image_host))
        self._page_headers = _PAGE_HEADERS | {"Content-Security-Policy": policy}
        self._forwarder, self._admission = RequestForwarder(), AdmissionController()
        self._resources: dict[str, web.Resource] = {}
        self._routes: dict[web.AbstractRoute, Route] = {}
        app.middlewares.append(self._process_request)
        app.on_cleanup.append(lambda _: self._forwarder.close())

    def add_route(self, route: Route) -> None:
        async def handle_request(request: web.Request) -> web.StreamResponse:
            if request.method == "OPTIONS":
                return web.Response(status=204, headers=_PREFLIGHT_HEADERS)
            if route.role is not Role.ANYONE:
                await self._admission.admit_request()
            forwarded = request.headers.get(FORWARDED_HEADER)
            context = RequestContext(request, request[_CALLER_KEY], forwarded)
            arguments = [context, parse_params(route.params_type, request)]
            if route.body_type is not None:
                arguments.append(
                    await read_json_body(
                        request, route.body_type, route.max_body_bytes, route.body_description
                    )
                )
            try:
                result = await route.handler(*arguments)
            except RemotePartitionError as remote:
                body = None if route.body_type is None else _encode_json(arguments[-1])
                return await self._forwarder.forward_request(request, body, remote)
            if result is None:
                return web.Response(status=route.status)
            return result if isinstance(result, web.Response) else _to_json(result, route.status)

        if route.path not in self._resources:
            # An id may contain any character, and a proxy may have decoded its slashes.
            pattern = route.path.replace("}", r":[\s\S]*}")
            self._resources[route.path] = self._router.add_resource(pattern)
        methods: list[str] = ["GET", "HEAD"] if route.method == "GET" else [route.method]
        if route.role in _CORS_ROLES:
            methods.append("OPTIONS")
        for method in methods:
            self._routes[self._resources[route.path].add_route(method, handle_request)] = route

    @web.middleware
    async def _process_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        route = self._routes.get(request.match_info.route)
        required_role = route.role if route else Role.ADMIN
        try:
            # A CORS preflight request carries no token.
            if not (route and request.method == "OPTIONS"):
                request[_CALLER_KEY] = self._authorizer.authorize_request(request, required_role)
            response = await handler(request)
        except ApiError as error:
            response = _to_json(error.body, error.status)
        except RuleError as error:
            response = _to_json(Problem(str(error), error.parameter, position=error.position), 400)
        except web.HTTPException as error:
            response = _to_json(Problem(f"{error.reason}; see /openapi.json"), error.status)
            if allowed_methods := error.headers.get("Allow"):
                response.headers["Allow"] = allowed_methods
        except ConnectionError:
            response = _to_json(Problem("the connection closed before the request ended"), 400)
        except Exception:
            log.exception("Failed to handle %s", route.path if route else "a page")
            response = _to_json(Problem("internal error; see the worker's log"), 500)
        response.headers.update(_API_HEADERS if route else self._page_headers)
        if response.status == 503:
            response.headers["Retry-After"] = "1"
        elif response.status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
            # A browser would ask a shopper whose user token has expired for a password.
            if not has_bearer_token(request):
                response.headers.add("WWW-Authenticate", _BASIC_CHALLENGE)
        origin = request.headers.get("Origin", "")
        if required_role in _CORS_ROLES and origin in self._config.allow_origin:
            response.headers["Access-Control-Allow-Origin"] = origin
            response.headers["Access-Control-Expose-Headers"] = "Retry-After"
        self._request_counts[route.path if route else "other", response.status] += 1
        return response


def _to_json(body: object, status: int) -> web.Response:
    return web.Response(body=_encode_json(body), status=status, content_type="application/json")

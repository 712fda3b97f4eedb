"""Determines a caller's role from its token, origin and Host header."""

from base64 import b64decode
from contextlib import suppress
from hmac import compare_digest
from urllib.parse import urlsplit

from aiohttp import web

from streams.config.web import WebConfig, is_loopback
from streams.serving.caller import Caller, Role
from streams.serving.errors import ApiError
from streams.web.user_tokens import UserTokenCodec

_ANYONE, _VISITOR = Caller(Role.ANYONE), Caller(Role.VISITOR)
_STOREFRONT, _ADMIN = Caller(Role.STOREFRONT), Caller(Role.ADMIN)
_SERVER_TOKEN_ERROR = (
    "the {name} token is a server's secret and is refused from this page. To upgrade, replace that "
    "token, and have the page send a user token: one from POST /v1/visitors, or a JWT that the "
    "shop's server signs with --user-token-secret (docs/http-api.md, Tokens for pages)"
)
_MISSING_TOKEN_ERRORS = {
    Role.VISITOR: "call from a page of an --allow-origin site, or send the storefront token",
    Role.PAGE: "send `Authorization: Bearer TOKEN`; a page gets its token from POST /v1/visitors, "
    "or from the shop's server",
}
_MISSING_TOKEN_ERROR = (
    "send `Authorization: Bearer TOKEN`; in a browser, enter any user name, and the admin token "
    "as the password"
)


class Authorizer:
    def __init__(self, config: WebConfig, user_tokens: UserTokenCodec) -> None:
        self._config, self._user_tokens = config, user_tokens
        callers = (config.admin_token, _ADMIN), (config.storefront_token, _STOREFRONT)
        self._server_tokens = [(token.encode(), caller) for token, caller in callers if token]

    def authorize_request(self, request: web.Request, required_role: Role) -> Caller:
        """Return the caller, or raise `ApiError` if its role is below `required_role`."""
        if required_role is Role.ANYONE:
            return _ANYONE
        caller = self._identify_caller(request, required_role)
        if caller.role is Role.ANYONE:
            raise ApiError(401, _MISSING_TOKEN_ERRORS.get(required_role, _MISSING_TOKEN_ERROR))
        if caller.role < required_role:
            if required_role is Role.STOREFRONT:
                raise ApiError(403, "this route requires the storefront token or the admin token")
            raise ApiError(403, "this route requires the admin token and a same-origin request")
        return caller

    def _identify_caller(self, request: web.Request, required_role: Role) -> Caller:
        config, token = self._config, _get_token(request)
        is_foreign = is_cross_origin(request)
        for server_token, caller in self._server_tokens:
            if compare_digest(token, server_token):
                # The web view sends the admin token, but no page has a use for the storefront's.
                if is_foreign or (caller is _STOREFRONT and _is_from_page(request)):
                    raise ApiError(403, _SERVER_TOKEN_ERROR.format(name=caller.role.name.lower()))
                return caller
        is_origin_allowed = request.headers.get("Origin") in config.allow_origin
        if is_foreign and not is_origin_allowed:
            raise ApiError(403, "requests from that origin are not allowed; see --allow-origin")
        if not config.admin_token:
            _require_loopback_host(request)
        if required_role is Role.VISITOR:
            if is_origin_allowed:
                return _VISITOR
        elif token.count(b".") == 2:
            return Caller(Role.PAGE, self._user_tokens.verify_token(token))
        if config.admin_token or (is_foreign and config.user_token_secret):
            return _ANYONE
        return _STOREFRONT if is_foreign else _ADMIN


def is_cross_origin(request: web.Request) -> bool:
    """Return whether a page of another origin sent `request`. Following a link does not count."""
    headers = request.headers
    origin, fetch_site = headers.get("Origin"), headers.get("Sec-Fetch-Site", "none")
    if fetch_site == "same-origin":
        return False
    if fetch_site == "none":
        return origin is not None and origin.partition("://")[2] != headers.get("Host")
    is_navigation = request.method == "GET" and headers.get("Sec-Fetch-Dest") == "document"
    return origin is not None or not is_navigation


def has_bearer_token(request: web.Request) -> bool:
    return request.headers.get("Authorization", "").lower().startswith("bearer ")


def _is_from_page(request: web.Request) -> bool:
    return "Origin" in request.headers or request.headers.get("Sec-Fetch-Site", "none") != "none"


def _require_loopback_host(request: web.Request) -> None:
    """Defeat DNS rebinding: a name that resolves to 127.0.0.1 still appears in the Host header."""
    with suppress(ValueError):
        if is_loopback(urlsplit("//" + request.headers.get("Host", "localhost")).hostname or ""):
            return
    raise ApiError(403, "without --admin-token, the Host header must be localhost or 127.0.0.1")


def _get_token(request: web.Request) -> bytes:
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    token = credentials.strip().encode(errors="replace")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(token).partition(b":")[2]
    return token

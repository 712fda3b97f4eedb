"""The HTTP server's address, tokens and allowed origins."""

import re
import socket
from ipaddress import ip_address
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta

from streams.runtime.secrets import ConfigWithSecrets

_TOKEN_PATTERN = re.compile(r"[!-~]{16,512}")
_ORIGIN_PATTERN = re.compile(r"https?://([a-z0-9._-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?")
_USER_TOKEN_SECRET_PATTERN = re.compile(r"[!-~]{32,512}")
"""RFC 7518 requires a key of at least 256 bits for HS256."""
_IMAGE_HOST_PATTERN = re.compile(r"(https?://)?[a-z0-9][a-z0-9.-]*(:[0-9]{1,5})?")
_SECRET = {"secret": True}

MAX_URL_BYTES = 128 * 1024
"""Fits 500 each of `candidate`, `exclude` and `item`, with ids of 64 bytes, and a filter."""


def is_loopback(host: str) -> bool:
    """Decide without a DNS lookup, because its result may change."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class WebConfig(ConfigWithSecrets, frozen=True):
    web_host: Annotated[
        str, Meta(min_length=1, description="Address to listen on. Beyond loopback, set tokens.")
    ] = "127.0.0.1"
    web_port: Annotated[int, Meta(ge=1, le=65535, description="Port to listen on.")] = 6066
    web_url: Annotated[
        str | None,
        Meta(description="How other workers reach this one, if not at its host and port."),
    ] = None
    admin_token: Annotated[
        str | None,
        Meta(description="Opens every route and the web view. The same on all.", extra=_SECRET),
    ] = None
    storefront_token: Annotated[
        str | None,
        Meta(
            description="For the shop's server: reads any user's lists and posts plain "
            "interactions. Refused from a page.",
            extra=_SECRET,
        ),
    ] = None
    user_token_secret: Annotated[
        str | None,
        Meta(
            description="Signs the tokens (JWT, HS256) with which a page acts as one user. "
            "The same on all.",
            extra=_SECRET,
        ),
    ] = None
    visitor_token_days: Annotated[
        int, Meta(ge=1, le=3650, description="Days until a token from POST /v1/visitors expires.")
    ] = 30
    allow_origin: Annotated[
        tuple[str, ...],
        Meta(description="A site whose pages may call with user tokens: https://shop.example."),
    ] = ()
    image_host: Annotated[
        tuple[str, ...],
        Meta(description="A host from which the web view may load item images: cdn.shop.example."),
    ] = ()

    def __post_init__(self) -> None:
        tokens = {"--admin-token": self.admin_token, "--storefront-token": self.storefront_token}
        for flag, token in tokens.items():
            if token is not None and not _TOKEN_PATTERN.fullmatch(token):
                raise ValueError(
                    f"{flag} must be 16 to 512 ASCII characters without spaces; "
                    "`openssl rand -hex 24` generates one"
                )
        if self.storefront_token and self.admin_token in (None, self.storefront_token):
            raise ValueError("--storefront-token needs an --admin-token that differs from it")
        if (secret := self.user_token_secret) is not None:
            if not _USER_TOKEN_SECRET_PATTERN.fullmatch(secret):
                raise ValueError(
                    "--user-token-secret must be 32 to 512 ASCII characters without spaces; "
                    "`openssl rand -hex 32` generates one"
                )
            if secret in tokens.values():
                raise ValueError(
                    "--user-token-secret must differ from --admin-token and --storefront-token"
                )
        if self.web_url is not None and not _ORIGIN_PATTERN.fullmatch(self.url.lower()):
            raise ValueError("--web-url must be a scheme, host and port: http://worker-1:6066")
        for flag, host in (("--web-host", self.web_host), ("--web-url", self._url_host)):
            if not self.admin_token and not is_loopback(host):
                raise ValueError(
                    f"{flag} {host} is beyond loopback, which needs tokens: set "
                    "FOREBAY_ADMIN_TOKEN, and FOREBAY_STOREFRONT_TOKEN for the shop"
                )
        for origin in self.allow_origin:
            if not _ORIGIN_PATTERN.fullmatch(origin):
                raise ValueError(
                    f"--allow-origin {origin!r} must be as a browser sends it, in lower case and "
                    "without a path: https://shop.example"
                )
        for host in self.image_host:
            if not _IMAGE_HOST_PATTERN.fullmatch(host):
                raise ValueError(
                    f"--image-host {host!r} must be a host in lower case, with an optional scheme "
                    "and port, and without a path: cdn.shop.example"
                )

    @property
    def url(self) -> str:
        """The base URL that other workers use to reach this one."""
        if self.web_url is not None:
            return self.web_url.removesuffix("/")
        host = socket.gethostname() if self.web_host in ("0.0.0.0", "::") else self.web_host
        return f"http://{f'[{host}]' if ':' in host else host}:{self.web_port}"

    @property
    def _url_host(self) -> str:
        return urlsplit(self.url).hostname or ""

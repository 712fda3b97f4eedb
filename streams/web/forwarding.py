"""Proxies a request to the worker that owns the user's partition."""

from aiohttp import ClientError, ClientSession, ClientTimeout, DummyCookieJar, TCPConnector, web
from yarl import URL

from streams.serving.errors import ApiError
from streams.serving.user_lookup import FORWARDED_HEADER, RemotePartitionError
from streams.web.auth import is_cross_origin

_TIMEOUT_SECONDS = 3.0


class RequestForwarder:
    def __init__(self) -> None:
        self._session = ClientSession(
            # The limit is per host, so that an unresponsive worker cannot hold every connection.
            connector=TCPConnector(limit=0, limit_per_host=100),
            timeout=ClientTimeout(_TIMEOUT_SECONDS),
            cookie_jar=DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._session.close()

    async def forward_request(
        self, request: web.Request, body: bytes | None, to: RemotePartitionError
    ) -> web.Response:
        """The owner authorizes the request again, so it gets the headers that decide the role."""
        headers = {FORWARDED_HEADER: to.forwarded}
        if authorization := request.headers.get("Authorization"):
            headers["Authorization"] = authorization
        if is_cross_origin(request):
            headers["Origin"] = request.headers["Origin"]
        method = "GET" if request.method == "HEAD" else request.method
        url = URL(to.owner_url + request.rel_url.raw_path_qs, encoded=True)
        try:
            async with self._session.request(
                method, url, data=body, headers=headers, allow_redirects=False
            ) as response:
                reply = await response.read()
        except ClientError, TimeoutError:
            raise ApiError(503, "the worker that owns this user does not respond") from None
        if response.status in (401, 403):
            raise ApiError(
                503,
                "the owner rejects the token or the origin; give every worker the same tokens, "
                "--user-token-secret and --allow-origin",
            )
        if response.content_type != "application/json":
            raise ApiError(503, "the owner's --web-url does not point to a worker")
        return web.Response(body=reply, status=response.status, content_type="application/json")

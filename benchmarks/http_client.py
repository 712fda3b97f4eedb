"""An open-loop HTTP load generator: requests are sent on schedule, regardless of latency.

It implements a minimal subset of HTTP, to use far less CPU than the server under test.
"""

import asyncio
import re
import time
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

_CONTENT_LENGTH_PATTERN = re.compile(rb"Content-Length: (\d+)")
_CONNECTION_COUNT = 128


class Response(NamedTuple):
    status: int
    latency_seconds: float
    """Measured from the scheduled send time, to avoid coordinated omission."""


class _Connection(asyncio.Protocol):
    """A keep-alive connection with at most one request in flight."""

    def __init__(self, pool: _ConnectionPool) -> None:
        self._pool, self._buffer, self.scheduled_time = pool, b"", 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport: asyncio.Transport = transport  # type: ignore[assignment]
        self._pool.idle_connections.append(self)

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        header, _, body = self._buffer.partition(b"\r\n\r\n")
        if (length := _CONTENT_LENGTH_PATTERN.search(header)) and len(body) == int(length[1]):
            self._buffer = b""
            self._pool.responses.append(
                Response(int(header[9:12]), time.perf_counter() - self.scheduled_time)
            )
            self._pool.idle_connections.append(self)
            self._pool.send_requests()


class _ConnectionPool:
    def __init__(self) -> None:
        self.idle_connections: list[_Connection] = []
        self.pending_requests: deque[tuple[float, bytes]] = deque()
        self.responses: list[Response] = []

    async def wait_for_responses(self, count: int) -> None:
        async with asyncio.timeout(30):
            while len(self.responses) < count:
                await asyncio.sleep(0.0005)

    def send_requests(self, *requests: tuple[float, bytes]) -> None:
        self.pending_requests.extend(requests)
        while self.pending_requests and self.idle_connections:
            connection = self.idle_connections.pop()
            connection.scheduled_time, request = self.pending_requests.popleft()
            connection.transport.write(request)


async def run_load(
    port: int, token: str, paths: Sequence[str], rate: float
) -> tuple[list[Response], float]:
    """Request `paths` at `rate` per second; return the responses and the total seconds."""
    headers = f"Host: 127.0.0.1\r\nAuthorization: Bearer {token}\r\n\r\n"
    warmup_request, *requests = (
        f"GET {path} HTTP/1.1\r\n{headers}".encode() for path in ("/healthz", *paths)
    )
    pool, loop = _ConnectionPool(), asyncio.get_running_loop()
    for count in range(1, _CONNECTION_COUNT + 1):
        # A response confirms that the server has accepted the connection.
        await loop.create_connection(lambda: _Connection(pool), "127.0.0.1", port)
        pool.send_requests((0.0, warmup_request))
        await pool.wait_for_responses(count)
    pool.responses.clear()
    start = time.perf_counter()
    for index, request in enumerate(requests):
        scheduled_time = start + index / rate
        while (delay := scheduled_time - time.perf_counter()) > 0:
            await asyncio.sleep(delay)
        pool.send_requests((scheduled_time, request))
    await pool.wait_for_responses(len(requests))
    duration_seconds = time.perf_counter() - start
    for connection in pool.idle_connections:
        connection.transport.close()
    return pool.responses, duration_seconds

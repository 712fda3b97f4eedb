"""Reads a request's JSON body, up to a size limit."""

from functools import cache
from typing import Any

import msgspec
from aiohttp import web

from streams.serving.errors import ApiError

DEFAULT_MAX_BODY_BYTES = 2**16


@cache
def _get_decoder(body_type: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(body_type)


async def read_json_body(
    request: web.Request, body_type: Any, max_bytes: int, description: str = "valid JSON"
) -> Any:
    """Return the body as `body_type`. `description` completes "the body must be" in an error."""
    try:
        return _get_decoder(body_type).decode(await request.clone(client_max_size=max_bytes).read())
    except web.HTTPRequestEntityTooLarge:
        raise ApiError(413, f"the body exceeds {max_bytes} bytes", "body") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError, web.RequestPayloadError) as error:
        raise ApiError(400, f"the body must be {description}: {error}", "body") from None

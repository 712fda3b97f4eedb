"""The admin's route for trying a placement before saving it."""

from typing import Annotated

from msgspec import Meta, Struct, json

from models.placement import Placement
from streams.messages.validation import ValidationError, validate_id
from streams.serving.errors import ApiError
from streams.serving.list_options import MAX_PARAMETERS, ParameterName, ParameterText
from streams.serving.preview import Preview, PreviewService
from streams.serving.queries import QueryBuilder
from streams.web.route import RequestContext

MAX_PREVIEW_BYTES = 256 * 1024


class PreviewParams(Struct):
    name: Annotated[str, Meta(description="A placement's name. It need not be stored yet.")]


class PreviewRequest(Struct, forbid_unknown_fields=True):
    """With `item`, the list is that item's similar items; otherwise `user`'s, or an anonymous one.

    `placement` is the draft; without it, the stored placement is explained.
    """

    placement: Placement | None = None
    user: str | int | None = None
    item: str | int | None = None
    params: Annotated[
        dict[ParameterName, ParameterText | int | float | bool], Meta(max_length=MAX_PARAMETERS)
    ] = {}


class PreviewHandler:
    def __init__(self, queries: QueryBuilder, service: PreviewService) -> None:
        self._queries, self._service = queries, service

    async def preview_placement(
        self, context: RequestContext, params: PreviewParams, body: PreviewRequest
    ) -> Preview:
        """A draft's list beside the current one, with each rule's effect. Nothing is saved."""
        user_id, item_id = _parse_id(body.user, "user"), _parse_id(body.item, "item")
        caller, forwarded = context.caller, context.forwarded
        if item_id is not None:
            query = self._queries.build_item_query(item_id, user_id, caller, forwarded)
        elif user_id is not None:
            query = self._queries.build_user_query(user_id, caller, forwarded)
        else:
            query = self._queries.build_session_query([], None, caller, forwarded)
        parameters = {
            name: value if isinstance(value, str) else json.encode(value).decode()
            for name, value in body.params.items()
        }
        return await self._service.preview_placement(params.name, body.placement, query, parameters)


def _parse_id(value: str | int | None, field: str) -> str | None:
    try:
        return None if value in (None, "") else validate_id(value, field)
    except ValidationError as error:
        raise ApiError(400, error.detail, field) from None

"""The path and query parameters of each route, and their parser."""

from functools import cache
from typing import Annotated, Any, get_args, get_origin

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from streams.messages.validation import ValidationError, validate_id
from streams.serving.errors import ApiError
from streams.serving.list_options import MAX_IDS, ListOptions

_ID_PARAMETERS = ("user", "item", "exclude", "candidate", "after")
_MAPPING_FIELD = "param"
"""The field that collects the query parameters `param.NAME`."""

UserId = Annotated[str, Meta(description="A user's id.")]
ItemId = Annotated[str, Meta(description="An item's id.")]
CategoryPrefix = Annotated[str, Meta(description="A path prefix, its levels joined by ` > `.")]
PageSize = Annotated[int, Meta(ge=1, le=100, description="Rows, from 1 to 100.")]
OptionalUserId = Annotated[str | None, Meta(description="Leave out what this user has had.")]


class NoParams(Struct):
    pass


class UserParams(Struct):
    user: UserId


class ItemParams(Struct):
    item: ItemId


class UserListParams(ListOptions, kw_only=True):
    user: UserId


class ItemListParams(ListOptions, kw_only=True):
    item: ItemId
    user: OptionalUserId = None


class SessionListParams(ListOptions, kw_only=True):
    item: Annotated[
        list[str], Meta(max_length=MAX_IDS, description=f"Up to {MAX_IDS} items, newest last.")
    ] = msgspec.field(default_factory=list)
    basket: Annotated[bool, Meta(description="If true, the items weigh the same.")] = False
    user: OptionalUserId = None


class UserPageParams(Struct):
    partition: Annotated[int, Meta(ge=0, description="A partition of the user table.")] = 0
    after: Annotated[str | None, Meta(description="The `next` of the page before.")] = None
    n: PageSize = 25


class ItemSearchParams(Struct):
    q: Annotated[
        str, Meta(max_length=256, description="An id, or words of a title; 256 characters at most.")
    ] = ""
    category: CategoryPrefix = ""
    n: PageSize = 25


class CategoryParams(Struct):
    category: CategoryPrefix = ""


@cache
def _get_field_types(params_type: type[Struct]) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(params_type)}


def parse_params[Params: Struct](params_type: type[Params], request: web.Request) -> Params:
    """Reject unknown names too: ignoring a misspelled filter would return an unfiltered list."""
    types = _get_field_types(params_type)
    raw = {name: [text] for name, text in request.match_info.items()}
    for name, text in request.query.items():
        raw.setdefault(name, []).append(text)
    values: dict[str, Any] = {}
    for name, texts in raw.items():
        if name in types and name != _MAPPING_FIELD:
            values[name] = _parse_value(name, texts, types[name])
            continue
        prefix, _, key = name.partition(".")
        if not (prefix == _MAPPING_FIELD and prefix in types and key):
            names = sorted(types.keys() - request.match_info.keys())
            accepted = ", ".join(f"{n}.NAME" if n == _MAPPING_FIELD else n for n in names) or "none"
            raise ApiError(400, f"unknown parameter `{name}`; this route accepts {accepted}", name)
        # Validating the whole mapping for each entry makes an error name the entry that caused it.
        mapping = values.get(prefix, {}) | {key: _get_single_text(name, texts)}
        values[prefix] = _convert_value(name, mapping, types[prefix])
    return params_type(**values)


def _parse_value(name: str, texts: list[str], annotation: Any) -> Any:
    is_list = get_origin(get_args(annotation)[0]) is list
    if name in _ID_PARAMETERS:
        try:
            texts = [validate_id(text, name) for text in texts]
        except ValidationError as error:
            raise ApiError(400, error.detail, name) from None
        if not is_list:
            return _get_single_text(name, texts)
    return _convert_value(name, texts if is_list else _get_single_text(name, texts), annotation)


def _get_single_text(name: str, texts: list[str]) -> str:
    if len(texts) > 1:
        raise ApiError(400, f"`{name}` is given more than once", name)
    return texts[0]


def _convert_value(name: str, value: object, annotation: Any) -> Any:
    try:
        return msgspec.convert(value, annotation, strict=False)
    except msgspec.ValidationError, UnicodeError:
        description = get_args(annotation)[1].description
        raise ApiError(400, f"invalid `{name}`. {description}", name) from None

"""Catalog input: whole entries on NAME.items, and JSON Merge Patches on NAME.item-updates."""

from functools import partial
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, UnsetType

from models.catalog.item import NO_ATTRIBUTES, CategoryPath, Item
from streams.messages.attributes import merge_attributes, validate_attributes
from streams.messages.validation import ValidationError, call_parser, parse_record, validate_id

MAX_TITLE_LENGTH = 1000
MAX_PATH_COUNT = 64
MAX_PATH_DEPTH = 16
MAX_CATEGORY_LENGTH = 200

_CategoryName = Annotated[str, Meta(min_length=1, max_length=MAX_CATEGORY_LENGTH)]
_Path = Annotated[tuple[_CategoryName, ...], Meta(max_length=MAX_PATH_DEPTH)]
_Title = Annotated[str, Meta(max_length=MAX_TITLE_LENGTH)]
_Paths = Annotated[tuple[_Path, ...], Meta(max_length=MAX_PATH_COUNT)]
_JSON_NULL = msgspec.Raw(b"null")


class _Entry(msgspec.Struct):
    item: str | int | None = None
    title: _Title | None = None
    categories: _Paths | None = None
    available: bool = True
    attributes: msgspec.Raw = _JSON_NULL
    """Parsed separately, so that an error in it leaves the other fields usable."""


class InvalidAttributesError(ValidationError):
    """An entry whose only invalid member is `attributes`. `item` has its other fields."""

    def __init__(self, cause: ValidationError, item_id: str, item: Item) -> None:
        super().__init__(cause.reason, cause.detail)
        self.item_id, self.item = item_id, item


class ItemDefaults(msgspec.Struct, omit_defaults=True, gc=False):
    """Values for the fields that are still empty after the rest of a patch is applied."""

    title: _Title | None = None
    categories: _Paths = ()


class ItemPatch(msgspec.Struct, omit_defaults=True, gc=False):
    """A JSON Merge Patch (RFC 7396) of one entry: UNSET keeps a field, and None resets it.

    `defaults` and `inferred` are extensions, which `forebay replay` and `forebay catalog` send.
    """

    item: str | int | None = None
    title: _Title | UnsetType | None = UNSET
    categories: _Paths | UnsetType | None = UNSET
    available: bool | UnsetType | None = UNSET
    defaults: ItemDefaults | None = None
    inferred: bool | None = None
    """True: a new entry is inferred. False: the entry is not inferred. Otherwise it is kept."""
    attributes: dict[str, Any] | UnsetType | None = UNSET
    """A value of None removes one attribute, and None instead of the dict removes all."""


_decode_entry = msgspec.json.Decoder(_Entry).decode
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode
_decode_value = msgspec.json.Decoder().decode
_convert_patch = partial(msgspec.convert, type=ItemPatch)


def decode_item(key: bytes | None, value: bytes | None) -> tuple[str, Item | None]:
    """Return the item id and the entry (None for a tombstone), or raise `ValidationError`."""
    if value is None:
        return validate_id(_decode_key(key), "key"), None
    entry = parse_record(_decode_entry, value)
    item_id = _resolve_item_id(key, entry.item)
    fields = entry.title, _drop_empty_paths(entry.categories), entry.available
    if entry.attributes == _JSON_NULL:
        return item_id, Item(*fields)
    try:
        members = validate_attributes(call_parser(_decode_value, entry.attributes))
        return item_id, Item(*fields, attributes=merge_attributes(NO_ATTRIBUTES, members))
    except ValidationError as error:
        raise InvalidAttributesError(error, item_id, Item(*fields)) from None


def decode_item_patch(
    key: bytes | None, value: bytes | None, forbid_unknown_fields: bool = False
) -> tuple[str, ItemPatch]:
    """Return the item id and the patch, or raise `ValidationError`, also for a tombstone."""
    members = parse_record(_decode_object, value)
    if forbid_unknown_fields and (unknown := members.keys() - ItemPatch.__struct_fields__):
        detail = f"{min(unknown)[:40]!r} is not a field of an item; attributes go in `attributes`"
        raise ValidationError("unknown_field", detail)
    patch = call_parser(_convert_patch, members)
    if patch.attributes:
        patch.attributes = validate_attributes(patch.attributes)
    # A change of availability alone does not imply that the item is in the shop's catalog.
    if patch.inferred is None and members.keys() - {"item"} != {"available"}:
        patch.inferred = False
    return _resolve_item_id(key, patch.item), patch


def apply_item_patch(item: Item | None, patch: ItemPatch) -> Item:
    """Return `item` with `patch` applied. `item` is None if there is no entry yet.

    Raise `ValidationError` if the merged attributes exceed a limit.
    """
    if item is None:
        item = Item(inferred=bool(patch.inferred))
    title = item.title if patch.title is UNSET else patch.title
    paths = item.categories if patch.categories is UNSET else _drop_empty_paths(patch.categories)
    available = item.available if patch.available is UNSET else patch.available is not False
    if patch.defaults is not None:
        title = title or patch.defaults.title
        paths = paths or _drop_empty_paths(patch.defaults.categories)
    attributes = NO_ATTRIBUTES if patch.attributes is None else item.attributes
    if patch.attributes:
        attributes = merge_attributes(attributes, patch.attributes)
    inferred = item.inferred and patch.inferred is not False
    return Item(title, paths, available, inferred, attributes, item.added_time)


def encode_item(item_id: str, item: Item) -> bytes:
    """Return the record value for `item`. The record key must be `item_id`."""
    members: dict[str, object] = {
        "item": item_id,
        "title": item.title,
        "categories": item.categories,
        "available": item.available,
    }
    return msgspec.json.encode(
        members | ({"attributes": item.attributes} if item.attributes else {})
    )


def encode_item_patch(patch: ItemPatch) -> bytes:
    return msgspec.json.encode(patch)


def _decode_key(key: bytes | None) -> str | None:
    return None if key is None else key.decode(errors="surrogateescape")


def _resolve_item_id(key: bytes | None, item_field: str | int | None) -> str:
    key_text = _decode_key(key)
    item_id = validate_id(key_text if item_field is None else item_field, "item")
    if key_text is not None and key_text != item_id:
        # Compaction is by key, so it would delete or restore the wrong entries.
        detail = f"the key must be the item's id {item_id!r}, not {key_text[:40]!r}"
        raise ValidationError("wrong_key", detail)
    return item_id


def _drop_empty_paths(paths: tuple[CategoryPath, ...] | None) -> tuple[CategoryPath, ...]:
    return tuple(filter(None, paths or ()))

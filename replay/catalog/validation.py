"""Checks a file's items with the catalog writer's validator, before they are sent."""

from collections import defaultdict

from models.catalog.item import Item
from replay.catalog.stored import StoredCatalog
from replay.files.workspace import LogCallback
from streams.messages.attributes import merge_attributes
from streams.messages.items import decode_item, encode_item
from streams.messages.validation import ValidationError


def remove_invalid_items(
    items: dict[str, Item], stored: StoredCatalog, log_message: LogCallback
) -> int:
    """Remove the `items` that the writer would reject, and return their count.

    An item that is only too large loses its largest attributes instead.
    """
    details: dict[tuple[str, str], str] = {}
    affected_ids: dict[tuple[str, str], list[str]] = defaultdict(list)
    original_count = len(items)
    for item_id, item in list(items.items()):
        if not (error := _find_error(item_id, item, stored)):
            continue
        if _find_error(item_id, item._replace(attributes={}), stored):
            key = ("the entries", error.reason)
            del items[item_id]
        else:
            key = ("the largest attributes", error.reason)
            items[item_id] = _drop_largest_attributes(item_id, item, stored)
        details.setdefault(key, error.detail)
        affected_ids[key].append(item_id)
    for key, ids in affected_ids.items():
        log_message(
            f"left out {key[0]} of {len(ids):,} items, such as {ids[0][:40]!r}: {details[key]}"
        )
    return original_count - len(items)


def _find_error(item_id: str, item: Item, stored: StoredCatalog) -> ValidationError | None:
    try:
        decode_item(None, encode_item(item_id, item))
        if item.attributes and (stored_attributes := stored.get_attributes(item_id)):
            merge_attributes(stored_attributes, item.attributes)
    except ValidationError as error:
        return error
    return None


def _drop_largest_attributes(item_id: str, item: Item, stored: StoredCatalog) -> Item:
    """Attributes that the item already has in Kafka are dropped last."""
    attributes, stored_attributes = dict(item.attributes), stored.get_attributes(item_id)
    names = sorted(attributes, key=lambda n: (n not in stored_attributes, len(str(attributes[n]))))
    item = item._replace(attributes=attributes)
    while _find_error(item_id, item, stored):
        del attributes[names.pop()]
    return item

"""Mapping of events in a shop's own schema to the canonical event format."""

import re
from collections.abc import Callable
from datetime import date, datetime
from functools import lru_cache
from typing import Annotated, Any
from uuid import UUID

import msgspec
from msgspec import Meta

MAPPED_FIELDS = ("user", "item", "time", "type", "seq")
_PATH_SEGMENT_PATTERN = re.compile(r"([^.\[\]]+)((?:\[\])*)")
_FALLBACK_HELP = " Repeat it for fallbacks: the first with a value is used."
# Avro logical types are read as these. Their text is valid in the canonical format.
_AVRO_LOGICAL_TYPES = frozenset({date, datetime, UUID})

# Keys from the root of a document; None selects every element of an array.
FieldPath = tuple[str | None, ...]


class MappingConfig(msgspec.Struct, frozen=True):
    """The paths to each field of an event. An unset path defaults to the canonical name."""

    user_field: Annotated[
        tuple[str, ...],
        Meta(description="Path to the user's id, such as `userId`." + _FALLBACK_HELP),
    ] = ()
    item_field: Annotated[
        tuple[str, ...],
        Meta(
            description="Path to the item's id, such as `properties.product_id`, or "
            "`properties.products[].product_id` for one interaction an element." + _FALLBACK_HELP
        ),
    ] = ()
    time_field: Annotated[
        tuple[str, ...], Meta(description="Path to the event's time." + _FALLBACK_HELP)
    ] = ()
    type_field: Annotated[
        tuple[str, ...], Meta(description="Path to the event's name or type." + _FALLBACK_HELP)
    ] = ()
    seq_field: Annotated[
        tuple[str, ...],
        Meta(description="Path to a whole number that orders events of one time." + _FALLBACK_HELP),
    ] = ()
    event_names: Annotated[
        dict[str, str],
        Meta(
            description='Your event names and their types, such as {"Order Completed": '
            '"purchase"}. When set, events of any other name are ignored and counted.'
        ),
    ] = {}
    merge_ids: Annotated[
        bool,
        Meta(
            description="When an event has several of the user fields, merge the history of "
            "the later ones (the visit) into the first (the account)."
        ),
    ] = True

    def __post_init__(self) -> None:
        for field in MAPPED_FIELDS:
            self.get_paths(field)

    def get_paths(self, field: str) -> list[FieldPath]:
        return [_parse_path(text, field) for text in getattr(self, f"{field}_field") or (field,)]


class FieldMapping:
    """Extracts values without validating them, because the decoder validates every message."""

    def __init__(self, config: MappingConfig, resolve_type: Callable[[str], str | None]) -> None:
        """`resolve_type` returns the canonical name for a spelling of an event type."""
        self._config = config
        self._resolve_type = lru_cache(maxsize=256)(resolve_type)
        self._user_paths, self._item_paths = config.get_paths("user"), config.get_paths("item")
        self._time_paths, self._seq_paths = config.get_paths("time"), config.get_paths("seq")
        self._type_paths = config.get_paths("type")

    def map_document(self, document: dict[str, Any]) -> list[dict[str, Any]]:
        """Return the canonical messages for `document`; none if it is an unrelated event."""
        values = [_get_value(document, path) for path in self._user_paths]
        user_ids = [value for value in values if value is not None]
        common = {
            "user": user_ids[0] if user_ids else None,
            "time": _get_first_value(document, self._time_paths),
            "seq": _get_first_value(document, self._seq_paths),
        }
        messages = [common | action for action in self._extract_actions(document)]
        if not self._config.merge_ids:
            return messages
        session_ids = [session_id for session_id in user_ids[1:] if session_id != user_ids[0]]
        if messages and messages[0]["type"] == "forget":
            anonymous_ids = session_ids or [document.get("anonymous_id")]
            return [messages[0] | {"anonymous_id": value} for value in anonymous_ids]
        if not session_ids:
            return messages
        # An event that is otherwise unrelated, such as a login, may be the only one with both ids.
        return messages + [common | {"type": "merge", "from": source} for source in session_ids]

    def _extract_actions(self, document: dict[str, Any]) -> list[dict[str, Any]]:
        type_name = _get_first_value(document, self._type_paths)
        if event_names := self._config.event_names:
            type_name = event_names.get(str(type_name)) if type(type_name) in (str, int) else None
            if type_name is None:
                return []
        canonical_name = self._resolve_type(type_name) if type(type_name) is str else None
        if canonical_name in ("forget", "merge"):
            # Without `event_names`, an item makes the request ambiguous, so the decoder rejects it.
            item = None if event_names else _get_first_value(document, self._item_paths)
            return [{"type": canonical_name, "item": item, "from": document.get("from")}]
        for path in self._item_paths:
            items = _get_values(document, path)
            if items.count(None) < len(items):
                return [{"type": type_name, "item": item} for item in items]
        # An event that is in `event_names` and has no item is invalid, not unrelated.
        return [{"type": type_name}] if event_names else []


def _parse_path(text: str, field: str) -> FieldPath:
    keys: list[str | None] = []
    for segment in text.split("."):
        if not (match := _PATH_SEGMENT_PATTERN.fullmatch(segment)):
            raise ValueError(f"--{field}-field {text!r} is not a path such as `a.b` or `a[].b`")
        keys += [match[1], *[None] * (len(match[2]) // 2)]
    if field != "item" and None in keys:
        raise ValueError(f"--{field}-field {text!r} must name one value; only items may use `[]`")
    return tuple(keys)


def _get_value(node: Any, path: FieldPath) -> Any:
    """Return the value at `path`, which has no arrays; None if it is absent or empty text."""
    for key in path:
        if type(node) is not dict:
            return None
        node = node.get(key)
    if type(node) is str:
        return node or None
    return str(node) if type(node) in _AVRO_LOGICAL_TYPES else node


def _get_values(node: Any, path: FieldPath) -> list[Any]:
    if None not in path:
        return [_get_value(node, path)]
    wildcard = path.index(None)
    elements = _get_value(node, path[:wildcard])
    if type(elements) is not list:
        return []
    return [value for element in elements for value in _get_values(element, path[wildcard + 1 :])]


def _get_first_value(document: dict[str, Any], fallbacks: list[FieldPath]) -> Any:
    for path in fallbacks:
        if (value := _get_value(document, path)) is not None:
            return value
    return None

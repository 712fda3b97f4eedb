"""The weight of each event type, and whether it excludes its item from the user's lists."""

from collections.abc import Mapping
from typing import Annotated

import msgspec
from msgspec import Meta

from models.interactions.flags import DISLIKED, EXCLUDED
from streams.messages.type_names import (
    DISLIKE,
    FORGET,
    IGNORED_TYPES,
    MERGE,
    UNTYPED,
    VIEW,
    TypeResolver,
    normalize_type_name,
)

MAX_TYPE_NAME_LENGTH = 64
"""Longer names of unknown types are truncated in reports."""


class EventType(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Overrides for one type. An unset field has the built-in value, or else that of `view`."""

    weight: Annotated[float, Meta(gt=0, le=100)] | None = None
    excludes: bool | None = None


EventTypesSetting = Annotated[
    dict[str, EventType],
    Meta(
        description="Weight and exclusion by event type, laid over the built-in ones, such as "
        '{"purchase": {"excludes": false}, "wishlist": {"weight": 2}}. '
        "`none` stands for events with no type."
    ),
]

BUILT_IN_RULES = {
    UNTYPED: (1.0, EXCLUDED),
    VIEW: (1.0, 0),
    "cart": (3.0, EXCLUDED),
    "purchase": (5.0, EXCLUDED),
    DISLIKE: (1.0, EXCLUDED | DISLIKED),
}
FIXED_TYPES = (DISLIKE, FORGET, MERGE)


def get_type_names(configured: Mapping[str, EventType]) -> set[str]:
    return {*BUILT_IN_RULES, *FIXED_TYPES, *map(normalize_type_name, configured)}


def validate_event_types(configured: Mapping[str, EventType]) -> None:
    """Raise `ValueError` if `configured` has a fixed type, or two spellings of one name."""
    names: dict[str, str] = {}
    for name in configured:
        key = normalize_type_name(name)
        if key in FIXED_TYPES:
            raise ValueError(f"--event-types cannot change `{name}`, whose meaning is fixed")
        if names.setdefault(key, name) != name:
            raise ValueError(
                f"--event-types has both `{names[key]}` and `{name}`; names are compared "
                "without case and separators, so keep one"
            )


def validate_event_names(
    event_names: Mapping[str, str], configured: Mapping[str, EventType]
) -> None:
    """Raise `ValueError` if a value of `event_names` is not a spelling of any type."""
    resolver = TypeResolver(configured)
    for name, target in event_names.items():
        if resolver.resolve_type(target) is None:
            known_names = sorted({*BUILT_IN_RULES, *FIXED_TYPES, *IGNORED_TYPES, *configured})
            raise ValueError(
                f"--event-names maps {name!r} to {target!r}, which is not a type; "
                f"use one of {', '.join(known_names)}, or add it to --event-types"
            )

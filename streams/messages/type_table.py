"""Looks up the weight, flags and class of a column of event types."""

from collections.abc import Mapping, Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from models.interactions.flags import EXCLUDED
from streams.messages.event_types import BUILT_IN_RULES, MAX_TYPE_NAME_LENGTH, EventType
from streams.messages.type_names import (
    FORGET,
    MERGE,
    UNTYPED,
    VIEW,
    TypeResolver,
)

_MAX_CACHED_SPELLINGS = 4096


class TypeClass(IntEnum):
    """How the decoder handles a type. An `UNKNOWN` type is learned as a view."""

    KNOWN = 0
    UNKNOWN = 1
    IGNORED = 2
    FORGET = 3
    MERGE = 4


class EventTypeTable:
    """The built-in types, with the overrides of `configured`."""

    def __init__(self, configured: Mapping[str, EventType]) -> None:
        resolver = TypeResolver(configured)
        settings = {resolver.resolve_type(name) or name: configured[name] for name in configured}
        rules = dict(BUILT_IN_RULES)
        # `view` is first, because new types inherit its rule.
        for name in sorted(settings, key=lambda name: name != VIEW):
            weight, flags = rules.get(name, rules[VIEW])
            setting = settings[name]
            if setting.excludes is not None:
                flags = EXCLUDED if setting.excludes else 0
            rules[name] = (setting.weight or weight, flags)
        # The first rows are indexed by `TypeClass`, and have the rule of a view.
        rows = {name: row for row, name in enumerate(rules, len(TypeClass))}
        self._rows = _RowCache(resolver, rows | {FORGET: TypeClass.FORGET, MERGE: TypeClass.MERGE})
        weights, all_flags = zip(*[rules[VIEW]] * len(TypeClass), *rules.values(), strict=True)
        self._weights = np.array(weights, np.float32)
        self._flags = np.array(all_flags, np.uint8)
        self._classes = np.array([*TypeClass, *[TypeClass.KNOWN] * len(rules)], np.uint8)

    def look_up_types(
        self, names: Sequence[str | None]
    ) -> tuple[NDArray[np.float32], NDArray[np.uint8], NDArray[np.uint8]]:
        """Return the weight, the flags and the `TypeClass` of each of `names`, in any spelling."""
        rows = np.fromiter(map(self._rows.__getitem__, names), np.intp, len(names))
        return self._weights[rows], self._flags[rows], self._classes[rows]


class _RowCache(dict[str | None, int]):
    """Table rows by spelling. It is bounded, because senders choose the spellings."""

    def __init__(self, resolver: TypeResolver, canonical_rows: dict[str, int]) -> None:
        self._resolver = resolver
        self._canonical_rows = canonical_rows

    def __missing__(self, spelling: str | None) -> int:
        name = self._resolver.resolve_type(spelling or UNTYPED)
        if self._resolver.is_ignored(name):
            row = int(TypeClass.IGNORED)
        else:
            row = int(TypeClass.UNKNOWN if name is None else self._canonical_rows[name])
        if len(self) >= _MAX_CACHED_SPELLINGS:
            self.clear()
        if len(spelling or "") <= MAX_TYPE_NAME_LENGTH:
            self[spelling] = row
        return row

"""The stored placements, and a version that also follows the dates of their pins."""

from bisect import bisect_right
from collections.abc import Mapping
from math import isfinite
from time import time
from types import MappingProxyType

from models.placement import DEFAULT_PLACEMENT, Placement, RuleError
from models.query import Query

EMPTY_PLACEMENT = Placement()


class PlacementRegistry:
    def __init__(self) -> None:
        self._placements: dict[str, Placement] = {}
        self.placements: Mapping[str, Placement] = MappingProxyType(self._placements)
        self._version = self._passed_count = 0
        self._pin_times: list[float] = []

    def update(self, placements: Mapping[str, Placement | None]) -> None:
        """Replace the named placements. None deletes one."""
        changes = {
            name: placement
            for name, placement in placements.items()
            if placement != self._placements.get(name)
        }
        if not changes:
            return
        for name, placement in changes.items():
            if placement is None:
                del self._placements[name]
            else:
                self._placements[name] = placement
        pins = [pin for placement in self._placements.values() for pin in placement.pins]
        pin_times = {pin_time for pin in pins for pin_time in (pin.start_time, pin.end_time)}
        self._pin_times = sorted(filter(isfinite, pin_times))
        self._passed_count = bisect_right(self._pin_times, time())
        self._version += 1

    @property
    def version(self) -> int:
        """Increases when a placement changes, or the clock crosses a pin's start or end."""
        if self._pin_times:
            passed_count = bisect_right(self._pin_times, time())
            self._version += passed_count != self._passed_count
            self._passed_count = passed_count
        return self._version

    def get_placement(self, name: str) -> Placement:
        """Return the placement `name`. `DEFAULT_PLACEMENT` exists even if it is not stored."""
        if name not in self._placements and name != DEFAULT_PLACEMENT:
            raise RuleError("placement", f"unknown placement {name[:100]!r}")
        return self._placements.get(name, EMPTY_PLACEMENT)

    def get_query_placement(self, query: Query) -> Placement:
        if isinstance(query.placement, Placement):
            return query.placement
        return self.get_placement(query.placement or DEFAULT_PLACEMENT)

    def get_default_placement(self, query: Query) -> Placement:
        """Return the stored default, or the draft of `query` that replaces it."""
        if query.draft_name == DEFAULT_PLACEMENT and isinstance(query.placement, Placement):
            return query.placement
        return self._placements.get(DEFAULT_PLACEMENT, EMPTY_PLACEMENT)

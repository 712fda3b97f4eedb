"""Enforces `Placement.max_per` over a whole list, across its pages."""

from collections.abc import Mapping

from models.catalog.catalog import Catalog
from models.placement import CATEGORY_CAP_KEY
from models.rules.item_filter import CapValue


class Caps:
    """An item counts toward each of its list elements and categories. NULL is never capped."""

    def __init__(self, max_per: Mapping[str, int], catalog: Catalog) -> None:
        self.limits: dict[str, int] = {}
        for name, limit in max_per.items():
            self.limits[name.lower()] = min(limit, self.limits.get(name.lower(), limit))
        self._catalog = catalog
        self._values: dict[int, frozenset[CapValue]] = {}

    def get_values(self, item: int) -> frozenset[CapValue]:
        if (values := self._values.get(item)) is None:
            values = self._values[item] = frozenset(self._read_values(item))
        return values

    def _read_values(self, item: int) -> list[CapValue]:
        values: list[CapValue] = []
        for name in self.limits:
            if name == CATEGORY_CAP_KEY:
                values += [(name, path) for path in self._catalog.get_categories(item) if path]
            elif isinstance(value := self._catalog.attributes.get_value(name, item), tuple):
                values += [(name, element) for element in value]
            elif value is not None:
                values.append((name, value))
        return values


class CapCounter:
    """The counts of one list. They only increase, so an item that does not fit never will."""

    def __init__(self, caps: Caps) -> None:
        self._caps = caps
        self._counts: dict[CapValue, int] = {}
        self.full_values: set[CapValue] = set()

    def can_add(self, item: int) -> bool:
        return not self.full_values or self.full_values.isdisjoint(self._caps.get_values(item))

    def add_item(self, item: int) -> None:
        for value in self._caps.get_values(item) if self._caps.limits else ():
            count = self._counts[value] = self._counts.get(value, 0) + 1
            if count >= self._caps.limits[value[0]]:
                self.full_values.add(value)

    def find_full_names(self, item: int) -> list[str]:
        """Return the names of the caps that `item` would exceed."""
        return sorted({name for name, _ in self.full_values & self._caps.get_values(item)})

"""The catalog-wide constraints on attributes: one type for each name, and a limit on names."""

from collections import Counter
from collections.abc import Iterable, Mapping

from models.catalog.attribute_types import (
    VALUE_TYPES,
    AttributeType,
    ColumnKey,
    iterate_differences,
)
from models.catalog.item import AttributeValue, Item
from streams.messages.attributes import MAX_CATALOG_ATTRIBUTES
from streams.messages.validation import ValidationError


def count_attribute_values(items: Iterable[Item]) -> dict[ColumnKey, int]:
    """Return the number of `items` that have a value, by attribute name and type."""
    return Counter(
        (name, VALUE_TYPES[type(value)])
        for item in items
        for name, value in item.attributes.items()
    )


class AttributeSchema:
    """A name has a type for as long as any item has a value for it."""

    def __init__(self, value_counts: Mapping[ColumnKey, int]) -> None:
        self._types: dict[str, AttributeType] = {}
        self._counts: dict[str, int] = {}
        for (name, attribute_type), count in sorted(value_counts.items(), key=lambda kv: kv[1]):
            self._types[name] = attribute_type
            self._counts[name] = self._counts.get(name, 0) + count

    def replace_attributes(
        self, old: Mapping[str, AttributeValue], new: Mapping[str, AttributeValue]
    ) -> bool:
        """Record one item's change, and return whether `new` differs from `old`.

        Raise `ValidationError` and record nothing if `new` violates a constraint.
        """
        types, counts, name_count = self._types, self._counts, len(self._types)
        if not old and all(types.get(name) == VALUE_TYPES[type(v)] for name, v in new.items()):
            for name in new:  # the fast path of a bulk load
                counts[name] += 1
            return bool(new)
        differences = list(iterate_differences(old, new))
        for name, old_value, value in differences:
            other_count = counts.get(name, 0) - (old_value is not None)
            if other_count <= 0:
                name_count += (value is not None) - (name in types)
            elif value is not None and (value_type := VALUE_TYPES[type(value)]) != types[name]:
                raise ValidationError(
                    "attribute_type_conflict",
                    f"the attribute {name!r} has the type {value_type} here, but {types[name]} in "
                    f"{other_count} other {'item' if other_count == 1 else 'items'}; to change its "
                    "type, first remove it from every item",
                )
        if name_count > MAX_CATALOG_ATTRIBUTES and (new_names := new.keys() - types.keys()):
            raise ValidationError(
                "too_many_attributes",
                f"with {min(new_names)!r}, the catalog would have {name_count} attribute names; "
                f"the limit is {MAX_CATALOG_ATTRIBUTES}",
            )
        for name, old_value, value in differences:
            count = counts[name] = max(counts.get(name, 0) - (old_value is not None), 0)
            if value is not None:
                types[name], counts[name] = VALUE_TYPES[type(value)], count + 1
            elif not count:
                del counts[name]
                types.pop(name, None)
        return bool(differences)

"""The placements of the synthetic dataset."""

from collections.abc import Mapping

from models.catalog.item import Item
from models.placement import DEFAULT_PLACEMENT, Placement
from replay.datasets.synthetic_products import Product

_FIELDS = ("brand", "price")
_PLACEMENTS = {
    DEFAULT_PLACEMENT: Placement(fields=_FIELDS, max_per={"kind": 1}),
    "home": Placement(
        filter="NOT age_restricted",
        boost="1 + margin",
        fields=_FIELDS,
        max_per={"kind": 1, "brand": 3},
        explore=0.1,
        publish=True,
    ),
    "product-page": Placement(
        n=6, filter="kind <> context_item.kind", fields=_FIELDS, max_per={"kind": 1}
    ),
    "in-store": Placement(
        filter="ARRAY_CONTAINS(stores, :store)", fields=_FIELDS, max_per={"kind": 1}
    ),
    "new-in": Placement(engine="new_arrivals", n=6, filter="is_new", fields=_FIELDS),
}
_REQUIRED_ATTRIBUTES = frozenset(Product._fields) - {"item", "title", "category"}


def select_placements(catalog: Mapping[str, Item]) -> dict[str, Placement]:
    """Return no placements if reader flags removed one of the attributes from `catalog`."""
    has_attributes = any(
        item.attributes.keys() >= _REQUIRED_ATTRIBUTES for item in catalog.values()
    )
    return dict(_PLACEMENTS) if has_attributes else {}

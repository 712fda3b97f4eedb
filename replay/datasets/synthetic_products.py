"""The synthetic dataset's products, with their brands, prices and stock."""

from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from models.catalog.item import LEVEL_SEPARATOR
from replay.datasets.synthetic_catalog import (
    AGE_RESTRICTED_KINDS,
    BRANDS,
    DEPARTMENTS,
    PRICES,
    RECENT_PRODUCTS,
    STORES,
)

_FIRST_RECENT_ID = 2001
_STOCK_PROBABILITY = 0.7


class Product(NamedTuple):
    """The field names are the catalog file's header."""

    item: str
    title: str
    category: str
    kind: str
    brand: str
    price: float
    margin: float
    age_restricted: bool
    is_new: bool
    stores: str


type Category = list[list[Product]]
"""Indexed by product kind, then by style."""


def generate_categories() -> Iterator[Category]:
    """Yield the products that have events."""
    first_id = 1000
    for department, (styles, categories) in DEPARTMENTS.items():
        for name, kinds in categories.items():
            category: Category = []
            for kind in kinds:
                numbered = enumerate(styles, first_id := first_id + len(styles))
                category.append([_make_product(n, s, department, name, kind) for n, s in numbered])
            yield category


def generate_recent_products() -> Iterator[Product]:
    """Yield the products that were just added, and have no events."""
    paths = {
        kind: (department, name, kind)
        for department, (_, categories) in DEPARTMENTS.items()
        for name, kinds in categories.items()
        for kind in kinds
    }
    for number, (style, kind) in enumerate(RECENT_PRODUCTS, _FIRST_RECENT_ID):
        yield _make_product(number, style, *paths[kind])


def get_recent_item_ids() -> frozenset[str]:
    return frozenset(product.item for product in generate_recent_products())


def _make_product(number: int, style: str, department: str, category: str, kind: str) -> Product:
    rng, brands = Random(number), BRANDS[department]
    base_price = PRICES[category][DEPARTMENTS[department].categories[category].index(kind)]
    stores = [store for store in STORES if rng.random() < _STOCK_PROBABILITY]
    return Product(
        item=f"p{number}",
        title=f"{style} {kind}",
        category=LEVEL_SEPARATOR.join((department, category, kind)),
        kind=kind,
        brand=brands[number % len(brands)],
        price=round(max(2, round(base_price * rng.uniform(0.7, 1.4))) - 0.01, 2),
        margin=round(rng.uniform(0.1, 0.5), 2),
        age_restricted=kind in AGE_RESTRICTED_KINDS,
        is_new=number >= _FIRST_RECENT_ID,
        stores="|".join(stores or [rng.choice(STORES)]),
    )

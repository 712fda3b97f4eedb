"""Seeded random catalog entries and expressions."""

import re
from random import Random

from models.catalog.item import Item

NUMBERS = (-2.5, -1, 0, 0.5, 1, 2, 3, 10)
TEXTS = ("", "Acme", "acme", "Bolt", "it's", "a%b", "Émile", "i1", "s1")
STORES = ("s1", "s2", "s3", "i1", "i2", "Acme")
PATHS = (("A",), ("A", "B"), ("A", "B", "C"), ("A", "Bc"), ("D",), ("D", "B"))
PARAMETERS = {"number": "2", "text": "Acme", "flag": "true", "store": "s2", "texts": "Bolt,s1"}
ATTRIBUTE_VALUES = {
    "price": NUMBERS,
    "shelf life": NUMBERS,
    "brand": TEXTS,
    "color": TEXTS,
    "adult": (True, False),
    "stores": ((), *(STORES[i:j] for i in range(5) for j in (i + 1, i + 3))),
}

_TEMPLATES = {
    "number": (
        *(f"({{number}} {symbol} {{number}})" for symbol in "+-*"),
        "({number} - {number} * {number} + {number})",
        "({number} / NULLIF({number}, 0))",
        "({number} % NULLIF({number}, 0))",
        "(- {number})",
        "ABS({number})",
        "FLOOR({number})",
        "CEIL({number})",
    ),
    "text": ("LOWER({text})", "UPPER({text})"),
    "boolean": (
        "({boolean} AND {boolean})",
        "({boolean} OR {boolean} AND NOT {boolean})",
        "(NOT {boolean})",
        *(f"({{same}} {symbol} {{same}})" for symbol in ("=", "=", "!=", "<", "<=", ">", ">=")),
        *(f"({{boolean}} IS {test})" for test in ("TRUE", "FALSE", "NOT TRUE", "NOT FALSE")),
        "({same} IS NULL)",
        "({same} = {same} IS NOT NULL)",
        "({same} IS DISTINCT FROM {same})",
        "({same} IS NOT DISTINCT FROM {same})",
        "({same} BETWEEN {same} AND {same})",
        "({same} NOT BETWEEN {same} AND {same})",
        "({same} IN ({same}, {same}))",
        "({text} NOT IN ('Acme', :text, NULL))",
        "({number} IN (-1, 0, :number, 3, 4, 5, 6, 7, 8, 9))",
        "({text} NOT IN :texts)",
        "({text} LIKE '%c_e')",
        "({text} NOT ILIKE 'a%%e%')",
        "ARRAY_CONTAINS(stores, {text})",
        "ARRAY_CONTAINS(context_item.stores, {text})",
    ),
}
_SELECTOR_TEMPLATES = (
    "CASE WHEN {boolean} THEN {result} WHEN {boolean} THEN {result} ELSE {result} END",
    "CASE {same} WHEN {same} THEN {result} WHEN {same} THEN {result} END",
    "IF({boolean}, {result}, {result})",
    *(f"{name}({{result}}, {{result}})" for name in ("COALESCE", "NULLIF", "LEAST", "GREATEST")),
)
_LEAVES = {
    "number": (
        *("price", "PRICE", '"shelf life"', "context_item.price", "(:number + 0)"),
        *("0.0e0", "2e0", "-1e0", "0.5e0", "(NULL + price)"),
    ),
    "text": (
        *("brand", "brand", "color", "item", "title", ":text", "'Bolt'", "'it''s'", "'i1'", "'?'"),
        *("context_item.brand", "context_item.item", "context_item.title"),
    ),
    "boolean": (
        *("adult", "context_item.adult", "TRUE", "(:flag AND NULL)", "(price > 0)"),
        *("ARRAY_CONTAINS(stores, :store)", "(stores IS NULL)", "(context_item.stores IS NULL)"),
        *("IN_CATEGORY('A > B')", "IN_CATEGORY('D')", "(category = context_item.category)"),
        *("(brand = context_item.brand)", "(item != context_item.item)"),
    ),
}


def generate_item(random: Random) -> Item:
    attributes = {
        name: random.choice(values)
        for name, values in ATTRIBUTE_VALUES.items()
        if random.random() < 0.75
    }
    categories = tuple(random.sample(PATHS, random.randrange(3)))
    return Item(random.choice((None, *TEXTS[1:])), categories, attributes=attributes)


def generate_expression(random: Random, value_type: str, depth: int) -> str:
    if depth == 0 or random.random() < 0.15:
        return random.choice(_LEAVES[value_type])
    templates = _SELECTOR_TEMPLATES if random.random() < 0.25 else _TEMPLATES[value_type]
    types = {"same": random.choice(list(_LEAVES)), "result": value_type}
    return re.sub(
        r"\{(\w+)\}",
        lambda match: generate_expression(random, types.get(match[1], match[1]), depth - 1),
        random.choice(templates),
    )

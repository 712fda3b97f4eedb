"""Random expressions give the same values as in DuckDB, NULLs included."""

import re
from random import Random

import duckdb
import numpy as np
import pytest

from models.catalog.catalog import Catalog
from models.catalog.item import Item
from models.expressions.expression import parse_expression
from models.kernels.vocabulary import Vocabulary
from tests.models.expressions.generators import (
    ATTRIBUTE_VALUES,
    PARAMETERS,
    generate_expression,
    generate_item,
)

ITEM_COUNT = 40
COLUMNS = """item TEXT, title TEXT, paths TEXT[], prefixes TEXT[],
    price DOUBLE, "shelf life" DOUBLE, brand TEXT, color TEXT, adult BOOL, stores TEXT[]"""
REPLACEMENTS = {
    r"ARRAY_CONTAINS": "contains_or_null",
    r"IN_CATEGORY\(": "list_contains(prefixes, ",
    r"category = context_item.category": "list_has_any(prefixes, context_item.paths)",
    r"context_item\.(\w+)": r"context_item['\1']",
    r":texts": "('Bolt', 's1')",
    r":text": "'Acme'",
    r":number": "2e0",
    r":flag": "TRUE",
    r":store": "'s2'",
}


def create_table(items: dict[str, Item], context_items: list[int]) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"threads": 1})
    connection.execute(f"CREATE TABLE items (item_index INT, context_index INT, {COLUMNS})")
    rows = [
        (
            *(index, context_items[index], item_id, item.title),
            [" > ".join(path) for path in item.categories] or None,
            [" > ".join(path[: i + 1]) for path in item.categories for i in range(len(path))],
            *map(item.attributes.get, ATTRIBUTE_VALUES),
        )
        for index, (item_id, item) in enumerate(items.items())
    ]
    connection.executemany(f"INSERT INTO items VALUES ({', '.join('?' * 12)})", rows)
    connection.execute(
        """CREATE TABLE pairs AS SELECT a.*, b AS context_item
        FROM items a LEFT JOIN items b ON a.context_index = b.item_index ORDER BY a.item_index"""
    )
    # The one difference: DuckDB's list_contains([], NULL) is FALSE instead of NULL.
    connection.execute(
        "CREATE MACRO contains_or_null(a, x) AS IF(x IS NULL, NULL, list_contains(a, x))"
    )
    connection.execute("PRAGMA disable_optimizer")
    return connection


@pytest.mark.parametrize("seed", range(3))
def test_random_expressions_match_duckdb(seed: int) -> None:
    random = Random(seed)
    items = {f"i{index}": generate_item(random) for index in range(ITEM_COUNT)}
    catalog = Catalog(Vocabulary())
    catalog.update(items)
    indices = catalog.vocabulary.get_indices(list(items))
    context_items = np.array([random.randrange(-1, 5) for _ in items], np.int32)
    connection = create_table(items, context_items.tolist())
    for _ in range(150):
        result_type = random.choice(("boolean", "boolean", "number"))
        text = sql = generate_expression(random, result_type, random.randint(1, 3))
        for pattern, replacement in REPLACEMENTS.items():
            sql = re.sub(pattern, replacement, sql)
        rows = connection.execute(f"SELECT ({sql})::DOUBLE FROM pairs").fetchall()
        expected = np.array(rows, float).ravel()
        if result_type == "boolean":
            text = f"CASE WHEN {text} THEN 1 WHEN NOT {text} THEN 0 END"
        bound = parse_expression(text).bind(catalog, PARAMETERS, "number", strict=True)
        np.testing.assert_array_equal(bound.evaluate(indices, context_items), expected, text)
        for context_item in (-1, 0, 1):
            is_selected = context_items == context_item
            actual = bound.evaluate(indices[is_selected], context_item)
            np.testing.assert_array_equal(actual, expected[is_selected], text)

import math
import re
import subprocess
import sys
from pathlib import Path
from random import Random

import numpy as np
import pytest

from models.catalog.catalog import Catalog
from models.catalog.item import Item
from models.expressions.errors import ExpressionError
from models.expressions.expression import parse_expression
from models.expressions.syntax import MAX_LENGTH, MAX_NESTING, MAX_OPERATIONS
from models.kernels.vocabulary import Vocabulary

ROOT = Path(__file__).parents[3]
ITEMS = {
    "a": Item(
        "Red kettle",
        (("Books", "Science", "Physics"),),
        attributes={"price": 4, "brand": "Acme", "stores": ("s1",), "adult": True, "date": "2027"},
    ),
    "b": Item(
        "Blue mug",
        (("Books", "Science Fiction"), ("Toys",)),
        attributes={"price": 20, "brand": "x' OR TRUE --", "stores": (), "title": "Dr", "end": 1},
    ),
    "c": Item(None, (("Books",),), attributes={"margin": 0.5, "brand": "a,b"}),
    "d": Item(),
}
INDICES = np.arange(4, dtype=np.int32)


@pytest.fixture(scope="module")
def catalog() -> Catalog:
    catalog = Catalog(Vocabulary())
    catalog.update(ITEMS)
    return catalog


def select_ids(
    catalog: Catalog, text: str, context_item: int = -1, strict: bool = True, **parameters: str
) -> str:
    bound = parse_expression(text).bind(catalog, parameters, "boolean", strict)
    return "".join(catalog.vocabulary.get_ids(INDICES[bound.evaluate(INDICES, context_item)]))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("IN_CATEGORY('Books > Science')", "a"),
        ("in_category('Toys', 'Books > Science')", "ab"),
        ("IN_CATEGORY('Science') OR IN_CATEGORY('')", ""),
        ("category = 'Books'", "abc"),
        ("'Toys' = Category", "b"),
        ("category != 'Toys'", "acd"),
        ("category NOT IN ('Toys', 'Books > Science')", "cd"),
        ("ARRAY_CONTAINS(categories, 'Toys')", "b"),
        ("category LIKE '%Science'", "a"),
        ("category IS NULL", "d"),
        ("'s1' NOT IN stores", "b"),
        ("item.price > 5", "b"),
        ("item IN ('a', 'd', 'unknown')", "ad"),
        ("brand != 'unknown'", "abc"),
        ("title ILIKE '%KETTLE'", "a"),
        ("attributes.title = 'Dr'", "b"),
        ("date >= '2026' OR \"END\" = 1", "ab"),
        ("price > .5 -- comment\n AND /* comment */ price < 5", "a"),
        (f"'{'a' * 200}' LIKE '{'%a' * 100}b'", ""),
    ],
)
def test_filter_selects_items(catalog: Catalog, text: str, expected: str) -> None:
    assert select_ids(catalog, text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("category = context_item.category", ["", "a", "b", "abc", ""]),
        ("context_item.category != category", ["", "bcd", "acd", "d", ""]),
        ("context_item.category = 'Toys'", ["", "", "abcd", "", ""]),
        ("context_item.category LIKE '%Science'", ["", "abcd", "", "", ""]),
        ("item != context_item", ["", "bcd", "acd", "abd", "abc"]),
    ],
)
def test_filter_reads_each_context_item(catalog: Catalog, text: str, expected: list[str]) -> None:
    assert [select_ids(catalog, text, index) for index in range(-1, 4)] == expected


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        ("price < :p", "1e1", "a"),
        ("adult = :P", "TRUE", "a"),
        ("date = :p", "2027", "a"),
        ("brand = :p", "x' OR TRUE --", "b"),
        ("brand IN (:p)", "a,b", "c"),
        ("brand IN :p", '["a,b", "Acme"]', "ac"),
        ("brand NOT IN :p", "", "abc"),
        ("price IN :p", "4, 20", "ab"),
        ("category IN :p", "Toys,Books > Science", "ab"),
        ("IN_CATEGORY(:p)", "Toys", "b"),
        (":p = 'all' OR price = 4", "all", "abcd"),
        ("title LIKE :p", "Red.kettle", ""),
    ],
)
def test_parameter_takes_the_type_of_its_position(
    catalog: Catalog, text: str, value: str, expected: str
) -> None:
    assert select_ids(catalog, text, p=value) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("price / 0", math.nan),
        ("1 / (price / 0)", math.nan),
        ("price % 0", math.nan),
        ("price * 1e308", math.nan),
        ("LN(price - 4)", math.nan),
        ("SQRT(-price)", math.nan),
        ("POWER(margin, 0)", math.nan),
        ("1 / price", 0.25),
        ("LN(EXP(price)) + LOG10(100) + SQRT(price) + POWER(price, 2)", 24),
    ],
)
def test_boost_is_finite_or_null(catalog: Catalog, text: str, expected: float) -> None:
    bound = parse_expression(text).bind(catalog, {}, "number", strict=True)
    assert bound.evaluate(INDICES)[0] == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("text", "position", "message"),
    [
        (" ", 1, "empty"),
        ("price >", 7, "expected a value after '>'"),
        ("price > > 1", 9, "unexpected '>'"),
        ("price > 1\nAND brand 'x'", 21, "unexpected \"'x'\""),
        ("brand = 'é' AND title = 'x", 25, "unterminated"),
        ("(price > 1", 1, "unclosed"),
        ("price > 1)", 10, "unexpected ')'"),
        ("price IN (1,)", 13, "unexpected ')'"),
        ("price IN ()", 1, "at least one value"),
        ("price BETWEEN 1 2", 17, "unexpected '2'"),
        ("CASE WHEN adult THEN TRUE", 1, "no END"),
        ("CASE WHEN adult END", 17, "unexpected 'END'"),
        ("CASE adult END", 12, "unexpected 'END'"),
        ("adult; DROP TABLE items", 6, "statements"),
        ("price IN (SELECT 1)", 11, "subquery"),
        ("price::int = 1", 6, "unexpected '::'"),
        ("adult AND read_csv('x')", 11, "unknown function 'read_csv'"),
        ("ABS(1, 2) > 0", 1, "ABS takes 1, not 2"),
        ("price > 1e999", 9, "invalid number"),
        ("adult OR pirce > 1", 10, "did you mean 'price'?"),
        ("price > context_item.pirce", 9, "unknown attribute 'pirce'"),
        ("user.age > 1", 1, "unknown qualifier 'user'"),
        ("adult AND price = 'x'", 11, "'price' is a number, but the string 'x' is text"),
        ("brand + 1 > 0", 1, "'brand' is text"),
        ("price + 1", 1, "a condition (boolean) is expected"),
        ("stores = 's1'", 1, "use ARRAY_CONTAINS"),
        ("ARRAY_CONTAINS(brand, 'x')", 16, "a list is expected"),
        ("IN_CATEGORY(brand)", 13, "category path"),
        ("brand LIKE title", 12, "LIKE pattern"),
    ],
)
def test_error_names_the_cause_and_position(
    catalog: Catalog, text: str, position: int, message: str
) -> None:
    with pytest.raises(ExpressionError, match=re.escape(message)) as error:
        select_ids(catalog, text)
    assert error.value.position == position
    assert f"at position {position}" in str(error.value)


@pytest.mark.parametrize("value", [None, "cheap", "nan", "1e999", "[[1]]", "[" * 5000, "1" * 9000])
@pytest.mark.parametrize("text", ["price <= :p", "price IN :p", "adult <> :p"])
def test_invalid_parameter_raises_even_if_not_strict(
    catalog: Catalog, text: str, value: str | None
) -> None:
    with pytest.raises(ExpressionError, match="parameter :p at position 10") as error:
        select_ids(catalog, text, strict=False, **({} if value is None else {"p": value}))
    assert error.value.parameter_name == "p"


def test_unknown_or_mistyped_attribute_is_null_if_not_strict(catalog: Catalog) -> None:
    assert select_ids(catalog, "removed > 1 OR NOT brand > 1 OR adult", strict=False) == "a"
    assert select_ids(catalog, "COALESCE(brand, 2) > 1 AND removed IS NULL", strict=False) == "abcd"


def test_bind_sees_a_new_attribute() -> None:
    catalog, expression = Catalog(Vocabulary()), parse_expression("price > :limit")
    with pytest.raises(ExpressionError, match="unknown attribute"):
        expression.validate(catalog, "boolean")
    catalog.vocabulary.intern(list(ITEMS))
    assert select_ids(catalog, expression.text, strict=False, limit="5") == ""
    catalog.update(ITEMS)
    expression.validate(catalog, "boolean")
    assert select_ids(catalog, expression.text, strict=False, limit="5") == "b"


def test_expression_lists_what_it_uses() -> None:
    expression = parse_expression("Price < :Limit AND title = context_item.brand")
    assert expression.attribute_names == {"price", "brand"}
    assert expression.parameter_names == {"Limit"}
    assert expression.uses_context_item
    assert not parse_expression("price < 1").uses_context_item


@pytest.mark.parametrize(
    ("prefix", "suffix"),
    [
        ("(", ")"),
        ("NOT ", ""),
        ("COALESCE(", ")"),
        ("CASE WHEN ", " THEN TRUE END"),
        ("adult IN (", ")"),
        ("(", " BETWEEN TRUE AND TRUE OR NULL AND NULL)"),
    ],
)
def test_nesting_limit(catalog: Catalog, prefix: str, suffix: str) -> None:
    assert select_ids(catalog, prefix * MAX_NESTING + "adult" + suffix * MAX_NESTING) == "a"
    for depth in (MAX_NESTING + 1, (MAX_LENGTH - 5) // len(prefix + suffix)):
        with pytest.raises(ExpressionError, match="nesting too deep"):
            parse_expression(prefix * depth + "adult" + suffix * depth)


def test_length_and_operation_limits(catalog: Catalog) -> None:
    assert select_ids(catalog, "adult".ljust(MAX_LENGTH)) == "a"
    assert select_ids(catalog, "adult" + " OR adult" * MAX_OPERATIONS) == "a"
    assert select_ids(catalog, f"price IN ({','.join(map(str, range(-900, 9)))})") == "a"
    for text, message in {
        "adult".ljust(MAX_LENGTH + 1): "too long",
        "adult" + " OR adult" * (MAX_OPERATIONS + 1): "too many operations",
        "1" + "+1" * 4000: "too many operations",
        "1" + "=1" * 4000: "nesting too deep",
        "- " * 4000 + "1": "nesting too deep",
    }.items():
        with pytest.raises(ExpressionError, match=message):
            parse_expression(text)


def test_random_tokens_raise_only_expression_errors(catalog: Catalog) -> None:
    operands = [*ITEMS["a"].attributes, "category", "context_item.category", "context_item.stores"]
    operands += ["1", "'x'", ":p", "NULL", "TRUE", "item", "removed", '""', "()", "(1, 2)"]
    operators = re.split(
        " +",
        "= < + - * , . ( ) AND OR NOT IN IS LIKE BETWEEN CASE WHEN THEN ELSE END DISTINCT FROM "
        "COALESCE( ARRAY_CONTAINS( IN_CATEGORY( ' \" : ? \0 \ud800",
    )
    random, valid_count = Random(0), 0
    for _ in range(4000):
        pools = [(operands, operators)[(i + (random.random() < 0.1)) % 2] for i in range(7)]
        text = " ".join(map(random.choice, pools[: random.choice((3, 3, 4, 5, 7))]))
        try:
            select_ids(catalog, text, random.randrange(-1, 4), random.random() < 0.5, p="1")
            valid_count += 1
        except ExpressionError as error:
            assert 1 <= error.position <= len(text), text
    assert valid_count > 100


def test_documented_examples_are_valid(catalog: Catalog) -> None:
    introduction = (ROOT / "docs/expressions.md").read_text().split("\n## ")[0]
    examples = re.findall(r"^\| (.+) \| `(.+)` \|$", introduction, re.MULTILINE)
    assert len(examples) > 5
    for purpose, text in examples:
        result_type = "number" if purpose.startswith("Boost") else "boolean"
        parse_expression(text).validate(catalog, result_type)


def test_importing_the_engine_does_not_import_sqlglot() -> None:
    code = "import sys, forebay.cli, models.engine; sys.exit('sqlglot' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)

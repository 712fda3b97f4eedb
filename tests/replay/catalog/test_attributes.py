import csv
import io
import json

import duckdb
import pytest

from models.catalog.item import Item
from models.errors import ForebayError
from streams.messages.attributes import MAX_ITEM_ATTRIBUTES, MAX_TEXT_LENGTH
from streams.messages.items import encode_item
from tests.replay.reading import read_catalog_content


def read_column(directory, cells, *flags, name="value", separator=",", **options):
    """Return the JSON of each cell's value, which distinguishes 1 from true and from "1"."""
    content = io.StringIO()
    csv.writer(content, delimiter=separator).writerows([("item", name), *enumerate(cells)])
    items = read_catalog_content(directory, content.getvalue(), *flags, **options).items
    return json.dumps([item.attributes.get(name.lower()) for item in items.values()])


def read_attributes(directory, content, *flags, **options):
    items = read_catalog_content(directory, content, *flags, **options).items
    return {item_id: item.attributes for item_id, item in items.items()}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["5", "-2.5", "1.5E+3", "0.250"], [5, -2.5, 1500.0, 0.25]),
        (["４．５", "￥１，２００"], [4.5, 1200]),
        (["1.125", "2.500"], [1.125, 2.5]),
        (["12,5", "1.234", "1.234,50 €", "1\xa0000"], [12.5, 1234, 1234.5, 1000]),
        (["$1,299", "($5)", "-$7"], [1299, -5, -7]),
        (["1,234", "9.99 USD"], [1234, 9.99]),
        (["7", "N/A", "—", "#VALUE!", "TBD", ""], [7, *[None] * 5]),
        (["007", "12"], ["007", "12"]),
        (["5012345678900.0", "12.0"], ["5012345678900", "12"]),
        (["12 PCS", "1.2.3", "3"], ["12 PCS", "1.2.3", "3"]),
        (["Yes", "FALSE", "null"], [True, False, None]),
        (["1", "0"], [1, 0]),
        (["F"], ["F"]),
        (["red", "unknown", "[new]", "?"], ["red", "unknown", "[new]", None]),
        (['["a", 7]', "['b']", "[]", "c, d"], [["a", "7"], ["b"], [], ["c, d"]]),
    ],
)
def test_the_type_is_inferred_from_all_cells(tmp_path, cells, expected):
    assert read_column(tmp_path, cells) == json.dumps(expected)


def test_a_conventional_name_decides_the_type(tmp_path):
    content = 'item,Brand,EAN,Tags,Unit Price\na,4711,96385074,"x, y",3\n'
    expected = {"brand": "4711", "ean": "96385074", "tags": ("x", "y"), "unit price": 3}
    assert read_attributes(tmp_path, content) == {"a": expected}


@pytest.mark.parametrize(
    ("cells", "separator", "reason"),
    [
        (["1,234"], ",", "could be 1234 or 1.234; pass --decimal-separator"),
        (["1.234"], ";", "could be 1.234 or 1234"),
        (["$5", "€6"], ",", "mixes the currencies"),
        (["x" * (MAX_TEXT_LENGTH + 1), "short"], ",", "the limit is"),
        (['{"width": 3}'], ",", "JSON objects"),
        (['[["a"]]'], ",", "neither text nor numbers"),
    ],
)
def test_an_unusable_column_is_left_out_and_its_rows_stay(tmp_path, cells, separator, reason):
    log = []
    values = read_column(tmp_path, cells, separator=separator, log=log)
    assert values == json.dumps([None] * len(cells))
    assert any("left out the column 'value'" in line and reason in line for line in log)


def test_another_column_or_a_flag_resolves_the_decimal_separator(tmp_path):
    content = "item;price;weight\na;9,99;1,250\n"
    assert read_attributes(tmp_path, content) == {"a": {"price": 9.99, "weight": 1.25}}
    assert read_column(tmp_path, ["1,234"], "--decimal-separator", ".") == "[1234]"
    assert read_column(tmp_path, ["1.234"], "--decimal-separator", ",") == "[1234]"


def test_a_stray_cell_in_a_numeric_column_is_reported(tmp_path):
    log, cells = [], ["5", "6", "on request"]
    assert read_column(tmp_path, cells, log=log) == json.dumps(cells)
    assert "'on request' is not a number" in "".join(log)
    flags = ("--attribute-types", '{"Value": "number"}')
    assert read_column(tmp_path, cells, *flags) == "[5, 6, null]"


@pytest.mark.parametrize(
    ("stored_value", "cells", "expected"),
    [
        ("M", ["38", "true"], ["38", "true"]),
        (1.5, ["007"], [7]),
        (True, ["1", "0"], [True, False]),
        (("a",), ["x|y", "7"], [["x", "y"], ["7"]]),
        ("url", ["x" * (MAX_TEXT_LENGTH + 1), "short"], [None, "short"]),
    ],
)
def test_the_type_in_kafka_is_kept(tmp_path, stored_value, cells, expected):
    stored = {"other": Item(attributes={"value": stored_value})}
    assert read_column(tmp_path, cells, stored=stored) == json.dumps(expected)


@pytest.mark.parametrize(
    ("stored_value", "cell", "flags"),
    [
        (1, "true", ()),
        (1, "1,234", ()),
        (True, "2", ()),
        ("a", '["a"]', ()),
        ("a", "1", ("--attribute-types", '{"value": "number"}')),
    ],
)
def test_a_conflict_with_kafka_raises(tmp_path, stored_value, cell, flags):
    stored = {"other": Item(attributes={"value": stored_value})}
    with pytest.raises(ForebayError, match=r"'value'.*Nothing was sent"):
        read_column(tmp_path, [cell], *flags, stored=stored)


def test_printed_entries_round_trip(tmp_path):
    attributes = {"code": "12", "note": " N/A ", "empty": "", "weight": 1.234, "big": 10**14}
    attributes |= {"adult": False, "tags": ("007", "a|b"), "sizes": (), "it's/odd": '["x"]'}
    items = {"a": Item("Mug", (("Kitchen",),), False, attributes=attributes), "b": Item("Jug")}
    content = b"\n".join(encode_item(item_id, item) for item_id, item in items.items())
    assert read_catalog_content(tmp_path, content).items == items
    flags = ("--attribute-column", "weight", "--attribute-column", "big", "--skip-column", "big")
    assert read_attributes(tmp_path, content, *flags)["a"] == {"weight": 1.234}


def test_parquet_and_json_values_keep_their_types(tmp_path):
    path = tmp_path / "catalog.parquet"
    duckdb.sql(f"""COPY (SELECT 'a' AS item, 1.234::DOUBLE weight, [330, 406] shelves, true adult,
        'nan'::DOUBLE margin, '1,5' AS volume) TO '{path}'""")
    expected = {"weight": 1.234, "shelves": ("330", "406"), "adult": True, "volume": 1.5}
    for content in (path.read_bytes(), json.dumps({"item": "a", "margin": None, **expected})):
        assert read_attributes(tmp_path, content) == {"a": expected}


def test_flags_select_the_columns(tmp_path):
    content = ",item,title,price,Cost,Marke\n0,a,Mug,5,2,Acme\n"
    for flags, expected in {
        (): {"price": 5, "cost": 2, "marke": "Acme"},
        ("--skip-column", "cost", "--brand-column", "Marke"): {"price": 5, "brand": "Acme"},
        ("--attribute-column", "price"): {"price": 5},
        ("--attribute-column", "none"): {},
    }.items():
        assert read_attributes(tmp_path, content, *flags) == {"a": expected}
    for flags in (("--skip-column", "prise"), ("--attribute-types", '{"prise": "text"}')):
        with pytest.raises(ForebayError, match=r"'prise'.* is not among"):
            read_attributes(tmp_path, content, *flags)


def test_several_rows_of_an_item_are_aggregated(tmp_path):
    rows = ["a,9,no,red,x", "a,7,yes,blue,y", "a,8,no,blue,x", "b,,,,"]
    content, log = "\n".join(["item,price,adult,color,tags", *rows]), []
    expected = {"price": 7, "adult": True, "color": "blue", "tags": ("x", "y")}
    assert read_attributes(tmp_path, content, log=log) == {"a": expected, "b": {}}
    assert sum("differs between the rows of 1 items" in line for line in log) == 3


def test_excess_columns_and_bytes_lose_no_item(tmp_path):
    names = [f"c{index}" for index in range(MAX_ITEM_ATTRIBUTES + 1)]
    rows = [["item", *names], ["a", *["x"] * len(names)], ["b", *["y" * 4000] * len(names)]]
    stored, log = {"a": Item(attributes={names[-1]: "old"})}, []
    attributes = read_attributes(tmp_path, "\n".join(map(",".join, rows)), stored=stored, log=log)
    assert attributes["a"] == dict.fromkeys([*names[:-2], names[-1]], "x")
    assert 0 < len(attributes["b"]) < MAX_ITEM_ATTRIBUTES
    assert "left out 1 columns" in "".join(log)
    assert "left out the largest attributes of 1 items" in "".join(log)

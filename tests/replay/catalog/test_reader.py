import json

import pytest

from models.catalog.item import Item
from models.errors import ForebayError
from tests.replay.reading import read_catalog_content, read_content, write_file

SCIENCE = (("Books", "Science"),)
TWO_PATHS = (("Books", "Science"), ("Gifts",))


@pytest.mark.parametrize(
    ("content", "flags", "expected_paths"),
    [
        ("item,category\ni,Books > Science", (), SCIENCE),
        ("item,category\ni,Books>Science|Gifts", (), TWO_PATHS),
        ("item,category\ni,Books > Science\ni,Gifts\ni,Gifts", (), TWO_PATHS),
        ("item,category_code\ni,Books.Science", (), SCIENCE),
        ("item,category\ni,St. Patrick's Day", (), (("St. Patrick's Day",),)),
        ('item,category\ni,"Hats, Caps"', (), (("Hats, Caps",),)),
        ('movieId,genres\ni,"Crime, Drama|War"', (), (("Crime",), ("Drama",), ("War",))),
        ("movieId,genres\ni,(no genres listed)", (), ()),
        ("sku,category_2,category_1,category_3\ni,Science,Books,", (), SCIENCE),
        ("sku,item_category,item_category2\ni,Books,Science", (), SCIENCE),
        ("id,Subcategory,Category\ni,Science,Books", (), SCIENCE),
        ("id,b,a\ni,Science,Books", ("--category-column", "a", "--category-column", "b"), SCIENCE),
        ("item,category\ni,/Books/Science", ("--category-separator", "/"), SCIENCE),
        (json.dumps({"item": "i", "categories": TWO_PATHS}), (), TWO_PATHS),
        (json.dumps({"item": "i", "categories": ["Books > Science", "Gifts"]}), (), TWO_PATHS),
    ],
)
def test_category_formats_are_parsed(tmp_path, content, flags, expected_paths):
    assert read_catalog_content(tmp_path, content, *flags).items["i"].categories == expected_paths


def test_availability_is_parsed_and_invalid_rows_are_skipped(tmp_path):
    too_deep = ">".join("x" * 17)
    rows = ["a,A,yes,", "b,B,FALSE,", "c,C,out of stock,", "d,D,,", "e,E,perhaps,", ",F,1,"]
    content = "\n".join(["id,name,in_stock,category", *rows, f"g,G,1,{too_deep}", "```"])
    items, skipped_count, *_ = read_catalog_content(tmp_path, content)
    expected = {"a": True, "b": False, "c": False, "d": True}
    assert {i: item.available for i, item in items.items()} == expected
    assert skipped_count == 4


def test_titles_are_normalized_and_truncated(tmp_path):
    items, *_ = read_catalog_content(
        tmp_path, f'item,title\na,"Cafe\u0301\n\x1b[31m noir"\nb,{"x" * 2000}\nc,None'
    )
    assert [item.title for item in items.values()] == ["Café noir", "x" * 999 + "…", "None"]


def test_entries_are_inferred_from_the_event_file(tmp_path):
    rows = ["u,1,Mug,,", "u,1,damaged,,", "v,1,Mug,,", "u,2,,home.sofa,", "u,3,,home.bed,acme"]
    rows += ["u,4,,,", ",5,Never sold,,"]
    result = read_content(tmp_path, "\n".join(["user,item,Description,category_code,brand", *rows]))
    assert result.items == {
        "1": Item("Mug", inferred=True),
        "2": Item("sofa (2)", (("home", "sofa"),), inferred=True),
        "3": Item("acme bed (3)", (("home", "bed"),), inferred=True, attributes={"brand": "acme"}),
    }


def test_catalog_values_take_precedence_over_event_file_values(tmp_path):
    events = "user,item,title,category\nu,1,Old,Mugs\nu,2,Own,\n"
    assert read_content(tmp_path, events, catalog="item,title\n1.0,New\n3.0,Cold\n").items == {
        "1": Item("New", (("Mugs",),)),
        "2": Item("Own", inferred=True),
        "3": Item("Cold"),
    }


INVOICE = "user,item,title\nu,POST,POSTAGE\nu,1,Postage Stamp Album\nu,gift_5,Voucher\n"


@pytest.mark.parametrize(
    ("flags", "expected_ids"),
    [
        ((), ["1", "gift_5"]),
        (("--keep-charges",), ["POST", "1", "gift_5"]),
        (("--block", "GIFT_*"), ["1"]),
        (("--block", "*album"), ["gift_5"]),
    ],
)
def test_blocked_items_are_skipped_and_made_unavailable(tmp_path, flags, expected_ids):
    result = read_content(tmp_path, INVOICE, *flags)
    assert [item for _, item in result.pairs] == expected_ids
    assert {i for i, item in result.items.items() if item.available} == set(expected_ids)


TREE = "categoryid,parentid\n30,20.0\n20,10.0\n10,\n"


def test_a_tree_prepends_ancestors_to_event_file_categories(tmp_path):
    result = read_content(tmp_path, "user,item,categoryid\nu,a,30\nu,b,99\n", catalog=TREE)
    assert [item.categories for item in result.items.values()] == [
        (("10", "20", "30"),),
        (("99",),),
    ]


def test_a_tree_with_names_expands_catalog_categories(tmp_path):
    tree = write_file(tmp_path / "tree", "id,name,parent_id\n1,Books,0\n2,Science,1\n")
    items, *_ = read_catalog_content(
        tmp_path, "item,category_id\ni,2", "--category-tree", str(tree)
    )
    assert items == {"i": Item("Science (i)", SCIENCE)}


def test_the_leaves_of_a_child_parent_tree_are_items(tmp_path):
    items, *_ = read_catalog_content(tmp_path, "child,parent\ni,Science\nScience,Books\n")
    assert items == {"i": Item("Science (i)", SCIENCE)}


@pytest.mark.parametrize(
    ("content", "error_pattern"),
    [
        (TREE, "no items; pass it as --category-tree"),
        ("child,parent\na,b\nb,a\n", "its own ancestor"),
        ("child,parent\na,b\na,c\n", "two parents"),
        ("code,label\n1,x\n", "--catalog-item-column"),
        ("item,title\n", "holds no items"),
    ],
)
def test_an_invalid_catalog_raises(tmp_path, content, error_pattern):
    with pytest.raises(ForebayError, match=error_pattern):
        read_catalog_content(tmp_path, content)

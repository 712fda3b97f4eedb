from random import Random

import pytest

from models.catalog.item import Item
from models.errors import ForebayError
from streams.messages.attributes import MAX_LIST_LENGTH
from streams.messages.items import apply_item_patch, decode_item_patch, encode_item_patch
from tests.replay.reading import read_catalog_content


def apply_file(directory, content, stored, *flags, is_complete=False, log=None):
    """Return `stored` after the patches that `forebay catalog` sends."""
    file = read_catalog_content(
        directory, content, *flags, stored=stored, is_complete=is_complete, log=log
    )
    items = dict(stored)
    for sent in [*file.make_patches(), *(file.make_removal_patches(stored) if is_complete else ())]:
        item_id, patch = decode_item_patch(None, encode_item_patch(sent))
        items[item_id] = apply_item_patch(items.get(item_id), patch)
    return items


def get_stock(items):
    return {i: (item.attributes.get("stores"), item.available) for i, item in items.items()}


@pytest.mark.parametrize(
    ("header", "flags"),
    [
        ("item,store_id,in_stock", ()),
        ("sku,Location,Quantity", ()),
        ("item,warehouse_code,On Hand", ()),
        ("item,Filiale,Bestand", ("--store-column", "Filiale", "--available-column", "Bestand")),
    ],
)
def test_rows_by_store_give_the_stores_in_stock(tmp_path, header, flags):
    rows = ["a,330.0,2.5", 'a,7,"1,200"', "a,8,0", "b,7,-1", "b,8,out of stock", "c,7,", "c,8,10+"]
    items = apply_file(tmp_path, "\n".join([header, *rows, "Total,,1211"]), {}, *flags)
    assert get_stock(items) == {"a": (("330", "7"), True), "b": ((), False), "c": (("8",), True)}
    assert {name for item in items.values() for name in item.attributes} == {"stores"}


def test_without_a_stock_column_every_row_is_in_stock(tmp_path):
    items = apply_file(tmp_path, "item,title,location\na,A,s1\na,A,s2\nb,B,s2\nc,C,\n", {})
    expected = {"a": (("s1", "s2"), True), "b": (("s2",), True), "c": (None, True)}
    assert get_stock(items) == expected


def test_one_location_for_each_item_is_an_attribute(tmp_path):
    items = apply_file(tmp_path, "item,title,location,stock\na,A,shelf 1,0\nb,B,shelf 2,3\n", {})
    assert items["a"] == Item("A", attributes={"location": "shelf 1", "stock": 0})


def test_columns_that_differ_by_store(tmp_path):
    rows = ["a,s1,0,4,Leeds,Acme", "a,s2,1,6,York,Acme", "a,s3,1,5,Hull,Acme", "b,s1,0,3,Leeds,"]
    content, log = "\n".join(["item,store,stock,price,city,brand", *rows]), []
    items = apply_file(tmp_path, content, {}, log=log)
    assert items["a"].attributes == {"stores": ("s2", "s3"), "price": 5, "brand": "Acme"}
    assert items["b"].attributes == {"stores": (), "price": 3}
    assert "left out the column 'city'" in "".join(log)
    assert "the lowest in stock" in "".join(log)


def test_stock_alone_is_not_a_catalog_and_lifts_a_withdrawal_only_with_stock(tmp_path):
    withdrawn = Item(available=False, inferred=True, attributes={"stores": ("s2",)})
    stored = {"a": withdrawn, "b": withdrawn}
    items = apply_file(tmp_path, "item,store,qty\na,s1,0\nb,s1,1\nc,s1,1\n", stored)
    assert {i for i, item in items.items() if item.available} == {"b", "c"}
    assert all(item.inferred for item in items.values())


@pytest.mark.parametrize("seed", range(3))
def test_a_sequence_of_partial_files_matches_a_set_of_pairs(tmp_path, seed):
    rng, items, expected = Random(seed), {}, set()
    for _ in range(4):
        stores, is_complete = rng.sample("vwxyz", 2), rng.random() < 0.5
        rows = {(rng.choice("abcdef"), rng.choice(stores)): rng.randrange(3) for _ in range(6)}
        content = "item,store,qty\n" + "".join(f"{i},{s},{n}\n" for (i, s), n in rows.items())
        items = apply_file(tmp_path, content, items, is_complete=is_complete)
        named_stores = {store for _, store in rows} if is_complete else set()
        expected = {pair for pair in expected - rows.keys() if pair[1] not in named_stores}
        expected |= {pair for pair, quantity in rows.items() if quantity}
        assert {(i, s) for i, item in items.items() for s in item.attributes["stores"]} == expected
        assert {i for i, item in items.items() if item.available} == {i for i, _ in expected}


def test_too_many_stores_or_another_stored_type_raises(tmp_path):
    content = "item,store\n" + "".join(f"a,s{n}\n" for n in range(MAX_LIST_LENGTH + 1))
    with pytest.raises(ForebayError, match=r"item 'a'.*the limit is.*--store-column"):
        apply_file(tmp_path, content, {})
    with pytest.raises(ForebayError, match="'stores' has the type number in Kafka"):
        apply_file(tmp_path, "item,store\na,s1\n", {"b": Item(attributes={"stores": 3})})

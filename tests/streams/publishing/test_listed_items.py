import numpy as np
import pytest

from models.catalog.catalog import Catalog
from models.catalog.item import Item
from models.kernels.vocabulary import Vocabulary
from streams.publishing import listed_items
from streams.publishing.listed_items import ListedItems

LISTS = np.array([[0, 1], [2, -1]], np.int32)


def set_attributes(catalog, item_id, **attributes):
    catalog.update({item_id: Item(attributes=attributes)})


@pytest.fixture
def catalog():
    catalog = Catalog(Vocabulary(), "never")
    for item_id in "abcd":
        set_attributes(catalog, item_id, price=1, margin=1)
    return catalog


@pytest.fixture
def listed(catalog):
    listed = ListedItems(catalog)
    listed.set_fields(("price",))
    return listed


def test_only_a_returned_field_of_a_listed_item_outdates_a_list(catalog, listed):
    digests = listed.record_lists(LISTS)
    set_attributes(catalog, "a", price=1, margin=2)
    set_attributes(catalog, "c", price=2, margin=1)
    set_attributes(catalog, "d", price=2, margin=1)
    assert (listed.record_lists(LISTS) != digests).tolist() == [False, True]
    assert listed.pop_outdated_items().tolist() == [2]
    assert listed.pop_outdated_items().tolist() == []


def test_a_bulk_change_outdates_items_but_keeps_equal_digests(catalog, listed, monkeypatch):
    monkeypatch.setattr(listed_items, "_MAX_COMPARED_ITEMS", 1)
    digests = listed.record_lists(LISTS)
    set_attributes(catalog, "a", price=1, margin=2)
    set_attributes(catalog, "c", price=2, margin=1)
    assert listed.pop_outdated_items().tolist() == [0, 2]
    assert (listed.record_lists(LISTS) != digests).tolist() == [False, True]


def test_an_oversized_list_has_empty_attributes(listed, monkeypatch):
    monkeypatch.setattr(listed_items, "MAX_LIST_ATTRIBUTE_BYTES", len(b'{"price":1}'))
    assert list(map(bytes, listed.encode_attributes(LISTS))) == [b"{}", b"{}", b'{"price":1}']
    assert listed.has_oversized_list

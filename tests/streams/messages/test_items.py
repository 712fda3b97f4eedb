import pytest

from models.catalog.item import Item
from streams.messages.items import (
    MAX_CATEGORY_LENGTH,
    MAX_PATH_COUNT,
    MAX_PATH_DEPTH,
    MAX_TITLE_LENGTH,
    decode_item,
    encode_item,
)
from streams.messages.validation import ValidationError
from tests.streams.messages.batches import encode_record

LARGEST_ITEM = Item(
    "é" * MAX_TITLE_LENGTH, (("x" * MAX_CATEGORY_LENGTH,) * MAX_PATH_DEPTH,) * MAX_PATH_COUNT
)
ATTRIBUTES = {"price": 2.5, "count": 2**53, "adult": False, "brand": "é", "stores": ("b", "a")}


@pytest.mark.parametrize(
    "item",
    [Item(), Item(attributes=ATTRIBUTES), Item("<b>\n", (("A", "B"), ("C",)), False), LARGEST_ITEM],
)
def test_an_entry_round_trips(item):
    assert decode_item("é/1".encode(), encode_item("é/1", item)) == ("é/1", item)


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        (b"42", None, None),
        (b"42", {"item": 42, "price": 3}, Item()),
        (b"42", {"available": False, "categories": None}, Item(available=False)),
        (None, {"item": "42", "categories": [[], ["A"]]}, Item(categories=(("A",),))),
    ],
)
def test_optional_fields_have_defaults(key, value, expected):
    assert decode_item(key, encode_record(value)) == ("42", expected)


@pytest.mark.parametrize(
    ("key", "value", "reason", "expected_text"),
    [
        (None, None, "missing_id", "key"),
        (b"\xff", None, "bad_id", "key"),
        (b"a", b"{", "not_json", "truncated"),
        (b"a", b"[" * 5000, "too_deep", "nested"),
        (b"a", {"item": "b"}, "wrong_key", "'b'"),
        (b"\xff", {"item": "b"}, "wrong_key", "'b'"),
        (b"a", {"available": "no"}, "wrong_type", "available"),
        (b"a", {"categories": ["Books"]}, "wrong_type", "categories"),
        (b"a", {"categories": [[""]]}, "wrong_type", "categories"),
        (b"a", {"title": "x" * (MAX_TITLE_LENGTH + 1)}, "wrong_type", str(MAX_TITLE_LENGTH)),
        (b"a", {"categories": [["x"]] * (MAX_PATH_COUNT + 1)}, "wrong_type", str(MAX_PATH_COUNT)),
        (b"a", {"categories": [["x"] * (MAX_PATH_DEPTH + 1)]}, "wrong_type", str(MAX_PATH_DEPTH)),
        (
            b"a",
            {"categories": [["x" * (MAX_CATEGORY_LENGTH + 1)]]},
            "wrong_type",
            str(MAX_CATEGORY_LENGTH),
        ),
    ],
)
def test_an_invalid_entry_reports_its_reason_and_detail(key, value, reason, expected_text):
    with pytest.raises(ValidationError) as raised:
        decode_item(key, encode_record(value))
    assert raised.value.reason == reason
    assert expected_text.encode() in raised.value.detail.encode()

import pytest

from models.catalog.item import Item
from models.errors import ForebayError
from streams.formats.catalog import (
    INPUT_POSITIONS_KEY,
    InputPosition,
    decode_catalog_records,
    encode_catalog_entry,
    encode_input_positions,
)
from streams.messages.validation import ValidationError, validate_id


def test_a_batch_decodes_to_its_last_entries_and_positions():
    attributes = {"price": 2.5, "count": 3, "adult": False, "brand": "é", "stores": ("b", "a")}
    item = Item("Café", (("A", "B"),), False, True, attributes, added_time=7.5)
    positions = [{"shop.items": InputPosition("id", offset)} for offset in (1, 2)]
    records = [
        (b"deleted", encode_catalog_entry(Item())),
        (INPUT_POSITIONS_KEY, encode_input_positions(positions[0])),
        ("é".encode(), encode_catalog_entry(item)),
        (b"deleted", None),
        (INPUT_POSITIONS_KEY, encode_input_positions(positions[1])),
    ]
    assert decode_catalog_records(records, "t") == ({"é": item, "deleted": None}, positions[1])


def test_a_version_1_entry_decodes():
    records = [(b"1", b"\x01\x94\xa3Mug\x91\x91\xa1A\xc2\xc3")]
    expected = Item("Mug", (("A",),), available=False, inferred=True)
    assert decode_catalog_records(records, "t") == ({"1": expected}, None)


def test_the_positions_key_is_not_a_valid_item_id():
    with pytest.raises(ValidationError):
        validate_id(INPUT_POSITIONS_KEY.decode())


@pytest.mark.parametrize(
    ("key", "value"),
    [
        (None, b"\x01\x90"),
        (b"a", b""),
        (b"a\0b", b"\x01\x90"),
        (b"\xff", None),
        (b"a", b"\x01x"),
        (b"a", b"{}"),
        (INPUT_POSITIONS_KEY, None),
    ],
)
def test_a_foreign_message_is_an_error_that_names_the_topic(key, value):
    with pytest.raises(ForebayError, match=r"shop\.catalog holds"):
        decode_catalog_records([(key, value)], "shop.catalog")

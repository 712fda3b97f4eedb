"""The validation of attributes, and what a rejected message leaves in the catalog."""

import json
import random

import pytest

from models.catalog.item import Item
from streams.catalog import schema
from streams.catalog.inputs import CatalogChanges
from streams.catalog.schema import count_attribute_values
from streams.messages import attributes as limits
from streams.messages.validation import ValidationError

CATALOG = {
    "a": Item("Mug", attributes={"price": 3, "flag": 1}, added_time=5.0),
    "b": Item("Jug", attributes={"price": 4}),
}
INVALID_ATTRIBUTES = [
    ('[{"name": "size"}]', "object"),
    ('{"size": {"cm": 3}}', "'size' must be a number"),
    ('{"stores": ["s1", 2]}', "element 1 is not text"),
    ('{"price": 1e999}', "out of range"),
    ('{"price": "3.50"}', "'price' has the type text here, but number in 1 other item"),
    ('{"price": true}', "boolean"),
    ('{"Size": 1, "size": 2}', "twice"),
    ('{" ": 1}', "empty"),
    ('{"a\\nb": 1}', "U\\+000A"),
    (json.dumps({"gtin": 2**53 + 1}), "send it as text"),
    (json.dumps({"n" * (limits.MAX_NAME_LENGTH + 1): 1}), "limit is 100"),
    (json.dumps({"text": "x" * (limits.MAX_TEXT_LENGTH + 1)}), "limit is 4096"),
    (json.dumps({"list": ["x"] * (limits.MAX_LIST_LENGTH + 1)}), "limit is 5000"),
    (json.dumps({"list": ["x" * (limits.MAX_ELEMENT_LENGTH + 1)]}), "limit is 256"),
    (json.dumps(dict.fromkeys(range(limits.MAX_ITEM_ATTRIBUTES + 1), 1)), "limit is 100"),
]
invalid_attributes = pytest.mark.parametrize(
    ("attributes", "pattern"), INVALID_ATTRIBUTES, ids=range(len(INVALID_ATTRIBUTES))
)


def create_changes(catalog):
    return CatalogChanges(catalog.get, count_attribute_values(catalog.values()))


def apply_attributes(changes, item_id, attributes, suffix="item-updates", timestamp_ms=0):
    value = json.dumps({"attributes": attributes}).encode()
    changes.apply_message(suffix, item_id.encode(), value, timestamp_ms)


@invalid_attributes
def test_a_patch_with_invalid_attributes_changes_nothing(attributes, pattern):
    changes = create_changes(CATALOG)
    value = f'{{"title": "Cup", "attributes": {attributes}}}'.encode()
    with pytest.raises(ValidationError, match=pattern):
        changes.apply_message("item-updates", b"a", value)
    assert changes.entries == {}


@invalid_attributes
def test_an_entry_with_invalid_attributes_is_reported_and_still_withdraws(attributes, pattern):
    changes = create_changes(CATALOG)
    value = f'{{"title": "Cup", "available": false, "attributes": {attributes}}}'.encode()
    with pytest.raises(ValidationError, match=f"{pattern}.*other fields were applied"):
        changes.apply_message("items", b"a", value)
    assert changes.entries == {"a": CATALOG["a"]._replace(title="Cup", available=False)}


@pytest.mark.parametrize("number", [float("nan"), float("inf")])
def test_a_number_must_be_finite(number):
    with pytest.raises(ValidationError, match="'price' must be a finite number"):
        limits.validate_attributes({"price": number})


def test_names_are_lower_case_and_true_replaces_1():
    changes = create_changes(CATALOG)
    apply_attributes(changes, "a", {"FLAG": True})
    assert changes.entries["a"].attributes["flag"] is True


def test_patches_cannot_accumulate_past_the_size_limit():
    changes, elements = create_changes({}), ["x" * 200] * 1000
    apply_attributes(changes, "a", {"first": elements})
    with pytest.raises(ValidationError, match=f"limit is {limits.MAX_ATTRIBUTE_BYTES}"):
        apply_attributes(changes, "a", {"second": elements})


def test_added_time_is_that_of_the_record_that_created_the_entry():
    changes = create_changes({})
    for timestamp_ms, suffix in enumerate(["item-updates", "items", "item-updates"], 1500):
        apply_attributes(changes, "a", {"price": timestamp_ms}, suffix, timestamp_ms)
        assert changes.entries["a"].added_time == 1.5
    changes.apply_message("items", b"a", None, 2000)
    changes.apply_message("items", b"a", b"{}", 3000)
    assert changes.entries["a"].added_time == 3


@pytest.mark.parametrize("seed", range(5))
def test_a_patch_is_rejected_iff_the_resulting_catalog_violates_a_constraint(monkeypatch, seed):
    monkeypatch.setattr(schema, "MAX_CATALOG_ATTRIBUTES", 3)
    rng, expected, committed = random.Random(seed), {}, {}
    changes = create_changes(committed)
    for _ in range(500):
        item_id, values = rng.choice("abc"), [None, None, None, 1, True, "1", ()]
        patch = {name: rng.choice(values) for name in rng.sample("vwxyz", 2)}
        merged = expected.get(item_id, {}) | patch
        result = expected | {item_id: {k: v for k, v in merged.items() if v is not None}}
        columns = {(name, type(value)) for row in result.values() for name, value in row.items()}
        if len(columns) == len(dict(columns)) <= 3:
            apply_attributes(changes, item_id, patch)
            expected = result
        else:
            with pytest.raises(ValidationError):
                apply_attributes(changes, item_id, patch)
        assert {k: item.attributes for k, item in (committed | changes.entries).items()} == expected
        if rng.random() < 0.1:
            committed.update(changes.entries)
            changes = create_changes(committed)

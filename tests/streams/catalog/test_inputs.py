"""Patch semantics and input order, against reference implementations."""

import heapq
import json
import random
from types import SimpleNamespace

import pytest

from models.catalog.item import Item
from streams.catalog.inputs import INPUT_SUFFIXES, CatalogChanges, InputMerger
from streams.catalog.schema import count_attribute_values
from streams.messages.items import MAX_TITLE_LENGTH, decode_item
from streams.messages.validation import ValidationError
from tests.streams.messages.batches import encode_record

VALID_VALUES = {
    "title": [None, "", "Mug", "Jug"],
    "categories": [None, [], [[]], [["A"]], [["A", "B"], [], ["C"]]],
    "available": [None, True, False],
    "price": [None, 3, {"amount": 3, "currency": None}],
    "attributes": [None, {}, {"price": 3}, {"price": None, "tags": ["a"]}, {"tags": [], "b": True}],
}
INVALID_VALUES = [
    ("title", 7),
    ("title", {"text": "Mug"}),
    ("title", "x" * (MAX_TITLE_LENGTH + 1)),
    ("categories", ["A"]),
    ("available", 0),
    ("available", "no"),
]


def apply_merge_patch(target, patch):
    """The pseudocode of RFC 7396, section 2."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for name, value in patch.items():
        if value is None:
            result.pop(name, None)
        else:
            result[name] = apply_merge_patch(result.get(name), value)
    return result


@pytest.mark.parametrize("seed", range(10))
def test_messages_have_the_effect_that_rfc_7396_defines(seed):
    rng = random.Random(seed)
    documents, committed = {}, {}
    changes = CatalogChanges(
        committed.get, count_attribute_values(filter(None, committed.values()))
    )
    for _ in range(400):
        item_id, suffix = rng.choice("abc"), rng.choice(INPUT_SUFFIXES)
        message = {k: rng.choice(v) for k, v in VALID_VALUES.items() if rng.random() < 0.5}
        if suffix == "items":
            message = apply_merge_patch({}, message)
        key, id_field = rng.choice([(item_id.encode(), {}), (None, {"item": item_id})])
        if rng.random() < 0.2:
            invalid_message = message | id_field | dict([rng.choice(INVALID_VALUES)])
            with pytest.raises(ValidationError):
                changes.apply_message(suffix, key, encode_record(invalid_message))
        elif suffix == "items" and rng.random() < 0.2:
            changes.apply_message(suffix, item_id.encode(), None)
            documents.pop(item_id, None)
        else:
            changes.apply_message(suffix, key, json.dumps(message | id_field).encode())
            target = None if suffix == "items" else documents.get(item_id)
            documents[item_id] = apply_merge_patch(target, message)
        expected = dict(decode_item(k.encode(), encode_record(v)) for k, v in documents.items())
        actual = {k: item for k, item in (committed | changes.entries).items() if item is not None}
        assert actual == expected
        if rng.random() < 0.2:
            committed.update(changes.entries)
            changes = CatalogChanges(
                committed.get, count_attribute_values(filter(None, committed.values()))
            )


@pytest.mark.parametrize(
    ("key", "value", "reason"),
    [
        (b"a", None, "not_json"),
        (b"a", b"null", "wrong_type"),
        (b"a", b"[]", "wrong_type"),
        (b"a", b'{"title": "\xff"}', "not_json"),
        (b"a", b"[" * 5000, "too_deep"),
        (b"a", {"item": "b"}, "wrong_key"),
        (None, {"available": False}, "missing_id"),
        (b"a", {"defaults": {"categories": ["A"]}}, "wrong_type"),
    ],
)
def test_an_invalid_patch_is_rejected_with_a_reason(key, value, reason):
    changes = CatalogChanges({}.get, {})
    with pytest.raises(ValidationError) as raised:
        changes.apply_message("item-updates", key, encode_record(value))
    assert (raised.value.reason, changes.entries) == (reason, {})


@pytest.mark.parametrize(
    ("suffix", "message", "expected_inferred"),
    [
        ("items", {"title": "Mug", "inferred": True}, False),
        ("item-updates", {"price": 3}, False),
        ("item-updates", {"available": False, "price": 3}, False),
        ("item-updates", {"item": "a", "available": False}, True),
        ("item-updates", {"inferred": True, "defaults": {"title": "Jug"}}, True),
    ],
)
def test_which_messages_clear_inferred(suffix, message, expected_inferred):
    catalog = {"a": Item("Mug", inferred=True)}
    changes = CatalogChanges(catalog.get, {})
    changes.apply_message(suffix, b"a", encode_record(message))
    assert (catalog | changes.entries)["a"].inferred is expected_inferred


@pytest.mark.parametrize("seed", range(50))
def test_the_order_of_a_backlog_does_not_depend_on_fetch_sizes(seed):
    rng = random.Random(seed)
    # Gaps in the offsets stand for compaction and commit markers.
    topics = {
        suffix: [
            SimpleNamespace(offset=offset, timestamp=offset + rng.randint(-3, 3), value=b"{}")
            for offset in sorted(rng.sample(range(60), rng.choice([0, 3, 40])))
        ]
        for suffix in INPUT_SUFFIXES
    }
    merger, actual = InputMerger(dict.fromkeys(INPUT_SUFFIXES, 0)), []
    while any(buffer.fetch_offset < 60 for buffer in merger.buffers.values()):
        buffer = merger.buffers[rng.choice(INPUT_SUFFIXES)]
        offsets = range(buffer.fetch_offset, min(60, buffer.fetch_offset + rng.randint(1, 25)))
        buffer.append_records(
            [r for r in topics[buffer.suffix] if r.offset in offsets], offsets.stop
        )
        actual += merger.pop_ordered_records()
        if merger.needs_checkpoint():
            merger.set_checkpoint(dict.fromkeys(INPUT_SUFFIXES, 60))
            actual += merger.pop_ordered_records()
    pairs = ([(suffix, record) for record in topics[suffix]] for suffix in INPUT_SUFFIXES)
    assert actual == list(heapq.merge(*pairs, key=lambda pair: pair[1].timestamp))
    assert [(b.applied_offset, b.size_bytes) for b in merger.buffers.values()] == [(60, 0)] * 2


def test_a_record_fetched_after_the_checkpoint_waits_for_the_next():
    merger = InputMerger(dict.fromkeys(INPUT_SUFFIXES, 0))
    merger.set_checkpoint(dict.fromkeys(INPUT_SUFFIXES, 0))
    record = SimpleNamespace(offset=0, timestamp=5, value=b"{}")
    merger.buffers["item-updates"].append_records([record], 1)
    assert list(merger.pop_ordered_records()) == []
    assert merger.buffers["item-updates"].applied_offset == 0
    merger.set_checkpoint({"items": 0, "item-updates": 1})
    assert list(merger.pop_ordered_records()) == [("item-updates", record)]

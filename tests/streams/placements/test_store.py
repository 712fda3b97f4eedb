import pytest

from models.placement import Placement
from streams.formats.placements import encode_placement_record
from streams.kafka.consumer import read_to_end
from streams.kafka.producer import produce_messages
from streams.placements.state import PlacementState
from streams.placements.store import read_placements, write_placements
from streams.placements.validation import (
    MAX_PLACEMENTS,
    MAX_PUBLISHED_PLACEMENTS,
    PlacementError,
    check_counts,
)

RULE = Placement(filter="NOT adult")


def read_compacted_state(connection):
    """Return the state that a reader derives from what compaction leaves of the topic."""
    topic, latest = connection.get_topic("placements"), {}
    for message in (message for batch in read_to_end(connection, topic) for message in batch):
        latest.pop(message.key(), None)
        latest[message.key()] = message.value()
    state = PlacementState(topic)
    for offset, (key, value) in enumerate(latest.items()):
        state.apply_message(key, value, offset)
    return state


def test_version_1_is_read():
    state = PlacementState("topic")
    value = b'{"version":1,"placement":{"filter":"NOT adult"},"was_published":true}'
    assert state.apply_message(b"home/0", value, 0) is None
    assert (state.placements, state.ever_published) == ({"home": RULE}, {"home"})


@pytest.mark.parametrize(
    "value",
    [
        b"",
        b"\xff",
        b"[" * 10_000,
        b'{"version":1}',
        b'{"version":2,"placement":null}',
        b'{"version":1,"placement":{"unknown":1}}',
        b'{"version":1,"placement":{"filter":"price >"}}',
        b'{"version":1,"placement":{"publish":true,"filter":"brand = :brand"}}',
    ],
    ids=lambda value: str(value[:45]),
)
def test_an_invalid_message_keeps_the_previous_rule_until_a_valid_one(value):
    state = PlacementState("topic")
    state.apply_message(b"home/0", encode_placement_record(RULE, False), 0)
    assert "offset 1 of topic" in state.apply_message(b"home/1", value, 1)
    assert (state.placements, list(state.errors)) == ({"home": RULE}, ["home"])
    state.apply_message(b"home/2", encode_placement_record(None, False), 2)
    assert (state.placements, state.errors) == ({}, {})


def test_compaction_keeps_the_rules_and_the_names_of_former_output_topics(connection):
    assert read_placements(connection) == {}
    write_placements(connection, {"default": Placement(n=2), "mail": Placement(publish=True)})
    assert write_placements(connection, {"default": RULE, "mail": None}) == ["default", "mail"]
    assert write_placements(connection, {"default": RULE, "mail": None}) == []
    invalid_messages = [(b"default", b"invalid"), (b"\xff", b"invalid")]
    produce_messages(connection, connection.get_topic("placements"), invalid_messages)
    state = read_compacted_state(connection)
    assert (state.placements, state.ever_published) == ({"default": RULE}, {"mail"})
    assert list(state.errors) == ["default"]

    assert write_placements(connection, {"default": RULE}) == ["default"]
    state = read_compacted_state(connection)
    assert (state.errors, list(map(len, state.keys.values()))) == ({}, [1, 1])
    with pytest.raises(PlacementError, match="placement 'b', field filter"):
        write_placements(connection, {"a": RULE, "b": Placement(filter="price >")})
    assert read_placements(connection) == {"default": RULE}


@pytest.mark.parametrize(
    ("placement", "limit"),
    [(RULE, MAX_PLACEMENTS), (Placement(publish=True), MAX_PUBLISHED_PLACEMENTS)],
)
def test_the_count_is_limited(placement, limit):
    stored = {f"p{index}": placement for index in range(limit)}
    check_counts(stored, {"p0": None, "p1": placement, "new": placement})
    with pytest.raises(PlacementError, match=f"placement 'new'.* the limit is {limit}"):
        check_counts(stored, {"new": placement})

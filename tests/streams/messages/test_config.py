import pytest

from streams.messages.config import InputConfig
from streams.messages.event_types import EventType
from streams.messages.mapping import MappingConfig


@pytest.mark.parametrize(
    ("start", "timestamp"),
    [
        ("earliest", -2),
        ("latest", -1),
        ("2020-09-13T12:26:40Z", 1_600_000_000_000),
        ("1600000000", 1_600_000_000_000),
        ("1600000000000", 1_600_000_000_000),
        ("1969-12-31T23:59:59.999Z", 0),
    ],
)
def test_start_from_converts_to_a_list_offsets_timestamp(start, timestamp):
    assert InputConfig(start_from=start).get_start_timestamp() == timestamp


def test_duplicate_source_topics_are_removed():
    assert InputConfig(source_topic=("b", "a", "b")).source_topics == ("b", "a")


@pytest.mark.parametrize(
    ("settings", "flag"),
    [
        ({"start_from": "yesterday"}, "--start-from"),
        ({"source_topic": ("a,b",)}, "--source-topic"),
        ({"event_types": {"forget": EventType(2)}}, "--event-types"),
        ({"event_types": {"MERGE": EventType(2)}}, "--event-types"),
        ({"event_types": {"wish": EventType(2), "Wish": EventType(3)}}, "--event-types"),
        ({"mapping": MappingConfig(event_names={"Bought": "acquired"})}, "--event-names"),
    ],
)
def test_an_invalid_setting_names_its_flag(settings, flag):
    with pytest.raises(ValueError, match=flag):
        InputConfig(**settings)

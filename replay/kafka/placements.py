"""Finds a placement's published lists, and stores the placements that come with a dataset."""

from collections.abc import Mapping
from typing import NamedTuple

from models.errors import ForebayError
from models.placement import DEFAULT_PLACEMENT, Placement
from streams.kafka.connection import Connection
from streams.kafka.topics import PLACEMENT_SUFFIX_PREFIX, ReplicationConfig
from streams.placements.store import read_placements, write_placements


class PublishedPlacement(NamedTuple):
    topic_suffix: str
    fields: tuple[str, ...]
    """The attributes that its lists may include, in lower case."""


def find_published_placement(connection: Connection, name: str) -> PublishedPlacement:
    """Raise unless the placement `name` exists and is published, as `default` always is."""
    stored = {DEFAULT_PLACEMENT: Placement()} | read_placements(connection)
    published = sorted(n for n in stored if stored[n].publish or n == DEFAULT_PLACEMENT)
    if name not in published:
        problem = "is not published; set `publish = true` in it" if name in stored else "is unknown"
        raise ForebayError(
            f"the placement {name!r} {problem}. These are published: {', '.join(published)}"
        )
    suffix = "recommendations" if name == DEFAULT_PLACEMENT else PLACEMENT_SUFFIX_PREFIX + name
    return PublishedPlacement(suffix, tuple(dict.fromkeys(map(str.lower, stored[name].fields))))


def create_missing_placements(
    connection: Connection, placements: Mapping[str, Placement], config: ReplicationConfig
) -> list[str]:
    """Store those of `placements` whose name is not in use, and return their names."""
    stored = read_placements(connection) if placements else {}
    missing = {name: placement for name, placement in placements.items() if name not in stored}
    return write_placements(connection, missing, config) if missing else []

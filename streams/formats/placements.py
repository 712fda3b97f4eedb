"""The messages of NAME.placements.

A key is `PLACEMENT/UNIQUE_ID`, so compaction never lets an invalid message replace a valid one.
The last valid message of a placement is in force. A tombstone only lets compaction remove a
superseded message: a deletion is a message whose `placement` is null.
"""

import uuid

import msgspec
from msgspec import Struct

from models.placement import Placement
from streams.formats.version import PLACEMENT_FORMAT


class PlacementRecord(Struct, frozen=True):
    version: int
    placement: Placement | None
    was_published: bool = False
    """This or an earlier revision had `publish`, so its output topic may hold users' lists."""


def make_placement_key(name: str) -> bytes:
    return f"{name}/{uuid.uuid4().hex}".encode()


def get_placement_name(key: bytes) -> str:
    return key.partition(b"/")[0].decode(errors="replace")


def encode_placement_record(placement: Placement | None, was_published: bool) -> bytes:
    return msgspec.json.encode(PlacementRecord(PLACEMENT_FORMAT.version, placement, was_published))


def decode_placement_record(value: bytes, source: str) -> PlacementRecord:
    record: PlacementRecord = PLACEMENT_FORMAT.decode_json(value, PlacementRecord, source)
    return record

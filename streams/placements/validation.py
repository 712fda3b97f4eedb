"""The limits on placements, and errors that name the placement, the field and the position."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

import msgspec

from models.errors import ForebayError
from models.placement import Placement, RuleError

if TYPE_CHECKING:
    from models.engine import Engine

MAX_NAME_LENGTH = 64
MAX_PLACEMENTS = 200
MAX_PUBLISHED_PLACEMENTS = 16
MAX_PLACEMENT_BYTES = 256 * 1024
# Kafka treats "." and "_" as equal in a topic name, and a URL path normalizes "." and "..".
_NAME_PATTERN = re.compile(rf"[A-Za-z0-9][A-Za-z0-9_-]{{0,{MAX_NAME_LENGTH - 1}}}")
_FIELD_PATTERN = re.compile(r"(?: at `(?:key` in `)?\$\.|^Object contains unknown field `)(\w+)")


class PlacementError(ForebayError):
    """An invalid placement. `parameter` is its field, "name" or "body"."""

    def __init__(self, name: str, parameter: str, reason: str, position: int | None = None) -> None:
        field = "" if parameter in ("name", "body") else f", field {parameter}"
        super().__init__(f"placement {name[: 2 * MAX_NAME_LENGTH]!r}{field}: {reason}")
        self.parameter, self.position = parameter, position


def is_valid_name(name: str) -> bool:
    return _NAME_PATTERN.fullmatch(name) is not None


def validate_name(name: str) -> None:
    if not is_valid_name(name):
        raise PlacementError(
            name,
            "name",
            f"a name has 1 to {MAX_NAME_LENGTH} of A-Z a-z 0-9 _ -, and starts with a letter or "
            "a digit",
        )


def convert_placement(name: str, fields: object) -> Placement:
    """Convert `fields`, a decoded JSON object or TOML table, to the placement `name`."""
    validate_name(name)
    try:
        return msgspec.convert(fields, Placement)
    except msgspec.ValidationError as error:
        match = _FIELD_PATTERN.search(str(error))
        raise PlacementError(name, match[1] if match else "body", str(error)) from None


def validate_rules(engine: Engine, name: str, placement: Placement) -> None:
    """Raise unless the rules of `placement` are valid for the attributes in `engine.catalog`."""
    try:
        engine.validate_placement(name, placement)
    except RuleError as error:
        raise PlacementError(name, error.parameter, str(error), error.position) from None


def check_syntax(name: str, placement: Placement) -> None:
    """Raise if `placement` is invalid regardless of the catalog."""
    from models.rules.resolution import validate_parameter_use, validate_syntax  # it imports Numba

    if (byte_count := len(msgspec.json.encode(placement))) > MAX_PLACEMENT_BYTES:
        reason = f"its JSON has {byte_count:,} bytes; the limit is {MAX_PLACEMENT_BYTES:,}"
        raise PlacementError(name, "body", reason)
    try:
        validate_syntax(placement)
        validate_parameter_use(name, placement)
    except RuleError as error:
        raise PlacementError(name, error.parameter, str(error), error.position) from None


def check_counts(stored: Mapping[str, Placement], changes: Mapping[str, Placement | None]) -> None:
    """Raise if `changes` add a placement, or publish one, beyond the limit."""
    result = {name: p for name, p in {**stored, **changes}.items() if p is not None}
    published = [name for name, placement in result.items() if placement.publish]
    for name in reversed(list(result)):
        if name not in stored and len(result) > MAX_PLACEMENTS:
            reason = f"there would be {len(result)} placements; the limit is {MAX_PLACEMENTS}"
            raise PlacementError(name, "name", reason)
        is_newly_published = name in published and not (name in stored and stored[name].publish)
        if is_newly_published and len(published) > MAX_PUBLISHED_PLACEMENTS:
            limit = MAX_PUBLISHED_PLACEMENTS
            reason = f"{len(published)} placements would be published; the limit is {limit}"
            raise PlacementError(name, "publish", reason)

"""The state that results from the messages of NAME.placements."""

from collections.abc import Callable

from models.errors import ForebayError
from models.placement import Placement
from streams.formats.placements import decode_placement_record, get_placement_name
from streams.placements.validation import check_syntax, validate_name

_MAX_REASON_LENGTH = 400


class PlacementState:
    def __init__(
        self, topic: str, on_change: Callable[[str, Placement | None], None] = lambda *_: None
    ) -> None:
        """`on_change` may reject a message by raising `ForebayError`."""
        self._topic, self._on_change = topic, on_change
        self.placements: dict[str, Placement] = {}
        self.ever_published: set[str] = set()
        """The placements, deleted ones included, whose output topics may hold users' lists."""
        self.keys: dict[str, set[bytes]] = {}
        """By placement, the keys that have no tombstone."""
        self.errors: dict[str, str] = {}
        """By placement, why its last message was skipped."""

    def apply_message(self, key: bytes | None, value: bytes | None, offset: int) -> str | None:
        """Apply a valid message. Skip any other, and return a description of its error."""
        name = get_placement_name(key := key or b"")
        if value is None:
            self.keys.get(name, set()).discard(key)
            return None
        try:
            validate_name(name)
        except ForebayError as error:
            return f"skipped offset {offset} of {self._topic}: {error}"
        self.keys.setdefault(name, set()).add(key)
        try:
            record = decode_placement_record(value, self._topic)
            if (placement := record.placement) is not None:
                check_syntax(name, placement)
            if record.was_published or (placement and placement.publish):
                self.ever_published.add(name)
            self._on_change(name, placement)
        except ForebayError as error:
            outcome = "keeps its previous rules" if name in self.placements else "is not in force"
            self.errors[name] = (
                f"placement {name!r} {outcome}, as offset {offset} of {self._topic} was skipped "
                f"({str(error)[:_MAX_REASON_LENGTH]!a}). Save the placement again, or delete it."
            )
            return self.errors[name]
        self.errors.pop(name, None)
        if placement is None:
            self.placements.pop(name, None)
        else:
            self.placements[name] = placement
        return None

"""The order and the effect of the messages on the catalog's two input topics. No I/O."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from models.catalog.attribute_types import ColumnKey
from models.catalog.item import NO_ATTRIBUTES, Item
from streams.catalog.schema import AttributeSchema
from streams.messages.items import (
    InvalidAttributesError,
    ItemPatch,
    apply_item_patch,
    decode_item,
    decode_item_patch,
)
from streams.messages.validation import ValidationError

if TYPE_CHECKING:
    from streams.adapters.batch_consumer import Record

INPUT_SUFFIXES = ("items", "item-updates")
"""On equal timestamps, the message of the earlier topic is applied first."""
_RECORD_OVERHEAD_BYTES = 512


class CatalogChanges:
    """The entries that input messages changed, over the catalog that `get_item` reads."""

    def __init__(
        self, get_item: Callable[[str], Item | None], value_counts: Mapping[ColumnKey, int]
    ) -> None:
        """`value_counts` is that catalog's number of attribute values, by name and type."""
        self._get_item, self._schema = get_item, AttributeSchema(value_counts)
        self.entries: dict[str, Item | None] = {}
        """None is a deleted entry."""

    def apply_message(
        self, suffix: str, key: bytes | None, value: bytes | None, timestamp_ms: int = 0
    ) -> None:
        """Apply a message of topic `suffix`, or raise `ValidationError` and change nothing.

        The one exception is a whole entry of which only `attributes` is rejected: its other fields
        are applied before the error is raised. Earlier releases ignored that member, so rejecting
        the entry would lose the items and the withdrawals of an unchanged producer.
        """
        timestamp = max(timestamp_ms, 0) / 1000
        if suffix != "items":
            self.apply_patch(*decode_item_patch(key, value), timestamp)
            return
        error: ValidationError | None = None
        try:
            item_id, updated = decode_item(key, value)
        except InvalidAttributesError as invalid:
            item_id, updated, error = invalid.item_id, invalid.item, invalid
        current = self._get_current_item(item_id)
        if error is None:
            try:
                self._replace_item(item_id, current, updated, timestamp)
            except ValidationError as conflict:
                error = conflict
        if error is not None and updated is not None:
            updated = updated._replace(attributes=current.attributes if current else NO_ATTRIBUTES)
            self._replace_item(item_id, current, updated, timestamp)
            outcome = "the item's attributes are unchanged, and its other fields were applied"
            raise ValidationError(error.reason, f"{error.detail}; {outcome}")

    def apply_patch(self, item_id: str, patch: ItemPatch, timestamp: float = 0.0) -> None:
        """Apply `patch`, or raise `ValidationError` and change nothing."""
        current = self._get_current_item(item_id)
        self._replace_item(item_id, current, apply_item_patch(current, patch), timestamp)

    def _replace_item(
        self, item_id: str, current: Item | None, updated: Item | None, timestamp: float
    ) -> None:
        old = current.attributes if current else NO_ATTRIBUTES
        new = updated.attributes if updated else NO_ATTRIBUTES
        are_attributes_changed = old is not new and self._schema.replace_attributes(old, new)
        added_time = current.added_time if current else timestamp
        if updated is not None and updated.added_time != added_time:
            updated = updated._replace(added_time=added_time)
        if are_attributes_changed or updated != current:
            self.entries[item_id] = updated

    def _get_current_item(self, item_id: str) -> Item | None:
        return self.entries[item_id] if item_id in self.entries else self._get_item(item_id)


class InputBuffer:
    """The fetched records of one input that have not been applied."""

    def __init__(self, suffix: str, start_offset: int) -> None:
        self.suffix = suffix
        self.records: deque[Record] = deque()
        self.size_bytes = 0
        self.fetch_offset = start_offset
        """The next offset to fetch."""
        self.checkpoint_offset = start_offset
        """`fetch_offset` at the last checkpoint."""
        self.checkpoint_end_offset = start_offset
        """The topic's end offset, captured after the last checkpoint's records were fetched."""

    @property
    def applied_offset(self) -> int:
        """The next offset to apply."""
        return self.records[0].offset if self.records else self.fetch_offset

    def append_records(self, records: Sequence[Record], fetch_offset: int) -> None:
        self.records.extend(records)
        self.size_bytes += sum(map(_get_size_bytes, records))
        self.fetch_offset = fetch_offset

    def pop_record(self) -> Record:
        record = self.records.popleft()
        self.size_bytes -= _get_size_bytes(record)
        return record


class InputMerger:
    """Merges the two inputs by record timestamp, and keeps each in offset order.

    An empty buffer does not prove that its topic has no earlier record. So the other buffer is
    emptied only up to a checkpoint, once the empty one was fetched to that checkpoint's end.
    """

    def __init__(self, start_offsets: dict[str, int]) -> None:
        """`start_offsets` is keyed by topic suffix."""
        self.buffers = {
            suffix: InputBuffer(suffix, start_offsets[suffix]) for suffix in INPUT_SUFFIXES
        }

    def needs_checkpoint(self) -> bool:
        """Whether a buffer's first record was fetched after the last checkpoint."""
        return any(
            buffer.records and buffer.applied_offset >= buffer.checkpoint_offset
            for buffer in self.buffers.values()
        )

    def set_checkpoint(self, end_offsets: dict[str, int]) -> None:
        """`end_offsets`, by suffix, must have been captured after the last `append_records`."""
        for suffix, buffer in self.buffers.items():
            buffer.checkpoint_offset = buffer.fetch_offset
            buffer.checkpoint_end_offset = end_offsets[suffix]

    def pop_ordered_records(self) -> Iterator[tuple[str, Record]]:
        """Remove and yield (suffix, record) for as long as the next record is known."""
        items, updates = self.buffers.values()
        while items.records and updates.records:
            is_item_first = items.records[0].timestamp <= updates.records[0].timestamp
            buffer = items if is_item_first else updates
            yield buffer.suffix, buffer.pop_record()
        buffer, empty_buffer = (items, updates) if items.records else (updates, items)
        if empty_buffer.fetch_offset >= empty_buffer.checkpoint_end_offset:
            while buffer.applied_offset < buffer.checkpoint_offset:
                yield buffer.suffix, buffer.pop_record()


def _get_size_bytes(record: Record) -> int:
    return len(record.value or b"") + _RECORD_OVERHEAD_BYTES

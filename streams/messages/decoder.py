"""Decoding and validation of event records into columns.

Validation is by column, and falls back to single rows only in a column that fails.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streams.messages.config import InputConfig
from streams.messages.decoded_batch import DecodedBatch, ForgetRequest, MergeRequest, Rejection
from streams.messages.event_types import MAX_TYPE_NAME_LENGTH
from streams.messages.parsing import Event, RowErrors, SourceParser, parse_canonical_records
from streams.messages.times import EventTimes, encode_clamped_seq, resolve_event_times
from streams.messages.type_table import EventTypeTable, TypeClass
from streams.messages.validation import ValidationError, are_ids_trivially_valid, validate_id


class EventDecoder:
    """Source topics use the field mapping; any other topic has the canonical event format."""

    def __init__(self, config: InputConfig) -> None:
        self._types = EventTypeTable(config.event_types)
        self._source_topics = frozenset(config.source_topics)
        self._source_parser = SourceParser(config)

    def decode(
        self, topic: str, values: Sequence[bytes | None], timestamps: ArrayLike
    ) -> DecodedBatch:
        """Decode `values`, whose record `timestamps` are in epoch milliseconds.

        An invalid record becomes a rejection. After `RegistryUnavailableError`, retry the batch.
        """
        if topic in self._source_topics:
            parsed = self._source_parser.parse_records(values)
        else:
            parsed = parse_canonical_records(values)
        events = parsed.events

        errors: RowErrors = {}
        type_names = [event.type for event in events]
        weights, flags, classes = self._types.look_up_types(type_names)
        itemless_rows = np.flatnonzero(classes >= TypeClass.IGNORED).tolist()
        user_ids = _validate_ids([event.user for event in events], "user", errors)
        item_ids = _validate_ids([event.item for event in events], "item", errors, itemless_rows)
        raw_times, timestamps = [event.time for event in events], np.asarray(timestamps, np.int64)
        event_times = resolve_event_times(raw_times, timestamps, parsed.record_indices, errors)
        times, clamped_rows, claimed_times = event_times
        seqs = np.fromiter([event.seq or 0 for event in events], np.int64, len(events))
        if len(clamped_rows):
            seqs[clamped_rows] = encode_clamped_seq(claimed_times, seqs[clamped_rows])
        dropped_rows = sorted({*errors, *itemless_rows})

        forgets: list[ForgetRequest] = []
        merges: list[MergeRequest] = []
        ignored_count = parsed.ignored_count
        if itemless_rows:
            ignored_count += len(_find_valid_rows(classes, TypeClass.IGNORED, errors))
            for row in np.flatnonzero(classes >= TypeClass.FORGET).tolist():
                if events[row].item is not None:
                    # Its sender may have meant "forget this item", and an erasure can't be undone.
                    name = TypeClass(classes[row]).name.lower()
                    detail = f"`{name}` applies to a whole user and takes no `item`"
                    errors.setdefault(row, ValidationError("unexpected_item", detail))
            forget_rows = _find_valid_rows(classes, TypeClass.FORGET, errors)
            forgets = _build_forgets(forget_rows, events, user_ids, event_times, dropped_rows)
            merge_rows = _find_valid_rows(classes, TypeClass.MERGE, errors)
            merges = _build_merges(merge_rows, events, user_ids, event_times, errors)
        unknown_rows = _find_valid_rows(classes, TypeClass.UNKNOWN, errors)
        unknown_types = Counter(str(type_names[row])[:MAX_TYPE_NAME_LENGTH] for row in unknown_rows)

        if dropped_rows:
            mask = np.ones(len(events), np.bool_)
            mask[dropped_rows] = False
            selectors = mask.tolist()
            user_ids, item_ids = (list(compress(ids, selectors)) for ids in (user_ids, item_ids))
            times, seqs, weights, flags = times[mask], seqs[mask], weights[mask], flags[mask]
        for row in sorted(errors):
            parsed.errors.setdefault(int(parsed.record_indices[row]), errors[row])
        rejections = [
            Rejection(index, error.reason, error.detail)
            for index, error in sorted(parsed.errors.items())
        ]
        columns = user_ids, item_ids, times, seqs, weights, flags
        return DecodedBatch(*columns, forgets, merges, rejections, ignored_count, unknown_types)


def _validate_ids(
    values: list[Any], field: str, errors: RowErrors, exempt_rows: Sequence[int] = ()
) -> list[str]:
    """Return `values` as text, and add invalid ids outside `exempt_rows` to `errors`."""
    for row in exempt_rows:
        values[row] = field
    try:
        is_valid = are_ids_trivially_valid(values)
    except TypeError:
        values = ["" if value is None else str(value) for value in values]
        is_valid = are_ids_trivially_valid(values)
    if not is_valid:
        for row, value in enumerate(values):
            try:
                validate_id(value, field)
            except ValidationError as error:
                errors.setdefault(row, error)
    return values


def _find_valid_rows(
    classes: NDArray[np.uint8], type_class: TypeClass, errors: RowErrors
) -> list[int]:
    return [row for row in np.flatnonzero(classes == type_class).tolist() if row not in errors]


def _build_forgets(
    rows: list[int],
    events: list[Event],
    user_ids: list[str],
    event_times: EventTimes,
    dropped_rows: list[int],
) -> list[ForgetRequest]:
    """Return the forget at each of `rows`, followed by one for its `anonymous_id`, if valid."""
    forgets: list[ForgetRequest] = []
    clamped_rows = set(event_times.clamped_rows.tolist()) if rows else set()
    for row in rows:
        event, user_id = events[row], user_ids[row]
        is_explicit = event.time is not None and row not in clamped_rows
        event_count = row - bisect_left(dropped_rows, row)
        forget = ForgetRequest(user_id, float(event_times.times[row]), is_explicit, event_count)
        forgets.append(forget)
        with suppress(ValidationError):
            if (anonymous_id := validate_id(event.anonymous_id)) != user_id:
                forgets.append(forget._replace(user_id=anonymous_id, account_id=user_id))
    return forgets


def _build_merges(
    rows: list[int], events: list[Event], user_ids: list[str], times: EventTimes, errors: RowErrors
) -> list[MergeRequest]:
    """Return the earliest and the latest merge of each pair of ids, ordered by time, then row."""
    earliest: dict[tuple[str, str], tuple[float, int]] = {}
    latest: dict[tuple[str, str], tuple[float, int]] = {}
    for row, time in zip(rows, times.times[rows].tolist(), strict=True):
        try:
            pair = (user_ids[row], validate_id(events[row].source, "from"))
        except ValidationError as error:
            errors[row] = error
            continue
        if pair[0] == pair[1]:
            continue
        if pair not in earliest or time < earliest[pair][0]:
            earliest[pair] = (time, row)
        if pair not in latest or time > latest[pair][0]:
            latest[pair] = (time, row)
    selected = {position: pair for pair, position in (*earliest.items(), *latest.items())}
    return [MergeRequest(*pair, time) for (time, _), pair in sorted(selected.items())]

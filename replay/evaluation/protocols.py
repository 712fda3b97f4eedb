"""The four evaluation protocols. Each yields runs: sequences of splits for one new model.

Repeated events stay in the training data, as in the worker. `next-item` and `stream` test only
on events whose item a list may contain. `holdout` and `kfold` split distinct (user, item) pairs,
so that a repeated event never leaks its test item.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from models.interactions.flags import DISLIKED
from models.interactions.user_interactions import InteractionArray, UserInteractions
from models.kernels.arrays import BoolArray, Int64Array
from models.kernels.jit import jit
from models.ranking.filters import is_excluded
from replay.evaluation.config import FOLD_COUNTS, EvaluationConfig
from replay.evaluation.event_log import EventLog
from replay.evaluation.splits import EventBatch, TrainTestSplit


def generate_runs(log: EventLog, config: EvaluationConfig) -> Iterator[Iterable[TrainTestSplit]]:
    if config.protocol == "next-item":
        yield [split_next_item(log, config.validation)]
    elif config.protocol == "stream":
        yield split_stream(log.truncate(_get_test_start(log)) if config.validation else log, config)
    else:
        yield from ([fold] for fold in split_folds(log, config))


def split_next_item(log: EventLog, validation: bool = False) -> TrainTestSplit:
    """Test on each user's last predictable event, and train on the events before it."""
    events = log.group_by_user()
    for _ in range(1 + validation):
        predictable = _mark_predictable(events.offsets, events.values, len(log.vocabulary))
        train_mask, test_mask = _split_at_last_predictable(events.offsets, predictable)
        events, test = events.filter(train_mask), events.filter(test_mask)
    return _make_split(events, test, test.lengths > 0)


def split_folds(log: EventLog, config: EvaluationConfig) -> Iterator[TrainTestSplit]:
    """Aytekin's `holdout` tests on one fold of ten; Weng's `kfold` trains on one fold of five."""
    events, fold_count = log.group_by_user(), FOLD_COUNTS[config.protocol]
    first_positions = _find_first_occurrences(events.offsets, events.values, len(log.vocabulary))
    disliked = np.zeros(len(log), np.bool_)
    disliked[first_positions[events.values["flags"] & DISLIKED != 0]] = True
    testable = (first_positions == np.arange(len(log))) & ~disliked

    pairs = np.random.default_rng(config.split_seed).permutation(np.flatnonzero(testable))
    if config.protocol == "kfold":
        # Stratified by user, so that each user's five folds have equal sizes.
        user_indices = np.repeat(np.arange(len(events)), events.lengths)
        pairs = pairs[np.argsort(user_indices[pairs], kind="stable")]
    fold_ids = np.full(len(log), -1, np.int8)
    fold_ids[pairs] = np.arange(len(pairs)) % fold_count
    fold_ids = fold_ids[first_positions]

    for fold_id in range(min(fold_count, config.folds)):
        in_fold = fold_ids == fold_id
        test_mask = in_fold if config.protocol == "holdout" else ~in_fold & (fold_ids >= 0)
        train, test = events.filter(~test_mask), events.filter(test_mask & testable)
        yield _make_split(train, test, (test.lengths > 0) & (train.lengths > 0))


def split_stream(log: EventLog, config: EvaluationConfig) -> Iterator[TrainTestSplit]:
    """Train on the first 90% of `log`, then predict and learn the rest in steps.

    A test case includes all of its user's events before the predicted one.
    """
    events, test_start = log.group_by_user(), _get_test_start(log)
    predictable = np.empty(len(log), np.bool_)
    predictable[np.argsort(log.user_indices, kind="stable")] = _mark_predictable(
        events.offsets, events.values, len(log.vocabulary)
    )
    candidates = test_start + np.flatnonzero(predictable[test_start:])
    shuffled = np.random.default_rng(config.split_seed).permutation(candidates)
    positions = np.sort(shuffled[: config.stream_cases])

    step_count = min(config.stream_steps, len(log) - test_start)
    bounds = np.linspace(test_start, len(log), step_count + 1).astype(np.int64).tolist()
    for train_start, start, end in zip([0, *bounds], bounds, bounds[1:], strict=False):
        targets = positions[np.searchsorted(positions, start) : np.searchsorted(positions, end)]
        cases, offsets = _get_earlier_events(log, start, end, targets), np.arange(len(targets) + 1)
        test = UserInteractions(cases.events.user_ids, offsets, log.interactions[targets])
        yield TrainTestSplit(EventBatch.from_log_range(log, train_start, start), cases, test)


def _get_test_start(log: EventLog) -> int:
    return len(log) * 9 // 10


def _get_earlier_events(log: EventLog, start: int, end: int, targets: Int64Array) -> EventBatch:
    """For each log position in `targets`, return its user's events from `start` up to it."""
    batch = EventBatch.from_log_range(log, start, end)
    rows = np.searchsorted(batch.user_indices, log.user_indices[targets])
    batch_positions = np.empty(end - start, np.int64)
    batch_positions[np.argsort(log.user_indices[start:end], kind="stable")] = np.arange(end - start)
    earlier_counts = batch_positions[targets - start] - batch.events.offsets[rows]
    user_indices, events = batch.take(rows)
    cutoffs = np.repeat(events.offsets[:-1] + earlier_counts, events.lengths)
    return EventBatch(user_indices, events.filter(np.arange(len(cutoffs)) < cutoffs))


def _make_split(train: UserInteractions, test: UserInteractions, mask: BoolArray) -> TrainTestSplit:
    user_indices = np.flatnonzero(mask).astype(np.int32)
    ground_truth = test.take(user_indices)
    test_cases = EventBatch(user_indices, UserInteractions.empty(ground_truth.user_ids))
    return TrainTestSplit(EventBatch.from_all_users(train), test_cases, ground_truth)


@jit
def _mark_predictable(offsets: Int64Array, events: InteractionArray, item_count: int) -> BoolArray:
    """Mark the `events` that are not dislikes, and whose item no earlier event excludes."""
    predictable, item_flags = np.empty(len(events), np.bool_), np.zeros(item_count, np.uint8)
    for user in range(len(offsets) - 1):
        newest_item = -1
        for position in range(offsets[user], offsets[user + 1]):
            item, flags = events[position]["item"], events[position]["flags"]
            was_excluded = is_excluded(item_flags[item], item == newest_item)
            predictable[position] = not was_excluded and not flags & DISLIKED
            item_flags[item] |= flags
            newest_item = item
        for position in range(offsets[user], offsets[user + 1]):
            item_flags[events[position]["item"]] = 0
    return predictable


@jit
def _split_at_last_predictable(offsets: Int64Array, mask: BoolArray) -> tuple[BoolArray, BoolArray]:
    """Return the train and test masks. A user's first event is never the test event."""
    train_mask, test_mask = np.ones(len(mask), np.bool_), np.zeros(len(mask), np.bool_)
    for user in range(len(offsets) - 1):
        for position in range(offsets[user + 1] - 1, offsets[user], -1):
            if mask[position]:
                test_mask[position] = True
                train_mask[position : offsets[user + 1]] = False
                break
    return train_mask, test_mask


@jit
def _find_first_occurrences(
    offsets: Int64Array, events: InteractionArray, item_count: int
) -> Int64Array:
    """For each event, return the position of the first event with the same user and item."""
    first_positions, by_item = np.empty(len(events), np.int64), np.full(item_count, -1, np.int64)
    for user in range(len(offsets) - 1):
        for position in range(offsets[user], offsets[user + 1]):
            item = events[position]["item"]
            if by_item[item] < offsets[user]:
                by_item[item] = position
            first_positions[position] = by_item[item]
    return first_positions

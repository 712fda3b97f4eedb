"""Small event logs for evaluation tests."""

import numpy as np

from models.catalog.item import Item
from models.interactions.user_interactions import make_interactions
from models.kernels.vocabulary import Vocabulary
from replay.evaluation.event_log import EventLog
from streams.messages.type_table import EventTypeTable

DEFAULT_TYPES = (None, "view", "view", "cart", "dislike")


def make_event_log(events, catalog=None):
    """`events` are (user, item[, type]) tuples, one minute apart. `seq` is the row index."""
    user_ids = list(dict.fromkeys(event[0] for event in events))
    index_by_user = {user_id: index for index, user_id in enumerate(user_ids)}
    vocabulary = Vocabulary()
    items = vocabulary.intern([event[1] for event in events])
    vocabulary.intern(list(catalog or {}))
    weights, flags, _ = EventTypeTable({}).look_up_types([(*event, None)[2] for event in events])
    rows = np.arange(len(events))
    user_indices = np.array([index_by_user[event[0]] for event in events], np.int32)
    interactions = make_interactions(items, 1.7e9 + 60.0 * rows, rows, weights, flags)
    return EventLog(user_ids, user_indices, interactions, vocabulary, catalog or {})


def generate_random_events(
    seed, event_count=600, user_count=12, item_count=40, types=DEFAULT_TYPES
):
    rng = np.random.default_rng(seed)
    return [
        (
            f"u{rng.integers(user_count)}",
            f"i{rng.integers(item_count)}",
            types[rng.integers(len(types))],
        )
        for _ in range(event_count)
    ]


def generate_clustered_events(
    seed=0, user_count=240, group_count=8, group_size=40, sequence_length=15
):
    """Return interleaved events and a catalog. Each user has consecutive items of one group."""
    rng = np.random.default_rng(seed)
    timed_events = [
        (time, f"u{user}", f"g{user % group_count}-{(start + step) % group_size}")
        for user, start in enumerate(rng.integers(group_size, size=user_count))
        for step, time in enumerate(np.sort(rng.random(sequence_length)))
    ]
    catalog = {
        f"g{group}-{index}": Item(categories=(("Shop", f"g{group}", f"part{index // 10}"),))
        for group in range(group_count)
        for index in range(group_size)
    }
    return [(user, item) for _, user, item in sorted(timed_events)], catalog


def write_files(directory, events, catalog):
    rows = (f"{user},{item},{1_700_000_000 + 60 * row}" for row, (user, item) in enumerate(events))
    (directory / "events.csv").write_text("\n".join(["user,item,time", *rows]) + "\n")
    rows = (f"{item_id},{' > '.join(item.categories[0])}" for item_id, item in catalog.items())
    (directory / "items.csv").write_text("\n".join(["item,category", *rows]) + "\n")
    return directory / "events.csv", directory / "items.csv"


def is_predictable(events, row):
    """Reference implementation: whether a list may contain the item of `events[row]`."""
    user, item, event_type = events[row]
    earlier_events = [event for event in events[:row] if event[0] == user]
    excluded = {event[1] for event in earlier_events if event[2] != "view"}
    newest = {event[1] for event in earlier_events[-1:]}
    return event_type != "dislike" and item not in excluded | newest

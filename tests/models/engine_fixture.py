"""An engine behind a sampler, and synthetic data for it."""

import numpy as np

from models.catalog.item import Item
from models.config import EngineConfig, UserStateConfig
from models.engine import Engine
from models.interactions.flags import DISLIKED, EXCLUDED
from models.interactions.reservoir import extract_samples
from models.interactions.sampler import Sampler
from models.interactions.user_interactions import UserInteractions, make_interactions
from models.kernels.vocabulary import Vocabulary
from models.query import ScratchBuffers

DAY_SECONDS = 86400
NOW = 1_800_000_000


class EngineFixture:
    """An event is a tuple (user_id, item_id[, time[, weight[, flags]]])."""

    def __init__(self, config=None, user_state_config=None, interned_ids=()):
        self.vocabulary = Vocabulary()
        self.vocabulary.intern(list(interned_ids))
        self.engine = Engine(config or EngineConfig(), self.vocabulary)
        self.sampler = Sampler(user_state_config or UserStateConfig(), self.vocabulary)
        self.scratch = ScratchBuffers(self.vocabulary)
        self.events = {}

    def make_interactions(self, events):
        """An event's default time is its index in `events`."""
        rows = [
            (*event, *(index, 1.0, EXCLUDED)[len(event) - 2 :])
            for index, event in enumerate(events)
        ]
        _, item_ids, times, weights, flags = zip(*rows, strict=True) if rows else ((),) * 5
        return make_interactions(self.vocabulary.intern(item_ids), times, 0, weights, flags)

    def get_interactions(self, user_ids):
        rows = [self.make_interactions(self.events.get(user_id, [])) for user_id in user_ids]
        offsets = np.cumsum([0, *map(len, rows)])
        events = UserInteractions(list(user_ids), offsets, np.concatenate(rows))
        return self.sampler.aggregate_by_item(self.sampler.merge(events))

    def add_events(self, events):
        for event in events:
            self.events.setdefault(event[0], []).append(event)
        self._update_samples({event[0]: None for event in events})
        return self

    def erase_users(self, *user_ids):
        for user_id in user_ids:
            self.events.pop(user_id, None)
        self._update_samples(user_ids)

    def refresh_fully(self):
        self.engine.refresh_fully()
        return self

    def rank(self, query):
        return self.engine.prepare_and_rank(query, self.scratch)

    def rank_item_ids(self, query):
        """Return the item ids of the first list of `query`."""
        return self.get_item_ids(self.rank(query).items[0])

    def make_session(self, *item_ids):
        events = [("", item_id) for item_id in item_ids]
        return UserInteractions.from_user("", self.make_interactions(events))

    def get_item_ids(self, item_indices):
        return [self.vocabulary.ids[index] for index in item_indices if index >= 0]

    def decode_lists(self, lists):
        """Replace item indices with ids, so that `lists` compare across vocabularies."""
        ids = [*self.vocabulary.ids, None]
        return [
            [
                (ids[item], score, source, ids[explanation_item])
                for item, score, source, explanation_item in zip(*row, strict=True)
            ]
            for row in zip(*(column.tolist() for column in lists), strict=True)
        ]

    def _update_samples(self, user_ids):
        self.engine.set_samples(extract_samples(self.get_interactions(user_ids)))


def generate_catalog(category_count=4, category_size=30):
    """Item a2-7 is in Floor 0 > Aisle 2. Every fifth item is also in Offers."""
    return {
        f"a{category}-{index}": Item(
            None,
            ((f"Floor {category % 2}", f"Aisle {category}"), *[("Offers",)] * (index % 5 == 0)),
        )
        for category in range(category_count)
        for index in range(category_size)
    }


def generate_events(
    rng, event_count, user_count=60, category_count=4, category_size=30, day_count=200
):
    """Each user prefers one category. Includes repeats, equal times, weights and dislikes."""
    event_types = [(1.0, 0), (1.0, EXCLUDED), (5.0, EXCLUDED), (1.0, EXCLUDED | DISLIKED)]
    events = []
    for user in rng.integers(user_count, size=event_count).tolist():
        category = user % category_count if rng.random() < 0.85 else rng.integers(category_count)
        item_id = f"a{category}-{int(category_size * rng.random() ** 2)}"
        time = NOW - DAY_SECONDS * int(day_count * rng.random() ** 3) + 40 * int(rng.integers(6))
        weight, flags = event_types[rng.choice(4, p=[0.3, 0.5, 0.15, 0.05])]
        events.append((f"u{user}", item_id, time, weight, flags))
    return events

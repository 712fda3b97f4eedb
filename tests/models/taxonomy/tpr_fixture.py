"""A small catalog with a category tree, and reference implementations of the papers' formulas."""

import math
import random
from collections import defaultdict

import numpy as np

from models.catalog.catalog import Catalog
from models.catalog.item import Item
from models.config import RdfConfig, TprConfig
from models.interactions.sample_store import SampleStore
from models.interactions.user_interactions import UserInteractions, make_interactions
from models.kernels.arrays import compute_offsets
from models.kernels.vocabulary import Vocabulary
from models.taxonomy.tpr import Tpr

ITEM_IDS = [f"item-{number}" for number in range(120)]


def generate_item(rng):
    paths = [
        tuple(rng.choices("abcdef", [8, 4, 2, 1, 1, 1], k=rng.choice([1, 2, 3, 3, 3, 4])))
        for _ in range(rng.choice([0, 1, 1, 1, 1, 2, 3]))
    ]
    return Item(None, tuple(paths))


def generate_history(rng):
    return rng.sample(ITEM_IDS[: rng.choice([8, 120])], rng.choice([1, 1, 2, 3, 5, 8]))


class TprFixture:
    def __init__(self, search="topics", kappa=0.75, neighbor_count=20, **rdf):
        self.vocabulary = Vocabulary()
        self.catalog = Catalog(self.vocabulary)
        self.samples = SampleStore(self.vocabulary)
        config = TprConfig(kappa, neighbor_count, RdfConfig(search, **rdf))
        self.tpr = Tpr(config, self.catalog, self.samples)
        self.items, self.user_items = {}, {}

    @classmethod
    def create_random(cls, seed, user_count, **settings):
        rng, fixture = random.Random(seed), cls(**settings)
        fixture.set_items({item_id: generate_item(rng) for item_id in ITEM_IDS})
        fixture.set_user_items(
            {f"user-{number}": generate_history(rng) for number in range(user_count)}
        )
        return fixture.refresh_fully()

    def make_histories(self, user_items):
        item_indices = self.vocabulary.intern(
            [item for item_ids in user_items.values() for item in item_ids]
        )
        lengths = np.array([len(item_ids) for item_ids in user_items.values()], np.int64)
        return UserInteractions(
            list(user_items), compute_offsets(lengths), make_interactions(item_indices)
        )

    def set_items(self, items):
        self.catalog.update(items)
        self.items = {item_id: item for item_id, item in (self.items | items).items() if item}

    def set_user_items(self, user_items):
        self.tpr.mark_users_dirty(
            self.samples.set_samples(self.make_histories(user_items)).user_indices
        )
        self.user_items = {
            user: items for user, items in (self.user_items | user_items).items() if items
        }

    def refresh_fully(self):
        assert self.tpr.refresh(math.inf, exact=True)
        return self

    def apply_random_updates(self, rng, step_count, user_count=300):
        """Add, change and remove users and recategorize items, with partial refreshes."""
        for _ in range(step_count):
            if rng.random() < 0.2:
                ids = rng.sample(ITEM_IDS, rng.choice([1, 5]))
                self.set_items(
                    {key: generate_item(rng) if rng.random() < 0.8 else None for key in ids}
                )
            else:
                ids = [
                    f"user-{key}" for key in rng.sample(range(user_count), rng.choice([1, 5, 60]))
                ]
                self.set_user_items(
                    {key: generate_history(rng) * (rng.random() < 0.8) for key in ids}
                )
            for _ in range(rng.randrange(6)):
                self.tpr.refresh(0, exact=rng.random() < 0.3)

    def find_neighbors(self, user_items):
        """Return, by query user, the neighbors' ids and distances, nearest first."""
        user_indices, distances, _ = self.tpr.find_neighbors(self.make_histories(user_items))
        return {
            user: [
                (self.samples.user_ids[s], d)
                for s, d in zip(row, user_distances, strict=True)
                if s >= 0
            ]
            for user, row, user_distances in zip(
                user_items, user_indices.tolist(), distances.tolist(), strict=True
            )
        }

    def get_scores(self, user_items):
        make_histories = self.make_histories(user_items)
        scratch = np.full(len(self.vocabulary), -1, np.int32)
        starts, items, scores = self.tpr.generate_candidates(make_histories, scratch)
        pairs = [(self.vocabulary.ids[i], s) for i, s in zip(items, scores.tolist(), strict=True)]
        return {user: dict(pairs[starts[u] : starts[u + 1]]) for u, user in enumerate(user_items)}

    def compute_expected_profiles(self, user_items):
        children = defaultdict(set)
        for item in self.items.values():
            for path in item.categories:
                for depth in range(1, len(path)):
                    children[path[:depth]].add(path[depth])
        profiles = {}
        for user, item_ids in user_items.items():
            item_paths = [set(self.items[key].categories) for key in item_ids if key in self.items]
            item_paths = [paths for paths in item_paths if paths]
            profiles[user] = profile = defaultdict(float)
            for paths in item_paths:
                for path in paths:
                    weights, category = {path: 1.0}, path
                    while parent := category[:-1]:
                        ratio = self.tpr.config.kappa / len(children[parent])
                        weights[parent], category = ratio * weights[category], parent
                    for category, weight in weights.items():
                        profile[category] += (
                            weight / sum(weights.values()) / len(paths) / len(item_paths)
                        )
        return {user: dict(profile) for user, profile in profiles.items()}


def compute_distance(a, b):
    return math.sqrt(
        sum((a.get(category, 0) - b.get(category, 0)) ** 2 for category in a.keys() | b.keys())
    )
